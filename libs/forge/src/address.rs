//! Where a repository's API is, and how to sign in to it.

use base64::{Engine, prelude::BASE64_STANDARD};
use daybook_domain::{ForgeKind, is_http};
use daybook_mask::SecretFinder;
use hyper::header::HeaderValue;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use url::Url;

use crate::Error;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

pub struct Address {
    /// It ends with a slash.
    pub api_root: Url,
    /// The repository's path under the root.
    pub repository: String,
}

pub struct Credential {
    pub authorization: HeaderValue,
    pub finder: Option<SecretFinder>,
}

impl Address {
    pub fn parse(kind: ForgeKind, clone_url: &str) -> Result<Self, Error> {
        // The URL is not shown, since it may hold a password.
        let invalid = || {
            Error::Refused(
                "pull requests need a repository whose URL is like https://HOST/OWNER/NAME".into(),
            )
        };
        let url = Url::parse(clone_url).ok().filter(is_http);
        let url = url.ok_or_else(invalid)?;
        let origin = url.origin().ascii_serialization();
        let path = url.path().trim_matches('/');
        let path = path.strip_suffix(".git").unwrap_or(path);
        let segments: Vec<&str> = path.split('/').collect();
        if segments.contains(&"") {
            return Err(invalid());
        }
        let [subpath @ .., owner, name] = segments.as_slice() else {
            return Err(invalid());
        };
        let site = [&[origin.as_str()], subpath].concat().join("/");
        let api_root = match (kind, url.host_str()) {
            (ForgeKind::Github, Some("github.com" | "www.github.com")) => {
                "https://api.github.com/".into()
            }
            (ForgeKind::Github, Some(host)) if host.ends_with(".ghe.com") => {
                format!("https://api.{host}/")
            }
            (ForgeKind::Github, _) => format!("{site}/api/v3/"),
            (ForgeKind::Gitlab, _) => format!("{origin}/api/v4/"),
            (ForgeKind::Gitea, _) => format!("{site}/api/v1/"),
        };
        let repository = match kind {
            ForgeKind::Github | ForgeKind::Gitea => format!("repos/{owner}/{name}"),
            ForgeKind::Gitlab => format!("projects/{}", segments.join("%2F")),
        };
        Ok(Self {
            api_root: Url::parse(&api_root).map_err(|_| invalid())?,
            repository,
        })
    }
}

impl Credential {
    /// `secret` is a token, or `user:password`.
    pub fn parse(kind: ForgeKind, secret: &str) -> Result<Self, Error> {
        let secret = secret.trim();
        let (user, password) = secret.split_once(':').unwrap_or(("x-access-token", secret));
        // Git also takes a token in the user's place.
        let token = match password {
            "" | "x-oauth-basic" => user,
            _ => password,
        };
        if secret.is_empty() {
            return Err(Error::Refused("the credential is empty".into()));
        }
        let basic = BASE64_STANDARD.encode(format!("{user}:{password}"));
        let authorization = match kind {
            ForgeKind::Github | ForgeKind::Gitlab => format!("Bearer {token}"),
            // This way, it takes a real password as well as a token.
            ForgeKind::Gitea => format!("Basic {basic}"),
        };
        let mut authorization = HeaderValue::try_from(authorization).map_err(|_| {
            Error::Refused("the credential has a line break or a control character".into())
        })?;
        authorization.set_sensitive(true);
        Ok(Self {
            authorization,
            finder: SecretFinder::new([token.to_owned(), basic]),
        })
    }
}

/// For one segment of a path, or one value of a query.
pub fn escape(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, RESERVED)
}

/// `None` unless it is safe as a link.
pub fn web_url(text: &str) -> Option<String> {
    Url::parse(text).ok().filter(is_http).map(String::from)
}

#[cfg(test)]
mod tests {
    use ForgeKind::{Gitea, Github, Gitlab};

    use super::*;

    fn api_of(kind: ForgeKind, url: &str) -> String {
        let address = Address::parse(kind, url).unwrap();
        format!("{}{}", address.api_root, address.repository)
    }

    #[test]
    fn each_forge_has_its_api_in_its_own_place() {
        assert_eq!(
            api_of(Github, "https://github.com/acme/shop.git"),
            "https://api.github.com/repos/acme/shop"
        );
        assert_eq!(
            api_of(Github, "https://acme.ghe.com/acme/shop/"),
            "https://api.acme.ghe.com/repos/acme/shop"
        );
        assert_eq!(
            api_of(Github, "https://ada:pw@git.example:8443/acme/shop"),
            "https://git.example:8443/api/v3/repos/acme/shop"
        );
        assert_eq!(
            api_of(Gitlab, "https://gitlab.com/acme/web/shop.git"),
            "https://gitlab.com/api/v4/projects/acme%2Fweb%2Fshop"
        );
        assert_eq!(
            api_of(Gitea, "http://example.com/git/acme/shop.git"),
            "http://example.com/git/api/v1/repos/acme/shop"
        );
    }

    #[test]
    fn a_url_that_names_no_repository_on_the_web_is_refused() {
        for url in [
            "git@example.com:acme/shop.git",
            "ssh://example.com/acme/shop",
            "/srv/acme/shop",
            "https://example.com/shop",
            "https://example.com/acme/.git",
        ] {
            assert!(Address::parse(Gitea, url).is_err(), "{url}");
        }
    }

    #[test]
    fn a_token_is_found_wherever_git_takes_it() {
        for secret in [" t0ken\n", "oauth2:t0ken", "t0ken:", "t0ken:x-oauth-basic"] {
            let credential = Credential::parse(Github, secret).unwrap();
            assert_eq!(credential.authorization, "Bearer t0ken");
        }
        assert!(Credential::parse(Github, " \n").is_err());
        assert!(Credential::parse(Github, "one\ntwo").is_err());
    }
}
