//! Which of a machine's own folders a tenant may name. The gateway checks early, and the runner
//! again on use.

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
            data_dirs: data_dirs.into_iter().map(resolve_links).collect(),
        }
    }

    /// Whether the tenant may name any folder at all.
    pub fn has_any(&self, tenant: &TenantId) -> bool {
        match &self.roots {
            Some(roots) => !roots.is_empty(),
            None => self.is_under_a_root(tenant, Path::new("/")),
        }
    }

    /// Returns the path with its links resolved, as far as it exists here.
    pub fn allow(&self, tenant: &TenantId, path: &str) -> Result<PathBuf, String> {
        let climbs = Path::new(path)
            .components()
            .any(|part| part == Component::ParentDir);
        if !path.starts_with('/') || climbs || path.contains('\0') {
            return Err("must be an absolute path, without `..`".into());
        }
        let real = resolve_links(path);
        if !self.is_under_a_root(tenant, &real) {
            return Err("is not under `local_roots` in the server's configuration".into());
        }
        if self.overlaps_a_data_dir(&real) {
            return Err(
                "holds Daybook's data directory, or is inside it; use a project's own folder"
                    .into(),
            );
        }
        Ok(real)
    }

    fn is_under_a_root(&self, tenant: &TenantId, real: &Path) -> bool {
        let Some(roots) = &self.roots else {
            // With none configured, a person may name any folder on their own machine.
            return self.personal && tenant.as_str() == DEFAULT;
        };
        roots.iter().any(|root| {
            let root = root.replace("{tenant}", tenant.as_str());
            real.starts_with(resolve_links(root))
        })
    }

    fn overlaps_a_data_dir(&self, real: &Path) -> bool {
        self.data_dirs
            .iter()
            .any(|data_dir| data_dir.starts_with(real) || real.starts_with(data_dir))
    }
}

/// Resolves the longest start of the path that exists, and keeps the rest as it is.
fn resolve_links(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    for ancestor in path.ancestors() {
        if let Ok(mut real) = ancestor.canonicalize()
            && let Ok(rest) = path.strip_prefix(ancestor)
        {
            // Unlike `join`, this adds no slash when the rest is empty.
            real.extend(rest);
            return real;
        }
    }
    path.into()
}
