//! A run's real keys, the stand-ins that its agent has for them, and the hosts that each may go to.

use std::sync::LazyLock;

use daybook_domain::{HostPattern, Target};
use hyper::{
    HeaderMap, Uri,
    header::{AUTHORIZATION, HeaderName, HeaderValue},
};
use regex::{Captures, Regex};
use uuid::Uuid;

use crate::{
    origin::{Origin, default_port},
    providers::{self, Provider},
};

/// Servers echo other headers in their errors.
const CREDENTIAL_HEADERS: [HeaderName; 3] = [
    AUTHORIZATION,
    HeaderName::from_static("x-api-key"),
    HeaderName::from_static("x-goog-api-key"),
];
const ORIGIN: &str = r"https?://[A-Za-z0-9._:\[\]-]+";
static ANY_ORIGIN: LazyLock<Regex> = LazyLock::new(|| Regex::new(ORIGIN).expect("it is valid"));
/// Each stand-in begins with it.
pub const STAND_IN_PREFIX: &str = "daybook-stand-in-";
/// As JSON, TOML and `.env` files name a provider's address.
static BASE_URL_SETTING: LazyLock<Regex> = LazyLock::new(|| {
    let setting = format!(r#"(?i-u:(\w*)base_?url)[\\"']*[ \t]*[:=][ \t]*[\\"']*({ORIGIN})"#);
    Regex::new(&setting).expect("it is valid")
});

/// Who gave a key, or named a host. A tenant's host gets none of the operator's keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Operator,
    Tenant,
}

/// Add its keys first, and then its hosts.
#[derive(Default)]
pub struct Keyring {
    proxy_port: u16,
    keys: Vec<Key>,
    hosts: Vec<KeyHost>,
    login_hosts: Vec<HostPattern>,
    routes: Vec<Route>,
}

pub(crate) struct Key {
    name: String,
    pub real: String,
    stand_in: String,
    owner: Owner,
    /// It is the operator's, in another tenant's run.
    pub is_lent: bool,
}

struct KeyHost {
    pattern: HostPattern,
    provider: Option<&'static Provider>,
    named_by: Owner,
    allows_plain_http: bool,
    /// The names of the keys that it may be sent.
    keys: Vec<String>,
}

/// Programs do not use a proxy for loopback, so they are given a URL of the proxy's own instead.
struct Route {
    token: String,
    origin: Origin,
}

impl Keyring {
    pub fn new(proxy_port: u16) -> Self {
        Self {
            proxy_port,
            ..Self::default()
        }
    }

    pub fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    /// Returns its stand-in, which is worth nothing outside this run.
    pub fn add_key(&mut self, name: &str, real: &str, owner: Owner, is_lent: bool) -> String {
        let stand_in = format!("{STAND_IN_PREFIX}{}", Uuid::new_v4().simple());
        self.keys.push(Key {
            name: name.into(),
            real: real.trim().into(),
            stand_in: stand_in.clone(),
            owner,
            is_lent,
        });
        stand_in
    }

    /// One of the adapter's `key_hosts`.
    pub fn add_key_host(&mut self, pattern: &HostPattern) {
        let mut pattern = pattern.clone();
        let allows_plain_http = pattern.port.is_some_and(|port| port != default_port(true));
        let provider = providers::of_host(&pattern.to_string());
        pattern.port.get_or_insert(default_port(true));
        self.hosts.push(KeyHost {
            pattern,
            provider,
            named_by: Owner::Operator,
            allows_plain_http,
            keys: self.keys_for(provider, Owner::Operator),
        });
    }

    /// The value of a variable such as `ANTHROPIC_BASE_URL`.
    pub fn add_base_url(&mut self, variable: &str, url: &str, named_by: Owner) {
        let provider = providers::of_base_url(variable);
        let mut keys = self.keys_for(provider, named_by);
        if provider.is_none() {
            // `JIRA_BASE_URL` is no place for `OPENAI_API_KEY`.
            let prefix = variable.trim_end_matches("BASE_URL");
            keys.retain(|name| name.starts_with(prefix));
        }
        if named_by == Owner::Operator {
            self.keep_from_borrowers(&keys);
        }
        self.add_url(url.trim(), named_by, keys);
    }

    /// The providers in a settings file of the operator's. If it names some of the keys, or their
    /// providers, they get only those.
    pub fn add_settings(&mut self, text: &str) {
        let is_named = |key: &String| {
            let maker = key.split('_').next().unwrap_or(key).to_lowercase();
            text.contains(key) || text.contains(&format!("\"{maker}\""))
        };
        let mut keys = self.keys_for(None, Owner::Operator);
        if keys.iter().any(|key| text.contains(key)) {
            keys.retain(is_named);
        }
        let is_comment = |line: &str| ["#", "//"].iter().any(|mark| line.starts_with(mark));
        for line in text.lines().filter(|line| !is_comment(line.trim_start())) {
            for setting in BASE_URL_SETTING.captures_iter(line) {
                let (prefix, url) = (&setting[1], &setting[2]);
                if prefix.is_empty() {
                    self.add_url(url, Owner::Operator, keys.clone());
                } else {
                    let variable = format!("{}BASE_URL", prefix.to_uppercase());
                    self.add_base_url(&variable, url, Owner::Operator);
                }
            }
        }
    }

