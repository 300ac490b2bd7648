//! `sslmode` and the other TLS parameters, as a configuration of rustls.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use rustls::{
    ClientConfig, SupportedProtocolVersion,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
    version::{TLS12, TLS13},
};
use tokio_postgres::config::{SslMode, SslNegotiation};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{conninfo::Parameters, verify::Verifier};

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds in seconds on any machine"
)]
static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| rustls::crypto::ring::default_provider().into());

/// Loading these takes longer than connecting, so it is done once.
static SYSTEM_ROOTS: LazyLock<Vec<CertificateDer>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

pub struct Tls {
    pub negotiation: SslNegotiation,
    mode: Mode,
    roots: Roots,
    revocation_list: Option<PathBuf>,
    client_certificate: Option<ClientCertificate>,
    versions: Vec<&'static SupportedProtocolVersion>,
    sends_server_name: bool,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

enum Roots {
    /// Any certificate will do.
    None,
    System,
    File(PathBuf),
}

struct ClientCertificate {
    certificate: PathBuf,
    key: PathBuf,
}

impl Tls {
    pub fn new(parameters: &mut Parameters) -> Result<Self, String> {
        let (mode, roots) = mode_and_roots(parameters)?;
        let negotiations = [
            ("postgres", SslNegotiation::Postgres),
            ("direct", SslNegotiation::Direct),
        ];
        let negotiation = parameters.take_choice("sslnegotiation", &negotiations)?;
        if negotiation == Some(SslNegotiation::Direct) && mode < Mode::Require {
            return Err("sslnegotiation=direct needs sslmode=require or stronger".into());
        }
        let tls = Self {
            negotiation: negotiation.unwrap_or(SslNegotiation::Postgres),
            mode,
            roots,
            revocation_list: named_or_default(parameters.take("sslcrl"), "root.crl"),
            client_certificate: client_certificate(parameters, mode)?,
            versions: versions(parameters)?,
            sends_server_name: parameters.take_number("sslsni")? != Some(0),
        };
        // A file that cannot be used is a mistake to report now, and not an outage to wait out.
        tls.connector()?;
        Ok(tls)
    }

    /// How to connect, and how to connect again if the server refuses that.
    pub fn tries(&self) -> (SslMode, Option<SslMode>) {
        match self.mode {
            Mode::Disable => (SslMode::Disable, None),
            Mode::Allow => (SslMode::Disable, Some(SslMode::Prefer)),
            Mode::Prefer => (SslMode::Prefer, Some(SslMode::Disable)),
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => (SslMode::Require, None),
        }
    }

    /// Reads the files for each connection, so that a renewed certificate needs no restart.
    pub fn connector(&self) -> Result<MakeRustlsConnect, String> {
        let builder = ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_protocol_versions(&self.versions)
            .map_err(|_| "the range of protocol versions must include TLSv1.2 or TLSv1.3")?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self.verifier()?));
        let mut config = match &self.client_certificate {
            Some(client) => builder.with_client_cert_resolver(Arc::new(client.load()?)),
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = self.sends_server_name;
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }

    fn verifier(&self) -> Result<Verifier, String> {
        let provider = PROVIDER.clone();
        match &self.roots {
            Roots::None => Ok(Verifier::trusting_anyone(provider)),
            Roots::System => Verifier::new(provider, SYSTEM_ROOTS.clone(), Vec::new(), true)
                .map_err(|_| "the system has no root certificates; set sslrootcert".into()),
            Roots::File(file) => {
                let roots = read_pem("sslrootcert", file)?;
                let revoked = match &self.revocation_list {
                    Some(list) => read_pem("sslcrl", list)?,
                    None => Vec::new(),
                };
                Verifier::new(provider, roots, revoked, self.mode == Mode::VerifyFull)
                    .map_err(|error| format!("sslrootcert {}: {error}", file.display()))
            }
        }
    }
}

