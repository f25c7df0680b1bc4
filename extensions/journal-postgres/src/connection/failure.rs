//! Why a statement got no answer, by name.

use std::error::Error;
use std::fmt::Display;
use std::io;

use journal_core::{Classify, ErrorClass, ErrorKind};
use tokio_postgres::error::{DbError, Severity, SqlState};

/// A failure to connect or to run a statement. Its text never holds a password or the content of a
/// parameter.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Failure {
    pub(super) cause: Cause,
    message: String,
    sql_state: Option<SqlState>,
    may_have_happened: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    InvalidUrl,
    UnsupportedOption,
    Unreachable,
    /// The server is starting or stopping, or a pooler can't reach it.
    NotReady,
    Tls,
    Login,
    NoDatabase,
    /// No host is of the kind that `target_session_attrs` asks for.
    WrongServer,
    ServerFull,
    PoolFull,
    Lost,
    Timeout,
    /// The server rolled the statement back because of a deadlock or a serialization failure.
    Contention,
    Denied,
    ReadOnly,
    DiskFull,
    Other,
}

impl Failure {
    pub(super) fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), sql_state: None, may_have_happened: false }
    }

    /// The server's code for the error, if the server reported it.
    pub fn sql_state(&self) -> Option<&SqlState> {
        self.sql_state.as_ref()
    }

    /// Whether some try of the statement may have committed, or may still commit.
    pub fn may_have_happened(&self) -> bool {
        self.may_have_happened
    }

    pub(super) fn with_doubt(self, may_have_happened: bool) -> Self {
        Self { may_have_happened, ..self }
    }

    /// Puts the name of the database before the message.
    pub(super) fn at(self, location: &str) -> Self {
        Self { message: format!("{location}: {}", self.message), ..self }
    }

    /// Adds what went wrong in a second attempt, if that differs.
    pub(super) fn and(mut self, second: &Self) -> Self {
        if self.message != second.message {
            self.message = format!("{}; then {second}", self.message);
        }
        self
    }

    pub(super) fn lost(reason: impl Display) -> Self {
        Self::new(Cause::Lost, format!("the connection was lost: {reason}"))
    }

    pub(super) fn tls(reason: impl Display) -> Self {
        Self::new(Cause::Tls, format!("TLS failed: {reason}"))
    }

    /// Names an error that came before the server accepted the login.
    pub(super) fn of_login(error: &tokio_postgres::Error) -> Self {
        if let Some(report) = error.as_db_error() {
            return Self::of_report(login_cause(report), report);
        }
        // The driver tells its kinds of error apart only in their text.
        let kind = error.to_string();
        let reason = error.source().map_or(kind.clone(), ToString::to_string);
        let io_error = error.source().and_then(|source| source.downcast_ref::<io::Error>());
        let inner = io_error.and_then(io::Error::get_ref);
        if inner.is_some_and(|inner| inner.is::<rustls::Error>()) {
            Self::tls(reason)
        } else if error.is_closed() || io_error.is_some_and(is_disconnection) {
            Self::lost(reason)
        } else if kind.contains("TLS") {
            Self::tls(reason)
        } else if reason == "password missing" {
            let message = "the server wants a password: put it in the URL, in PGPASSWORD, or in a \
                           ~/.pgpass that only its owner can read";
            Self::new(Cause::Login, message)
        } else if kind.contains("authentication") {
            Self::new(Cause::Login, format!("could not log in: {reason}"))
        } else {
            Self::new(Cause::Unreachable, format!("no PostgreSQL server answered: {reason}"))
        }
    }

    /// Names the error of a statement.
    pub(super) fn of_statement(error: &tokio_postgres::Error) -> Self {
        if let Some(report) = error.as_db_error() {
            return Self::of_report(statement_cause(report), report);
        }
        match error.source().and_then(|source| source.downcast_ref::<io::Error>()) {
            // The driver reports a message that is too large to encode in this way.
            Some(reason) if reason.kind() == io::ErrorKind::InvalidInput => {
                Self::new(Cause::Other, format!("{error}: {reason}"))
            }
            Some(reason) => Self::lost(reason),
            None if error.is_closed() => Self::lost("the server closed it"),
            None => Self::new(Cause::Other, error.to_string()),
        }
    }

    fn of_report(cause: Cause, report: &DbError) -> Self {
        let code = report.code().code();
        // A report's detail, and the message of a data exception, can quote a parameter.
        let said = if code.starts_with("22") { "a value was refused" } else { report.message() };
        let advice = match cause {
            Cause::ReadOnly => "; the server is a standby, or the role is read-only",
            Cause::ServerFull => "; lower pool_size, or put a pooler before the server",
            _ => "",
        };
        let failure = Self::new(cause, format!("{said} (SQLSTATE {code}){advice}"));
        Self { sql_state: Some(report.code().clone()), ..failure }
    }
}

