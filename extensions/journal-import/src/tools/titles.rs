//! The titles that the tools keep in files beside their transcripts.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use journal_transcript::TitleSource;
use serde::{Deserialize, Serialize};

use super::codex;
use super::folders::read_settings;
use super::side_folder::{SideFile, TITLE_FILE};
use crate::input::Input;

/// A name that a person gave to a session in its tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Title {
    /// How it ranks among the titles in the transcript's own lines.
    pub source: TitleSource,
    pub text: String,
}

/// Looks up titles. Like the tools, it passes over whatever it can't read in those files.
#[derive(Debug, Default)]
pub(crate) struct Titles {
    /// The names in each of Codex's indexes that has been read, by the ids of their threads.
    indexes: HashMap<PathBuf, HashMap<String, String>>,
}

impl Titles {
    /// The title of the transcript at `path`, which has these `side_files`.
    pub fn of(&mut self, path: &Path, side_files: &[SideFile]) -> Option<Title> {
        if let Some(file) = side_files.iter().find(|file| file.name == TITLE_FILE) {
            // Every rename writes a line to the transcript, and only some write this file too. So
            // the file ranks just below such a line.
            return Some(Title { source: TitleSource::AgentName, text: custom_title(&file.path)? });
        }
        let (index, thread) = (codex::session_index(path)?, codex::thread_id(path)?);
        let names = self.indexes.entry(index).or_insert_with_key(|index| thread_names(index));
        Some(Title { source: TitleSource::Chosen, text: names.get(thread)?.clone() })
    }

    /// The indexes that were looked for.
    pub fn indexes(&self) -> impl Iterator<Item = &PathBuf> {
        self.indexes.keys()
    }
}

fn custom_title(path: &Path) -> Option<String> {
    non_blank(read_settings(path)?.get("customTitle")?.as_str()?)
}

/// Codex appends a line for each rename, so the last one of each thread counts.
fn thread_names(index: &Path) -> HashMap<String, String> {
    #[derive(Deserialize)]
    struct Rename {
        id: String,
        thread_name: String,
    }
    let mut names = HashMap::new();
    let Some(Ok(mut input)) = index.is_file().then(|| Input::open(index)) else { return names };
    while let Ok(Some(line)) = input.next_line() {
        if let Ok(Rename { id, thread_name }) = serde_json::from_slice(line.bytes) {
            names.extend(non_blank(&thread_name).map(|name| (id, name)));
        }
    }
    names
}

fn non_blank(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}