impl ClientCertificate {
    fn load(&self) -> Result<SingleCertAndKey, String> {
        let chain = read_pem("sslcert", &self.certificate)?;
        let about_key = |cause: &str| format!("sslkey {}: {cause}", self.key.display());
        let bytes = std::fs::read(&self.key).map_err(|error| about_key(&error.to_string()))?;
        let key = PrivateKeyDer::from_pem_slice(without_bom(&bytes))
            .or_else(|_| PrivateKeyDer::try_from(bytes))
            .map_err(|_| about_key("it must be a key in PEM or DER, with no passphrase"))?;
        let key = PROVIDER
            .key_provider
            .load_private_key(key)
            .map_err(|error| about_key(&error.to_string()))?;
        // Left for the server to judge: rustls itself reads no X.509 version 1 certificate.
        Ok(CertifiedKey::new(chain, key).into())
    }
}

fn mode_and_roots(parameters: &mut Parameters) -> Result<(Mode, Roots), String> {
    let modes = [
        ("disable", Mode::Disable),
        ("allow", Mode::Allow),
        ("prefer", Mode::Prefer),
        ("require", Mode::Require),
        ("verify-ca", Mode::VerifyCa),
        ("verify-full", Mode::VerifyFull),
    ];
    let mode = parameters.take_choice("sslmode", &modes)?;
    let named = parameters.take("sslrootcert");
    if named.as_deref() == Some("system") && mode != Some(Mode::Disable) {
        return match mode {
            None | Some(Mode::Require | Mode::VerifyFull) => Ok((Mode::VerifyFull, Roots::System)),
            Some(_) => Err("sslrootcert=system needs sslmode=verify-full".into()),
        };
    }
    let mode = mode.unwrap_or(Mode::Prefer);
    let roots = match (mode, named_or_default(named, "root.crt")) {
        (Mode::Disable, _) | (Mode::Allow | Mode::Prefer, None) => Roots::None,
        (_, Some(file)) => Roots::File(file),
        // Here libpq would trust anyone.
        (Mode::Require, None) => Roots::System,
        (Mode::VerifyCa | Mode::VerifyFull, None) => {
            return Err("this sslmode needs sslrootcert=FILE, sslrootcert=system \
                        or the file ~/.postgresql/root.crt"
                .into());
        }
    };
    Ok((mode, roots))
}

fn client_certificate(
    parameters: &mut Parameters,
    mode: Mode,
) -> Result<Option<ClientCertificate>, String> {
    let certificate = named_or_default(parameters.take("sslcert"), "postgresql.crt");
    let key = named_or_default(parameters.take("sslkey"), "postgresql.key");
    let modes = [("disable", false), ("allow", true)];
    if parameters.take_choice("sslcertmode", &modes)? == Some(false) || mode == Mode::Disable {
        return Ok(None);
    }
    match (certificate, key) {
        (Some(certificate), Some(key)) => Ok(Some(ClientCertificate { certificate, key })),
        (Some(certificate), None) => Err(format!("{} needs sslkey", certificate.display())),
        (None, _) => Ok(None),
    }
}

fn versions(parameters: &mut Parameters) -> Result<Vec<&'static SupportedProtocolVersion>, String> {
    let minors = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
    let least = parameters.take_choice("ssl_min_protocol_version", &minors)?;
    let most = parameters.take_choice("ssl_max_protocol_version", &minors)?;
    let allowed = least.unwrap_or(2)..=most.unwrap_or(3);
    let mut versions = Vec::new();
    for (minor, version) in [(3, &TLS13), (2, &TLS12)] {
        if allowed.contains(&minor) {
            versions.push(version);
        }
    }
    Ok(versions)
}

/// The file that a parameter names, or else `default` in `~/.postgresql`, if it is there.
fn named_or_default(named: Option<String>, default: &str) -> Option<PathBuf> {
    if let Some(file) = named {
        return Some(file.into());
    }
    let file = std::env::home_dir()?.join(".postgresql").join(default);
    file.exists().then_some(file)
}

fn read_pem<T: PemObject>(parameter: &str, file: &Path) -> Result<Vec<T>, String> {
    let about_file = |cause: String| format!("{parameter} {}: {cause}", file.display());
    let bytes = std::fs::read(file).map_err(|error| about_file(error.to_string()))?;
    match T::pem_slice_iter(without_bom(&bytes)).collect::<Result<Vec<T>, _>>() {
        Ok(items) if !items.is_empty() => Ok(items),
        _ => Err(about_file("it is not a PEM file of that kind".into())),
    }
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
