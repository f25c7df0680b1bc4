//! The errors of events and of the session directory, with the command that helps.

use journal_core::{ErrorKind, EventError};
use journal_fs::{Error, UntrustedReason};

use super::Failure;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let mut failure = Self::new(error.kind(), error.code(), error.to_string());
        if let Some(damage) = error.damage() {
            failure.offset = Some(damage.offset);
            let session = &damage.session;
            return failure.advise(format_args!(
                "`journal salvage {session} NEW` copies what can still be read"
            ));
        }
        match error {
            Error::Locked { pid, .. } => Self { pid, ..failure },
            Error::Conflict { actual, .. } => Self { offset: Some(actual), ..failure },
            Error::KeyConflict { first } => Self { offset: Some(first), ..failure },
            Error::Refused { cause, .. } => cause.into(),
            Error::Unchained(session) => failure.advise(format_args!(
                "for a chained copy, run `journal read {session} --events | journal append NEW`"
            )),
            Error::UntrustedDir { reason: UntrustedReason::Writable, .. } => {
                failure.advise("run `chmod go-w` on it")
            }
            _ => failure,
        }
    }
}

impl From<EventError> for Failure {
    fn from(error: EventError) -> Self {
        let failure = Self::new(ErrorKind::Invalid, error.code(), error.to_string());
        match error {
            EventError::Checkpoint => failure.advise(
                "run `journal checkpoint`, and leave checkpoints out of a copy \
                 with `journal read --events`",
            ),
            _ => failure,
        }
    }
}
