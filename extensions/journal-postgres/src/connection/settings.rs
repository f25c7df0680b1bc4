//! What the options of a URL mean. The names, values and defaults are libpq's.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::failure::Failure;
use super::url::{Environment, Options, invalid};

const DEFAULT_SCHEMA: &str = "journal";
const DEFAULT_POOL_SIZE: usize = 16;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// How to connect. It has no `Debug`, because it holds the password.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Settings {
    pub hosts: Vec<Host>,
    pub shuffles_hosts: bool,
    pub target: Target,
    pub user: String,
    pub dbname: String,
    pub password: Option<String>,
    pub password_file: Option<PathBuf>,
    pub application_name: String,
    pub server_options: Option<String>,
    pub tls: TlsSettings,
    pub tcp: TcpSettings,
    pub pool_size: usize,
    /// The limit for each address, from the first packet to the end of the login.
    pub connect_timeout: Duration,
    /// The limit for a silent server, for a full pool, and for trying again.
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Host {
    /// A host's name or address, or the directory of a Unix socket.
    pub name: String,
    /// Where to connect instead of looking the name up.
    pub address: Option<IpAddr>,
    pub port: u16,
}

/// The kind of server that `target_session_attrs` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Target {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct TlsSettings {
    pub mode: SslMode,
    pub roots: Roots,
    /// The default list of revoked certificates, which is refused if it exists.
    pub revocations: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub is_direct: bool,
    pub sends_name: bool,
    pub allows_1_2: bool,
    pub allows_1_3: bool,
    /// Whether the login must, or must not, use channel binding. `None` uses it if it is offered.
    pub channel_binding: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Roots {
    System,
    /// There is no path if the URL gives none and there is no home directory.
    File(Option<PathBuf>),
}

/// In each field, zero stands for the system's default.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct TcpSettings {
    pub keepalives: bool,
    pub keepalives_idle: u32,
    pub keepalives_interval: u32,
    pub keepalives_count: u32,
    pub user_timeout_ms: u32,
}

/// Reads a URL as the settings for connecting and the name of the schema.
pub(super) fn parse(url: &str, environment: Environment) -> Result<(Settings, String), Failure> {
    let mut options = Options::parse(url, environment)?;
    let home = environment("HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    let schema = options.take_with("schema", "1 to 63 bytes long", |name| {
        (1..=63).contains(&name.len()).then(|| name.to_owned())
    })?;
    let settings = Settings::take(&mut options, home.as_deref())?;
    options.allow("client_encoding", &["utf8", "utf-8", "unicode", "auto"]);
    options.allow("gssencmode", &["disable", "prefer"]);
    options.allow("min_protocol_version", &["3.0"]);
    for name in ["gssdelegation", "requiressl", "sslcompression"] {
        options.allow(name, &["0"]);
    }
    options.refuse_rest()?;
    Ok((settings, schema.unwrap_or_else(|| DEFAULT_SCHEMA.to_owned())))
}

impl Settings {
    fn take(options: &mut Options, home: Option<&Path>) -> Result<Self, Failure> {
        let user = options.take("user").or_else(|| whoami::username().ok());
        let user = user.ok_or_else(|| invalid("it names no user, and this process has no name"))?;
        let timeout = options.take_with("timeout", "0.001 to 86400 seconds", |text| {
            let seconds = text.parse().ok().filter(|it| (0.001..=86_400.0).contains(it));
            seconds.map(Duration::from_secs_f64)
        })?;
        let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT);
        let connect_timeout = match take_number(options, "connect_timeout")? {
            None => DEFAULT_CONNECT_TIMEOUT.min(timeout),
            Some(0) => timeout,
            Some(seconds) => Duration::from_secs(seconds.into()),
        };
        let pool_size = options.take_with("pool_size", "from 1 to 10000", |text| {
            text.parse().ok().filter(|size| (1..=10_000).contains(size))
        })?;
        let targets = [
            ("any", Target::Any),
            ("read-write", Target::ReadWrite),
            ("read-only", Target::ReadOnly),
            ("primary", Target::Primary),
            ("standby", Target::Standby),
            ("prefer-standby", Target::PreferStandby),
        ];
        let orders = [("disable", false), ("random", true)];
        let fallback_name = options.take("fallback_application_name");
        let application_name = options.take("application_name").or(fallback_name);
        Ok(Self {
            hosts: take_hosts(options)?,
            shuffles_hosts: options.take_choice("load_balance_hosts", &orders)?.unwrap_or(false),
            target: options.take_choice("target_session_attrs", &targets)?.unwrap_or(Target::Any),
            dbname: options.take("dbname").unwrap_or_else(|| user.clone()),
            user,
            password: options.take("password"),
            password_file: take_path(options, "passfile", home, ".pgpass"),
            application_name: application_name.unwrap_or_else(|| "journal".to_owned()),
            server_options: options.take("options"),
            tls: TlsSettings::take(options, home)?,
            tcp: TcpSettings::take(options)?,
            pool_size: pool_size.unwrap_or(DEFAULT_POOL_SIZE),
            connect_timeout,
            timeout,
        })
    }

    /// A URL that names the database and the schema, with no password and no other option.
    pub fn location(&self, schema: &str) -> String {
        const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
        let encode = |text| utf8_percent_encode(text, RESERVED);
        let hosts = self.hosts.iter().map(|Host { name, port, .. }| match name.parse() {
            Ok(IpAddr::V6(address)) => format!("[{address}]:{port}"),
            _ => format!("{}:{port}", encode(name)),
        });
        let hosts = hosts.collect::<Vec<_>>().join(",");
        let url = format!("postgresql://{}@{hosts}/{}", encode(&self.user), encode(&self.dbname));
        if schema == DEFAULT_SCHEMA { url } else { format!("{url}?schema={}", encode(schema)) }
    }
}

