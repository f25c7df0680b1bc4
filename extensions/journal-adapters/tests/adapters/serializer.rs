//! A LangGraph serializer whose objects are JSON values, and the calls that the tests make with it.

use journal_adapters::langgraph::{
    Checkpoint, CheckpointFacts, Cipher, Held, MetadataFacts, NewChannel, NewCheckpoint, NodeId,
    Saver, Serialized, Serializer, ThreadId, Values, Write,
};
use journal_adapters::{Error, Host, Id, Result};
use serde_json::{Value, json};

use crate::Base;

/// A string that it refuses to store.
pub const UNSERIALIZABLE: &str = "unserializable";

/// It writes MessagePack. With a key, it also scrambles each record.
pub struct JsonSerializer {
    pub key: Option<u8>,
}

impl Host for JsonSerializer {}

impl Cipher for JsonSerializer {
    fn seals(&self) -> bool {
        self.key.is_some()
    }

    fn seal(&self, plain: &[u8]) -> Result<Serialized<'static>> {
        Ok(Serialized::new("xor", self.unseal(&Serialized::new("xor", plain))?))
    }

    fn unseal(&self, sealed: &Serialized<'_>) -> Result<Vec<u8>> {
        let key = self.key.ok_or_else(|| Error::Host("no key".into()))?;
        Ok(sealed.data.iter().map(|byte| byte ^ key).collect())
    }
}

impl Serializer for JsonSerializer {
    type Object = Value;
    type Memo = ();

    fn store(&self, object: &Value, values: &mut Values<'_>, (): &mut ()) -> Result<NodeId> {
        if object == UNSERIALIZABLE {
            return Err(Error::Host(UNSERIALIZABLE.into()));
        }
        let mut data = Vec::new();
        rmpv::encode::write_value(&mut data, &to_message_pack(object)).unwrap();
        values.store(&Serialized::new(Serialized::MESSAGE_PACK, data))
    }

    fn load(&self, node: NodeId, values: &Values<'_>, (): &mut ()) -> Result<Value> {
        Ok(to_json(&rmpv::decode::read_value(&mut &*values.load(node)?.data).unwrap()))
    }

    fn checkpoint_facts(&self, fields: &Value) -> Result<CheckpointFacts> {
        let versions = serde_json::from_value(fields["versions"].clone()).unwrap_or_default();
        Ok(CheckpointFacts { time: fields["ts"].as_i64(), versions })
    }

    fn metadata_facts(&self, metadata: &Value) -> Result<MetadataFacts> {
        let text = |key: &str| metadata[key].as_str().map(str::to_owned);
        let parents = serde_json::from_value(metadata["parents"].clone()).unwrap_or_default();
        Ok(MetadataFacts {
            source: text("source"),
            run_id: text("run_id"),
            parents,
            counted_channels: Vec::new(),
        })
    }
}

fn to_message_pack(value: &Value) -> rmpv::Value {
    match value {
        Value::Null => rmpv::Value::Nil,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().unwrap().into(), Into::into)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => rmpv::Value::Array(items.iter().map(to_message_pack).collect()),
        Value::Object(members) => rmpv::Value::Map(
            members.iter().map(|(key, it)| (key.as_str().into(), to_message_pack(it))).collect(),
        ),
    }
}

fn to_json(value: &rmpv::Value) -> Value {
    match value {
        rmpv::Value::Boolean(value) => json!(value),
        rmpv::Value::Integer(number) => json!(number.as_i64()),
        rmpv::Value::F64(number) => json!(number),
        rmpv::Value::String(text) => json!(text.as_str()),
        rmpv::Value::Array(items) => items.iter().map(to_json).collect(),
        rmpv::Value::Map(members) => {
            members.iter().map(|(key, it)| (key.as_str().unwrap(), to_json(it))).collect()
        }
        _ => Value::Null,
    }
}

pub fn saver(base: &Base) -> Saver<JsonSerializer> {
    Saver::new(base.sessions(), JsonSerializer { key: None })
}

pub fn thread(id: &str) -> ThreadId {
    ThreadId::Id(Id::new(id))
}

/// The checkpoint with this number, which goes on from the one before. `values` is an object of its
/// channels, all of which have changed.
pub fn checkpoint(number: u32, values: Value) -> NewCheckpoint<Value> {
    let Value::Object(values) = values else { panic!("{values}") };
    NewCheckpoint {
        namespace: String::new(),
        id: id(number),
        parent: (number > 1).then(|| id(number - 1)),
        changed: values.keys().cloned().collect(),
        channels: values
            .into_iter()
            .map(|(name, value)| (name, NewChannel::Value(value)))
            .collect(),
        fields: json!({}),
        metadata: json!({"run_id": format!("run {number}")}),
        step: Some(number.into()),
    }
}

pub fn id(number: u32) -> String {
    format!("{number:04}")
}

pub fn write(task: &str, position: i64, channel: &str, value: Value) -> Write<Value> {
    Write {
        task_path: String::new(),
        task_id: task.to_owned(),
        position,
        channel: channel.to_owned(),
        value,
    }
}

pub fn latest(saver: &Saver<JsonSerializer>, id: &str) -> Checkpoint<Value> {
    saver.checkpoint(&thread(id), "", None, None).unwrap().unwrap()
}

/// A checkpoint's channels as one object. A transcript is the pair of its id and its head.
pub fn values(checkpoint: Checkpoint<Value>) -> Value {
    checkpoint
        .channels
        .into_iter()
        .map(|(name, held): (_, Held<Value>)| (name, json!(held)))
        .collect()
}
