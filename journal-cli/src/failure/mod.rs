//! Errors as the command reports them: a stable name, a message, and an exit code.

mod checkpoint;
mod storage;

use std::io;

use journal_core::{Classify, Decision, ErrorKind, Offset};
use serde::Serialize;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug, Serialize)]
pub struct Failure {
    #[serde(skip)]
    pub kind: ErrorKind,
    #[serde(rename = "error")]
    pub code: &'static str,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<Offset>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// How many records an `append` stored before it stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub appended: Option<u64>,
    /// What a request for approval was answered with before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
    /// Standard output's reader has gone. That is no error: it has seen enough.
    #[serde(skip)]
    pub closed_pipe: bool,
}

/// A library's error that the command can report. The libraries' messages name no command or flag,
/// so this is where the command adds them.
pub trait Advice: Classify + Sized {
    /// Adds what the user can do about this error to `failure`, which has the error's class and message.
    fn add_advice(self, failure: Failure) -> Failure {
        failure
    }
}

impl<E: Advice> From<E> for Failure {
    fn from(error: E) -> Self {
        let class = error.class();
        let failure = Self::new(class.kind, class.code, error.to_string());
        error.add_advice(Self { offset: class.offset, ..failure })
    }
}

impl Failure {
    pub fn new(kind: ErrorKind, code: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            kind,
            code,
            message,
            offset: None,
            line: None,
            pid: None,
            appended: None,
            decision: None,
            closed_pipe: false,
        }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, "usage", message)
    }

    pub fn io(doing: &str, cause: &io::Error) -> Self {
        Self::new(ErrorKind::System, "io", format!("{doing}: {cause}"))
    }

    /// A failure to write to standard output.
    pub fn output(cause: io::Error) -> Self {
        let closed_pipe = cause.kind() == io::ErrorKind::BrokenPipe;
        Self { closed_pipe, ..Self::io("could not write the output", &cause) }
    }

    /// Appends to the message what the user can do about the failure.
    pub fn advise(self, advice: impl std::fmt::Display) -> Self {
        Self { message: format!("{}; {advice}", self.message), ..self }
    }

    /// Says which line of the input failed.
    pub fn at_line(self, line: u64) -> Self {
        Self { message: format!("line {line}: {}", self.message), line: Some(line), ..self }
    }

    pub fn exit_code(&self) -> u8 {
        match self.kind {
            _ if self.closed_pipe => 0,
            ErrorKind::System => 1,
            ErrorKind::Invalid => 2,
            ErrorKind::Corrupt => 3,
            ErrorKind::Locked => 4,
            ErrorKind::NotFound => 5,
            ErrorKind::Refused => 6,
        }
    }
}