fn is_disconnection(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
}

fn login_cause(report: &DbError) -> Cause {
    let says = |words: &[&str]| words.iter().any(|words| report.message().contains(words));
    match report.code().code() {
        "28000" | "28P01" => Cause::Login,
        "3D000" => Cause::NoDatabase,
        "42501" => Cause::Denied,
        "53300" => Cause::ServerFull,
        "57P01" | "57P02" | "57P03" => Cause::NotReady,
        // PgBouncer has this one code for all its errors.
        "08P01" if says(&["authentication failed", "no such user", "login rejected"]) => {
            Cause::Login
        }
        "08P01" if says(&["no such database", "does not exist"]) => Cause::NoDatabase,
        "08P01" if says(&["no more connections", "connections exceeded"]) => Cause::ServerFull,
        "08P01" if says(&["SSL required"]) => Cause::Tls,
        "08P01" if says(&["unsupported startup parameter"]) => Cause::UnsupportedOption,
        "08P01" => Cause::NotReady,
        _ => Cause::Other,
    }
}

fn statement_cause(report: &DbError) -> Cause {
    let ends_connection =
        matches!(report.parsed_severity(), Some(Severity::Fatal | Severity::Panic))
            || report.severity() == "FATAL";
    // The server names the function that raised an error, and a pooler does not.
    let is_from_pooler = report.code().code().starts_with("08") && report.routine().is_none();
    match report.code().code() {
        _ if ends_connection || is_from_pooler => Cause::Lost,
        "40001" | "40P01" => Cause::Contention,
        "42501" => Cause::Denied,
        "25006" => Cause::ReadOnly,
        "53100" => Cause::DiskFull,
        "55P03" | "57014" => Cause::Timeout,
        _ => Cause::Other,
    }
}

impl Classify for Failure {
    fn class(&self) -> ErrorClass {
        use ErrorKind::{Invalid, System};
        let passing = |code| System.named(code).retryable(true);
        match self.cause {
            Cause::InvalidUrl => Invalid.named("invalid_database_url"),
            Cause::UnsupportedOption => Invalid.named("unsupported_database_option"),
            Cause::Tls => Invalid.named("database_tls_failed"),
            Cause::Login => Invalid.named("database_login_failed"),
            // It is not `NotFound`, which callers take to mean that a session does not exist.
            Cause::NoDatabase => Invalid.named("database_not_found"),
            Cause::Denied => System.named("database_permission_denied"),
            Cause::ReadOnly => System.named("database_read_only"),
            Cause::Other => System.named("database_error"),
            Cause::Unreachable | Cause::NotReady => passing("database_unreachable"),
            Cause::WrongServer => passing("database_wrong_server"),
            Cause::ServerFull => passing("database_too_many_connections"),
            Cause::PoolFull => passing("database_pool_full"),
            Cause::Lost => passing("database_connection_lost"),
            Cause::Timeout => passing("database_timeout"),
            Cause::Contention => passing("database_contention"),
            Cause::DiskFull => passing("database_disk_full"),
        }
    }
}
