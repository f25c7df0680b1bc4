//! How far a long call has come.

/// How far a long call has come, such as an import, an export or a search.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// About how many bytes have been read so far.
    pub bytes: u64,
    /// How many bytes there are to read, if that is known. It can grow as the call finds more work.
    pub total: Option<u64>,
}

impl Progress {
    /// The progress of a call that has read `bytes` of `total`.
    pub const fn new(bytes: u64, total: Option<u64>) -> Self {
        Self { bytes, total }
    }
}
