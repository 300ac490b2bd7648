//! Where hooks keep their files: the servers that they go to, and a spool for each.

use std::path::PathBuf;

use anyhow::{Context, Result};
use daybook_domain::{sha256, to_json};

use crate::{contexts::Server, private_file};

pub fn folder() -> Result<PathBuf> {
    let data_dir = dirs::data_dir().context("there is no home directory")?;
    Ok(data_dir.join("daybook-hooks"))
}

/// Saves a pane's server, and returns the file.
pub fn save_server(server: &Server) -> Result<PathBuf> {
    let file = spool_folder(server)?.with_extension("json");
    private_file::write(&file, &to_json(server))?;
    Ok(file)
}

/// The file in which `hook install` saves its server.
pub fn installed_server() -> Result<PathBuf> {
    Ok(folder()?.join("installed.json"))
}

pub fn spool_folder(server: &Server) -> Result<PathBuf> {
    let hash = sha256(to_json(server));
    Ok(folder()?.join(&hash[..16]))
}
