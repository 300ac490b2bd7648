//! What a connection string asks for, with libpq's defaults.

use std::{net::IpAddr, path::PathBuf, time::Duration};

use tokio_postgres::{Config, config::ChannelBinding};

use super::{conninfo::Parameters, passfile, tls::Tls};

const DEFAULT_PORT: u16 = 5432;
const DEFAULT_SOCKET_FOLDER: &str = "/var/run/postgresql";
/// libpq's default is to wait for ever, which would never get past a silent host.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const KEEPALIVE_IDLE: Duration = Duration::from_secs(5);
const TCP_USER_TIMEOUT: Duration = Duration::from_secs(10);

/// These choose among things that Daybook does not do, or always does one way.
const WITHOUT_EFFECT: [&str; 7] = [
    "client_encoding",
    "gssdelegation",
    "gsslib",
    "krbsrvname",
    "max_protocol_version",
    "sslcompression",
    "sslkeylogfile",
];

pub struct Settings {
    pub hosts: Vec<Host>,
    pub shuffle_hosts: bool,
    /// For each address of each host.
    pub connect_timeout: Duration,
    pub target: Target,
    pub tls: Tls,
    passfile: Option<PathBuf>,
    /// All that is the same for every host.
    common: Config,
}

#[derive(Clone, PartialEq)]
pub struct Host {
    /// A DNS name, an IP address, or the folder of a Unix socket.
    pub name: String,
    /// `hostaddr`, which takes the place of looking the name up.
    pub address: Option<IpAddr>,
    pub port: u16,
}

/// `target_session_attrs`.
#[derive(Clone, Copy)]
pub enum Target {
    /// A server that can write, or else a primary that cannot. A standby is never taken unasked,
    /// since it may lack a write that was answered.
    Unset,
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

impl Settings {
    pub fn new(mut parameters: Parameters) -> Result<Self, String> {
        let targets = [
            ("any", Target::Any),
            ("read-write", Target::ReadWrite),
            ("read-only", Target::ReadOnly),
            ("primary", Target::Primary),
            ("standby", Target::Standby),
            ("prefer-standby", Target::PreferStandby),
        ];
        let orders = [("disable", false), ("random", true)];
        let connect_timeout = match parameters.take_number::<i32>("connect_timeout")? {
            None => CONNECT_TIMEOUT,
            Some(..=0) => Duration::MAX,
            Some(seconds) => Duration::from_secs(seconds.unsigned_abs().into()),
        };
        let settings = Self {
            hosts: hosts(&mut parameters)?,
            shuffle_hosts: parameters.take_choice("load_balance_hosts", &orders)? == Some(true),
            connect_timeout,
            target: parameters
                .take_choice("target_session_attrs", &targets)?
                .unwrap_or(Target::Unset),
            tls: Tls::new(&mut parameters)?,
            passfile: passfile::path(parameters.take("passfile")),
            common: common_config(&mut parameters)?,
        };
        parameters.take_choice("gssencmode", &[("disable", ()), ("prefer", ())])?;
        parameters.take_choice("min_protocol_version", &[("3.0", ())])?;
        for name in WITHOUT_EFFECT {
            parameters.take(name);
        }
        parameters.refuse_the_rest()?;
        Ok(settings)
    }

    pub fn config_for(&self, host: &Host) -> Config {
        let mut config = self.common.clone();
        config.host(&host.name).port(host.port);
        if let Some(address) = host.address {
            config.hostaddr(address);
        }
        if config.get_password().is_none()
            && let Some(file) = &self.passfile
            && let Ok(text) = std::fs::read_to_string(file)
        {
            let user = self.common.get_user().unwrap_or_default();
            let dbname = self.common.get_dbname().unwrap_or(user);
            let name = match host.name.as_str() {
                DEFAULT_SOCKET_FOLDER => "localhost",
                name => name,
            };
            let login = [name, &host.port.to_string(), dbname, user];
            if let Some(password) = passfile::find(&text, login) {
                config.password(password);
            }
        }
        config
    }
}

impl Host {
    pub fn is_unix_socket(&self) -> bool {
        self.address.is_none() && self.name.starts_with('/')
    }
}

impl std::fmt::Display for Host {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { name, port, .. } = self;
        match self.address {
            Some(address) if address.to_string() != *name => {
                write!(out, "{name} ({address}), port {port}")
            }
            _ => write!(out, "{name}, port {port}"),
        }
    }
}

fn hosts(parameters: &mut Parameters) -> Result<Vec<Host>, String> {
    let names = parameters.take_list("host");
    let addresses = parameters.take_list("hostaddr");
    let mut ports = parameters.take_list("port");
    let count = names.len().max(addresses.len()).max(1);
    if let [for_all] = ports.as_slice() {
        ports = vec![for_all.clone(); count];
    }
    for list in [&names, &addresses, &ports] {
        if !list.is_empty() && list.len() != count {
            return Err("host, hostaddr and port must list the same number of servers".into());
        }
    }

    let mut hosts = Vec::new();
    for index in 0..count {
        let item = |list: &[String]| list.get(index).filter(|item| !item.is_empty()).cloned();
        let name = item(&names).or(item(&addresses));
        let address = item(&addresses).map(|address| address.parse()).transpose();
        let port = item(&ports).map_or(Ok(DEFAULT_PORT), |port| port.trim().parse());
        hosts.push(Host {
            name: name.unwrap_or(DEFAULT_SOCKET_FOLDER.into()),
            address: address.map_err(|_| "hostaddr must be an IP address")?,
            port: port.map_err(|_| "a port is not a number; in a password, write / as %2F")?,
        });
    }
    Ok(hosts)
}

