//! `journal restore` and `journal resume`, which print the same object.

use journal_checkpoint::{
    EXTERNAL, Interrupted, Skipped, Start, close_interrupted, interrupted, newest_fold, recall,
    replay,
};
use journal_core::{Fold, FoldId, MAIN_BRANCH, Offset};
use journal_fs::Reader;
use serde::Serialize;

use super::LockArgs;
use crate::failure::Result;
use crate::folds::{self, WithFold};
use crate::output::to_json;
use crate::{Context, report};

#[derive(Debug, clap::Args)]
struct Subject {
    /// The session's id
    session: String,
    /// The fold [default: that of the newest checkpoint with a snapshot, else transcript]
    #[arg(long, value_name = "NAME")]
    fold: Option<String>,
    /// The conversation's branch
    #[arg(long, value_name = "ID", default_value = MAIN_BRANCH)]
    branch: String,
}

#[derive(Debug, clap::Args)]
pub struct RestoreArgs {
    #[command(flatten)]
    subject: Subject,
    /// Start from this checkpoint instead of the newest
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
    let reader = context.store.reader(&args.subject.session)?;
    Job { reader: &reader, start, to: args.to, closed: None, context }.print(&args.subject)
}

pub fn resume(args: ResumeArgs, context: &mut Context) -> Result<()> {
    let reader = context.store.reader(&args.subject.session)?;
    // The lock is held until the state is read, so that no one can open a turn in between.
    let journal = args.close.then(|| args.lock.open(&args.subject.session, context)).transpose()?;
    let closed = journal.as_ref().map(close_interrupted).transpose()?;
    Job { reader: &reader, start: Start::NewestGood, to: None, closed, context }
        .print(&args.subject)?;
    Ok(journal.map_or(Ok(()), |journal| journal.close())?)
}

#[derive(Serialize)]
struct Printed<S> {
    fold: String,
    checkpoint: Option<Offset>,
    last_offset: Offset,
    state: S,
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<Vec<SkippedReport>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    interrupted: Option<Interrupted>,
}

#[derive(Serialize)]
struct SkippedReport {
    offset: Offset,
    error: &'static str,
    message: String,
}

struct Job<'a> {
    reader: &'a Reader,
    start: Start,
    to: Option<Offset>,
    /// What `--close` ended.
    closed: Option<Interrupted>,
    context: &'a mut Context,
}

impl Job<'_> {
    fn print(self, subject: &Subject) -> Result<()> {
        let Subject { fold, branch, .. } = subject;
        let label = self.context.reading("reading", || -> Result<_> {
            let view = self.reader.view()?;
            if !view.is_empty() && view.tip(branch)?.is_none() {
                report::no_conversation(branch);
            }
            let at = if let Start::At(offset) = self.start { Some(offset) } else { None };
            Ok(match fold {
                Some(label) => label.clone(),
                None => newest_fold(self.reader, branch, at)?
                    .map_or(folds::DEFAULT.to_owned(), |fold| fold.name),
            })
        })?;
        folds::with(&label, branch, self).unwrap_or_else(|job| job.print_foreign(&label, branch))
    }

    fn skipped(&self, skipped: &[Skipped]) -> Option<Vec<SkippedReport>> {
        let report = |it: &Skipped| SkippedReport {
            offset: it.offset,
            error: it.error.code(),
            message: it.error.to_string(),
        };
        (self.start == Start::NewestGood).then(|| skipped.iter().map(report).collect())
    }

    /// For a fold that is not built in: its snapshot, and the tail for its owner to fold.
    fn print_foreign(self, label: &str, branch: &str) -> Result<()> {
        let recalled = self.context.reading("reading", || -> Result<_> {
            let recalled = recall(self.reader, label, branch, self.start, self.to)?;
            // The tail is streamed, so damage in it has to be found before printing starts.
            recalled.tail().try_for_each(|record| record.map(drop))?;
            Ok(recalled)
        })?;
        let fold = match recalled.checkpoint.as_ref().and_then(|it| it.snapshot.as_ref()) {
            Some(snapshot) => snapshot.fold.clone(),
            None => FoldId::parse(label).unwrap_or_else(|| FoldId::new(label, 1)),
        };
        if recalled.snapshot.is_none() && fold.name != EXTERNAL {
            report::warn(&format!(
                "the fold {label:?} is not built in (those are {}) and no snapshot of it was used, so \
                 `state` is null and `tail` is the whole conversation",
                folds::NAMES
            ));
        }
        let skipped = self.skipped(&recalled.skipped);
        let open =
            skipped.is_some().then(|| self.closed.map_or_else(|| interrupted(self.reader), Ok));
        let object = to_json(&Printed {
            fold: fold.to_string(),
            checkpoint: recalled.checkpoint.as_ref().map(|checkpoint| checkpoint.offset),
            last_offset: recalled.last_offset,
            state: &recalled.snapshot,
            interrupted: open.transpose()?,
            skipped,
        })?;
        let out = &mut self.context.out;
        out.json_text(object.strip_suffix('}').unwrap_or(&object))?;
        out.json_text(",\"tail\":[")?;
        for (index, record) in recalled.tail().enumerate() {
            out.json_text(if index == 0 { "" } else { "," })?;
            out.json_text(record?.json().text())?;
        }
        out.json_line("]}")
    }
}

impl WithFold for Job<'_> {
    type Output = Result<()>;

    fn run<F: Fold>(self, fold: F) -> Result<()> {
        let restored =
            self.context.reading("folding", || replay(self.reader, &fold, self.start, self.to))?;
        let skipped = self.skipped(&restored.skipped);
        self.context.out.json(&Printed {
            fold: fold.id().to_string(),
            checkpoint: restored.checkpoint.map(|checkpoint| checkpoint.offset),
            last_offset: restored.last_offset,
            state: fold.save(&restored.state),
            interrupted: skipped.is_some().then(|| self.closed.unwrap_or(restored.interrupted)),
            skipped,
        })
    }
}
