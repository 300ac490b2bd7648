//! Where NATS is, and how to log in to it.

use std::path::{Path, PathBuf};

use async_nats::{
    Auth, AuthError, ConnectOptions, ServerAddr,
    rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use nkeys::KeyPair;

use crate::{Error, Result};

/// The files are read again for each connection, so that renewed credentials need no restart.
#[derive(Clone, Default)]
pub struct Access {
    /// Separated by commas. The first may hold a user and a password, or a token.
    pub urls: String,
    pub key_file: Option<KeyFile>,
    /// The authorities to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
    pub client_certificate: Option<ClientCertificate>,
    /// For a server with `handshake_first`, or behind a proxy that ends TLS.
    pub tls_first: bool,
}

#[derive(Clone)]
pub enum KeyFile {
    /// A user's JWT and its seed, as `nsc` writes them.
    Creds(PathBuf),
    /// A user's seed alone.
    Nkey(PathBuf),
}

#[derive(Clone)]
pub struct ClientCertificate {
    pub certificate_file: PathBuf,
    pub key_file: PathBuf,
}

impl Access {
    pub fn url(urls: impl Into<String>) -> Self {
        Self {
            urls: urls.into(),
            ..Self::default()
        }
    }

    /// The files that would let their reader log in.
    pub fn secret_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        if let Some(KeyFile::Creds(file) | KeyFile::Nkey(file)) = &self.key_file {
            files.push(file.clone());
        }
        if let Some(client) = &self.client_certificate {
            files.push(client.certificate_file.clone());
            files.push(client.key_file.clone());
        }
        files
    }

    pub(crate) fn servers(&self) -> Result<Vec<ServerAddr>> {
        let mut servers = Vec::new();
        for url in self.urls.split(',') {
            let server = url.trim().parse::<ServerAddr>();
            servers.push(server.map_err(|error| Error::Url(error.to_string()))?);
        }
        Ok(servers)
    }

    /// A file that cannot be used is an error here, and not an outage to wait out.
    pub(crate) fn options(&self) -> Result<ConnectOptions> {
        let from_url = login_in(&self.servers()?[0]);
        let key_file = self.key_file.clone();
        if let Some(file) = &key_file {
            file.sign(&mut Auth::new(), b"")?;
        }
        let mut options = ConnectOptions::with_auth_callback(move |nonce| {
            let mut auth = from_url.clone();
            let signed = match &key_file {
                Some(file) => file.sign(&mut auth, &nonce),
                None => Ok(()),
            };
            std::future::ready(signed.map(|()| auth).map_err(AuthError::new))
        });
        if let Some(file) = &self.ca_file {
            check_pem::<CertificateDer>(file)?;
            options = options.add_root_certificates(file.clone());
        }
        if let Some(client) = self.client_certificate.clone() {
            check_pem::<CertificateDer>(&client.certificate_file)?;
            check_pem::<PrivateKeyDer>(&client.key_file)?;
            options = options.add_client_certificate(client.certificate_file, client.key_file);
        }
        if self.tls_first {
            options = options.tls_first();
        }
        Ok(options)
    }
}

impl KeyFile {
    /// Answers the server's challenge.
    fn sign(&self, auth: &mut Auth, nonce: &[u8]) -> Result<()> {
        let (Self::Creds(file) | Self::Nkey(file)) = self;
        let text = std::fs::read_to_string(file).map_err(|error| unusable(file, error))?;
        let line_starting = |start: &str| {
            let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
            lines.find(|line| line.starts_with(start))
        };
        let key = line_starting("SU")
            .and_then(|seed| KeyPair::from_seed(seed).ok())
            .ok_or_else(|| unusable(file, "it has no user's seed, which begins with SU"))?;
        match (self, line_starting("eyJ")) {
            (Self::Nkey(_), _) => auth.nkey = Some(key.public_key()),
            (Self::Creds(_), Some(jwt)) => auth.jwt = Some(jwt.into()),
            (Self::Creds(_), None) => return Err(unusable(file, "it has no user's JWT")),
        }
        auth.signature = Some(key.sign(nonce).map_err(|error| unusable(file, error))?);
        Ok(())
    }
}

fn login_in(server: &ServerAddr) -> Auth {
    let decoded = |text| {
        percent_encoding::percent_decode_str(text)
            .decode_utf8_lossy()
            .into_owned()
    };
    let mut auth = Auth::new();
    match (server.username(), server.password()) {
        (Some(user), Some(password)) => {
            auth.username = Some(decoded(user));
            auth.password = Some(decoded(password));
        }
        (Some(token), None) => auth.token = Some(decoded(token)),
        (None, _) => {}
    }
    auth
}

fn check_pem<T: PemObject>(file: &Path) -> Result<()> {
    let bytes = std::fs::read(file).map_err(|error| unusable(file, error))?;
    match T::from_pem_slice(&bytes) {
        Ok(_) => Ok(()),
        Err(_) => Err(unusable(
            file,
            "it is not plain PEM of that kind, with no passphrase or byte-order mark",
        )),
    }
}

fn unusable(file: &Path, cause: impl ToString) -> Error {
    Error::File {
        file: file.into(),
        cause: cause.to_string(),
    }
}
