//! The steps of a turn that may race with each other, for a caller who needs no fold.

use journal_core::{Interrupted, IntoEvent, Keep, Offset};
use journal_fs::{AppendOptions, Appended, Journal};

use crate::Result;
use crate::save::save_after_undo;
use crate::turns::{self, Rewound, Tracker, Undo};

/// The appends that depend on what is open: deciding an approval, starting a call, adding to a turn,
/// canceling, undoing and recovering. Each one checks and writes in a single step, so of two callers who
/// race, one wins and the other is refused. Each blocks until its records are durable.
///
/// Its first call reads back to the newest checkpoint or savepoint, and each later call reads only what
/// is new. It acts as the handle that it was made from, and keeps the journal open until that is
/// [closed](Journal::close).
///
/// ```
/// use journal_checkpoint::*;
///
/// # let base = tempfile::tempdir()?;
/// # let journal = Store::new(&base).open("s", Options::default())?;
/// journal.append(AgentEvent::turn_started("t1", "Tidy up"))?;
/// let call = journal.append(AgentEvent::tool_use("t1", "c1", "rm", json!({})).deferred())?;
/// let request = journal.append(AgentEvent::approval_requested("t1", "c1", "rm"))?;
///
/// let mut turns = Turns::new(&journal);
/// assert_eq!(turns.start(call).unwrap_err().code(), "not_allowed");
/// turns.decide(request, Decision::Allow, None)?;
/// turns.start(call)?;
/// assert_eq!(turns.start(call).unwrap_err().code(), "already_started");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Turns {
    journal: Journal,
    tracker: Option<Tracker>,
}

impl Turns {
    /// Makes one for `journal`. It reads nothing yet.
    pub fn new(journal: &Journal) -> Self {
        Self { journal: journal.dependent(), tracker: None }
    }

    /// Catches up before `work` takes the writer's lock, so that little is left to read under it.
    fn run<T>(&mut self, work: impl FnOnce(&Journal, &mut Tracker) -> Result<T>) -> Result<T> {
        let view = self.journal.latest()?;
        let tracker = match self.tracker.take() {
            Some(mut tracker) => tracker.catch_up(&view).map(|()| tracker)?,
            None => Tracker::at_end_of(&view)?,
        };
        work(&self.journal, self.tracker.insert(tracker))
    }

    /// What is open now, on any branch.
    ///
    /// # Errors
    ///
    /// This call and all the others fail if the writer has stopped, or the records can't be read.
    pub fn interrupted(&mut self) -> Result<Interrupted> {
        self.run(|_, tracker| Ok(tracker.open.interrupted()))
    }

    /// Answers the request for approval at the offset `request`, and returns the offset of the decision.
    /// `decision` is a [`Decision`](crate::Decision), or a word that is known to mean one.
    ///
    /// # Errors
    ///
    /// `invalid_option` for any other word. `already_decided` if the request no longer waits, with what
    /// was decided. `no_such_request` if that record is no request.
    pub fn decide(
        &mut self,
        request: Offset,
        decision: impl AsRef<str>,
        reason: Option<&str>,
    ) -> Result<Offset> {
        self.run(|journal, open| turns::decide(journal, open, request, (decision.as_ref(), reason)))
    }

    /// Starts the call at the offset `call`, and returns the offset of its `tool_started`. Run the tool
    /// only if this succeeds.
    ///
    /// # Errors
    ///
    /// `not_allowed` if its approval is anything but an explicit allow, `already_started` if someone has
    /// started or answered it, and `turn_closed` if its turn has ended or it was undone. `no_such_call` if
    /// that record is no call.
    pub fn start(&mut self, call: Offset) -> Result<Offset> {
        self.run(|journal, open| turns::start(journal, open, call))
    }

