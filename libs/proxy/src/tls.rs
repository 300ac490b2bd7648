//! Both sides of TLS: the roots by which the proxy checks servers, and the authority with which it
//! answers in their place. The authority's key is made at start, and never leaves this process.

use std::{
    num::NonZero,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use daybook_domain::Target;
use lru::LruCache;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// Where an operator may have told agents of a private authority, besides the system's roots.
const NODES_ROOTS: &str = "NODE_EXTRA_CA_CERTS";
const OTHER_ROOTS: [&str; 2] = ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];
const CACHED_HOSTS: NonZero<usize> = NonZero::new(256).unwrap();

pub struct Trust {
    authority: CertifiedIssuer<'static, KeyPair>,
    acceptors: Mutex<LruCache<String, TlsAcceptor>>,
    pub(crate) connector: TlsConnector,
    /// The authority and the operator's own roots, for programs that add them to the usual ones.
    pub extra_roots_pem: String,
    /// The same with the system's, for programs that take one file in place of them.
    pub all_roots_pem: String,
}

impl Trust {
    pub fn from_environment() -> Result<Self> {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "Daybook proxy");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;

        let system = rustls_native_certs::load_native_certs().certs;
        let mut extra: Vec<_> = OTHER_ROOTS.into_iter().flat_map(roots_named_by).collect();
        extra.retain(|certificate| !system.contains(certificate));
        // Node does not read the system's roots, so it needs these even if they are among them.
        extra.extend(roots_named_by(NODES_ROOTS));
        let extra_roots_pem = authority.pem() + &to_pem(&extra);
        let all_roots_pem = to_pem(&system) + &extra_roots_pem;

        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(system.into_iter().chain(extra));
        let client = ClientConfig::builder_with_provider(provider()?)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self {
            authority,
            acceptors: Mutex::new(LruCache::new(CACHED_HOSTS)),
            connector: Arc::new(client).into(),
            extra_roots_pem,
            all_roots_pem,
        })
    }

    pub(crate) fn acceptor_for(&self, target: &Target) -> Result<TlsAcceptor> {
        let name = server_name(target)?.to_str().into_owned();
        let mut acceptors = self
            .acceptors
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let acceptor = acceptors.try_get_or_insert(name.clone(), || self.issue(name))?;
        Ok(acceptor.clone())
    }

    fn issue(&self, name: String) -> Result<TlsAcceptor> {
        let mut params = CertificateParams::new([name])?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python demands it.
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &self.authority)?;
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let mut config = ServerConfig::builder_with_provider(provider()?)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key)?;
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Arc::new(config).into())
    }
}

pub fn server_name(target: &Target) -> Result<ServerName<'static>> {
    match target.address() {
        Some(address) => Ok(address.into()),
        None => ServerName::try_from(target.host.to_string()).context("it is no name for TLS"),
    }
}

fn roots_named_by(variable: &str) -> Vec<CertificateDer<'static>> {
    let Some(file) = std::env::var_os(variable) else {
        return Vec::new();
    };
    let certificates = CertificateDer::pem_file_iter(PathBuf::from(file));
    certificates.into_iter().flatten().flatten().collect()
}

fn provider() -> Result<Arc<CryptoProvider>> {
    let installed = CryptoProvider::get_default();
    installed
        .cloned()
        .context("no provider of cryptography is installed")
}

fn to_pem(certificates: &[CertificateDer]) -> String {
    const BYTES_PER_LINE: usize = 48;
    let mut pem = String::new();
    for certificate in certificates {
        pem += "-----BEGIN CERTIFICATE-----\n";
        for line in certificate.chunks(BYTES_PER_LINE) {
            pem += &(BASE64_STANDARD.encode(line) + "\n");
        }
        pem += "-----END CERTIFICATE-----\n";
    }
    pem
}
