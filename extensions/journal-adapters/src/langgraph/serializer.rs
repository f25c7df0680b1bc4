//! The caller's side of a thread: turning its objects into stored values and back.

use std::collections::BTreeMap;

use journal_core::{Json, JsonBuf};

use super::entries::NodeId;
use super::values::{Cipher, Values};
use crate::error::{Error, Result};
use crate::host::Host;

/// Turns the caller's objects into a thread's values and back. A saver is
/// [attached](Host::attached) whenever it calls a method that takes or makes an object.
pub trait Serializer: Host + Cipher {
    /// One of the caller's objects.
    type Object;

    /// What the serializer remembers of one thread, so as not to serialize an object twice. It is cached with
    /// the thread, and dropped whenever the numbers of the thread's values may have changed.
    type Memo: Default + Send + 'static;

    /// Stores `object` in `values`, and returns its number.
    fn store(
        &self,
        object: &Self::Object,
        values: &mut Values<'_>,
        memo: &mut Self::Memo,
    ) -> Result<NodeId>;

    /// A new object for the value with this number.
    fn load(
        &self,
        node: NodeId,
        values: &Values<'_>,
        memo: &mut Self::Memo,
    ) -> Result<Self::Object>;

    /// What the saver needs of an object that holds a checkpoint's own fields.
    fn checkpoint_facts(&self, fields: &Self::Object) -> Result<CheckpointFacts>;

    /// What the saver needs of an object that holds a checkpoint's metadata.
    fn metadata_facts(&self, metadata: &Self::Object) -> Result<MetadataFacts>;

    /// An object as JSON, if JSON can hold it. A listing keeps a thread's metadata so.
    fn json_of(&self, _object: &Self::Object) -> Option<JsonBuf> {
        None
    }

    /// A new object for what [`json_of`](Self::json_of) gave.
    fn object_of(&self, _json: Json<'_>) -> Result<Self::Object> {
        Err(Error::InvalidValue("this serializer makes no objects of JSON"))
    }

    /// Lets the memo shrink, as a call begins on a thread whose records have `record_bytes`.
    fn trim(_memo: &mut Self::Memo, _record_bytes: usize) {}

    /// The memory that the memo holds, which counts towards the cache's bound.
    fn memo_bytes(_memo: &Self::Memo) -> usize {
        0
    }
}

/// What a saver reads in a checkpoint's own fields. Only their serializer can look into them.
#[derive(Debug, Default)]
pub struct CheckpointFacts {
    /// Its `ts`, in microseconds since the Unix epoch.
    pub time: Option<i64>,
    /// Its `channel_versions`. Each version is spelled in any way that tells it from the others.
    pub versions: BTreeMap<String, String>,
}

/// What a saver reads in a checkpoint's metadata.
#[derive(Debug, Default)]
pub struct MetadataFacts {
    /// Its `source`, such as `loop` or `fork`.
    pub source: Option<String>,
    /// Its `run_id`, as text.
    pub run_id: Option<String>,
    /// Its `parents`: the id of a checkpoint in the namespace of each graph around this one.
    pub parents: BTreeMap<String, String>,
    /// The channels that its `counters_since_delta_snapshot` names.
    pub counted_channels: Vec<String>,
}
