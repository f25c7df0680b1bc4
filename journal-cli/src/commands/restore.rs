//! `journal restore` and `journal resume`, which print the same object.

use journal_checkpoint::folds::{BUILT_IN, EXTERNAL};
use journal_checkpoint::{
    Interrupted, Journal, Keep, MAIN_BRANCH, NamedState, Offset, Query, Reader, Restored, Skipped,
    Start, close_and_resume_by_name, interrupted, restore_by_name,
};
use serde::{Deserialize, Serialize};

use super::sessions::LockArgs;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::Output;
use crate::report;

const UUID_LEN: usize = 36;

#[derive(Debug, clap::Args)]
struct Subject {
    /// The session's id. If it is a UUID and nothing is written, a unique prefix will do
    session: String,
    /// The fold [default: that of the newest checkpoint with a snapshot, else transcript]
    #[arg(long, value_name = "NAME")]
    fold: Option<String>,
    /// The conversation's branch
    #[arg(long, value_name = "ID", default_value = MAIN_BRANCH)]
    branch: String,
    /// For another program's fold: put every live event in `tail`, not only the conversation
    #[arg(long)]
    all_events: bool,
}

#[derive(Debug, clap::Args)]
pub struct RestoreArgs {
    #[command(flatten)]
    subject: Subject,
    /// Start from this checkpoint or savepoint instead of the newest
    #[arg(long, value_name = "OFFSET", conflicts_with = "full")]
    checkpoint: Option<Offset>,
    /// Ignore checkpoints, and fold from the beginning
    #[arg(long)]
    full: bool,
    /// Give the state as of this offset
    #[arg(long, value_name = "OFFSET")]
    to: Option<Offset>,
}

#[derive(Debug, clap::Args)]
pub struct ResumeArgs {
    #[command(flatten)]
    subject: Subject,
    /// End the open turns, calls, approvals and reserves first
    #[arg(long)]
    close: bool,
    /// Leave open each turn that waits for an approval
    #[arg(long, requires = "close")]
    keep_waiting: bool,
    /// Leave every turn open, to go on with it, and close only the calls that may have run
    #[arg(long, requires = "close", conflicts_with = "keep_waiting")]
    keep_turns: bool,
    /// The call at this offset is safe to repeat, so let it be started again; can be given more than once
    #[arg(long, value_name = "OFFSET", requires = "keep_turns")]
    repeat: Vec<Offset>,
    #[command(flatten)]
    lock: LockArgs,
}

pub fn restore(args: RestoreArgs, context: &mut Context) -> Result<()> {
    let start = match (args.checkpoint, args.full, args.to) {
        (Some(offset), ..) => Start::At(offset),
        (_, true, _) => Start::Beginning,
        (_, _, Some(_)) => Start::NewestIfAny,
        _ => Start::Newest,
    };
    let query = args.subject.query(start, args.to);
    let reader = args.subject.reader(context)?;
    args.subject.print_state(&reader, query, context)
}

pub fn resume(args: ResumeArgs, context: &mut Context) -> Result<()> {
    let ResumeArgs { subject, close, keep_waiting, keep_turns, repeat, lock } = args;
    if !close {
        let query = subject.query(Start::NewestGood, None);
        let reader = subject.reader(context)?;
        return subject.print_state(&reader, query, context);
    }
    // The lock is held until the state is printed, so that no one can open a turn in between.
    let Subject { session, fold, branch, all_events } = subject;
    let journal = lock.open(&session, context)?;
    let request = ResumeRequest {
        fold,
        branch: Some(branch),
        all_events,
        close,
        keep_waiting,
        keep_turns,
        repeat,
    };
    let resumed = context.reading("folding", || request.carry_out(&journal))?;
    request.print(&resumed, &mut context.out)?;
    Ok(journal.close()?)
}

/// A state and, if some work was to be kept open, what that is.
pub type Resumed = (Restored<NamedState>, Option<Interrupted>);

/// The flags of `resume`, as a pipe sends them.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ResumeRequest {
    fold: Option<String>,
    branch: Option<String>,
    all_events: bool,
    close: bool,
    keep_waiting: bool,
    keep_turns: bool,
    repeat: Vec<Offset>,
}

impl ResumeRequest {
    fn query(&self) -> Query<'_> {
        let branch = self.branch.as_deref().unwrap_or(MAIN_BRANCH);
        Query { fold: self.fold.as_deref(), branch, start: Start::NewestGood, to: None }
    }

    pub fn carry_out(&self, journal: &Journal) -> Result<Resumed> {
        let query = self.query();
        let keep = match (self.close, self.keep_waiting, self.keep_turns) {
            (true, false, true) => Keep::TurnsRepeating(self.repeat.clone()),
            _ if !self.repeat.is_empty() => {
                return Err(Failure::usage("give repeat only with close and keep_turns"));
            }
            (false, false, false) => return Ok((restore_by_name(journal, query)?, None)),
            (true, false, false) => Keep::Nothing,
            (true, true, false) => Keep::Waiting,
            _ => {
                return Err(Failure::usage("give keep_waiting or keep_turns, and only with close"));
            }
        };
        let resumed = close_and_resume_by_name(journal, query.fold, query.branch, &keep)?;
        Ok((resumed, (keep != Keep::Nothing).then(|| interrupted(journal)).transpose()?))
    }

    pub fn print(&self, (resumed, kept): &Resumed, out: &mut Output) -> Result<()> {
        print(resumed, kept.as_ref(), self.query(), self.all_events, out)
    }
}

