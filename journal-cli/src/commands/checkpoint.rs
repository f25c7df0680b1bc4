//! `journal checkpoint`, and the same request sent down the pipe of `journal append --ack`.

use std::path::PathBuf;

use journal_checkpoint::{
    Checkpointer, Content, Due, Error, ErrorKind, JsonBuf, MAIN_BRANCH, Offset, Reason,
    SnapshotFault, SnapshotRef, folds,
};
use serde::{Deserialize, Serialize};

use super::sessions::LockArgs;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::input;

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("given").args(["tip_only", "state"]))]
#[command(group = clap::ArgGroup::new("as_of").args(["tip", "through"]))]
pub struct Args {
    /// The session's id
    session: String,
    /// The fold: transcript, context, summary or applied [default: transcript]
    #[arg(long, value_name = "NAME", conflicts_with = "given")]
    fold: Option<String>,
    /// Mark the place without storing any state
    #[arg(long)]
    tip_only: bool,
    /// Store this JSON object, which another program folded (`-` is standard input)
    #[arg(long, value_name = "FILE", requires = "as_of")]
    state: Option<PathBuf>,
    /// The last conversational record that the state has taken in
    #[arg(long, value_name = "N", requires = "given")]
    tip: Option<Offset>,
    /// The offset that the state is as of, in place of --tip
    #[arg(long, value_name = "N", requires = "state")]
    through: Option<Offset>,
    /// Write a savepoint, which may come in the middle of a turn
    #[arg(long, conflicts_with = "tip_only")]
    savepoint: bool,
    /// Why [default: manual, or auto with --if-due]
    #[arg(long, value_name = "R", value_parser = ["manual", "compaction", "auto"])]
    reason: Option<String>,
    /// Write one only if enough has happened since the last
    #[arg(long)]
    if_due: bool,
    /// The conversation's branch
    #[arg(long, value_name = "ID", default_value = MAIN_BRANCH)]
    branch: String,
    #[command(flatten)]
    lock: LockArgs,
}

/// The flags, as a pipe sends them.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Request {
    fold: Option<String>,
    tip_only: bool,
    state: Option<JsonBuf>,
    /// The text of the file that `--state` names.
    #[serde(skip)]
    state_file: Option<String>,
    tip: Option<Offset>,
    through: Option<Offset>,
    savepoint: bool,
    reason: Option<String>,
    if_due: bool,
    branch: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Reply {
    offset: Option<Offset>,
    tip_offset: Option<Offset>,
    snapshot_ref: Option<SnapshotRef>,
    /// The name of the error that kept a due checkpoint from being written.
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<&'static str>,
    /// That error's message, which says what would work.
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

impl From<&Due> for Reply {
    fn from(due: &Due) -> Self {
        match due {
            Due::Written(it) => Self {
                offset: Some(it.offset),
                tip_offset: Some(it.tip).filter(|tip| *tip > Offset::ZERO),
                snapshot_ref: it.file(),
                ..Self::default()
            },
            Due::NotYet => Self::default(),
            Due::Skipped(error) => {
                let Failure { code, message, .. } = error.clone().into();
                Self { skipped: Some(code), message: Some(message), ..Self::default() }
            }
        }
    }
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let Args {
        session,
        fold,
        tip_only,
        state,
        tip,
        through,
        savepoint,
        reason,
        if_due,
        branch,
        lock,
    } = args;
    let state_file =
        state.map(|path| text(input::document(&path, SnapshotRef::MAX_BYTES)?)).transpose()?;
    let request = Request {
        fold,
        tip_only,
        state: None,
        state_file,
        tip,
        through,
        savepoint,
        reason,
        if_due,
        branch: Some(branch),
    };
    let journal = lock.open(&session, context)?;
    let due = context.reading("folding", || request.carry_out(&mut Checkpointer::new(&journal)))?;
    journal.close()?;
    if context.json {
        return context.out.json(&Reply::from(&due));
    }
    context.out.line(match due {
        Due::Written(it) => {
            let holds = it
                .snapshot
                .as_ref()
                .zip(it.file())
                .map(|(snapshot, file)| format!("{} in {file}", snapshot.fold));
            let holds = holds.as_deref().unwrap_or("tip only");
            match it.is_savepoint {
                true => {
                    format!("savepoint at offset {}, through {}: {holds}", it.offset, it.reaches())
                }
                false => format!("checkpoint at offset {}, tip {}: {holds}", it.offset, it.tip),
            }
        }
        Due::NotYet => "no checkpoint is due".to_owned(),
        Due::Skipped(error) => format!("skipped, because {}", Failure::from(error).message),
    })
}

/// The text of a `--state` file.
fn text(state: Vec<u8>) -> Result<String> {
    if state.len() > SnapshotRef::MAX_BYTES {
        return Err(Error::UnrestorableSnapshot(SnapshotFault::TooLarge).into());
    }
    let not_utf8 = |detail: String| {
        let message = format!("the state can't be checkpointed, because it is not UTF-8{detail}");
        Failure::new(ErrorKind::Invalid, "unrestorable_snapshot", message)
    };
    if let Some(advice) = input::utf16_advice(&state) {
        return Err(not_utf8(format!(": {advice}")));
    }
    String::from_utf8(state)
        .map_err(|error| not_utf8(format!(" (at byte {})", error.utf8_error().valid_up_to() + 1)))
}

/// Carries out a request from the pipe.
pub fn answer(checkpointer: &mut Checkpointer, line: &[u8]) -> Result<Reply> {
    let (_, request): (String, Request) = serde_json::from_slice(line).map_err(|error| {
        Failure::usage(format!(
            "the request is malformed at byte {}; send [\"checkpoint\", {{…}}] with any of the keys \
             fold, tip_only, state, tip, through, savepoint, reason, if_due and branch",
            error.column()
        ))
    })?;
    Ok(Reply::from(&request.carry_out(checkpointer)?))
}

impl Request {
    fn carry_out(&self, checkpointer: &mut Checkpointer) -> Result<Due> {
        let branch = self.branch.as_deref().unwrap_or(MAIN_BRANCH);
        let reason = match &self.reason {
            Some(reason) => Reason::parse(reason)
                .ok_or_else(|| Failure::usage("the reason is manual, compaction or auto"))?,
            None if self.if_due => Reason::Auto,
            None => Reason::Manual,
        };
        let state = self.state.as_ref().map(JsonBuf::text).or(self.state_file.as_deref());
        let content = match (self.fold.as_deref(), self.tip_only, state, self.tip, self.through) {
            (None, true, None, tip, None) => Content::TipOnly { tip },
            (None, false, Some(state), Some(tip), None) => Content::External { state, tip },
            (None, false, Some(state), None, Some(through)) => {
                Content::ExternalThrough { state, through }
            }
            (fold, false, None, None, None) => Content::BuiltIn(fold.unwrap_or(folds::DEFAULT)),
            _ => {
                let message = "give one of fold, tip_only, or state with its tip or through";
                return Err(Failure::usage(message));
            }
        };
        Ok(match (self.savepoint, self.if_due) {
            (false, false) => Due::Written(checkpointer.checkpoint(branch, content, reason)?),
            (true, false) => Due::Written(checkpointer.savepoint(branch, content, reason)?),
            (false, true) => checkpointer.checkpoint_if_due(branch, content, reason)?,
            (true, true) => checkpointer.savepoint_if_due(branch, content, reason)?,
        })
    }
}
