//! The errors of checkpoints and copies, with the command that helps.

use journal_checkpoint::{Error, SnapshotFault};

use super::{Advice, Failure};

impl Advice for Error {
    fn add_advice(self, failure: Failure) -> Failure {
        match self {
            Error::Journal(error) => error.add_advice(failure),
            Error::MidTurn(_) | Error::MidReserve(_) => {
                failure.advise("after a crash, `journal resume --close` does that")
            }
            Error::AlreadyDecided { decision, .. } => Failure { decision, ..failure },
            Error::UnknownFold { .. } => failure.advise("for a state of your own, use --state"),
            Error::UnrestorableSnapshot(SnapshotFault::TooLarge) => failure.advise(
                "checkpoint a smaller state with `--fold summary` or --state, or none with --tip-only",
            ),
            _ => failure,
        }
    }
}
