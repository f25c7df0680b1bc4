//! The errors of checkpoints and copies, with the command that helps.

use journal_checkpoint::Error;

use super::Failure;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Journal(error) => error.into(),
            _ => Self {
                offset: error.offset(),
                ..Self::new(error.kind(), error.code(), error.to_string())
            },
        }
    }
}
