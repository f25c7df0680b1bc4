//! The requests that `journal append --ack` takes between events.
//!
//! A request is a line such as `["read", {"from": 3}]`. It gets one line back, and a refusal leaves
//! the pipe open. To add one, write a function that answers it, and list that in [`REQUESTS`].

use std::path::PathBuf;

use journal_checkpoint::{Checkpointer, Interrupted, MAIN_BRANCH, Rewound, Turns};
use journal_core::{Event, JsonBuf, Offset};
use journal_fs::{AppendOptions, Appended, Error, Journal, Records};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::restore::{ResumeRequest, Resumed};
use super::{blob, checkpoint, rewind};
use crate::failure::{Failure, Result};
use crate::input::warn_if_changed;
use crate::output::Output;

type Handler = fn(&mut Pipe<'_>, &[u8]) -> Result<Reply>;

/// Each request's name, and what answers its line.
const REQUESTS: &[(&str, Handler)] = &[
    ("batch", batch),
    ("blob", put_blob),
    ("cancel", cancel),
    ("checkpoint", |pipe, line| Reply::of(&checkpoint::answer(&mut pipe.checkpointer, line)?)),
    ("decide", decide),
    ("read", read),
    ("resume", resume),
    ("rewind", rewind),
    ("start", start),
];

/// Whether a line is an array that begins with a string. No event is an array.
pub fn is_request(line: &[u8]) -> bool {
    name_of(line).is_some()
}

fn name_of(line: &[u8]) -> Option<&[u8]> {
    let elements = line.trim_ascii_start().strip_prefix(b"[")?;
    elements.trim_ascii_start().strip_prefix(b"\"")?.split(|&byte| byte == b'"').next()
}

/// What lasts from one request to the next.
pub struct Pipe<'a> {
    journal: &'a Journal,
    checkpointer: Checkpointer,
    turns: Turns,
}

impl<'a> Pipe<'a> {
    pub fn new(journal: &'a Journal) -> Self {
        Self { journal, checkpointer: Checkpointer::new(journal), turns: Turns::new(journal) }
    }

    /// Carries out the request on this line.
    pub fn answer(&mut self, line: &[u8]) -> Reply {
        match REQUESTS.iter().find(|(name, _)| name_of(line) == Some(name.as_bytes())) {
            Some((_, handler)) => handler(self, line).unwrap_or_else(Reply::Refused),
            None => {
                let names: Vec<_> = REQUESTS.iter().map(|(name, _)| *name).collect();
                let message = format!("there is no such request; send one of {}", names.join(", "));
                Reply::Refused(Failure::usage(message))
            }
        }
    }
}

pub enum Reply {
    /// What a command prints with `--json`.
    Json(String),
    Stored(Stored),
    /// A rewind and, if the caller gave a key or events, what became of those.
    Rewound(Rewound, Option<Stored>),
    /// Records that have been checked, and are read again as they are written.
    Records(Box<Records>),
    Resumed(Box<(ResumeRequest, Resumed)>),
    Refused(Failure),
}

impl Reply {
    fn of(value: &impl Serialize) -> Result<Self> {
        serde_json::to_string(value).map(Self::Json).map_err(|error| Failure::output(error.into()))
    }

    /// How many of the caller's events the request stored.
    pub fn appended(&self) -> u64 {
        match self {
            Self::Stored(stored) | Self::Rewound(_, Some(stored))
                if stored.repeated != Some(true) =>
            {
                stored.appended
            }
            _ => 0,
        }
    }

