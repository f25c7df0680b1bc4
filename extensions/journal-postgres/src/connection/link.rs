//! One connection to a server: finding the server, logging in, and running a statement.

use std::future::poll_fn;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use socket2::SockAddr;
use tokio::io::AsyncReadExt;
use tokio_postgres::config::{self, ChannelBinding, SslNegotiation};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Error, NoTls};

use super::failure::{Cause, Failure};
use super::settings::{Host, Settings, SslMode, Target};
use super::socket::{Limit, Socket};
use super::{password_file, tls};

/// How long a request to cancel a statement may take.
const CANCEL_LIMIT: Duration = Duration::from_secs(1);

pub(super) struct Link {
    client: Client,
    /// The half of the driver that reads and writes. It runs only while we wait for an answer.
    driver: Driver,
    socket: Socket,
    address: SockAddr,
    host_name: String,
    last_used: Instant,
}

type Driver = Pin<Box<dyn Future<Output = Result<(), Error>> + Send>>;

impl Link {
    /// Connects to the first host that is up and is of the right kind.
    pub fn open(settings: &Settings) -> Result<Self, Failure> {
        match settings.target {
            Target::PreferStandby => {
                Self::find(settings, Target::Standby).or_else(|_| Self::find(settings, Target::Any))
            }
            target => Self::find(settings, target),
        }
    }

    fn find(settings: &Settings, target: Target) -> Result<Self, Failure> {
        let mut last = Failure::new(Cause::Unreachable, "the host has no address");
        for host in in_order(settings, settings.hosts.iter().collect()) {
            let addresses = resolve(host).unwrap_or_else(|error| {
                last = unreachable(&error);
                Vec::new()
            });
            for address in in_order(settings, addresses) {
                let link = Self::log_in(settings, host, &address);
                last = match link.and_then(|link| link.check_kind(target, settings)) {
                    Ok(link) => return Ok(link),
                    Err(failure) => failure,
                };
                // As in libpq, a server that refuses the login ends the search.
                if matches!(last.cause, Cause::Login | Cause::NoDatabase | Cause::Denied) {
                    return Err(last);
                }
            }
        }
        Err(last)
    }

    /// Logs in with TLS, without it, or in one way and then the other, as `sslmode` says.
    fn log_in(settings: &Settings, host: &Host, address: &SockAddr) -> Result<Self, Failure> {
        use config::SslMode::{Disable, Prefer, Require};
        let (first, second) = match settings.tls.mode {
            _ if address.is_unix() => (Disable, None),
            SslMode::Disable => (Disable, None),
            SslMode::Allow => (Disable, Some(Require)),
            SslMode::Prefer => (Prefer, Some(Disable)),
            SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => (Require, None),
        };
        let attempt = |mode| Self::handshake(settings, host, address, mode);
        attempt(first).or_else(|failure| {
            // The other way can't mend a wrong password, and would only send it again.
            let is_wrong_password = failure.sql_state().is_some_and(|it| it.code() == "28P01");
            let may_help = matches!(failure.cause, Cause::Tls | Cause::Login) && !is_wrong_password;
            let Some(second) = second.filter(|_| may_help) else { return Err(failure) };
            attempt(second).map_err(|other| {
                let is_refusal = matches!(other.cause, Cause::Tls | Cause::Login);
                if is_refusal { failure.and(&other) } else { other }
            })
        })
    }

    fn handshake(
        settings: &Settings,
        host: &Host,
        address: &SockAddr,
        mode: config::SslMode,
    ) -> Result<Self, Failure> {
        let limit = Limit::Until(Instant::now() + settings.connect_timeout);
        let config = login_config(settings, host, mode);
        let connect = || Socket::connect(address, &settings.tcp, settings.connect_timeout);
        let socket = connect().map_err(|error| unreachable(&error))?;
        let login = async {
            if mode == config::SslMode::Disable {
                let login = config.connect_raw(socket.clone(), NoTls).await;
                let (client, driver) = login.map_err(|error| Failure::of_login(&error))?;
                return Ok((client, Box::pin(driver) as Driver));
            }
            let mut connector = tls::connector(&settings.tls)?;
            let Ok(tls) = MakeTlsConnect::<Socket>::make_tls_connect(&mut connector, &host.name);
            let login = config.connect_raw(socket.clone(), tls).await;
            let (client, driver) = login.map_err(|error| Failure::of_login(&error))?;
            Ok((client, Box::pin(driver) as Driver))
        };
        let login = socket.run(limit, login);
        let (client, driver) = login.ok_or_else(|| silent(settings.connect_timeout))??;
        let (address, host_name) = (address.clone(), host.name.clone());
        Ok(Self { client, driver, socket, address, host_name, last_used: Instant::now() })
    }

