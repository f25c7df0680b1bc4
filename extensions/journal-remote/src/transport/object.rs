//! The terms in which both kinds of remote are read, written and listed.

/// Why an object that was asked for did not come, though the remote answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadProblem {
    Missing,
    TooLarge,
    NotRegular,
}

/// What a write does if its key is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfTaken {
    Replace,
    Refuse,
}

/// One page of a directory's names, in the order of their keys.
#[derive(Debug, Default)]
pub struct Page {
    pub files: Vec<File>,
    pub dirs: Vec<String>,
    /// The token that asks for the next page, if there is one.
    pub next: Option<String>,
}

/// A file in a listing.
#[derive(Clone, Debug)]
pub struct File {
    pub name: String,
    /// Its size. A folder gives it only when it lists keys at every depth.
    pub bytes: u64,
}

/// Whether a part of a key is spelled the same in every kind of remote, as all of ours are.
pub fn is_plain_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}
