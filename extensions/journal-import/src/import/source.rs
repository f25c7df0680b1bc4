//! What is known of a transcript before any of it is stored.

use std::path::Path;

use journal_core::{Offset, SessionId};
use journal_fs::{Parent, Relation};

use crate::error::Result;
use crate::input::Opening;
use crate::tools::{SideFile, Title, paths, session_names, side_folder};

/// A transcript that is to be imported, and what lies beside it.
pub(crate) struct Source<'a> {
    pub opening: &'a Opening,
    /// Where it lies, if it is a file.
    pub path: Option<&'a Path>,
    /// Its path in the tool's folder.
    pub name: Option<&'a str>,
    /// The parent that its path shows. This takes the place of any parent that its lines name.
    pub parent: Option<Parent>,
    /// The title that a file beside it gives it.
    pub title: Option<&'a Title>,
    /// The side files in which its lines may say that large results are saved, if those files are known.
    pub side_files: Option<&'a [SideFile]>,
}

/// A subagent whose transcript lies in the side folder of its parent's transcript.
#[derive(Debug)]
pub(crate) struct Subagent {
    pub parent: Parent,
    pub session: SessionId,
    /// Its path in the tool's folder.
    pub name: String,
}

impl Subagent {
    /// Names the subagent whose file has the path `in_folder` in the side folder. The parent's transcript
    /// has the path `parent_name` in the tool's folder.
    pub fn new(parent: &SessionId, parent_name: &str, in_folder: &str) -> Result<Self> {
        Ok(Self {
            parent: Parent::new(parent, Offset::ZERO, Relation::Spawn),
            session: session_names::for_child(parent, &paths::stem(in_folder.as_ref()))?,
            name: side_folder::name_in_home(parent_name, in_folder),
        })
    }
}
