//! The forms that a git remote's address can have.

use daybook_domain::is_http;
use url::Url;

/// Where a submodule is, by its entry in `.gitmodules` and the URL of the repository that has it.
pub fn of_submodule(listed: &str, parent: &str) -> String {
    if !listed.starts_with("./") && !listed.starts_with("../") {
        return over_same_http(listed, parent).unwrap_or_else(|| listed.into());
    }
    let mut url = parent.trim_end_matches('/').to_owned();
    let mut separator = '/';
    for part in listed.split('/') {
        match part {
            "" | "." => {}
            ".." => {
                if let Some(at) = url
                    .rfind(['/', ':'])
                    .filter(|at| !url[..*at].ends_with(":/"))
                {
                    separator = url[at..].chars().next().unwrap_or('/');
                    url.truncate(at);
                }
            }
            name => {
                url.push(std::mem::replace(&mut separator, '/'));
                url.push_str(name);
            }
        }
    }
    url
}

/// A runner has no SSH key, so `git@host:path` on the parent's own host is reached as the parent
/// is.
fn over_same_http(listed: &str, parent: &str) -> Option<String> {
    let parent = Url::parse(parent).ok().filter(is_http)?;
    let ssh = match listed.split_once(':') {
        Some(("ssh", _)) => Url::parse(listed).ok()?,
        Some((host, path)) if !path.starts_with("//") => {
            Url::parse(&format!("ssh://{host}/{}", path.trim_start_matches('/'))).ok()?
        }
        Some(_) | None => return None,
    };
    let origin = parent.origin().ascii_serialization();
    (ssh.host_str() == parent.host_str()).then(|| format!("{origin}{}", ssh.path()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_submodule_is_found_as_git_finds_it_or_over_its_parents_http() {
        let https = "https://git.test/team/app.git";
        for (listed, parent, expected) in [
            ("../lib.git", https, "https://git.test/team/lib.git"),
            (
                "../../other/lib",
                "https://git.test/team/app/",
                "https://git.test/other/lib",
            ),
            ("./lib", https, "https://git.test/team/app.git/lib"),
            ("../../../../lib", https, "https://git.test/lib"),
            ("../lib", "git@git.test:app", "git@git.test:lib"),
            (
                "git@git.test:team/lib.git",
                https,
                "https://git.test/team/lib.git",
            ),
            (
                "ssh://git@git.test:22/team/lib",
                https,
                "https://git.test/team/lib",
            ),
            ("git@other.test:lib", https, "git@other.test:lib"),
            ("https://other.test/lib", https, "https://other.test/lib"),
        ] {
            assert_eq!(of_submodule(listed, parent), expected);
        }
    }
}
