//! The errors of remotes, with the command that helps.

use journal_remote::{Error, Side};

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
            // The remote's copy may hold what this one was made anew to be rid of, so that case comes first.
            Error::Diverged { session, url, .. } => failure.advise(format_args!(
                "to drop the remote's copy, as after taking a secret out of this one, run `journal rm {session} \
                 --remote {url}` and push. To keep both, run `journal fork {session} NEW` and push NEW; then \
                 `journal rm {session}` makes way for the remote's copy, with all that it holds"
            )),
            Error::Replaced { session, url, newer: Side::Local } => failure.advise(format_args!(
                "`journal push --replace {session} {url}` deletes the old version there"
            )),
            Error::Replaced { session, url, newer: Side::Remote } => failure.advise(format_args!(
                "`journal pull --replace {session} {url}` deletes the old version here"
            )),
            Error::NotReplaceable { session, url, older: Side::Remote, .. } => failure.advise(format_args!(
                "redact or prune it on the machine that is ahead, and push with --replace from there. Or give up \
                 what only the remote has: run `journal rm {session} --remote {url}`, and push again"
            )),
            Error::NotReplaceable { session, older: Side::Local, .. } => failure.advise(format_args!(
                "redact it on this machine too, and push. Or give up what only this copy has: run `journal rm \
                 {session}`, and pull it by its id"
            )),
            Error::ReplacedApart { session, url } => failure.advise(format_args!(
                "on the machine whose copy is to stay, redact all that was redacted on either; then run `journal rm \
                 {session} --remote {url}` and push there"
            )),
            Error::NotCleared { .. } => failure.advise("running the command again deletes the rest"),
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
