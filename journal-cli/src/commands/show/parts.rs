//! A conversation in the one form that is printed, whatever stored it and in whichever format it is printed.

use std::borrow::Cow;

use journal_core::{Json, JsonBuf, Offset, Tokens};

use super::pictures::Picture;
use crate::text::{capitalized, uncoloured};

/// What is said of a call that has no result.
pub const UNKNOWN_OUTCOME: &str = "outcome unknown: the tool may have run";
pub const NOT_RUN: &str = "not run";
pub const NO_RESULT_YET: &str = "no result yet";

/// The arguments that tell most about a call, best first.
const TELLING: [&str; 7] = ["command", "cmd", "pattern", "query", "file_path", "path", "url"];

pub enum Part {
    Turn(Turn),
    /// Something that came outside any turn.
    Item(Item),
    /// A rewind, as a person is told of it.
    Rewind {
        offset: Offset,
        label: String,
    },
}

pub struct Turn {
    pub name: TurnName,
    pub ts: Option<i64>,
    pub offset: Offset,
    /// Its prompt is the first of these.
    pub items: Vec<Item>,
    pub end: Option<End>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TurnName {
    Live(u64),
    Undone,
    /// It only holds a compaction that came between two turns.
    BetweenTurns,
    /// It is the one run of a subgraph, which needs no heading.
    None,
}

pub struct End {
    pub status: Status,
    pub reason: Option<String>,
    pub tokens: Tokens,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Completed,
    Canceled,
    Failed,
    Open,
    Waiting,
}

pub struct Item {
    pub offset: Offset,
    pub kind: Kind,
    /// Its text, without terminal codes. A call has its result here.
    pub text: String,
    pub pictures: Vec<Picture>,
}

pub enum Kind {
    Prompt,
    /// A prompt that the user did not type, with where it came from.
    SentPrompt(String),
    Message,
    Reasoning,
    /// Other text that the model was sent and nobody typed, with where it came from.
    Injected(String),
    /// A short remark, which follows its mark and label on the same line.
    Aside(char, &'static str),
    /// Text under a mark and a heading, such as a compaction's summary.
    Notice(char, String),
    /// An exception, with what raised it.
    Raised(String),
    Call(Box<Call>),
    /// A subagent that no call is known to have started.
    Subagent(Subagent),
}

pub struct Call {
    pub name: String,
    /// The most telling first. It is `None` for a result that has no call.
    pub arguments: Option<Vec<Argument>>,
    pub has_failed: bool,
    /// Why it has no result.
    pub remark: Option<&'static str>,
    pub result_offset: Option<Offset>,
    pub subagents: Vec<Subagent>,
}

pub struct Argument {
    /// It is empty if the call was given one value that is no object.
    pub key: String,
    /// A string's text, or else JSON.
    pub text: String,
    is_string: bool,
}

pub struct Subagent {
    /// Such as `subgraph researcher`.
    pub heading: String,
    pub parts: Vec<Part>,
}

impl Part {
    pub fn offset(&self) -> Offset {
        match self {
            Self::Turn(Turn { offset, .. })
            | Self::Item(Item { offset, .. })
            | Self::Rewind { offset, .. } => *offset,
        }
    }

    pub fn items(&self) -> &[Item] {
        match self {
            Self::Turn(turn) => &turn.items,
            Self::Item(item) => std::slice::from_ref(item),
            Self::Rewind { .. } => &[],
        }
    }

    pub fn items_mut(&mut self) -> &mut [Item] {
        match self {
            Self::Turn(turn) => &mut turn.items,
            Self::Item(item) => std::slice::from_mut(item),
            Self::Rewind { .. } => &mut [],
        }
    }

    /// Whether it shows the record at `offset`.
    pub fn holds(&self, offset: Offset) -> bool {
        self.items().iter().any(|item| item.holds(offset))
    }
}

impl Turn {
    /// Puts `item` after all the items that began before it.
    pub fn insert(&mut self, item: Item) {
        let before = self.items.iter().rposition(|other| other.offset <= item.offset);
        self.items.insert(before.map_or(0, |index| index + 1), item);
    }
}

impl TurnName {
    pub fn new(number: u64, is_undone: bool) -> Self {
        if is_undone { Self::Undone } else { Self::Live(number) }
    }

    pub fn label(self) -> Option<String> {
        match self {
            Self::Live(number) => Some(format!("turn {number}")),
            Self::Undone => Some("undone".to_owned()),
            Self::BetweenTurns => Some("between turns".to_owned()),
            Self::None => None,
        }
    }
}

impl Status {
    pub fn label(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Canceled => "canceled",
            Self::Failed => "failed",
            Self::Open => "still open",
            Self::Waiting => "waiting for an answer",
        }
    }
}

impl Kind {
    pub const REQUEST: Self = Self::Aside('?', "approval requested: ");
    pub const DECISION: Self = Self::Aside('?', "approval decided: ");

    pub fn compaction() -> Self {
        Self::Notice('≡', "compaction".to_owned())
    }

