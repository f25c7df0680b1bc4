//! State that a forked child must not take over from its parent.

use std::sync::OnceLock;

use once_cell::race::OnceBox;

/// One value for each process. After `fork()`, the child gets a new one and never touches the
/// parent's, whose locks may be held by threads that the child doesn't have.
#[derive(Debug)]
pub(crate) struct PerProcess<T>(OnceBox<Generation<T>>);

struct Generation<T> {
    pid: u32,
    value: OnceLock<T>,
    child: OnceBox<Generation<T>>,
}

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    /// This process's value, which `make` makes if this is the first call.
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        let pid = std::process::id();
        let ours = || Box::new(Generation { pid, value: OnceLock::new(), child: OnceBox::new() });
        let mut generation = self.0.get_or_init(ours);
        // Only the newest can be ours: an ancestor that has ended may have had the same pid.
        while generation.pid != pid || generation.child.get().is_some() {
            generation = generation.child.get_or_init(ours);
        }
        generation.value.get_or_init(make)
    }
}

/// The process in which something was made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Creator(u32);

impl Creator {
    pub fn this_process() -> Self {
        Self(std::process::id())
    }

    /// False in a child that inherited the thing through `fork()`.
    pub fn is_this_process(self) -> bool {
        self.0 == std::process::id()
    }
}