    /// Like [`Journal::append_with`], but only while the turn `turn_id` is open, on the branch of the
    /// first event. A retry with a key succeeds even if the turn has ended since the first try.
    ///
    /// # Errors
    ///
    /// `turn_closed` if the turn has ended, was undone or never started. Nothing is appended then.
    pub fn append_while_open(
        &mut self,
        turn_id: &str,
        events: impl IntoIterator<Item = impl IntoEvent>,
        options: AppendOptions,
    ) -> Result<Appended> {
        let events = turns::checked(events.into_iter().map(IntoEvent::into_event))?;
        self.run(|journal, open| turns::append_while_open(journal, open, turn_id, events, options))
    }

    /// Ends a turn because the user wants it to stop, and returns what was open in it. Each open call gets
    /// a result that says so, each waiting approval is decided as `canceled`, and the turn's reserves are
    /// released. If the turn is not open, nothing is appended and the list is empty.
    pub fn cancel(&mut self, branch: &str, turn_id: &str) -> Result<Interrupted> {
        self.run(|journal, open| turns::cancel(journal, open, branch, turn_id))
    }

    /// Appends a rewind. Nothing is deleted. An open turn that it undoes is canceled first, in the same
    /// batch.
    ///
    /// If a resume would then have much to read, it also saves the branch's built-in fold again, or else
    /// writes a tip-only checkpoint. For a fold of your own, use [`Projection::undo`](crate::Projection::undo).
    ///
    /// # Errors
    ///
    /// `invalid_rewind` if the target is not a record of the branch, and `conflict` if the key was used for
    /// something else. For the last turn, `nothing_to_undo` if there is none, and `turns_overlap` if
    /// another turn went on after its start.
    pub fn undo(&mut self, undo: Undo) -> Result<Rewound> {
        let branch = undo.branch_name().to_owned();
        let rewound = self.run(|journal, open| turns::append_rewind(journal, open, undo))?;
        // The rewind is stored. A caller who got an error now would try again, and undo a second turn.
        if let Err(error) = save_after_undo(&self.journal, &branch) {
            let session = self.journal.id().as_str();
            tracing::warn!(session, "nothing was saved after the rewind: {error}");
        }
        Ok(rewound)
    }

    /// Ends what an interruption left open, by appending one batch of events, and returns what that was.
    /// It leaves open what `keep` names, and each turn that [another live
    /// handle](Journal::appended_by_other_handle) has worked on or has [taken up](Journal::take_up).
    ///
    /// A call that may have run gets a result that says "outcome unknown", never a failure. One that is
    /// known not to have run gets the outcome `not_run`. An approval is decided as `canceled`, a reserve is
    /// released, and a turn is canceled.
    pub fn close_interrupted(&mut self, keep: &Keep) -> Result<Interrupted> {
        self.run(|journal, open| turns::close(journal, open, keep))
    }
}

/// [`Turns::close_interrupted`] as a single call that keeps nothing. Afterwards the transcript is valid
/// for a model API, and a checkpoint can be written.
pub fn close_interrupted(journal: &Journal) -> Result<Interrupted> {
    close_interrupted_keeping(journal, &Keep::Nothing)
}

/// [`Turns::close_interrupted`] as a single call.
pub fn close_interrupted_keeping(journal: &Journal, keep: &Keep) -> Result<Interrupted> {
    Turns::new(journal).close_interrupted(keep)
}

/// [`Turns::decide`] as a single call, with no reason.
pub fn decide(journal: &Journal, request: Offset, decision: impl AsRef<str>) -> Result<Offset> {
    Turns::new(journal).decide(request, decision, None)
}

/// [`Turns::undo`] as a single call, which puts `branch` back as it was just [after a record](Undo::to).
pub fn rewind(journal: &Journal, branch: &str, to: Offset) -> Result<Rewound> {
    Turns::new(journal).undo(Undo::to(to).branch(branch))
}

/// [`Turns::undo`] as a single call, for the newest live turn of `branch`.
pub fn undo_turn(journal: &Journal, branch: &str) -> Result<Rewound> {
    Turns::new(journal).undo(Undo::last_turn().branch(branch))
}