fn common_config(parameters: &mut Parameters) -> Result<Config, String> {
    let mut config = Config::new();
    match parameters.take("user") {
        Some(user) => config.user(user),
        None => config.user(whoami::username().map_err(|_| "it names no user")?),
    };
    if let Some(password) = parameters.take("password") {
        config.password(password);
    }
    if let Some(dbname) = parameters.take("dbname") {
        config.dbname(dbname);
    }
    if let Some(options) = parameters.take("options") {
        config.options(options);
    }
    let fallback = parameters.take("fallback_application_name");
    let name = parameters.take("application_name").or(fallback);
    config.application_name(name.as_deref().unwrap_or("daybook"));
    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    if let Some(binding) = parameters.take_choice("channel_binding", &bindings)? {
        config.channel_binding(binding);
    }
    set_tcp_options(&mut config, parameters)?;
    Ok(config)
}

/// A value of 0 leaves the system's default.
fn set_tcp_options(config: &mut Config, parameters: &mut Parameters) -> Result<(), String> {
    config.keepalives(parameters.take_number("keepalives")? != Some(0));
    match parameters.take_number("keepalives_idle")? {
        None => config.keepalives_idle(KEEPALIVE_IDLE),
        Some(0) => config,
        Some(seconds) => config.keepalives_idle(Duration::from_secs(seconds)),
    };
    if let Some(seconds @ 1..) = parameters.take_number("keepalives_interval")? {
        config.keepalives_interval(Duration::from_secs(seconds));
    }
    if let Some(count @ 1..) = parameters.take_number("keepalives_count")? {
        config.keepalives_retries(count);
    }
    let user_timeout = parameters.take_number("tcp_user_timeout")?;
    config.tcp_user_timeout(user_timeout.map_or(TCP_USER_TIMEOUT, Duration::from_millis));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(text: &str) -> Result<Settings, String> {
        Settings::new(Parameters::parse(text)?)
    }

    #[test]
    fn each_host_has_its_own_port_or_the_only_one() {
        for (text, expected) in [
            ("postgres://a:1,b", "a, port 1; b, port 5432"),
            ("host=a,b port=7", "a, port 7; b, port 7"),
            ("host=a hostaddr=10.0.0.1", "a (10.0.0.1), port 5432"),
            ("postgres:///app", "/var/run/postgresql, port 5432"),
        ] {
            let hosts = settings(text).unwrap().hosts;
            let hosts: Vec<_> = hosts.iter().map(Host::to_string).collect();
            assert_eq!(hosts.join("; "), expected);
        }
    }

    #[test]
    fn parameters_reach_the_driver() {
        let url = "postgres://me@db/app?options=endpoint%3Dep-1&channel_binding=require\
                   &application_name=mine&keepalives_idle=30&keepalives_count=3\
                   &tcp_user_timeout=1500&gssencmode=disable&client_encoding=utf8";
        let config = settings(url).unwrap().common;
        assert_eq!(config.get_options(), Some("endpoint=ep-1"));
        assert_eq!(config.get_channel_binding(), ChannelBinding::Require);
        assert_eq!(config.get_application_name(), Some("mine"));
        assert_eq!(config.get_keepalives_idle().as_secs(), 30);
        assert_eq!(config.get_keepalives_retries(), Some(3));
        assert_eq!(config.get_tcp_user_timeout().unwrap().as_millis(), 1500);
    }

    #[test]
    fn a_mistake_is_named_and_the_password_is_not() {
        for (text, expected) in [
            ("mysql://me:hunter2@db", "must begin with postgres://"),
            ("me:hunter2@db", "pairs such as"),
            ("password='hunter2", "quote"),
            ("postgres://me:hunter2/x@db/app", "%2F"),
            ("postgres://me:hunter2@[::1/app", "IPv6"),
            ("postgres://db?sslmode=strict", "one of disable, allow"),
            ("postgres://db?sslmod=require", "\"sslmod\" is not"),
            ("postgres://db?gssencmode=require", "gssencmode"),
            ("postgres://db?connect_timeout=5s", "connect_timeout"),
            ("host=a,b,c port=1,2", "same number"),
            ("sslrootcert=system sslmode=prefer", "verify-full"),
            ("sslnegotiation=direct", "sslmode=require"),
            ("sslrootcert=/no/such.pem", "sslrootcert /no/such.pem"),
        ] {
            let error = settings(text).err().expect(text);
            assert!(error.contains(expected), "{text}: {error}");
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
