//! What becomes of each session, and counting those.

use journal_core::SessionId;

use crate::error::{Error, Result};
use crate::outcome::Tally;

/// Hears of each session that has changed or failed.
pub type OnSession<'a, T> = &'a mut dyn FnMut(&SessionId, Result<T>);

/// What became of a session that did not fail.
pub enum Outcome<T> {
    Changed(T),
    Unchanged,
    LeftOut,
    /// The side that sends has lost it since it was listed.
    Gone,
}

impl<T> Outcome<T> {
    pub fn of(result: Result<T>, is_change: impl Fn(&T) -> bool) -> Result<Self> {
        match result {
            Ok(done) if is_change(&done) => Ok(Self::Changed(done)),
            // A remote that is ahead has all that this copy does.
            Ok(_) | Err(Error::Behind { .. }) => Ok(Self::Unchanged),
            Err(Error::Removed { .. }) => Ok(Self::LeftOut),
            Err(error) if error.is_gone() => Ok(Self::Gone),
            Err(error) => Err(error),
        }
    }
}

pub fn count<T>(
    tally: &mut Tally,
    session: &SessionId,
    outcome: Result<Outcome<T>>,
    on_session: OnSession<'_, T>,
) {
    match outcome {
        Ok(Outcome::Changed(done)) => {
            tally.changed += 1;
            on_session(session, Ok(done));
        }
        Ok(Outcome::Unchanged) => tally.unchanged += 1,
        Ok(Outcome::LeftOut) => tally.left_out += 1,
        Ok(Outcome::Gone) => {}
        Err(error) => {
            tally.failed += 1;
            on_session(session, Err(error));
        }
    }
}
