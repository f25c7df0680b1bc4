//! What a transcript says of itself, for the session's name and its `meta.json`.

use serde::{Deserialize, Serialize};

use crate::step::Step;

const MAX_PROMPT_CHARS: usize = 80;

/// Keeps `meta.json` within its limit, whatever the transcript holds.
const MAX_CHARS: usize = 4096;

/// Where a title came from, from the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum TitleSource {
    FirstPrompt,
    Summary,
    Generated,
    Chosen,
}

/// The tool's session that a transcript came from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Origin {
    Fork(String),
    Spawn(String),
}

/// The start of a conversation that lies in another of Codex's rollouts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Base {
    /// That rollout's id. It is its thread's, unless a revert made the rollout.
    pub id: String,
    /// The lines with an `ordinal` below this belong to the conversation.
    pub end_ordinal: u64,
}

/// What the lines have said so far of the whole transcript.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Heading {
    title: Option<(TitleSource, String)>,
    cwd: Option<String>,
    git_branch: Option<String>,
    /// The tool's id of the session. In the file of a Claude Code subagent, it is the parent's.
    pub id: Option<String>,
    /// The id of the Claude Code subagent whose own file this is.
    pub agent: Option<String>,
    pub parent: Option<Origin>,
    pub base: Option<Base>,
}

impl Heading {
    /// Offers the start of the first prompt among `steps` as the title, if there is none yet.
    pub fn title_from_prompt(&mut self, steps: &[Step]) {
        if self.title.is_none() {
            self.title(TitleSource::FirstPrompt, steps.iter().find_map(prompt_title));
        }
    }

    /// Offers a title. One from a better source wins, and of those from the same source, the last.
    pub fn title(&mut self, by: TitleSource, title: Option<String>) {
        if title.is_some() && self.title.as_ref().is_none_or(|(held, _)| *held <= by) {
            self.title = title.map(|title| (by, title));
        }
    }

    /// Offers a directory and a git branch. The first of each wins.
    pub fn place(&mut self, cwd: Option<String>, git_branch: Option<String>) {
        self.cwd = self.cwd.take().or(cwd);
        self.git_branch = self.git_branch.take().or(git_branch);
    }

    /// The title, directory and branch, under their keys in `meta.json`.
    pub fn meta(&self) -> [(&'static str, Option<String>); 3] {
        let title = self.title.as_ref().map(|(_, title)| title);
        [("title", title), ("cwd", self.cwd.as_ref()), ("git_branch", self.git_branch.as_ref())]
            .map(|(key, value)| (key, value.and_then(|value| shorten(value, MAX_CHARS))))
    }
}

fn prompt_title(step: &Step) -> Option<String> {
    let (Step::Prompt(prompt) | Step::Steering(prompt)) = step else { return None };
    shorten(prompt.trim().lines().next()?.trim_end(), MAX_PROMPT_CHARS)
}

/// Cuts between words, and marks the cut with `…`. A redaction relies on the result being the
/// start of `text`, to find what is left in it of a secret.
fn shorten(text: &str, max_chars: usize) -> Option<String> {
    let Some((end, _)) = text.char_indices().nth(max_chars) else { return Some(text.to_owned()) };
    Some(format!("{}…", text[..end].rsplit_once(' ')?.0))
}
