//! What a transcript gives a new session's `meta.json`.

use journal_fs::Options;

use crate::step::Step;

const MAX_PROMPT_CHARS: usize = 80;

/// Keeps `meta.json` within its limit, whatever the transcript holds.
const MAX_CHARS: usize = 4096;

/// Where a title came from, from the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TitleSource {
    FirstPrompt,
    Summary,
    Generated,
    Chosen,
}

/// The title, directory and git branch that the lines have given so far.
#[derive(Debug, Default)]
pub(crate) struct Heading {
    title: Option<(TitleSource, String)>,
    cwd: Option<String>,
    git_branch: Option<String>,
}

impl Heading {
    pub fn has_title(&self) -> bool {
        self.title.is_some()
    }

    /// Offers the start of the first prompt among `steps` as the title.
    pub fn title_from_prompt(&mut self, steps: Vec<Step>) {
        self.title(TitleSource::FirstPrompt, steps.into_iter().find_map(prompt_title));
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

    /// Sets the title, directory and branch of a new session.
    pub fn add_to(self, mut options: Options) -> Options {
        let title = self.title.map(|(_, title)| title);
        for (key, value) in [("title", title), ("cwd", self.cwd), ("git_branch", self.git_branch)] {
            options = options.meta(key, value.and_then(|value| shorten(&value, MAX_CHARS)));
        }
        options
    }
}

fn prompt_title(step: Step) -> Option<String> {
    let (Step::Prompt(prompt) | Step::Steering(prompt)) = step else { return None };
    shorten(prompt.trim().lines().next()?.trim_end(), MAX_PROMPT_CHARS)
}

/// Cuts between words, and marks the cut with `…`. A redaction relies on the result being the
/// start of `text`, to find what is left in it of a secret.
fn shorten(text: &str, max_chars: usize) -> Option<String> {
    let Some((end, _)) = text.char_indices().nth(max_chars) else { return Some(text.to_owned()) };
    Some(format!("{}…", text[..end].rsplit_once(' ')?.0))
}
