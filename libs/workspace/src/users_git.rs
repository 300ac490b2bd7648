//! The git settings of this machine's user as they hold in one place, less their credentials and
//! what cannot work in a sandbox.

use std::{
    env,
    path::{Path, PathBuf},
};

use daybook_sandbox::program_paths;
use url::Url;

use crate::git::{Git, entries};

/// Each is a section, or `section.name` with any subsection.
const LEFT_OUT: [&str; 36] = [
    // Git has followed them already.
    "include",
    "includeif",
    // Credentials, and ways to them.
    "credential",
    "imap",
    "sendemail",
    "core.askpass",
    "core.sshcommand",
    "http.extraheader",
    "http.savecookies",
    "http.sslcert",
    "http.proxysslcert",
    // A run has its own.
    "http.proxy",
    "https.proxy",
    "core.gitproxy",
    // They need a person at a terminal.
    "pager",
    "core.pager",
    "core.editor",
    "sequence.editor",
    "interactive",
    // They need the user's daemons, or write to the user's folders.
    "core.fsmonitor",
    "maintenance",
    "trace2",
    "lfs.storage",
    // They would change how Daybook's own repositories are laid out.
    "core.bare",
    "core.worktree",
    "core.sparsecheckout",
    "init.defaultrefformat",
    "safe.barerepository",
    "remote.url",
    "remote.pushurl",
    // The key is a credential.
    "user.signingkey",
    "commit.gpgsign",
    "push.gpgsign",
    "tag.gpgsign",
    "tag.forcesignannotated",
    "gpg.defaultkeycommand",
];
const SIGNING: [&str; 3] = ["commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated"];
/// In the last part of a setting's name.
const SECRET_NAMES: [&str; 7] = [
    "token",
    "pass",
    "secret",
    "key",
    "cookie",
    "oauth",
    "credential",
];
/// In a value, such as an alias that calls a forge.
const SECRET_VALUES: [&str; 6] = [
    "authorization:",
    "bearer ",
    "token=",
    "token:",
    "password=",
    "secret=",
];
/// They name a file or a folder for git to read.
const PATHS: [&str; 11] = [
    "core.excludesfile",
    "core.attributesfile",
    "core.hookspath",
    "commit.template",
    "init.templatedir",
    "mailmap.file",
    "blame.ignorerevsfile",
    "diff.orderfile",
    "gpg.allowedsignersfile",
    "http.sslcainfo",
    "http.sslcapath",
];
/// Their values may begin with a program's path.
const DRIVERS: [&str; 3] = ["filter", "diff", "merge"];
const IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "author.name"),
    ("GIT_AUTHOR_EMAIL", "author.email"),
    ("GIT_COMMITTER_NAME", "committer.name"),
    ("GIT_COMMITTER_EMAIL", "committer.email"),
];

#[derive(Default)]
pub struct UsersGit {
    /// Later ones win.
    pub(crate) entries: Vec<(String, String)>,
    /// What those name, which the sandbox must be able to read.
    pub paths: Vec<PathBuf>,
    /// The settings by which the repository itself asks for signatures.
    pub(crate) signing: Vec<String>,
}

impl UsersGit {
    /// As they hold in `directory`, or in a clone of `remote`.
    pub fn read(home: &Path, directory: Option<&Path>, remote: Option<&str>) -> Self {
        let mut own = Self::default();
        own.add_defaults(home);
        let listed = list(directory, remote);
        let mut fields = entries(&listed);
        while let (Some(scope), Some(setting)) = (fields.next(), fields.next()) {
            let setting = String::from_utf8_lossy(setting);
            let (key, value) = setting.split_once('\n').unwrap_or((&setting, "true"));
            match scope {
                b"system" | b"global" => own.add(key, value, home),
                // A sandbox can write these, so they must not choose what it is shown.
                b"local" | b"worktree" if key == "user.name" || key == "user.email" => {
                    own.add(key, value, home);
                }
                b"local" | b"worktree" if SIGNING.contains(&key) => own.signing.push(key.into()),
                _ => {}
            }
        }
        for (variable, key) in IDENTITY {
            if let Ok(value) = env::var(variable) {
                own.add(key, &value, home);
            }
        }
        own
    }

