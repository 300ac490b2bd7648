//! Settings that come from environment variables. Credentials do, since any process can read a
//! command line.

use std::path::PathBuf;

use anyhow::{Context, Result};
use daybook_store::Bucket;

pub const URL: &str = "DAYBOOK_URL";
pub const TOKEN: &str = "DAYBOOK_TOKEN";
pub const DATA_DIR: &str = "DAYBOOK_DATA_DIR";
pub const DATABASE_URL: &str = "DAYBOOK_DATABASE_URL";
pub const OBJECT_STORE_URL: &str = "DAYBOOK_OBJECT_STORE_URL";
pub const NATS_URL: &str = "DAYBOOK_NATS_URL";
pub const NATS_CREDS_FILE: &str = "DAYBOOK_NATS_CREDS_FILE";
pub const NATS_NKEY_FILE: &str = "DAYBOOK_NATS_NKEY_FILE";
pub const NATS_CA_FILE: &str = "DAYBOOK_NATS_CA_FILE";
pub const NATS_CERT_FILE: &str = "DAYBOOK_NATS_CERT_FILE";
pub const NATS_KEY_FILE: &str = "DAYBOOK_NATS_KEY_FILE";
pub const NATS_TLS_FIRST: &str = "DAYBOOK_NATS_TLS_FIRST";
pub const SECRET_KEY: &str = "DAYBOOK_SECRET_KEY";
pub const RPC_TOKEN: &str = "DAYBOOK_RPC_TOKEN";
pub const OIDC_CLIENT_SECRET: &str = "DAYBOOK_OIDC_CLIENT_SECRET";
pub const CONFIG: &str = "DAYBOOK_CONFIG";
pub const LISTEN: &str = "DAYBOOK_LISTEN";
pub const METRICS_LISTEN: &str = "DAYBOOK_METRICS_LISTEN";
pub const RUNNER_DIR: &str = "DAYBOOK_RUNNER_DIR";

/// The variable, or the content of the file that `NAME_FILE` names.
pub fn optional(name: &str) -> Result<Option<String>> {
    if let Ok(value) = std::env::var(name)
        && !value.is_empty()
    {
        return Ok(Some(value.trim().into()));
    }
    let Some(file) = file_of(name) else {
        return Ok(None);
    };
    let value = std::fs::read_to_string(&file)
        .with_context(|| format!("{name}_FILE: cannot read {}", file.display()))?;
    Ok(Some(value.trim().into()))
}

pub fn required(name: &str) -> Result<String> {
    optional(name)?.with_context(|| format!("{name} is not set"))
}

/// The object store, if one is set.
pub fn bucket() -> Result<Option<Bucket>> {
    let Some(url) = optional(OBJECT_STORE_URL)? else {
        return Ok(None);
    };
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    Ok(Some(
        Bucket::new(&url, variables).context(OBJECT_STORE_URL)?,
    ))
}

/// The file that `NAME_FILE` names.
pub fn file_of(name: &str) -> Option<PathBuf> {
    path(&format!("{name}_FILE"))
}

pub fn path(name: &str) -> Option<PathBuf> {
    std::env::var_os(name)
        .filter(|file| !file.is_empty())
        .map(PathBuf::from)
}
