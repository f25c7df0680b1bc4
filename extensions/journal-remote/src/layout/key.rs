//! The keys below a session's: how they are made, and what a listed one is.

use std::fmt;

use journal_core::Digest;
use journal_fs::Meta;
use serde::{Deserialize, Serialize};

use super::object::Sha;

/// Names count down from here, so that the newest manifest is the first key of a listing.
const LAST_NUMBER: u64 = 999_999_999_999;

/// The folder with the objects of a version that was replaced at least once, or that follows a removal. The
/// objects of a session's first version lie directly below the session.
///
/// Objects are named by their content, so two versions that shared a folder could not be deleted apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Prefix {
    /// The first manifest that uses it.
    pub number: u64,
    /// When the version was created, in microseconds. It keeps apart two that race for the same number.
    created: u64,
}

impl Prefix {
    pub fn new(number: u64, meta: &Meta) -> Self {
        let since_epoch =
            meta.created_at().and_then(|it| it.duration_since(std::time::UNIX_EPOCH).ok());
        Self { number, created: since_epoch.map_or(0, |since| since.as_micros() as u64) }
    }

    fn parse(text: &str) -> Option<Self> {
        let (number, created) = text.split_once('-')?;
        let prefix = Self { number: number.parse().ok()?, created: created.parse().ok()? };
        (prefix.to_string() == text).then_some(prefix)
    }

    /// The key of `name` in the folder of `prefix`.
    pub fn key(prefix: Option<Self>, name: &str) -> String {
        prefix.map_or_else(|| name.to_owned(), |prefix| format!("generations/{prefix}/{name}"))
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.number, self.created)
    }
}

impl From<Prefix> for String {
    fn from(prefix: Prefix) -> Self {
        prefix.to_string()
    }
}

impl TryFrom<String> for Prefix {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not a prefix")
    }
}

/// What a key below a session's is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Manifest(u64),
    /// What a killed push to a folder left of a manifest.
    UnfinishedManifest,
    /// An object, or what a killed push left of one. `blob` is the blob that it is a part of.
    Object {
        prefix: Option<Prefix>,
        blob: Option<Sha>,
    },
    /// A note of a subagent, or a file that is not ours.
    Other,
}

impl Key {
    pub fn parse(key: &str) -> Self {
        let parts = Vec::from_iter(key.split('/'));
        let (prefix, parts) = match &parts[..] {
            ["manifests", name] if name.starts_with(".tmp") => return Self::UnfinishedManifest,
            ["manifests", name] => {
                return Self::number_of(name).map_or(Self::Other, Self::Manifest);
            }
            ["generations", prefix, rest @ ..] => match Prefix::parse(prefix) {
                None => return Self::Other,
                prefix => (prefix, rest),
            },
            parts => (None, parts),
        };
        match parts {
            ["records" | "snapshots" | "index" | "meta", _] => Self::Object { prefix, blob: None },
            ["blobs", hash, _] => Digest::from_hex(hash)
                .map_or(Self::Other, |hash| Self::Object { prefix, blob: Some(Sha(hash)) }),
            _ => Self::Other,
        }
    }

    /// The file name of the manifest with this number.
    pub fn manifest_name(number: u64) -> Option<String> {
        Some(format!("{:012}.json", LAST_NUMBER.checked_sub(number)?))
    }

    /// The number of the manifest with this file name.
    pub fn number_of(name: &str) -> Option<u64> {
        let number = LAST_NUMBER.checked_sub(name.strip_suffix(".json")?.parse().ok()?)?;
        (number > 0 && Self::manifest_name(number)? == name).then_some(number)
    }
}