impl Host {
    pub fn is_unix_socket(&self) -> bool {
        self.address.is_none() && self.name.starts_with(['/', '@'])
    }
}

/// Where libpq looks for a socket: Debian and Red Hat build it with the first, and others with `/tmp`.
pub(super) fn default_socket_directory() -> &'static str {
    if Path::new("/var/run/postgresql").is_dir() { "/var/run/postgresql" } else { "/tmp" }
}

fn take_hosts(options: &mut Options) -> Result<Vec<Host>, Failure> {
    fn list<T: std::str::FromStr>(text: &str) -> Option<Vec<Option<T>>> {
        let item = |it: &str| if it.is_empty() { Some(None) } else { it.parse().ok().map(Some) };
        text.split(',').map(item).collect()
    }
    let names = options.take("host").and_then(|text| list::<String>(&text)).unwrap_or_default();
    let addresses = options.take_with("hostaddr", "a list of IP addresses", list::<IpAddr>)?;
    let addresses = addresses.filter(|list| list != &[None]).unwrap_or_default();
    let ports = options.take_with("port", "from 1 to 65535", list::<std::num::NonZeroU16>)?;
    let ports = ports.unwrap_or_default();

    let count = names.len().max(addresses.len()).max(1);
    if ![names.len(), addresses.len()].iter().all(|length| [0, count].contains(length))
        || ![0, 1, count].contains(&ports.len())
    {
        return Err(invalid("the lists of hosts, addresses and ports differ in length"));
    }
    let host = |index: usize| {
        let address = addresses.get(index).copied().flatten();
        let name = names.get(index).cloned().flatten().or(address.map(|it| it.to_string()));
        let port = ports.get(index).or(ports.first()).copied().flatten();
        let name = name.unwrap_or_else(|| default_socket_directory().to_owned());
        Host { name, address, port: port.map_or(5432, u16::from) }
    };
    Ok((0..count).map(host).collect())
}

impl TlsSettings {
    fn take(options: &mut Options, home: Option<&Path>) -> Result<Self, Failure> {
        let roots = match take_path(options, "sslrootcert", home, ".postgresql/root.crt") {
            Some(path) if path.as_os_str() == "system" => Roots::System,
            path => Roots::File(path),
        };
        let modes = [
            ("disable", SslMode::Disable),
            ("allow", SslMode::Allow),
            ("prefer", SslMode::Prefer),
            ("require", SslMode::Require),
            ("verify-ca", SslMode::VerifyCa),
            ("verify-full", SslMode::VerifyFull),
        ];
        let default = if roots == Roots::System { SslMode::VerifyFull } else { SslMode::Prefer };
        let mode = options.take_choice("sslmode", &modes)?.unwrap_or(default);
        if roots == Roots::System && mode != SslMode::VerifyFull {
            return Err(invalid("sslrootcert=system needs sslmode=verify-full"));
        }
        let negotiations = [("postgres", false), ("direct", true)];
        let is_direct = options.take_choice("sslnegotiation", &negotiations)?.unwrap_or(false);
        if is_direct && mode < SslMode::Require {
            return Err(invalid("sslnegotiation=direct needs sslmode=require or stronger"));
        }
        let versions = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
        let oldest = options.take_choice("ssl_min_protocol_version", &versions)?.unwrap_or(2);
        let newest = options.take_choice("ssl_max_protocol_version", &versions[2..])?.unwrap_or(3);
        if oldest > newest {
            return Err(invalid("ssl_min_protocol_version is above ssl_max_protocol_version"));
        }
        let certificate = take_path(options, "sslcert", home, ".postgresql/postgresql.crt");
        let sends_certificate =
            options.take_choice("sslcertmode", &[("allow", true), ("disable", false)])?;
        let bindings = [("disable", Some(false)), ("prefer", None), ("require", Some(true))];
        Ok(Self {
            mode,
            roots,
            revocations: home.map(|home| home.join(".postgresql/root.crl")),
            certificate: certificate.filter(|_| sends_certificate.unwrap_or(true)),
            key: take_path(options, "sslkey", home, ".postgresql/postgresql.key"),
            is_direct,
            sends_name: take_number(options, "sslsni")? != Some(0),
            allows_1_2: oldest <= 2,
            allows_1_3: newest == 3,
            channel_binding: options.take_choice("channel_binding", &bindings)?.flatten(),
        })
    }
}

impl TcpSettings {
    /// The defaults probe far sooner than the system's two hours, so that a load balancer or a NAT
    /// does not forget an idle connection.
    fn take(options: &mut Options) -> Result<Self, Failure> {
        Ok(Self {
            keepalives: take_number(options, "keepalives")? != Some(0),
            keepalives_idle: take_number(options, "keepalives_idle")?.unwrap_or(30),
            keepalives_interval: take_number(options, "keepalives_interval")?.unwrap_or(10),
            keepalives_count: take_number(options, "keepalives_count")?.unwrap_or(3),
            user_timeout_ms: take_number(options, "tcp_user_timeout")?.unwrap_or(0),
        })
    }
}

/// As in libpq, a negative number counts as zero.
fn take_number(options: &mut Options, name: &str) -> Result<Option<u32>, Failure> {
    let read = |text: &str| text.trim().parse::<i32>().ok().map(|it| it.max(0).unsigned_abs());
    options.take_with(name, "a whole number", read)
}

fn take_path(
    options: &mut Options,
    name: &str,
    home: Option<&Path>,
    default: &str,
) -> Option<PathBuf> {
    options.take(name).map(PathBuf::from).or_else(|| home.map(|home| home.join(default)))
}

#[cfg(test)]
mod tests;
