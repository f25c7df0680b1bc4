//! Errors as the command reports them: a stable name, a message, and an exit code.

use std::io;

use journal_core::{EventError, Offset};
use serde::Serialize;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Standard output's reader has gone. That is no error: it has seen enough.
const CLOSED_PIPE: &str = "closed_pipe";

#[derive(Debug, Serialize)]
pub struct Failure {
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
}

impl Failure {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), offset: None, line: None, pid: None, appended: None }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new("usage", message)
    }

    pub fn io(doing: &str, cause: &io::Error) -> Self {
        Self::new("io", format!("{doing}: {cause}"))
    }

    /// A failure to write to standard output.
    pub fn output(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Self::new(CLOSED_PIPE, ""),
            _ => Self::io("could not write the output", &cause),
        }
    }

    /// Says which line of the input failed.
    pub fn at_line(self, line: u64) -> Self {
        Self { message: format!("line {line}: {}", self.message), line: Some(line), ..self }
    }

    pub fn is_closed_pipe(&self) -> bool {
        self.code == CLOSED_PIPE
    }

    pub fn exit_code(&self) -> u8 {
        match self.code {
            CLOSED_PIPE => 0,
            "io" => 1,
            "damaged"
            | "malformed_checkpoint"
            | "malformed_pointer"
            | "snapshot_missing"
            | "snapshot_corrupt"
            | "history_missing"
            | "head_mismatch" => 3,
            "journal_locked" | "lock_unavailable" => 4,
            "session_not_found" | "no_checkpoint" | "no_match" | "not_imported" => 5,
            "mid_turn" | "mid_reserve" | "no_tip" | "invalid_tip" | "fold_mismatch"
            | "unchained_journal" | "untrusted_dir" | "conflict" | "session_exists" => 6,
            _ => 2,
        }
    }
}

impl From<journal_fs::Error> for Failure {
    fn from(error: journal_fs::Error) -> Self {
        use journal_fs::Error::{Conflict, Locked};
        let mut failure = Self::new(error.code(), error.to_string());
        match error {
            Locked { pid, .. } => failure.pid = pid,
            Conflict { actual, .. } => failure.offset = Some(actual),
            _ => failure.offset = error.damage().map(|damage| damage.offset),
        }
        failure
    }
}

impl From<journal_checkpoint::Error> for Failure {
    fn from(error: journal_checkpoint::Error) -> Self {
        match error {
            journal_checkpoint::Error::Journal(error) => error.into(),
            _ => Self { offset: error.offset(), ..Self::new(error.code(), error.to_string()) },
        }
    }
}

impl From<EventError> for Failure {
    fn from(error: EventError) -> Self {
        Self::new(error.code(), error.to_string())
    }
}