    /// What git uses where no setting says otherwise.
    fn add_defaults(&mut self, home: &Path) {
        let config = env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty());
        let config = config.map_or(home.join(".config"), PathBuf::from);
        for (key, file) in [
            ("core.excludesfile", "git/ignore"),
            ("core.attributesfile", "git/attributes"),
        ] {
            if config.join(file).exists() {
                self.add(key, &config.join(file).to_string_lossy(), home);
            }
        }
        if let Ok(address) = env::var("EMAIL") {
            self.add("user.email", &address, home);
        }
        // In a sandbox, the repository's other worktrees seem to be gone.
        self.add("gc.worktreepruneexpire", "never", home);
    }

    fn add(&mut self, key: &str, value: &str, home: &Path) {
        if !applies(key, value) {
            return;
        }
        let (section, name) = section_and_name(key);
        let mut value = value.to_owned();
        if PATHS.contains(&format!("{section}.{name}").as_str()) {
            let path = match value.strip_prefix("~/") {
                Some(in_home) => home.join(in_home),
                None => PathBuf::from(&value),
            };
            if path.is_absolute()
                && let Ok(real) = path.canonicalize()
                && !home.starts_with(&real)
            {
                value = real.to_string_lossy().into_owned();
                self.paths.extend(linked_hooks(name, &real));
                self.paths.push(real);
            }
        } else if DRIVERS.contains(&section) {
            if let Some(in_home) = value.strip_prefix("~/") {
                value = home.join(in_home).to_string_lossy().into_owned();
            }
            let program = Path::new(value.split(' ').next().unwrap_or_default());
            if program.is_absolute() && program.is_file() {
                self.paths.extend(program_paths(program));
            }
        }
        self.entries.push((key.into(), value));
    }
}

/// It runs outside the sandbox, where the user's files are. Listing settings starts no program.
fn list(directory: Option<&Path>, remote: Option<&str>) -> Vec<u8> {
    let remote = remote.map(|url| format!("remote.origin.url={url}"));
    let mut args = Vec::new();
    if let Some(remote) = &remote {
        args.extend(["-c", remote]);
    }
    args.extend(["config", "--list", "--includes", "--show-scope", "-z"]);
    let list_in = |directory: &Path| Git::at(directory).with_deadline().run(&args).ok();
    let listed = directory.and_then(list_in);
    listed
        .or_else(|| list_in(Path::new("/")))
        .unwrap_or_default()
}

/// Git passes over a hook whose link leads nowhere, without a word.
fn linked_hooks(name: &str, folder: &Path) -> Vec<PathBuf> {
    if name != "hookspath" {
        return Vec::new();
    }
    let hooks = folder.read_dir().into_iter().flatten().flatten();
    hooks
        .filter_map(|hook| hook.path().canonicalize().ok())
        .filter(|real| real.is_file())
        .collect()
}

fn section_and_name(key: &str) -> (&str, &str) {
    let section = key.split('.').next().unwrap_or(key);
    (section, key.rsplit('.').next().unwrap_or(key))
}

fn applies(key: &str, value: &str) -> bool {
    let (section, name) = section_and_name(key);
    if LEFT_OUT.contains(&section) || LEFT_OUT.contains(&format!("{section}.{name}").as_str()) {
        return false;
    }
    // A sandbox has no SSH key, so this would stop a fetch that works without it.
    if section == "url" && !key.starts_with("url.http") {
        return false;
    }
    let has_secret_name = !["alias", "trailer"].contains(&section)
        && SECRET_NAMES.iter().any(|word| name.contains(word));
    !has_secret_name && !holds_secret(key) && !holds_secret(value)
}

fn holds_secret(text: &str) -> bool {
    let has_login = |(at, _)| {
        let rest: &str = &text[at..];
        let url = Url::parse(&format!("https{}", rest.split(' ').next().unwrap_or(rest)));
        // A token often stands as the name, with no password.
        url.is_ok_and(|url| url.password().is_some() || !["", "git"].contains(&url.username()))
    };
    let lowercase = text.to_lowercase();
    text.match_indices("://").any(has_login)
        || SECRET_VALUES.iter().any(|word| lowercase.contains(word))
        || daybook_mask::holds_token(text)
}

#[cfg(test)]
mod tests {
    use super::applies;

    #[test]
    fn credentials_are_left_out_wherever_they_stand() {
        let token = format!("!gh-as ghp_{}", "a1B".repeat(12));
        for (key, value) in [
            ("credential.https://git.test.helper", "store"),
            ("http.https://git.test/.extraheader", "X-Auth: abc"),
            ("http.cookiefile", "~/.gitcookies"),
            ("http.sslkey", "~/client.key"),
            (
                "url.https://ada:pw@git.test/.insteadof",
                "https://git.test/",
            ),
            ("url.https://t0ken@git.test/.insteadof", "https://git.test/"),
            ("url.git@git.test:.insteadof", "https://git.test/"),
            ("lfs.url", "https://ada:pw@lfs.test"),
            ("github.token", "abc"),
            ("sendemail.work.smtppass", "abc"),
            ("alias.pr", "!curl -H 'Authorization: token abc' git.test"),
            ("alias.me", &token),
        ] {
            assert!(!applies(key, value), "{key}");
        }
    }

    #[test]
    fn other_settings_apply() {
        for (key, value) in [
            ("author.name", "Ada"),
            ("alias.keys", "config --list --name-only"),
            ("core.autocrlf", "input"),
            ("filter.crypt.clean", "crypt clean %f"),
            ("url.https://git.test/.insteadof", "work:"),
            ("hooks.allownonascii", "true"),
        ] {
            assert!(applies(key, value), "{key}");
        }
    }
}
