//! A host and port to connect to, and which addresses are on the public internet.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use url::{Host, Url};

/// A host in its one spelling, so that `0x7f.1` and `EXAMPLE.com.` pass for nothing else.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub host: Host,
    pub port: u16,
}

/// Azure's hosts answer their guests here, at an address that looks public.
const AZURE_HOST: Ipv4Addr = Ipv4Addr::new(168, 63, 129, 16);
const LONGEST_NAME: usize = 253;

impl Target {
    /// `host` is as a URL has it. `None` if it is no host.
    pub fn new(host: &str, port: u16) -> Option<Self> {
        Some(Self {
            host: parse_host(host)?,
            port,
        })
    }

    /// `None` unless it is HTTP or HTTPS.
    pub fn of_url(url: &str) -> Option<Self> {
        let url = Url::parse(url).ok().filter(is_http)?;
        Self::new(url.host_str()?, url.port_or_known_default()?)
    }

    pub fn of_address(address: IpAddr, port: u16) -> Self {
        Self {
            host: host_of(address),
            port,
        }
    }

    /// `None` for a name.
    pub fn address(&self) -> Option<IpAddr> {
        address_of(&self.host)
    }

    pub fn is_loopback(&self) -> bool {
        is_loopback(&self.host)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

pub(super) fn is_link_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

pub(super) fn parse_host(text: &str) -> Option<Host> {
    match Host::parse(text.strip_suffix('.').unwrap_or(text)).ok()? {
        Host::Ipv6(address) => Some(host_of(address.into())),
        Host::Domain(name) if !is_name(&name) => None,
        host => Some(host),
    }
}

pub(super) fn address_of(host: &Host) -> Option<IpAddr> {
    match *host {
        Host::Domain(_) => None,
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
    }
}

pub(super) fn is_loopback(host: &Host) -> bool {
    match address_of(host) {
        Some(address) => address.is_loopback() || address.is_unspecified(),
        None => *host == Host::Domain("localhost"),
    }
}

fn host_of(address: IpAddr) -> Host {
    match address.to_canonical() {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    }
}

fn is_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    name.len() <= LONGEST_NAME && name.bytes().all(is_plain) && !name.split('.').any(str::is_empty)
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let is_reserved = matches!(
        address.octets(),
        // "This network", carriers' NAT, protocol assignments, benchmarks, multicast and above.
        [0, ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18..=19, ..] | [224..=255, ..]
    );
    !(is_reserved
        || address.is_private()
        || address.is_loopback()
        || address.is_link_local()
        || address == AZURE_HOST)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let embedded = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low));
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address that they hold.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public_v4(embedded(high, low))
        }
        // Teredo.
        [0x2001, 0, ..] => false,
        [first, ..] => (0x2000..=0x3fff).contains(&first),
    }
}