    /// A host at which a login is refreshed.
    pub fn add_login_host(&mut self, pattern: &HostPattern) {
        self.login_hosts.push(pattern.clone());
    }

    /// `text`, with each of its hosts that is on loopback replaced by a route through the proxy.
    pub fn reroute(&mut self, text: &str) -> String {
        let reroute = |found: &Captures| match origin_of(&found[0]) {
            Some(origin) if origin.target.is_loopback() && self.reads(&origin.target) => {
                self.route_to(origin)
            }
            Some(_) | None => found[0].to_owned(),
        };
        ANY_ORIGIN.replace_all(text, reroute).into_owned()
    }

    /// Whether the operator has named it, so that it is reached whatever the session's `network`.
    pub(crate) fn vouches_for(&self, target: &Target) -> bool {
        self.is_login_host(target)
            || self
                .hosts_at(target)
                .any(|host| host.named_by == Owner::Operator)
    }

    /// Whether the proxy has to read requests to it. Without a key there is nothing to swap.
    pub(crate) fn intercepts(&self, target: &Target) -> bool {
        self.is_login_host(target) || self.hosts_at(target).any(|host| !host.keys.is_empty())
    }

    pub(crate) fn is_model_host(&self, target: &Target) -> bool {
        self.hosts_at(target).next().is_some()
    }

    pub(crate) fn is_login_host(&self, target: &Target) -> bool {
        self.login_hosts
            .iter()
            .any(|pattern| pattern.matches(target))
    }

    /// The origin that a path of the proxy's own leads to, and the path there.
    pub(crate) fn follow_route<'a>(&self, path: &'a str) -> Option<(Origin, &'a str)> {
        let path = path.strip_prefix('/')?;
        self.routes
            .iter()
            .find_map(|route| Some((route.origin.clone(), path.strip_prefix(&route.token)?)))
    }

    /// Replaces each credential that is a whole stand-in for a key of this origin. Returns those
    /// keys.
    pub(crate) fn swap(&self, origin: &Origin, headers: &mut HeaderMap) -> Vec<&Key> {
        let mut swapped = Vec::new();
        for name in CREDENTIAL_HEADERS {
            let Some(value) = headers.get(&name).and_then(|value| value.to_str().ok()) else {
                continue;
            };
            let (scheme, credential) = match value.split_once(' ') {
                Some((scheme, credential)) if name == AUTHORIZATION => (Some(scheme), credential),
                Some(_) | None => (None, value),
            };
            let Some(key) = self.key_for(origin, credential) else {
                continue;
            };
            let real = match scheme {
                Some(scheme) => format!("{scheme} {}", key.real),
                None => key.real.clone(),
            };
            if let Ok(mut real) = HeaderValue::try_from(real) {
                real.set_sensitive(true);
                headers.insert(name, real);
                swapped.push(key);
            }
        }
        swapped
    }

    fn key_for(&self, origin: &Origin, stand_in: &str) -> Option<&Key> {
        let key = self.keys.iter().find(|key| key.stand_in == stand_in)?;
        let takes_it = |host: &KeyHost| {
            (origin.is_tls || host.allows_plain_http) && host.keys.contains(&key.name)
        };
        self.hosts_at(&origin.target).any(takes_it).then_some(key)
    }

    fn reads(&self, target: &Target) -> bool {
        self.is_model_host(target) || self.is_login_host(target)
    }

    fn hosts_at(&self, target: &Target) -> impl Iterator<Item = &KeyHost> {
        self.hosts
            .iter()
            .filter(|host| host.pattern.matches(target))
    }

    fn keys_for(&self, provider: Option<&Provider>, named_by: Owner) -> Vec<String> {
        let mut names = Vec::new();
        for key in &self.keys {
            let is_trusted = named_by == Owner::Operator || key.owner == Owner::Tenant;
            if is_trusted && provider.is_none_or(|provider| provider.may_own(&key.name)) {
                names.push(key.name.clone());
            }
        }
        names
    }

    /// These keys have a host of their own, so they are not another provider's under their name.
    fn keep_from_borrowers(&mut self, keys: &[String]) {
        for host in &mut self.hosts {
            if let Some(provider) = host.provider {
                host.keys
                    .retain(|name| !(keys.contains(name) && provider.borrows(name)));
            }
        }
    }

    fn add_url(&mut self, url: &str, named_by: Owner, keys: Vec<String>) {
        if let Some(origin) = origin_of(url) {
            self.hosts.push(KeyHost {
                allows_plain_http: !origin.is_tls,
                pattern: origin.target.into(),
                provider: None,
                named_by,
                keys,
            });
        }
    }

    fn route_to(&mut self, origin: Origin) -> String {
        let known = self.routes.iter().position(|route| route.origin == origin);
        let place = known.unwrap_or_else(|| {
            let token = Uuid::new_v4().simple().to_string();
            self.routes.push(Route { token, origin });
            self.routes.len() - 1
        });
        format!(
            "http://127.0.0.1:{}/{}",
            self.proxy_port, self.routes[place].token
        )
    }
}

