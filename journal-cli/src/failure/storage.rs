//! The errors of events, sessions and blobs, with the command that helps.

use journal_core::EventError;
use journal_fs::{BlobError, Error, UntrustedReason};

use super::{Advice, Failure};

impl Advice for Error {
    fn add_advice(self, failure: Failure) -> Failure {
        if let Some(damage) = self.damage() {
            let session = &damage.session;
            return failure.advise(format_args!(
                "`journal salvage {session} NEW` copies what can still be read"
            ));
        }
        match self {
            Error::Locked { pid, .. } => Failure { pid, ..failure },
            Error::Refused { cause, .. } => cause.add_advice(failure),
            Error::Unchained(session) => failure.advise(format_args!(
                "for a chained copy, run `journal read {session} --events | journal append NEW`"
            )),
            Error::UnsupportedBase { scheme } if scheme.starts_with("postgres") => {
                failure.advise("give a postgresql:// URL with --db")
            }
            Error::UntrustedDir { reason: UntrustedReason::Writable, .. } => {
                failure.advise("run `chmod go-w` on it")
            }
            _ => failure,
        }
    }
}

impl Advice for EventError {
    fn add_advice(self, failure: Failure) -> Failure {
        match self {
            EventError::Checkpoint => failure.advise(
                "run `journal checkpoint`, and leave checkpoints out of a copy \
                 with `journal read --events`",
            ),
            _ => failure,
        }
    }
}

impl Advice for journal_adapters::Error {
    fn add_advice(self, failure: Failure) -> Failure {
        match self {
            Self::Journal(error) => error.add_advice(failure),
            _ => failure,
        }
    }
}

impl Advice for BlobError {
    fn add_advice(self, failure: Failure) -> Failure {
        match self {
            BlobError::Journal(error) => error.add_advice(failure),
            BlobError::Corrupt { .. } => {
                failure.advise("`journal blob put` of the right content replaces it")
            }
            _ => failure,
        }
    }
}