    pub fn write(self, out: &mut Output) -> Result<()> {
        match self {
            Self::Json(text) => out.json_line(&text),
            Self::Stored(stored) => out.json(&stored),
            Self::Rewound(rewound, stored) => out.json(&Both { rewound, stored }),
            Self::Resumed(resumed) => resumed.0.print(&resumed.1, out),
            Self::Refused(failure) => out.json(&failure),
            Self::Records(records) => {
                out.json_text(r#"{"records":["#)?;
                let mut separator = "";
                records.visit(|record| {
                    out.json_text(std::mem::replace(&mut separator, ","))?;
                    out.json_text(record.json().text())
                })?;
                out.json_line("]}")
            }
        }
    }
}

#[derive(Serialize)]
struct Both {
    #[serde(flatten)]
    rewound: Rewound,
    #[serde(flatten)]
    stored: Option<Stored>,
}

/// What `append --json` prints. For a retry, the numbers are those of the first try.
#[derive(Serialize)]
pub struct Stored {
    pub appended: u64,
    pub last_offset: Offset,
    /// Only an append with a key has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeated: Option<bool>,
}

impl Stored {
    pub fn of_batch(batch: Appended, has_key: bool) -> Self {
        let repeated = has_key.then_some(batch.is_repeated());
        Self { appended: batch.len(), last_offset: batch.last(), repeated }
    }
}

pub fn append_options(key: Option<&str>, expect: Option<Offset>) -> AppendOptions {
    let mut options = AppendOptions::default();
    if let Some(key) = key {
        options = options.key(key);
    }
    if let Some(expected) = expect {
        options = options.expect(expected);
    }
    options
}

/// Reads a line whose elements are the fields of `T`. `form` shows the sender what was wanted.
fn parse<T: DeserializeOwned>(line: &[u8], form: &str) -> Result<T> {
    serde_json::from_slice(line).map_err(|error| {
        Failure::usage(format!("the request is malformed at byte {}; send {form}", error.column()))
    })
}

/// Reads the options of `["name", {…}]`. Those that are left out are read as `{}`.
fn options<T: DeserializeOwned + Default>(line: &[u8], form: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Request<T: Default>(IgnoredAny, #[serde(default)] T);
    parse(line, form).map(|Request(_, options)| options)
}

fn batch(pipe: &mut Pipe<'_>, line: &[u8]) -> Result<Reply> {
    #[derive(Default, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Conditions {
        key: Option<String>,
        expect: Option<Offset>,
        while_open: Option<JsonBuf>,
    }
    #[derive(Deserialize)]
    struct Request(IgnoredAny, Vec<JsonBuf>, #[serde(default)] Conditions);

    let form = r#"["batch", [events], {"key": TEXT, "expect": OFFSET, "while_open": TURN}], with any of the options"#;
    let Request(_, texts, Conditions { key, expect, while_open }) = parse(line, form)?;
    let (events, options) = (events(&texts)?, append_options(key.as_deref(), expect));
    let appended = match while_open {
        Some(turn) => pipe.turns.append_while_open(&turn.as_json().to_text(), events, options),
        None => pipe.journal.append_with(events, options).map_err(Into::into),
    };
    match appended {
        Ok(appended) => Ok(Reply::Stored(Stored::of_batch(appended, key.is_some()))),
        Err(journal_checkpoint::Error::Journal(error)) => Err(match error.refused_event() {
            Some(index) => refused(index, error.into()),
            None => error.into(),
        }),
        Err(error) => Err(error.into()),
    }
}

fn events(texts: &[JsonBuf]) -> Result<Vec<Event>> {
    let event = |(index, text): (usize, &JsonBuf)| {
        let event = Event::from_json(text.text()).map_err(|error| refused(index, error.into()))?;
        warn_if_changed(&event, format_args!("event {} of a batch", index + 1));
        Ok(event)
    };
    texts.iter().enumerate().map(event).collect()
}

fn refused(index: usize, failure: Failure) -> Failure {
    Failure { message: format!("event {} of the batch: {}", index + 1, failure.message), ..failure }
}

fn put_blob(pipe: &mut Pipe<'_>, line: &[u8]) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Source {
        file: PathBuf,
        media: Option<String>,
    }
    let form = r#"["blob", {"file": PATH, "media": TYPE}], with or without the type"#;
    let (IgnoredAny, Source { file, media }) = parse(line, form)?;
    Reply::of(&blob::put(pipe.journal, &file, media.as_deref())?)
}

fn decide(pipe: &mut Pipe<'_>, line: &[u8]) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Decision {
        request: Offset,
        decision: String,
        reason: Option<String>,
    }
    let form =
        r#"["decide", {"request": OFFSET, "decision": "allow" or "deny"}], and perhaps a "reason""#;
    let (IgnoredAny, Decision { request, decision, reason }) = parse(line, form)?;
    Reply::of(&json!({"offset": pipe.turns.decide(request, decision, reason.as_deref())?}))
}

fn start(pipe: &mut Pipe<'_>, line: &[u8]) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Start {
        call: Offset,
    }
    let (IgnoredAny, Start { call }) = parse(line, r#"["start", {"call": OFFSET}]"#)?;
    Reply::of(&json!({"offset": pipe.turns.start(call)?}))
}

fn cancel(pipe: &mut Pipe<'_>, line: &[u8]) -> Result<Reply> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Cancel {
        turn: JsonBuf,
        branch: Option<String>,
    }
    #[derive(Serialize)]
    struct Answer {
        canceled: bool,
        interrupted: Interrupted,
    }
    let form = r#"["cancel", {"turn": ID}], and perhaps a "branch""#;
    let (IgnoredAny, Cancel { turn, branch }) = parse(line, form)?;
    let branch = branch.as_deref().unwrap_or(MAIN_BRANCH);
    let interrupted = pipe.turns.cancel(branch, &turn.as_json().to_text())?;
    Reply::of(&Answer { canceled: !interrupted.is_empty(), interrupted })
}

fn read(pipe: &mut Pipe<'_>, line: &[u8]) -> Result<Reply> {
    #[derive(Default, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Range {
        from: Option<Offset>,
        to: Option<Offset>,
    }
    let form = r#"["read", {"from": OFFSET, "to": OFFSET}], with any of the options"#;
    let Range { from, to } = options(line, form)?;
    let range = from.unwrap_or(Offset::FIRST)..=to.unwrap_or(Offset::MAX);
    let view = pipe.journal.latest()?;
    // Damage must be found before the answer has begun, while it can still be an error object.
    view.records(range.clone()).visit::<Error>(|_| Ok(()))?;
    Ok(Reply::Records(Box::new(view.records(range))))
}

fn resume(pipe: &mut Pipe<'_>, line: &[u8]) -> Result<Reply> {
    let form = r#"["resume", {…}] with any of the keys fold, branch, all_events, close, keep_waiting, keep_turns and repeat"#;
    let request: ResumeRequest = options(line, form)?;
    let resumed = request.carry_out(pipe.journal)?;
    Ok(Reply::Resumed(Box::new((request, resumed))))
}

fn rewind(pipe: &mut Pipe<'_>, line: &[u8]) -> Result<Reply> {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Request {
        to: Option<Offset>,
        last_turn: bool,
        branch: Option<String>,
        key: Option<String>,
        events: Vec<JsonBuf>,
    }
    let form = r#"["rewind", {…}] with the key to or last_turn, and any of branch, key and events"#;
    let Request { to, last_turn, branch, key, events: texts } = options(line, form)?;
    let undo =
        rewind::undo(to, last_turn, branch.as_deref().unwrap_or(MAIN_BRANCH), key.as_deref())?;
    let rewound = pipe.turns.undo(undo.then(events(&texts)?))?;
    let stored =
        Stored { appended: texts.len() as u64, ..Stored::of_batch(rewound.batch, key.is_some()) };
    Ok(Reply::Rewound(rewound, (key.is_some() || !texts.is_empty()).then_some(stored)))
}
