//! The libraries' errors as the exceptions of `agent_journal.errors`.

use std::fmt::Display;

use journal_core::{Classify, Decision, ErrorClass, ErrorKind, Offset};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// It becomes an exception only when it reaches Python, so it can be made without the GIL.
#[derive(Debug)]
pub enum Error {
    Library(Box<Failure>),
    Python(PyErr),
}

/// The attributes of a `JournalError`.
#[derive(Debug)]
pub struct Failure {
    class: ErrorClass,
    message: String,
    /// For `already_decided`: what was decided.
    decision: Option<Decision>,
}

impl Failure {
    fn to_exception<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let class = match self.class.kind {
            ErrorKind::System => "StorageError",
            ErrorKind::Invalid => "InvalidError",
            ErrorKind::Corrupt => "CorruptError",
            ErrorKind::Locked => "LockedError",
            ErrorKind::NotFound => "NotFoundError",
            ErrorKind::Refused => "RefusedError",
        };
        let class = py.import("agent_journal.errors")?.getattr(class)?;
        let exception = class.call1((&self.message,))?;
        exception.setattr("code", self.class.code)?;
        exception.setattr("offset", self.class.offset.map(Offset::get))?;
        exception.setattr("is_retryable", self.class.is_retryable)?;
        exception.setattr("needs_reopen", self.class.needs_reopen)?;
        if let Some(decision) = self.decision {
            exception.setattr("decision", decision.as_ref())?;
        }
        Ok(exception)
    }
}

impl Error {
    pub fn new(kind: ErrorKind, code: &'static str, message: impl ToString) -> Self {
        Self::of_class(kind.named(code), message)
    }

    fn of_class(class: ErrorClass, message: impl ToString) -> Self {
        Self::Library(Box::new(Failure { class, message: message.to_string(), decision: None }))
    }

    /// Starts the message with the name of what it is about.
    pub fn about(mut self, subject: impl Display) -> Self {
        if let Self::Library(failure) = &mut self {
            failure.message = format!("{subject}: {}", failure.message);
        }
        self
    }

    /// An argument has a value that means nothing.
    pub fn invalid_option(message: impl ToString) -> Self {
        Self::new(ErrorKind::Invalid, "invalid_option", message)
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Python(error) => error,
            Error::Library(failure) => crate::callbacks::run(|py| match failure.to_exception(py) {
                Ok(exception) => Self::from_value(exception),
                Err(error) => error,
            }),
        }
    }
}

impl From<PyErr> for Error {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

/// An error whose class and message are all that Python needs of it.
trait LibraryError: Classify {}

impl LibraryError for journal_fs::BlobError {}
impl LibraryError for journal_import::Error {}
impl LibraryError for journal_redact::Error {}
#[cfg(feature = "command")]
impl LibraryError for journal_remote::Error {}
impl LibraryError for journal_search::Error {}

impl<E: LibraryError> From<E> for Error {
    fn from(error: E) -> Self {
        Self::of_class(error.class(), error)
    }
}

impl From<journal_checkpoint::Error> for Error {
    fn from(error: journal_checkpoint::Error) -> Self {
        let decision = match error {
            journal_checkpoint::Error::AlreadyDecided { decision, .. } => decision,
            _ => None,
        };
        Self::Library(Box::new(Failure {
            class: error.class(),
            message: error.to_string(),
            decision,
        }))
    }
}

impl From<journal_fs::Error> for Error {
    fn from(error: journal_fs::Error) -> Self {
        match error.refused_event().filter(|index| *index > 0) {
            Some(index) => Self::of_class(error.class(), format_args!("events[{index}]: {error}")),
            None => Self::of_class(error.class(), error),
        }
    }
}

impl From<journal_adapters::Error> for Error {
    fn from(error: journal_adapters::Error) -> Self {
        use journal_adapters::Error::{Host, RuleBroken, ThreadSalvaged, TranscriptConflict};
        let class = error.class();
        match error {
            Host(error) => match error.downcast::<PyErr>() {
                Ok(exception) => Self::Python(*exception),
                Err(error) => Self::of_class(class, error),
            },
            // These two are the exceptions that LangGraph's own savers raise.
            RuleBroken(message) => PyValueError::new_err(message).into(),
            TranscriptConflict(message) => Self::Python(crate::callbacks::run(|py| {
                let module = py.import("langgraph.checkpoint.base");
                let exception =
                    module.and_then(|it| it.call_method1("TranscriptConflictError", (message,)));
                exception.map_or_else(|error| error, PyErr::from_value)
            })),
            ThreadSalvaged { intact_through: Some(offset), .. } => Self::of_class(
                class,
                format_args!(
                    "{error}; `journal fork --at {offset}` gives the thread as it was before"
                ),
            ),
            error => Self::of_class(class, error),
        }
    }
}
