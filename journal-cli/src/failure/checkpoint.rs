//! The errors of checkpoints and copies, with the command that helps.

use journal_checkpoint::{Error, SnapshotFault};

use super::Failure;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        if let Error::Journal(error) = error {
            return error.into();
        }
        let failure = Self::new(error.kind(), error.code(), error.to_string());
        let failure = Self { offset: error.offset(), ..failure };
        match error {
            Error::MidTurn(_) | Error::MidReserve(_) => {
                failure.advise("after a crash, `journal resume --close` does that")
            }
            Error::UnknownFold { .. } => failure.advise("for a state of your own, use --state"),
            Error::UnrestorableSnapshot(SnapshotFault::TooLarge) => failure.advise(
                "checkpoint a smaller state with `--fold summary` or --state, or none with --tip-only",
            ),
            _ => failure,
        }
    }
}
