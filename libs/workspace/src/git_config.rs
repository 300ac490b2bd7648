//! The git settings that a run is given. They stand as the system's, so that they never mix with
//! what `setup` or the agent writes under HOME or in the repository.

use crate::users_git::UsersGit;
use daybook_domain::Author;
use daybook_sandbox::is_on_path;

pub const LFS_FILTER: [(&str, &str); 4] = [
    ("filter.lfs.clean", "git-lfs clean -- %f"),
    ("filter.lfs.smudge", "git-lfs smudge -- %f"),
    ("filter.lfs.process", "git-lfs filter-process"),
    ("filter.lfs.required", "true"),
];
const DEFAULTS: [(&str, &str); 5] = [
    ("include.path", "/etc/gitconfig"),
    ("user.name", "Daybook"),
    ("user.email", "daybook@localhost"),
    // Without it, git refuses to pull a branch that a reviewer has pushed to.
    ("pull.rebase", "false"),
    // Checkpoints read the ids in git's logs.
    ("init.defaultRefFormat", "files"),
];

/// Later entries win.
#[derive(Clone)]
pub struct GitConfig {
    entries: Vec<(String, String)>,
}

pub fn has_lfs() -> bool {
    is_on_path("git-lfs")
}

impl GitConfig {
    pub fn with_defaults() -> Self {
        let mut config = Self {
            entries: Vec::new(),
        };
        let filter = if has_lfs() { &LFS_FILTER[..] } else { &[] };
        for (key, value) in DEFAULTS.iter().chain(filter) {
            config.set(key, value);
        }
        config
    }

    /// `key` is as `git config` takes it.
    pub fn set(&mut self, key: &str, value: &str) {
        self.entries.push((key.into(), value.into()));
    }

    pub fn set_author(&mut self, author: &Author) {
        self.entries.retain(|(key, _)| !key.starts_with("author."));
        self.set("user.name", &author.name);
        self.set(
            "user.email",
            author.email.as_deref().unwrap_or("daybook@localhost"),
        );
    }

    pub fn add_users_own(&mut self, own: &UsersGit) {
        self.entries.extend_from_slice(&own.entries);
    }

    pub(crate) fn to_file(&self) -> String {
        let mut text = String::new();
        for (key, value) in &self.entries {
            let Some((section, name)) = key.rsplit_once('.') else {
                continue;
            };
            let header = match section.split_once('.') {
                // A line break cannot be written in the name of a subsection.
                Some((_, subsection)) if subsection.contains('\n') => continue,
                Some((section, subsection)) => format!("{section} {}", quoted(subsection)),
                None => section.into(),
            };
            text += &format!("[{header}]\n\t{name} = {}\n", quoted(value));
        }
        text
    }
}

fn quoted(text: &str) -> String {
    let escaped = text
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n");
    format!("\"{escaped}\"")
}
