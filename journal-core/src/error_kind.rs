//! The groups that the errors of every crate fall into.

/// What kind of failure an error is. Every error type has a `kind()` to branch on, and a `code()`
/// with its stable name for logs and scripts. The command's exit codes follow these groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ErrorKind {
    /// The operating system, the disk or the network failed.
    System,
    /// An argument, a setting or the input is wrong.
    Invalid,
    /// Stored data is bad.
    Corrupt,
    /// Someone else is writing, or could be.
    Locked,
    /// What was asked for does not exist.
    NotFound,
    /// The request is fine, but not in the state that the session is in.
    Refused,
}
