//! How to reach NATS, as the environment says.

use anyhow::{Result, bail};
use daybook_bus::{Access, ClientCertificate, KeyFile};

use crate::environment::{
    self, NATS_CA_FILE, NATS_CERT_FILE, NATS_CREDS_FILE, NATS_KEY_FILE, NATS_NKEY_FILE,
    NATS_TLS_FIRST, NATS_URL, path,
};

/// All but the URL. One that is empty counts as unset.
pub const SETTINGS: [&str; 6] = [
    NATS_CREDS_FILE,
    NATS_NKEY_FILE,
    NATS_CA_FILE,
    NATS_CERT_FILE,
    NATS_KEY_FILE,
    NATS_TLS_FIRST,
];

pub fn from_environment() -> Result<Access> {
    with_url(environment::required(NATS_URL)?)
}

pub fn with_url(urls: String) -> Result<Access> {
    let key_file = match (path(NATS_CREDS_FILE), path(NATS_NKEY_FILE)) {
        (Some(_), Some(_)) => bail!("set only one of {NATS_CREDS_FILE} and {NATS_NKEY_FILE}"),
        (Some(file), None) => Some(KeyFile::Creds(file)),
        (None, Some(file)) => Some(KeyFile::Nkey(file)),
        (None, None) => None,
    };
    let client_certificate = match (path(NATS_CERT_FILE), path(NATS_KEY_FILE)) {
        (Some(certificate_file), Some(key_file)) => Some(ClientCertificate {
            certificate_file,
            key_file,
        }),
        (None, None) => None,
        _ => bail!("set both {NATS_CERT_FILE} and {NATS_KEY_FILE}, or neither"),
    };
    let tls_first = match environment::optional(NATS_TLS_FIRST)?.as_deref() {
        Some("true" | "1") => true,
        Some("false" | "0") | None => false,
        Some(_) => bail!("{NATS_TLS_FIRST} must be true or false"),
    };
    Ok(Access {
        urls,
        key_file,
        ca_file: path(NATS_CA_FILE),
        client_certificate,
        tls_first,
    })
}
