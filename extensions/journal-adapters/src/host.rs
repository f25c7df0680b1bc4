//! The language that a framework's objects live in.

/// The caller's side of an adapter. Its language may have a global lock, as Python has.
///
/// Call an adapter without that lock. The adapter takes the lock once for each run of work on objects,
/// since taking it for each object could mean a long wait each time. A caller in Rust keeps the defaults.
pub trait Host: 'static {
    /// Runs `work`, which makes, reads or drops the caller's objects. Calls may be nested.
    fn attached<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    /// Runs `work`, which waits for the disk and touches no object, without the lock.
    fn detached<T: Send>(work: impl FnOnce() -> T + Send) -> T {
        work()
    }
}

/// The host of a state that holds no objects.
impl Host for () {}
