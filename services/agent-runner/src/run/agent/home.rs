//! Writes an adapter's settings files into a run's HOME.

use std::path::Path;

use anyhow::{Context, Result};
use daybook_config::Adapter;
use daybook_workspace::{ConfinedDir, HOME};

/// Later ones win: the user's own, the preset's, and the operator's.
pub fn write_files(dir: &ConfinedDir, adapter: &Adapter, user_home: Option<&Path>) -> Result<()> {
    if let Some(user_home) = user_home {
        for file in &adapter.user_files {
            if let Ok(content) = std::fs::read(user_home.join(file)) {
                write(dir, file, &content)?;
            }
        }
    }
    for (file, content) in &adapter.write {
        write(dir, file, content.as_bytes())?;
    }
    for (file, source) in &adapter.files {
        let content = std::fs::read(source)
            .with_context(|| format!("cannot read the adapter's file for ~/{file}"))?;
        write(dir, file, &content)?;
    }
    Ok(())
}

fn write(dir: &ConfinedDir, file: &str, content: &[u8]) -> Result<()> {
    dir.write(&Path::new(HOME).join(file), content)
        .with_context(|| format!("cannot write ~/{file}"))
}
