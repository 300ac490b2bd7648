//! Where a request goes, and whether by TLS.

use std::fmt;

use daybook_domain::Target;
use hyper::Uri;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub target: Target,
    pub is_tls: bool,
}

impl Origin {
    /// `None` unless it is an absolute `http` or `https` URL, with a valid port if it has one.
    pub fn of(uri: &Uri) -> Option<Self> {
        let is_tls = match uri.scheme_str()? {
            "https" => true,
            "http" => false,
            _ => return None,
        };
        let host = uri.host()?;
        // `Uri` takes a port that it cannot read for none.
        let host_and_port = uri.authority()?.as_str().rsplit('@').next()?;
        let port = match host_and_port.strip_prefix(host)? {
            "" | ":" => default_port(is_tls),
            _ => uri.port_u16()?,
        };
        Some(Self {
            target: Target::new(host, port)?,
            is_tls,
        })
    }

    /// For the `Host` header.
    pub fn authority(&self) -> String {
        if self.target.port == default_port(self.is_tls) {
            self.target.host.to_string()
        } else {
            self.target.to_string()
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let scheme = if self.is_tls { "https" } else { "http" };
        write!(f, "{scheme}://{}", self.authority())
    }
}

pub fn default_port(is_tls: bool) -> u16 {
    if is_tls { 443 } else { 80 }
}
