//! Which of Python's values are converted to JSON, and back.

/// The deepest nesting that is converted. It is about what Python's own `json` manages, and it ends
/// the walk through a value that contains itself.
pub const MAX_DEPTH: usize = 1000;

/// Which values are converted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// What JSON holds. A tuple becomes a list, and anything else is refused.
    Plain,
    /// Python's basic values come back as they were, and the text is still JSON. A lone surrogate
    /// is an escape, and what JSON lacks is a tagged object: see [`journal_adapters::exact`].
    Exact,
}
