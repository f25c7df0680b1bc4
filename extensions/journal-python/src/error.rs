//! The libraries' errors as the exceptions of `agent_journal.errors`.

use journal_core::{ErrorKind, Offset};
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
    kind: ErrorKind,
    code: &'static str,
    message: String,
    offset: Option<Offset>,
    is_retryable: bool,
    needs_reopen: bool,
}

impl Failure {
    fn new(kind: ErrorKind, code: &'static str, message: impl ToString) -> Self {
        let message = message.to_string();
        Self { kind, code, message, offset: None, is_retryable: false, needs_reopen: false }
    }

    fn to_exception<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let class = match self.kind {
            ErrorKind::System => "StorageError",
            ErrorKind::Invalid => "InvalidError",
            ErrorKind::Corrupt => "CorruptError",
            ErrorKind::Locked => "LockedError",
            ErrorKind::NotFound => "NotFoundError",
            ErrorKind::Refused => "RefusedError",
        };
        let class = py.import("agent_journal.errors")?.getattr(class)?;
        let exception = class.call1((&self.message,))?;
        exception.setattr("code", self.code)?;
        exception.setattr("offset", self.offset.map(Offset::get))?;
        exception.setattr("is_retryable", self.is_retryable)?;
        exception.setattr("needs_reopen", self.needs_reopen)?;
        Ok(exception)
    }
}

impl Error {
    pub fn new(kind: ErrorKind, code: &'static str, message: impl ToString) -> Self {
        Failure::new(kind, code, message).into()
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

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Library(Box::new(failure))
    }
}

impl From<journal_fs::Error> for Error {
    fn from(error: journal_fs::Error) -> Self {
        let index = error.refused_event().filter(|index| *index > 0);
        let mut failure = Failure::from(journal_checkpoint::Error::Journal(error));
        if let Some(index) = index {
            failure.message = format!("events[{index}]: {}", failure.message);
        }
        failure.into()
    }
}

impl From<journal_fs::BlobError> for Error {
    fn from(error: journal_fs::BlobError) -> Self {
        match error {
            journal_fs::BlobError::Journal(error) => error.into(),
            error => journal_checkpoint::Error::Blob(error).into(),
        }
    }
}

impl From<journal_checkpoint::Error> for Error {
    fn from(error: journal_checkpoint::Error) -> Self {
        Failure::from(error).into()
    }
}

impl From<journal_checkpoint::Error> for Failure {
    fn from(error: journal_checkpoint::Error) -> Self {
        let failure = Self::new(error.kind(), error.code(), &error);
        let (is_retryable, needs_reopen) = (error.is_retryable(), error.needs_reopen());
        Self { offset: error.offset(), is_retryable, needs_reopen, ..failure }
    }
}

impl From<journal_search::Error> for Error {
    fn from(error: journal_search::Error) -> Self {
        if let journal_search::Error::Journal(error) = error {
            return error.into();
        }
        let failure = Failure::new(error.kind(), error.code(), &error);
        Failure { is_retryable: error.is_retryable(), ..failure }.into()
    }
}

impl From<journal_redact::Error> for Error {
    fn from(error: journal_redact::Error) -> Self {
        if let journal_redact::Error::Fork(error) = error {
            return error.into();
        }
        Failure { offset: error.offset(), ..Failure::new(error.kind(), error.code(), &error) }
            .into()
    }
}

impl From<journal_import::Error> for Error {
    fn from(error: journal_import::Error) -> Self {
        if let journal_import::Error::Journal(error) = error {
            return error.into();
        }
        let failure = Failure::new(error.kind(), error.code(), &error);
        Failure { offset: error.offset(), is_retryable: error.is_retryable(), ..failure }.into()
    }
}

#[cfg(feature = "command")]
impl From<journal_remote::Error> for Error {
    fn from(error: journal_remote::Error) -> Self {
        let failure = Failure::new(error.kind(), error.code(), &error);
        Failure { offset: error.offset(), is_retryable: error.is_retryable(), ..failure }.into()
    }
}