    /// What a shared copy calls it.
    pub fn label(&self) -> String {
        match self {
            Self::Prompt => "User".to_owned(),
            Self::Message => "Assistant".to_owned(),
            Self::Reasoning => "Reasoning".to_owned(),
            Self::SentPrompt(origin) | Self::Injected(origin) => format!("Injected ({origin})"),
            Self::Aside(_, "") => "Note".to_owned(),
            Self::Aside(_, label) => capitalized(label.trim_end_matches([':', ' '])),
            Self::Notice(_, heading) => capitalized(heading),
            Self::Raised(name) => format!("{name} raised"),
            Self::Call(call) => call.name.clone(),
            Self::Subagent(subagent) => capitalized(&subagent.heading),
        }
    }
}

impl End {
    /// All of it on one line, for a shared copy.
    pub fn summary(&self) -> String {
        let reason = self.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let tokens = self.tokens().map(|tokens| format!(" · {tokens}")).unwrap_or_default();
        format!("{}{reason}{tokens}", capitalized(self.status.label()))
    }

    /// The counts that are not zero, such as `tokens: 12 in, 64 out, 2310 cache read`.
    pub fn tokens(&self) -> Option<String> {
        let counts =
            self.tokens.counts().into_iter().zip(["in", "out", "cache read", "cache write"]);
        let counts =
            counts.filter(|(count, _)| *count > 0).map(|(count, it)| format!("{count} {it}"));
        counts
            .reduce(|first, second| format!("{first}, {second}"))
            .map(|it| format!("tokens: {it}"))
    }
}

impl Item {
    pub fn new(offset: Offset, kind: Kind, content: Option<Json<'_>>) -> Self {
        let text = content.map(text_of).unwrap_or_default();
        Self { offset, kind, text, pictures: Picture::all_in(content) }
    }

    /// Adds the pictures that the other fields of its payload have.
    pub fn with_attachments(mut self, fields: Option<&JsonBuf>) -> Self {
        self.pictures.extend(Picture::all_in(fields.map(JsonBuf::as_json)));
        self
    }

    /// Whether it has nothing to show.
    pub fn is_blank(&self) -> bool {
        let is_only_text = matches!(self.kind, Kind::Prompt | Kind::Message | Kind::Reasoning);
        is_only_text && self.text.is_empty() && self.pictures.is_empty()
    }

    /// Whether it shows the record at `offset`, or one of its subagents does.
    pub fn holds(&self, offset: Offset) -> bool {
        let mut inside = self.subagents().iter().flat_map(|subagent| &subagent.parts);
        self.is_at(offset) || inside.any(|part| part.holds(offset))
    }

    /// Whether it is the record at `offset`, or has its result there.
    pub fn is_at(&self, offset: Offset) -> bool {
        self.offset == offset
            || matches!(&self.kind, Kind::Call(call) if call.result_offset == Some(offset))
    }

    fn subagents(&self) -> &[Subagent] {
        match &self.kind {
            Kind::Call(call) => &call.subagents,
            Kind::Subagent(subagent) => std::slice::from_ref(subagent),
            _ => &[],
        }
    }
}

impl Call {
    /// Its arguments on one line, such as `cargo test timeout=60`.
    pub fn summary(&self) -> String {
        let Some(arguments) = &self.arguments else { return "(a result with no call)".to_owned() };
        let shown =
            arguments.iter().enumerate().map(|(index, Argument { key, text, is_string })| {
                match (index, is_string) {
                    (0, _) if key.is_empty() || TELLING.contains(&&**key) => text.clone(),
                    (_, true) => format!("{key}={}", JsonBuf::from(text.as_str())),
                    (_, false) => format!("{key}={text}"),
                }
            });
        Vec::from_iter(shown).join(" ")
    }
}

impl Argument {
    /// A call's arguments, the most telling first: a command or a path, then the shortest.
    pub fn all_in(arguments: Option<&JsonBuf>) -> Vec<Self> {
        let Some(arguments) = arguments.map(JsonBuf::as_json) else { return Vec::new() };
        let unwrapped = arguments.unwrap_verbatim();
        let arguments = unwrapped.as_ref().map_or(arguments, JsonBuf::as_json);
        let mut members = match arguments.is_object() {
            true => Vec::from_iter(arguments.members()),
            false => vec![(Cow::Borrowed(""), arguments)],
        };
        let rank = |key: &str| TELLING.iter().position(|it| *it == key).unwrap_or(TELLING.len());
        members.sort_by_key(|(key, value)| (rank(key), value.text().len()));
        let argument = |(key, value): (Cow<'_, str>, Json<'_>)| Self {
            key: key.into_owned(),
            text: uncoloured(value.to_text(), false),
            is_string: value.text().starts_with('"'),
        };
        members.into_iter().map(argument).collect()
    }
}

/// What a value says, without terminal codes and without blank lines around it.
pub fn text_of(value: Json<'_>) -> String {
    let text = value.to_plain_text();
    let is_json = text == value.exact_text();
    let text = uncoloured(text, is_json);
    text.trim_start_matches(['\r', '\n']).trim_end().to_owned()
}
