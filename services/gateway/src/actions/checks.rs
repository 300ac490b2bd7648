//! Checks of an argument's fields that several actions share.

use daybook_api::Code;
use daybook_domain::{Network, limit, to_json};

use super::call::Call;

use crate::failure::{Result, require};

/// For text that is kept in a session's state, or goes into a command line.
pub fn check_text(path: &str, text: &str) -> Result<()> {
    require(!text.trim().is_empty(), || {
        Code::Invalid.at(path, "must not be empty")
    })?;
    require(!text.contains('\0'), || {
        Code::Invalid.at(path, "must not contain NUL")
    })?;
    check_size(path, &text, limit::ARGUMENT_BYTES)
}

pub fn check_optional_text(path: &str, text: Option<&str>) -> Result<()> {
    match text {
        Some(text) => check_text(path, text),
        None => Ok(()),
    }
}

pub fn check_size(path: &str, value: &impl serde::Serialize, bytes: usize) -> Result<()> {
    require(to_json(value).len() <= bytes, || {
        Code::TooLarge.at(path, format!("is over {} KiB", bytes / 1024))
    })
}

pub fn check_usd(path: &str, usd: Option<f64>) -> Result<()> {
    require(usd.is_none_or(|usd| usd >= 0.0), || {
        Code::Invalid.at(path, "must not be negative")
    })
}

/// For that of a workspace, a role or a session.
pub fn check_network(call: &Call, network: Option<&Network>) -> Result<()> {
    let Some(network) = network else {
        return Ok(());
    };
    check_size("network", network, limit::ARGUMENT_BYTES)?;
    let within = network.check_within(&call.tenant_network());
    Ok(within.map_err(|why| Code::Forbidden.at("network", why))?)
}

pub fn check_branch(path: &str, name: &str) -> Result<()> {
    check_ref(path, name)?;
    require(name != "HEAD", || Code::Invalid.at(path, "is not a branch"))
}

/// A name that git cannot take for an option, a refspec or a revision expression.
pub fn check_ref(path: &str, name: &str) -> Result<()> {
    let is_plain = name.len() <= 255
        && !name.starts_with(['-', '+', '.'])
        && !name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
        && !name.contains("..")
        && !name.contains("@{")
        && name
            .split('/')
            .all(|part| !part.is_empty() && !part.ends_with(".lock"));
    require(is_plain, || {
        Code::Invalid.at(path, "is not a valid name in git")
    })
}
