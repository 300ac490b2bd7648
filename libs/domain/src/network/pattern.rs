//! An entry of a list of hosts.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use url::Host;

use super::address::{Target, address_of, is_loopback, is_public, parse_host};

/// `example.com`, `*.example.com` for all below it, or an address. With no port, it is any port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    host: Host,
    is_wildcard: bool,
    pub port: Option<u16>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a host; write example.com, *.example.com, 10.0.0.5:8080 or [fd00::5]:8080, with \
     no scheme or path"
)]
pub struct InvalidHostPattern(String);

impl HostPattern {
    pub fn matches(&self, target: &Target) -> bool {
        self.port.is_none_or(|port| port == target.port) && self.matches_host(&target.host)
    }

    /// Whether it matches all that `narrower` does.
    pub(super) fn covers(&self, narrower: &Self) -> bool {
        let covers_port = self.port.is_none() || self.port == narrower.port;
        let covers_host = if narrower.is_wildcard {
            self.is_wildcard && (self.host == narrower.host || self.matches_host(&narrower.host))
        } else {
            self.matches_host(&narrower.host)
        };
        covers_port && covers_host
    }

    /// As far as that shows without looking a name up.
    pub(super) fn is_private(&self) -> bool {
        is_loopback(&self.host) || address_of(&self.host).is_some_and(|address| !is_public(address))
    }

    fn matches_host(&self, host: &Host) -> bool {
        match (&self.host, host) {
            (Host::Domain(parent), Host::Domain(name)) if self.is_wildcard => name
                .strip_suffix(parent)
                .is_some_and(|below| below.ends_with('.')),
            (own, other) => own == other,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, Some(port.parse().ok()?)),
            Some(_) | None => (text, None),
        };
        let below = host.strip_prefix("*.");
        let pattern = Self {
            host: parse_host(below.unwrap_or(host))?,
            is_wildcard: below.is_some(),
            port,
        };
        let is_wild_address = pattern.is_wildcard && address_of(&pattern.host).is_some();
        (!is_wild_address).then_some(pattern)
    }
}

impl From<Target> for HostPattern {
    fn from(target: Target) -> Self {
        Self {
            host: target.host,
            is_wildcard: false,
            port: Some(target.port),
        }
    }
}

impl FromStr for HostPattern {
    type Err = InvalidHostPattern;

    fn from_str(text: &str) -> Result<Self, InvalidHostPattern> {
        Self::parse(text.trim()).ok_or_else(|| {
            InvalidHostPattern(crate::limit::first_chars(text, crate::limit::NAME_CHARS).into())
        })
    }
}

impl TryFrom<String> for HostPattern {
    type Error = InvalidHostPattern;

    fn try_from(text: String) -> Result<Self, InvalidHostPattern> {
        text.parse()
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let wildcard = if self.is_wildcard { "*." } else { "" };
        write!(f, "{wildcard}{}", self.host)?;
        match self.port {
            Some(port) => write!(f, ":{port}"),
            None => Ok(()),
        }
    }
}

impl JsonSchema for HostPattern {
    fn schema_name() -> Cow<'static, str> {
        "HostPattern".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "examples": ["*.example.com", "10.0.0.5:8080"]})
    }
}
