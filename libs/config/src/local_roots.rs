//! Which of a machine's own folders a tenant may name. The gateway checks early, and the runner again on use.

use std::path::{Component, Path, PathBuf};

use daybook_domain::{DEFAULT, TenantId};

use crate::Config;

#[derive(Clone, Debug)]
pub struct LocalRoots {
    roots: Option<Vec<String>>,
    /// Whether this is one person's machine, under `daybook dev`.
    personal: bool,
    data_dirs: Vec<PathBuf>,
}

impl LocalRoots {
    pub fn new(
        config: &Config,
        personal: bool,
        data_dirs: impl IntoIterator<Item = PathBuf>,
    ) -> Self {
        Self {
            roots: config.local_roots.clone(),
            personal,
            data_dirs: data_dirs.into_iter().map(resolved).collect(),
        }
    }

    /// Returns the path with its links resolved, as far as it exists here.
    pub fn allow(&self, tenant: &TenantId, path: &str) -> Result<PathBuf, String> {
        if path.contains('\0')
            || !path.starts_with('/')
            || Path::new(path)
                .components()
                .any(|part| part == Component::ParentDir)
        {
            return Err("must be an absolute path, without `..`".into());
        }
        let real = resolved(path);
        let inside =
            |root: &String| real.starts_with(resolved(root.replace("{tenant}", tenant.as_str())));
        let allowed = match &self.roots {
            Some(roots) => roots.iter().any(inside),
            None => self.personal && tenant.as_str() == DEFAULT,
        };
        if !allowed {
            return Err("is not under `local_roots` in the server's configuration".into());
        }
        if self
            .data_dirs
            .iter()
            .any(|data| data.starts_with(&real) || real.starts_with(data))
        {
            return Err(
                "holds Daybook's data directory, or is inside it; use a project's own folder"
                    .into(),
            );
        }
        Ok(real)
    }
}

fn resolved(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    let real = path.ancestors().find_map(|known| {
        Some(
            known
                .canonicalize()
                .ok()?
                .components()
                .chain(path.strip_prefix(known).ok()?.components())
                .collect(),
        )
    });
    real.unwrap_or_else(|| path.into())
}
