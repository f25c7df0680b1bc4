//! The errors of remotes, with the command that helps.

use journal_remote::Error;

use crate::failure::{Advice, Failure};

impl Advice for Error {
    fn add_advice(self, failure: Failure) -> Failure {
        match self {
            Error::Local(error) => error.add_advice(failure),
            Error::NoCredentials => failure.advise(
                "or set neither, and pass --instance-credentials to use this machine's role",
            ),
            Error::SessionNotFound { url, .. } => {
                failure.advise(format_args!("`journal ls {url}` lists what it has"))
            }
            Error::HistoryMissing { .. } => {
                failure.advise("push to another URL, or pull with another --dir")
            }
            Error::Diverged { session, .. } => failure.advise(format_args!(
                "to keep both, run `journal fork {session} NEW` and push NEW; then `journal rm \
                 {session}` makes way for a pull"
            )),
            Error::Behind { session, url, .. } => failure.advise(format_args!(
                "run `journal pull {session} {url}` first, or go on separately with `journal fork \
                 {session} NEW`"
            )),
            Error::SnapshotCorrupt { .. } => failure.advise("`journal resume` can do without it"),
            Error::Blob(journal_remote::BlobError::Corrupt { .. }) => failure.advise(
                "put the right content with `journal blob put`, or delete the file, and push again",
            ),
            Error::Unreadable(_) => failure.advise("see above"),
            _ => failure,
        }
    }
}
