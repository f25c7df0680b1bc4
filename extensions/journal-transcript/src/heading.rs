//! What a transcript says of itself, for the session's name and its `meta.json`.

use journal_core::Json;
use serde::{Deserialize, Serialize};

use crate::step::{Text, is_command};

const MAX_PROMPT_CHARS: usize = 80;

/// A longer run of letters with no space in it is more than one word.
const MAX_WORD_CHARS: usize = 24;

/// Keeps `meta.json` within its limit, whatever the transcript holds.
const MAX_CHARS: usize = 4096;

/// Where a title came from, from the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TitleSource {
    /// A prompt that has been undone since.
    UndonePrompt,
    /// A slash command, or a prompt that someone else sent.
    OtherPrompt,
    /// The first prompt that the user typed.
    FirstPrompt,
    /// The tool's summary of the conversation.
    Summary,
    /// A title that the tool made up.
    Generated,
    /// The name of the agent.
    AgentName,
    /// A title that the user gave.
    Chosen,
}

/// The session that a transcript came from, by the tool's id of that session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Origin {
    /// The transcript is a fork of that session.
    Fork(String),
    /// The transcript is a subagent's, which that session started.
    Spawn(String),
}

/// The start of a conversation that lies in another of Codex's rollouts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HistoryBase {
    /// That rollout's id. It is its thread's, unless a revert made the rollout.
    pub id: String,
    /// The lines with an `ordinal` below this belong to the conversation.
    pub end_ordinal: u64,
}

/// What the lines have said so far of the whole transcript.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Heading {
    title: Option<(TitleSource, String)>,
    /// The line of the first prompt, or of a later one that gave the title.
    first_prompt: Option<u64>,
    cwd: Option<String>,
    git_branch: Option<String>,
    /// The tool's id of the session. In the file of a Claude Code subagent, it is the parent's.
    pub id: Option<String>,
    /// The id of the Claude Code subagent whose own file this is.
    pub agent: Option<String>,
    /// The session that the transcript came from.
    pub parent: Option<Origin>,
    /// The start of the conversation, if that lies in another file.
    pub base: Option<HistoryBase>,
}

impl Heading {
    pub(crate) fn has_prompt(&self) -> bool {
        self.first_prompt.is_some()
    }

    /// Offers the start of the prompt on `line` as the title. One that the user typed is better
    /// than a slash command or what someone else sent.
    pub(crate) fn title_from_prompt(&mut self, prompt: &Text, line: u64) {
        if prompt.words.is_empty() {
            return;
        }
        let is_typed = prompt.origin.is_none() && !is_command(&prompt.words);
        let source = if is_typed { TitleSource::FirstPrompt } else { TitleSource::OtherPrompt };
        self.first_prompt.get_or_insert(line);
        if self.title.as_ref().is_none_or(|(held, _)| *held < source) {
            // Several messages from others come in their envelopes.
            let is_tag = |line: &str| {
                prompt.origin.is_some() && line.starts_with('<') && line.ends_with('>')
            };
            let first =
                prompt.words.lines().map(str::trim).find(|it| !it.is_empty() && !is_tag(it));
            self.title(source, first.map(|first| shorten(first, MAX_PROMPT_CHARS)));
            self.first_prompt = Some(line);
        }
    }

    /// Lets the next prompt give the title, if the one that gave it is on `line` or after.
    pub(crate) fn undo_from(&mut self, line: u64) {
        if let Some((source, _)) = &mut self.title
            && *source <= TitleSource::FirstPrompt
            && self.first_prompt.is_some_and(|first| first >= line)
        {
            *source = TitleSource::UndonePrompt;
        }
    }

    /// Drops the title, which has turned out to be another session's.
    pub(crate) fn forget_title(&mut self) {
        (self.title, self.first_prompt) = (None, None);
    }

    /// Offers a title. A title from a better source wins. Among titles from one source, the last wins.
    pub fn title(&mut self, by: TitleSource, title: Option<String>) {
        if title.is_some() && self.title.as_ref().is_none_or(|(held, _)| *held <= by) {
            self.title = title.map(|title| (by, title));
        }
    }

    /// Offers a directory and a git branch. The first of each wins.
    pub(crate) fn directory(&mut self, cwd: Option<Json<'_>>, git_branch: Option<Json<'_>>) {
        for (held, value) in [(&mut self.cwd, cwd), (&mut self.git_branch, git_branch)] {
            if held.is_none() {
                *held = value
                    .and_then(Json::as_str)
                    .filter(|it| !it.trim().is_empty())
                    .map(String::from);
            }
        }
    }

    /// The title, directory and branch, under their keys in `meta.json`.
    pub fn meta(&self) -> [(&'static str, Option<String>); 3] {
        let title = self.title.as_ref().map(|(_, title)| title);
        [("title", title), ("cwd", self.cwd.as_ref()), ("git_branch", self.git_branch.as_ref())]
            .map(|(key, value)| (key, value.map(|value| shorten(value, MAX_CHARS))))
    }
}

/// Cuts between words, and marks the cut with `…`. Text that has no spaces between its words, as in
/// Chinese, is cut at the limit. A redaction relies on the result being the start of `text`, to find
/// what is left in it of a secret.
fn shorten(text: &str, max_chars: usize) -> String {
    let Some((end, _)) = text.char_indices().nth(max_chars) else { return text.to_owned() };
    let is_one_word = |rest: &str| rest.is_ascii() || rest.chars().count() <= MAX_WORD_CHARS;
    let words = text[..end].rsplit_once(' ').filter(|(_, rest)| is_one_word(rest));
    format!("{}…", words.map_or(&text[..end], |(words, _)| words))
}