impl Subject {
    /// Prints the state. People who want a deleted transcript back try these commands first, so they are told
    /// of `export`.
    fn print_state(&self, reader: &Reader, query: Query<'_>, context: &mut Context) -> Result<()> {
        let is_transcript = |meta| journal_import::is_transcript(reader, &meta);
        let may_be_lost = !context.json && self.fold.is_none();
        let advice =
            (may_be_lost && reader.meta().and_then(is_transcript).unwrap_or(false)).then(|| {
                let command = format!("journal export {} --to DIR", reader.id());
                format!("to go on with this session in the tool that wrote it, run `{command}`")
            });
        let restored = context.reading("folding", || restore_by_name(reader, query));
        let restored =
            restored.map_err(|error| advice.iter().fold(error.into(), Failure::advise))?;
        print(&restored, None, query, self.all_events, &mut context.out)?;
        context.out.flush()?;
        advice.iter().for_each(|advice| report::warn(advice));
        Ok(())
    }

    /// A harness that asks for the state of `user-al` must never get that of `user-alice`, so only
    /// a UUID, which is what the coding tools name their sessions by, can be shortened here.
    fn reader(&self, context: &Context) -> Result<Reader> {
        let found = context.store.find(&self.session)?;
        let groups = found.id().as_str().split(['-', '.']).take(5).map(str::len);
        if groups.eq([8, 4, 4, 4, 12]) && self.session.len() < UUID_LEN {
            return Ok(found);
        }
        Ok(context.store.find(&format!("{}/", self.session.trim_end_matches('/')))?)
    }

    fn query(&self, start: Start, to: Option<Offset>) -> Query<'_> {
        Query { fold: self.fold.as_deref(), branch: &self.branch, start, to }
    }
}

#[derive(Serialize)]
struct SkippedReport {
    offset: Offset,
    error: &'static str,
    message: String,
}

impl From<&Skipped> for SkippedReport {
    fn from(Skipped { offset, error, .. }: &Skipped) -> Self {
        Self { offset: *offset, error: error.code(), message: error.to_string() }
    }
}

/// Prints one object, a member at a time, since the state and the tail can be very large.
fn print(
    restored: &Restored<NamedState>,
    kept: Option<&Interrupted>,
    query: Query<'_>,
    all_events: bool,
    out: &mut Output,
) -> Result<()> {
    warn_if_empty(restored, query, all_events);
    let NamedState { fold, json, tail, .. } = &restored.state;
    out.json_text(r#"{"fold":"#)?;
    out.json_value(fold)?;
    out.json_text(r#","checkpoint":"#)?;
    out.json_value(&restored.checkpoint.as_ref().map(|checkpoint| checkpoint.offset))?;
    out.json_text(r#","last_offset":"#)?;
    out.json_value(&restored.last_offset)?;
    out.json_text(r#","state":"#)?;
    out.json_text(json.as_ref().map_or("null", |state| state.text()))?;
    if query.start == Start::NewestGood {
        out.json_text(r#","skipped":"#)?;
        out.json_value(&restored.skipped.iter().map(SkippedReport::from).collect::<Vec<_>>())?;
        out.json_text(r#","interrupted":"#)?;
        out.json_value(&restored.interrupted)?;
    }
    if let Some(kept) = kept {
        out.json_text(r#","kept":"#)?;
        out.json_value(kept)?;
    }
    if let Some(tail) = tail {
        out.json_text(r#","tail":["#)?;
        let records: &mut dyn Iterator<Item = _> =
            if all_events { &mut tail.all_events() } else { &mut tail.records() };
        for (index, record) in records.enumerate() {
            out.json_text(if index == 0 { "" } else { "," })?;
            out.json_text(record?.json().text())?;
        }
        out.json_text("]")?;
    }
    out.json_line("}")
}

/// Says why there is no state, where that is likely to be a mistake.
fn warn_if_empty(restored: &Restored<NamedState>, query: Query<'_>, all_events: bool) {
    let saw_all = query.to.is_none_or(|to| to > restored.last_offset);
    let is_explained = all_events || restored.state.is_rewound || restored.checkpoint.is_some();
    if saw_all && !is_explained && restored.tip.is_none() && restored.last_offset > Offset::ZERO {
        report::no_conversation(query.branch);
    }
    let NamedState { fold, json, .. } = &restored.state;
    if json.is_none() && fold.name != EXTERNAL {
        let label = query.fold.unwrap_or(&fold.name);
        report::warn(&format!(
            "the fold {label:?} is not built in (those are {BUILT_IN}) and no snapshot of it was \
             used, so `state` is null and `tail` is the whole conversation"
        ));
    }
}
