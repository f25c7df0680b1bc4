//! `journal checkpoint`, and the same request sent down the pipe of `journal append --ack`.

use std::path::PathBuf;

use journal_checkpoint::{
    Checkpointer, Content, Due, Error, ErrorKind, JsonBuf, MAIN_BRANCH, Offset, Reason,
    SnapshotFault, SnapshotRef, folds,
};
use serde::{Deserialize, Serialize};

use super::LockArgs;
use crate::failure::{Failure, Result};
use crate::{Context, input};

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("given").args(["tip_only", "state"]))]
pub struct Args {
    /// The session's id
    session: String,
    /// The fold: transcript, summary or applied [default: transcript]
    #[arg(long, value_name = "NAME", conflicts_with = "given")]
    fold: Option<String>,
    /// Mark the place without storing any state
    #[arg(long)]
    tip_only: bool,
    /// Store this JSON object, which another program folded (`-` is standard input)
    #[arg(long, value_name = "FILE", requires = "tip")]
    state: Option<PathBuf>,
    /// The last conversational record that the state has taken in
    #[arg(long, value_name = "N", requires = "given")]
    tip: Option<Offset>,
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
                tip_offset: Some(it.tip),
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
    let Args { session, fold, tip_only, state, tip, reason, if_due, branch, lock } = args;
    let state_file =
        state.map(|path| text(input::document(&path, SnapshotRef::MAX_BYTES)?)).transpose()?;
    let request = Request {
        fold,
        tip_only,
        state: None,
        state_file,
        tip,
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
            format!(
                "checkpoint at offset {}, tip {}: {}",
                it.offset,
                it.tip,
                holds.as_deref().unwrap_or("tip only")
            )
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
             fold, tip_only, state, tip, reason, if_due and branch",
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
        let content = match (self.fold.as_deref(), self.tip_only, state, self.tip) {
            (None, true, None, tip) => Content::TipOnly { tip },
            (None, false, Some(state), Some(tip)) => Content::External { state, tip },
            (fold, false, None, None) => Content::BuiltIn(fold.unwrap_or(folds::DEFAULT)),
            _ => return Err(Failure::usage("give one of fold, tip_only, or state with its tip")),
        };
        if self.if_due {
            Ok(checkpointer.checkpoint_if_due(branch, content, reason)?)
        } else {
            Ok(Due::Written(checkpointer.checkpoint(branch, content, reason)?))
        }
    }
}
