//! The names of transcripts' files, and telling when a file has changed.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use journal_transcript::Format;
use serde::{Deserialize, Serialize};

/// What changes whenever a file does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileStamp {
    pub bytes: u64,
    pub inode: u64,
    /// When the file's status changed. No program can set this time back.
    pub changed: (i64, i64),
}

impl FileStamp {
    pub fn of(file: &Metadata) -> Self {
        Self { bytes: file.len(), inode: file.ino(), changed: (file.ctime(), file.ctime_nsec()) }
    }
}

/// `path` as it is called when it is not compressed.
pub(crate) fn without_zst(path: &Path) -> PathBuf {
    match path.extension().is_some_and(|extension| extension == "zst") {
        true => path.with_extension(""),
        false => path.to_owned(),
    }
}

/// The two paths that a transcript may have: `plain`, and the same with `.zst`.
pub(crate) fn plain_and_zst(plain: PathBuf) -> [PathBuf; 2] {
    let mut compressed = plain.clone().into_os_string();
    compressed.push(".zst");
    [plain, compressed.into()]
}

/// A file's name without its extension, and without `.zst` after that.
pub(crate) fn stem(path: &Path) -> String {
    without_zst(path).file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

/// Whether a file's name makes it worth opening as a transcript.
pub(crate) fn has_transcript_name(path: &Path) -> bool {
    let extension = without_zst(path).extension().map(|it| it.to_ascii_lowercase());
    extension.is_some_and(|extension| extension == "jsonl" || extension == "ndjson")
        || set_aside(path).is_some()
}

/// A transcript's path in its tool's folder, such as `projects/-home-dev/ID.jsonl`. For a file that
/// doesn't lie where the tool would put it, this is only the file's name.
pub(crate) fn name_in_home(format: Format, path: &Path) -> String {
    // A link may be what gives the path the tool's layout, or what hides that layout.
    let mut spellings = [std::path::absolute(path), path.canonicalize()].into_iter().flatten();
    spellings.find_map(|path| format.layout().path_in_home(&without_zst(&path))).unwrap_or_else(
        || without_zst(path).file_name().unwrap_or_default().to_string_lossy().into_owned(),
    )
}

/// Claude Code sets a transcript aside as `ID.orphaned-N.jsonl` or `ID.jsonl.superseded-N`. For such
/// a path, this gives the path of the live transcript, and the label, such as `orphaned-N`.
pub(crate) fn set_aside(path: &Path) -> Option<(PathBuf, String)> {
    let name = path.file_name()?.to_str()?;
    let dot = [".orphaned-", ".superseded-"].into_iter().find_map(|mark| name.find(mark))?;
    let (id, label) = (&name[..dot], name[dot + 1..].trim_end_matches(".zst"));
    let (id, label) = match id.strip_suffix(".jsonl") {
        Some(id) => (id, label),
        None => (id, label.strip_suffix(".jsonl")?),
    };
    Some((path.with_file_name(format!("{id}.jsonl")), label.to_owned()))
}
