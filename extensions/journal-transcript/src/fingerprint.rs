//! Short hashes that never change.

use sha2::{Digest, Sha256};

/// A 64-bit hash that is being built from texts and numbers. It is the same on every machine and in
/// every version, so it can be stored.
#[derive(Debug, Default)]
pub struct Fingerprint(Sha256);

impl Fingerprint {
    /// The hash of one text.
    pub fn of(text: &str) -> u64 {
        Self::default().text(text).finish()
    }

    /// Adds a text.
    #[must_use]
    pub fn text(self, text: &str) -> Self {
        Self(self.numbers(&[text.len() as u64]).0.chain_update(text))
    }

    /// Adds some numbers.
    #[must_use]
    pub fn numbers(mut self, numbers: &[u64]) -> Self {
        for number in numbers {
            self.0.update(number.to_le_bytes());
        }
        self
    }

    /// The hash of all that was added.
    pub fn finish(self) -> u64 {
        let hash = self.0.finalize();
        u64::from_be_bytes(std::array::from_fn(|index| hash[index]))
    }
}
