//! What a transcript gives a new session's `meta.json`.

use journal_fs::Options;

use super::format::Format;
use super::source::{Source, SourceLine};
use super::step::Step;
use crate::failure::Result;

const MAX_PROMPT_CHARS: usize = 80;

/// Keeps `meta.json` within its limit, whatever the transcript holds.
const MAX_CHARS: usize = 4096;

/// Where a title came from, the least wanted first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TitleSource {
    FirstPrompt,
    Summary,
    Generated,
    Chosen,
}

#[derive(Debug, Default)]
pub struct Heading {
    title: Option<(TitleSource, String)>,
    cwd: Option<String>,
    git_branch: Option<String>,
}

impl Heading {
    /// Reads all of a file, since a session may be named at any time, but only a pipe's opening.
    pub fn read(format: Format, source: &Source<'_>) -> Result<Self> {
        let (mut heading, mut dialect) = (Self::default(), format.dialect());
        let mut take_in = |line: &SourceLine| {
            let Some(line) = line.object() else { return };
            dialect.describe(line.as_json(), &mut heading);
            if heading.title.is_none() {
                let mut steps = dialect.read(line.as_json()).steps.into_iter();
                heading.title(TitleSource::FirstPrompt, steps.find_map(prompt_title));
            }
        };
        match source.again()? {
            // The import itself meets a line that can't be read, having stored those before it.
            Some(mut whole) => {
                std::iter::from_fn(|| whole.next().ok()?).for_each(|it| take_in(&it))
            }
            None => source.opening().iter().for_each(take_in),
        }
        Ok(heading)
    }

    /// Of titles that are wanted equally, the last holds.
    pub fn title(&mut self, by: TitleSource, title: Option<String>) {
        if title.is_some() && self.title.as_ref().is_none_or(|(held, _)| *held <= by) {
            self.title = title.map(|title| (by, title));
        }
    }

    /// The first directory and the first branch hold.
    pub fn place(&mut self, cwd: Option<String>, git_branch: Option<String>) {
        self.cwd = self.cwd.take().or(cwd);
        self.git_branch = self.git_branch.take().or(git_branch);
    }

    pub fn fill(self, mut options: Options, chosen_title: Option<&str>) -> Options {
        let title = self.title.map(|(_, title)| title);
        for (key, value) in [("title", title), ("cwd", self.cwd), ("git_branch", self.git_branch)] {
            options = options.meta(key, value.and_then(|value| shorten(&value, MAX_CHARS)));
        }
        chosen_title.into_iter().fold(options, Options::title)
    }
}

fn prompt_title(step: Step) -> Option<String> {
    let (Step::Prompt(prompt) | Step::Steering(prompt)) = step else { return None };
    shorten(prompt.trim().lines().next()?.trim_end(), MAX_PROMPT_CHARS)
}

/// Cuts only between words, so that half of a secret can't slip past a redaction.
fn shorten(text: &str, max_chars: usize) -> Option<String> {
    let Some((end, _)) = text.char_indices().nth(max_chars) else { return Some(text.to_owned()) };
    Some(format!("{}…", text[..end].rsplit_once(' ')?.0))
}
