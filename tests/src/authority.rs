//! A private certificate authority.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType,
    IsCa, KeyIdMethod, KeyPair, RevokedCertParams, SerialNumber, date_time_ymd,
};
use rustls::{
    RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

pub struct Authority {
    /// Its own certificate and key.
    pub own: Issued,
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: PathBuf,
}

/// The paths of two PEM files.
#[derive(Clone)]
pub struct Issued {
    pub certificate: String,
    pub key: String,
    serial: SerialNumber,
}

impl Authority {
    /// Its files, and those that it issues, go in the new `folder`.
    pub fn new(folder: PathBuf, common_name: &str) -> Self {
        fs::create_dir_all(&folder).unwrap();
        let mut params = params(common_name, &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let key = KeyPair::generate().unwrap();
        let key_pem = key.serialize_pem();
        let issuer = CertifiedIssuer::self_signed(params.clone(), key).unwrap();
        Self {
            own: Issued::write(&folder, &params, &issuer.pem(), &key_pem),
            issuer,
            folder,
        }
    }

    pub fn issue(&self, common_name: &str, alternative_names: &[&str]) -> Issued {
        let params = params(common_name, alternative_names);
        let key = KeyPair::generate().unwrap();
        let signed = params.signed_by(&key, &self.issuer).unwrap();
        Issued::write(&self.folder, &params, &signed.pem(), &key.serialize_pem())
    }

    /// Returns the path of a revocation list that has it.
    pub fn revoke(&self, issued: &Issued) -> String {
        let list = CertificateRevocationListParams {
            this_update: date_time_ymd(2020, 1, 1),
            next_update: date_time_ymd(2120, 1, 1),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: vec![RevokedCertParams {
                serial_number: issued.serial.clone(),
                revocation_time: date_time_ymd(2020, 1, 1),
                reason_code: None,
                invalidity_date: None,
            }],
            key_identifier_method: KeyIdMethod::Sha256,
        };
        let file = format!("{}.crl", issued.certificate);
        fs::write(&file, list.signed_by(&self.issuer).unwrap().pem().unwrap()).unwrap();
        file
    }

    /// For a server of this name.
    pub fn acceptor(&self, name: &str) -> TlsAcceptor {
        self.acceptor_with(name, WebPkiClientVerifier::no_client_auth())
    }

    fn acceptor_with(&self, name: &str, clients: Arc<dyn ClientCertVerifier>) -> TlsAcceptor {
        let own = self.issue("server", &[name]);
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients)
            .with_single_cert(
                vec![CertificateDer::from_pem_file(own.certificate).unwrap()],
                PrivateKeyDer::from_pem_file(own.key).unwrap(),
            );
        TlsAcceptor::from(Arc::new(config.unwrap()))
    }

    /// Returns the port of a proxy that ends TLS in front of `target`, as a load balancer does. It
    /// demands a client certificate of this authority.
    pub async fn proxy_to(&self, target: u16) -> u16 {
        let mut roots = RootCertStore::empty();
        roots.add(self.issuer.der().clone()).unwrap();
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
        let acceptor = self.acceptor_with("127.0.0.1", clients.build().unwrap());
        let port = crate::free_port();
        let listener = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                client.set_nodelay(true).unwrap();
                let handshake = acceptor.accept(client);
                tokio::spawn(async move {
                    let mut client = handshake.await?;
                    let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
                    tokio::io::copy_bidirectional(&mut client, &mut server).await
                });
            }
        });
        port
    }
}

impl Issued {
    fn write(folder: &Path, params: &CertificateParams, certificate: &str, key: &str) -> Self {
        let serial = params.serial_number.clone().unwrap();
        let stem = folder.join(serial.to_string().replace(':', ""));
        let issued = Self {
            certificate: format!("{}.crt", stem.display()),
            key: format!("{}.key", stem.display()),
            serial,
        };
        fs::write(&issued.certificate, certificate).unwrap();
        fs::write(&issued.key, key).unwrap();
        issued
    }
}

#[expect(deprecated, reason = "it is the provider that Daybook is built with")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn params(common_name: &str, alternative_names: &[&str]) -> CertificateParams {
    let names: Vec<_> = alternative_names.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(names).unwrap();
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    params.serial_number = Some(rand::random_range(1 << 60..1 << 62).into());
    params
}