fn origin_of(url: &str) -> Option<Origin> {
    Origin::of(&url.parse::<Uri>().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What `url` is sent for a header that holds `value`.
    fn sent(keyring: &Keyring, url: &str, header: &'static str, value: &str) -> String {
        let mut headers = HeaderMap::new();
        headers.insert(header, value.parse().unwrap());
        keyring.swap(&origin_of(url).unwrap(), &mut headers);
        headers[header].to_str().unwrap().into()
    }

    #[test]
    fn a_key_goes_only_whole_in_a_credential_header_to_its_own_provider_by_tls() {
        let mut keyring = Keyring::new(1);
        let stand_in = keyring.add_key("ANTHROPIC_API_KEY", "real\n", Owner::Operator, false);
        for host in ["api.anthropic.com", "api.openai.com"] {
            keyring.add_key_host(&host.parse().unwrap());
        }
        let own = "https://api.anthropic.com";
        assert_eq!(sent(&keyring, own, "x-api-key", &stand_in), "real");
        let bearer = format!("Bearer {stand_in}");
        assert_eq!(sent(&keyring, own, "authorization", &bearer), "Bearer real");

        for (url, header, value) in [
            (own, "user-agent", &stand_in),
            (own, "x-api-key", &format!("{stand_in}x")),
            (own, "x-api-key", &bearer),
            ("https://api.openai.com", "x-api-key", &stand_in),
            ("https://api.anthropic.com:8443", "x-api-key", &stand_in),
            ("http://api.anthropic.com", "x-api-key", &stand_in),
            ("http://api.anthropic.com:443", "x-api-key", &stand_in),
        ] {
            assert_eq!(&sent(&keyring, url, header, value), value, "{url} {header}");
        }
    }

    #[test]
    fn a_tenants_base_url_gets_its_own_key_only_and_is_not_vouched_for() {
        let mut keyring = Keyring::new(1);
        let lent = keyring.add_key("ANTHROPIC_API_KEY", "lent", Owner::Operator, true);
        let own = keyring.add_key("ANTHROPIC_AUTH_TOKEN", "own", Owner::Tenant, false);
        let url = "https://gateway.example/anthropic";
        keyring.add_base_url("ANTHROPIC_BASE_URL", url, Owner::Tenant);

        assert_eq!(sent(&keyring, url, "x-api-key", &own), "own");
        assert_eq!(sent(&keyring, url, "x-api-key", &lent), lent);
        assert!(!keyring.vouches_for(&origin_of(url).unwrap().target));
    }

    #[test]
    fn a_base_url_that_is_not_its_providers_gets_no_key() {
        let mut keyring = Keyring::new(1);
        let key = keyring.add_key("OPENAI_API_KEY", "real", Owner::Operator, true);
        keyring.add_key_host(&"dashscope.aliyuncs.com".parse().unwrap());
        let alibaba = "https://dashscope.aliyuncs.com";
        assert_eq!(sent(&keyring, alibaba, "x-api-key", &key), "real");

        keyring.add_base_url("JIRA_BASE_URL", "https://jira.example", Owner::Operator);
        keyring.add_settings(
            "# base_url = 'https://old.example'\nGITLAB_BASE_URL=https://lab.example\n\
             OPENAI_BASE_URL=https://own.example",
        );

        let own = "https://own.example";
        assert_eq!(sent(&keyring, own, "x-api-key", &key), "real");
        for url in [
            alibaba,
            "https://jira.example",
            "https://old.example",
            "https://lab.example",
        ] {
            assert_eq!(sent(&keyring, url, "x-api-key", &key), key, "{url}");
        }
    }

    #[test]
    fn a_provider_in_a_settings_file_gets_the_key_that_it_names_by_a_route() {
        let mut keyring = Keyring::new(7);
        let named = keyring.add_key("OPENAI_API_KEY", "real", Owner::Operator, false);
        let other = keyring.add_key("GEMINI_API_KEY", "other", Owner::Operator, false);
        let text = "base_url = 'http://localhost:8080/v1'\r\nenv_key = 'OPENAI_API_KEY'\r\n\
                    docs = 'http://localhost:9000/mcp'";
        keyring.add_settings(text);

        let rerouted = keyring.reroute(text);

        let url = rerouted.split('\'').nth(1).unwrap();
        let path = url.strip_prefix("http://127.0.0.1:7").unwrap();
        let (origin, rest) = keyring.follow_route(path).unwrap();
        assert_eq!(format!("{origin}{rest}"), "http://localhost:8080/v1");
        assert!(rerouted.ends_with("'http://localhost:9000/mcp'"));
        assert_eq!(
            sent(&keyring, "http://localhost:8080", "x-api-key", &named),
            "real"
        );
        assert_eq!(
            sent(&keyring, "http://localhost:8080", "x-api-key", &other),
            other
        );
    }
}
