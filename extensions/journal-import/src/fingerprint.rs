//! Short hashes that are the same on every machine and in every version, since they are stored.

use sha2::{Digest, Sha256};

/// A hash that is being built from texts and numbers.
#[derive(Default)]
pub(crate) struct Fingerprint(Sha256);

impl Fingerprint {
    pub fn of(text: &str) -> u64 {
        Self::default().text(text).finish()
    }

    pub fn text(self, text: &str) -> Self {
        Self(self.numbers(&[text.len() as u64]).0.chain_update(text))
    }

    pub fn numbers(mut self, numbers: &[u64]) -> Self {
        for number in numbers {
            self.0.update(number.to_le_bytes());
        }
        self
    }

    pub fn finish(self) -> u64 {
        let hash = self.0.finalize();
        u64::from_be_bytes(std::array::from_fn(|index| hash[index]))
    }
}
