//! State that a forked child must not take over from its parent.

use std::sync::OnceLock;

use once_cell::race::OnceBox;

/// One value for each process. After `fork()`, the child gets a new one in place of the parent's,
/// whose locks may be held by threads that the child doesn't have.
#[derive(Debug)]
pub struct PerProcess<T>(OnceBox<Generation<T>>);

struct Generation<T> {
    pid: u32,
    value: OnceLock<T>,
    child: OnceBox<Generation<T>>,
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> PerProcess<T> {
    /// It has no value yet.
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

    /// The values that this process inherited, for a child that must close the descriptors in them. Never
    /// wait for a lock in one.
    pub fn inherited(&self) -> impl Iterator<Item = &T> {
        let generations = std::iter::successors(self.0.get(), |generation| generation.child.get());
        let inherited =
            generations.filter(|it| it.pid != std::process::id() || it.child.get().is_some());
        inherited.filter_map(|generation| generation.value.get())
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
