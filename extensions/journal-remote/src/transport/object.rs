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
    pub files: Vec<String>,
    pub dirs: Vec<String>,
    /// The token that asks for the next page, if there is one.
    pub next: Option<String>,
}
