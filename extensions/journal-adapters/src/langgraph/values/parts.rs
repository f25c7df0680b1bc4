//! A value that was serialized in parts, because what its serializer writes can't be taken apart.
//!
//! | The value | Is stored as |
//! |---|---|
//! | One part | A reference to it |
//! | A list | `["list", ITEMS]`, or `["list", ITEMS, SHARED]` where some items are `[]` |
//! | A dict | The same with `"dict"`. An entry is one part, `[KEY, VALUE]` or `[]` |
//! | A `DeltaChannel`'s snapshot | `["snapshot", VALUE]` |
//! | A `Send` | `["send", EMPTY, ARGUMENT]` |

use super::value::Value;
use crate::langgraph::entries::NodeId;

/// How a value is put together from parts that were serialized one by one.
#[derive(Debug, PartialEq, Eq)]
pub enum Parts {
    /// The value is this one part.
    One(NodeId),
    /// A list.
    List {
        /// Its items. One that is `None` is the next of those in `shared`.
        items: Vec<Option<Self>>,
        /// A part that is the list of the items which have an object in common. They are serialized together,
        /// so that they still have it in common when they are loaded.
        shared: Option<NodeId>,
    },
    /// A dict.
    Dict {
        /// Its entries. One that is `None` is the next of those in `shared`.
        entries: Vec<Option<DictPart>>,
        /// As for a list. Each of its items is the pair of a key and a value.
        shared: Option<NodeId>,
    },
    /// The snapshot of a `DeltaChannel`, which holds this value.
    Snapshot(Box<Self>),
    /// A `Send`.
    Send {
        /// A part that is the `Send` without its argument.
        empty: NodeId,
        /// The argument.
        argument: Box<Self>,
    },
}

/// An entry of a dict. Each part is a dict itself, since a serializer may treat a value by its key.
#[derive(Debug, PartialEq, Eq)]
pub enum DictPart {
    /// A part that is a dict with only this entry.
    Whole(NodeId),
    /// An entry whose value is in parts too.
    Split {
        /// A part that is a dict with only the entry's key.
        key: NodeId,
        /// The entry's value.
        value: Parts,
    },
}

impl Parts {
    pub(super) fn to_value(&self) -> Value<'static> {
        let tagged = |tag: &'static str, rest: Vec<_>| {
            Value::Array([Value::Str(tag.into())].into_iter().chain(rest).collect())
        };
        match self {
            Self::One(part) => Value::Stored(*part),
            Self::List { items, shared } => tagged("list", spell(items, Self::to_value, *shared)),
            Self::Dict { entries, shared } => {
                tagged("dict", spell(entries, DictPart::to_value, *shared))
            }
            Self::Snapshot(value) => tagged("snapshot", vec![value.to_value()]),
            Self::Send { empty, argument } => {
                tagged("send", vec![Value::Stored(*empty), argument.to_value()])
            }
        }
    }

    /// It is `None` for a value that [`to_value`](Self::to_value) did not give.
    pub(super) fn from_value(value: &Value<'_>) -> Option<Self> {
        if let Some(part) = value.as_stored() {
            return Some(Self::One(part));
        }
        let (tag, rest) = value.items().split_first()?;
        let shared = rest.get(1).and_then(Value::as_stored);
        Some(match (tag.as_str()?, rest) {
            ("list", [items, ..]) => Self::List { items: read(items, Self::from_value)?, shared },
            ("dict", [entries, ..]) => {
                Self::Dict { entries: read(entries, DictPart::from_value)?, shared }
            }
            ("snapshot", [value]) => Self::Snapshot(Box::new(Self::from_value(value)?)),
            ("send", [empty, argument]) => Self::Send {
                empty: empty.as_stored()?,
                argument: Box::new(Self::from_value(argument)?),
            },
            _ => return None,
        })
    }
}

impl DictPart {
    fn to_value(&self) -> Value<'static> {
        match self {
            Self::Whole(part) => Value::Stored(*part),
            Self::Split { key, value } => Value::Array(vec![Value::Stored(*key), value.to_value()]),
        }
    }

    fn from_value(value: &Value<'_>) -> Option<Self> {
        match value.items() {
            [key, value] => {
                Some(Self::Split { key: key.as_stored()?, value: Parts::from_value(value)? })
            }
            _ => value.as_stored().map(Self::Whole),
        }
    }
}

/// The array of a container's items, and then its shared part if it has one.
fn spell<T>(
    items: &[Option<T>],
    to_value: fn(&T) -> Value<'static>,
    shared: Option<NodeId>,
) -> Vec<Value<'static>> {
    let items = items.iter().map(|item| item.as_ref().map_or(Value::Array(Vec::new()), to_value));
    [Value::Array(items.collect())].into_iter().chain(shared.map(Value::Stored)).collect()
}

fn read<T>(items: &Value<'_>, from_value: fn(&Value<'_>) -> Option<T>) -> Option<Vec<Option<T>>> {
    let item = |item: &Value<'_>| match item {
        Value::Array(inner) if inner.is_empty() => Some(None),
        item => from_value(item).map(Some),
    };
    items.items().iter().map(item).collect()
}
