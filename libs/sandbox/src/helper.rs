//! Starts this same program again, as one of its `daybook internal` helpers.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

/// This program, which also runs inside sandboxes to do what touches an agent's files.
pub fn own_program() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        std::env::current_exe()
            .and_then(std::fs::canonicalize)
            .unwrap_or_else(|_| "daybook".into())
    });
    &PATH
}

/// The command line of the helper with this name.
pub fn helper_command(name: &str) -> Vec<String> {
    vec![
        own_program().to_string_lossy().into_owned(),
        "internal".into(),
        name.into(),
    ]
}

pub fn is_on_path(program: &str) -> bool {
    which::which(program).is_ok()
}
