//! Hashes as the format spells them. Computing one is the business of other crates.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use crate::Offset;

/// A SHA-256 hash, as 64 lower-case hex digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 64]);

impl Digest {
    /// 64 zeros: what a chain's first record links to.
    pub const GENESIS: Self = Self([b'0'; 64]);

    /// Spells a hash.
    #[inline]
    pub fn from_bytes(hash: [u8; 32]) -> Self {
        let mut hex = [0; 64];
        for (pair, byte) in hex.chunks_exact_mut(2).zip(hash) {
            pair.copy_from_slice(&[byte >> 4, byte & 15]);
        }
        Self(hex.map(|digit| digit + if digit < 10 { b'0' } else { b'a' - 10 }))
    }

    /// Reads exactly 64 lower-case hex digits.
    #[inline]
    pub fn from_hex(hex: &str) -> Option<Self> {
        let hex: [u8; 64] = hex.as_bytes().try_into().ok()?;
        let is_hex = |digit: &u8| digit.is_ascii_digit() | (b'a'..=b'f').contains(digit);
        hex.iter().fold(true, |all, digit| all & is_hex(digit)).then_some(Self(hex))
    }

    /// The hex digits.
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }

    /// The hex digits, as ASCII.
    pub fn as_hex(&self) -> &[u8; 64] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// A chain's newest record, written `OFFSET:HASH`. Kept somewhere else, it pins all history up to
/// that record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Head {
    /// The record's offset, or zero for an empty chain.
    pub offset: Offset,
    /// The record's hash, or [`Digest::GENESIS`] for an empty chain.
    pub hash: Digest,
}

/// Text that is not a [`Head`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a head is OFFSET:HASH, with 64 hex digits in HASH")]
pub struct InvalidHead;

impl FromStr for Head {
    type Err = InvalidHead;

    fn from_str(text: &str) -> Result<Self, InvalidHead> {
        let (offset, hash) = text.trim().split_once(':').ok_or(InvalidHead)?;
        Ok(Self {
            offset: offset.parse().map_err(|_| InvalidHead)?,
            hash: Digest::from_hex(&hash.to_ascii_lowercase()).ok_or(InvalidHead)?,
        })
    }
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.offset, self.hash)
    }
}
