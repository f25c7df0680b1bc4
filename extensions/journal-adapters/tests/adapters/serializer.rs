//! A LangGraph serializer whose objects are JSON values, and the calls that the tests make with it.

use std::collections::BTreeMap;

use journal_adapters::langgraph::{
    Checkpoint, CheckpointFacts, Cipher, DictPart, Element, Held, MetadataFacts, NewChannel,
    NewCheckpoint, NodeId, Parts, Saver, Serialized, Serializer, ThreadId, Values, Write,
};
use journal_adapters::{Error, Host, Id, Result};
use serde_json::{Value, json};

use crate::Base;

/// A string that it refuses to store.
pub const UNSERIALIZABLE: &str = "unserializable";

/// The value of an object's member with this key is stored in parts, as JSON text.
pub const IN_PARTS: &str = "in parts";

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
    /// The elements of lists that it has stored, by number.
    type Memo = BTreeMap<NodeId, Value>;

    fn store(
        &self,
        object: &Value,
        values: &mut Values<'_>,
        memo: &mut Self::Memo,
    ) -> Result<NodeId> {
        if object == UNSERIALIZABLE {
            return Err(Error::Host(UNSERIALIZABLE.into()));
        }
        if let Some(value) = object.get(IN_PARTS) {
            let parts = split(value, values)?;
            return values.store_parts(&parts);
        }
        let Value::Array(items) = object else { return values.store(&serialize(object)) };
        let known = |item| memo.iter().find_map(|(node, known)| (known == item).then_some(*node));
        let mut nodes: Vec<_> = items.iter().map(known).collect();
        let others = items.iter().filter(|item| known(item).is_none()).cloned().collect();
        let list = values.store_list(&mut nodes, Some(&serialize(&others)))?;
        memo.extend(
            nodes.into_iter().zip(items).filter_map(|(node, item)| Some((node?, item.clone()))),
        );
        Ok(list.unwrap())
    }

    fn load(&self, node: NodeId, values: &Values<'_>, memo: &mut Self::Memo) -> Result<Value> {
        if let Some(parts) = values.load_parts(node)? {
            return Ok(json!({IN_PARTS: join(&parts, values)}));
        }
        if !values.is_list(node)? {
            return Ok(deserialize(&values.load(node)?));
        }
        let (elements, others) = values.load_list(node, |node| Ok(memo.get(&node).cloned()))?;
        let mut others =
            serde_json::from_value::<Vec<Value>>(deserialize(&others)).unwrap().into_iter();
        let value = |element| match element {
            Element::Known(value) => value,
            Element::Serialized { .. } => others.next().unwrap(),
        };
        Ok(elements.into_iter().map(value).collect())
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

fn split(value: &Value, values: &mut Values<'_>) -> Result<Parts> {
    let part = |value: &Value, values: &mut Values<'_>| {
        values.store_part(&Serialized::new("json", value.to_string().into_bytes()))
    };
    Ok(match value {
        Value::Array(items) => {
            let items = items.iter().map(|item| split(item, values).map(Some));
            Parts::List { items: items.collect::<Result<_>>()?, shared: None }
        }
        Value::Object(members) => {
            let entry = |(key, value): (&String, _)| {
                Ok(Some(DictPart::Split {
                    key: part(&json!(key), values)?,
                    value: split(value, values)?,
                }))
            };
            Parts::Dict { entries: members.iter().map(entry).collect::<Result<_>>()?, shared: None }
        }
        value => Parts::One(part(value, values)?),
    })
}

fn join(parts: &Parts, values: &Values<'_>) -> Value {
    let part =
        |node: &NodeId| serde_json::from_slice::<Value>(&values.load(*node).unwrap().data).unwrap();
    let entry = |entry: &DictPart| match entry {
        DictPart::Split { key, value } => {
            (part(key).as_str().unwrap().to_owned(), join(value, values))
        }
        other => panic!("{other:?}"),
    };
    match parts {
        Parts::One(node) => part(node),
        Parts::List { items, .. } => {
            items.iter().flatten().map(|item| join(item, values)).collect()
        }
        Parts::Dict { entries, .. } => entries.iter().flatten().map(entry).collect(),
        other => panic!("{other:?}"),
    }
}

fn serialize(value: &Value) -> Serialized<'static> {
    let mut data = Vec::new();
    rmpv::encode::write_value(&mut data, &to_message_pack(value)).unwrap();
    Serialized::new(Serialized::MESSAGE_PACK, data)
}

fn deserialize(serialized: &Serialized<'_>) -> Value {
    to_json(&rmpv::decode::read_value(&mut &*serialized.data).unwrap())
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