    fn check_kind(mut self, target: Target, settings: &Settings) -> Result<Self, Failure> {
        const READ_ONLY: &str = "SELECT pg_catalog.current_setting('transaction_read_only') = 'on'";
        const STANDBY: &str = "SELECT pg_catalog.pg_is_in_recovery()";
        let (question, expected, kind) = match target {
            Target::Any | Target::PreferStandby => return Ok(self),
            Target::ReadWrite => (READ_ONLY, false, "writable"),
            Target::ReadOnly => (READ_ONLY, true, "read-only"),
            Target::Primary => (STANDBY, false, "a primary"),
            Target::Standby => (STANDBY, true, "a standby"),
        };
        let rows = self.run(settings.connect_timeout, async |client| {
            client.query_typed(question, &[]).await
        })?;
        if rows.first().and_then(|row| row.try_get(0).ok()) == Some(expected) {
            return Ok(self);
        }
        let message = format!("the server is not {kind}, which target_session_attrs asks for");
        Err(Failure::new(Cause::WrongServer, message))
    }

    pub fn idle_time(&self) -> Duration {
        self.last_used.elapsed()
    }

    /// Whether the server has closed the connection since its last use. This sends nothing.
    pub fn is_closed(&mut self) -> bool {
        self.socket.wait(Instant::now());
        self.client.is_closed()
            || self.driver.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready()
    }

    /// Runs `work` until it ends, or until the server has been silent for the time `limit`.
    pub fn run<T>(
        &mut self,
        limit: Duration,
        work: impl AsyncFnOnce(&Client) -> Result<T, Error>,
    ) -> Result<T, Failure> {
        let mut work = pin!(work(&self.client));
        let mut poll_work = |context: &mut Context| {
            work.as_mut().poll(context).map_err(|error| Failure::of_statement(&error))
        };
        let both = poll_fn(|context| {
            if let Poll::Ready(result) = poll_work(context) {
                return Poll::Ready(result);
            }
            let end = std::task::ready!(self.driver.as_mut().poll(context));
            // The answer, or the server's reason for closing, may have come just before the end.
            Poll::Ready(match (poll_work(context), end) {
                (Poll::Ready(result), _) => result,
                (Poll::Pending, Err(error)) => Err(Failure::of_statement(&error)),
                (Poll::Pending, Ok(())) => Err(Failure::lost("the server closed it")),
            })
        });
        let result = self.socket.run(Limit::Silence(limit), both);
        self.last_used = Instant::now();
        result.unwrap_or_else(|| Err(silent(limit)))
    }

    /// Asks the server to stop the running statement. Otherwise a statement that waits for a lock
    /// would keep one of the server's connections after we have closed ours.
    pub fn cancel(&self, settings: &Settings) {
        let limit = Limit::Until(Instant::now() + CANCEL_LIMIT);
        let Ok(socket) = Socket::connect(&self.address, &settings.tcp, CANCEL_LIMIT) else {
            return;
        };
        let token = self.client.cancel_token();
        match tls::connector(&settings.tls) {
            Ok(mut connector) => {
                let name = &self.host_name;
                let Ok(tls) = MakeTlsConnect::<Socket>::make_tls_connect(&mut connector, name);
                socket.run(limit, token.cancel_query_raw(socket.clone(), tls))
            }
            Err(_) => socket.run(limit, token.cancel_query_raw(socket.clone(), NoTls)),
        };
        // PgBouncer drops the request if we hang up before it does.
        socket.run(limit, socket.clone().read_to_end(&mut Vec::new()));
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.socket.close();
    }
}

fn login_config(settings: &Settings, host: &Host, mode: config::SslMode) -> Config {
    let mut config = Config::new();
    config.user(&settings.user).dbname(&settings.dbname).ssl_mode(mode);
    config.application_name(&settings.application_name);
    let password = settings.password.clone().map(String::into_bytes);
    if let Some(password) = password.or_else(|| password_file::find(settings, host)) {
        config.password(password);
    }
    if let Some(options) = &settings.server_options {
        config.options(options);
    }
    if settings.tls.is_direct {
        config.ssl_negotiation(SslNegotiation::Direct);
    }
    config.channel_binding(match settings.tls.channel_binding {
        Some(true) => ChannelBinding::Require,
        Some(false) => ChannelBinding::Disable,
        None => ChannelBinding::Prefer,
    });
    config
}

fn resolve(host: &Host) -> io::Result<Vec<SockAddr>> {
    if host.is_unix_socket() {
        // A leading @ stands for Linux's abstract namespace, whose names start with NUL.
        let directory = host.name.strip_prefix('@').map(|name| format!("\0{name}"));
        let directory = directory.as_ref().unwrap_or(&host.name);
        return Ok(vec![SockAddr::unix(format!("{directory}/.s.PGSQL.{}", host.port))?]);
    }
    match host.address {
        Some(address) => Ok(vec![SocketAddr::new(address, host.port).into()]),
        None => Ok((host.name.as_str(), host.port).to_socket_addrs()?.map(Into::into).collect()),
    }
}

fn in_order<T>(settings: &Settings, mut items: Vec<T>) -> Vec<T> {
    if settings.shuffles_hosts {
        // Forked workers inherit the generator's state, and would all choose the same host.
        let seed = fastrand::u64(..) ^ u64::from(std::process::id());
        fastrand::Rng::with_seed(seed).shuffle(&mut items);
    }
    items
}

fn unreachable(error: &io::Error) -> Failure {
    Failure::new(Cause::Unreachable, format!("could not connect: {error}"))
}

fn silent(limit: Duration) -> Failure {
    Failure::new(Cause::Timeout, format!("the server did not answer within {limit:?}"))
}
