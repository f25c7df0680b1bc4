//! A value as LangGraph's serializer sees it, which is a tree of MessagePack.

use std::borrow::Cow;
use std::io;

use rmp::encode;
use rmpv::ValueRef;

use super::access::Serialized;
use crate::langgraph::entries::NodeId;

/// A value that is nested deeper than this is stored whole, as bytes.
pub const MAX_NESTING: usize = 300;

/// Our own extension types, which wrap what is not plain MessagePack. LangGraph's codes are far lower.
pub mod wrapper {
    /// A serializer's type and its bytes.
    pub const OPAQUE: i8 = 100;
    /// A serializer's MessagePack, as one of the parts of a value.
    pub const PART: i8 = 101;
    /// A value that was taken apart, so that its parts could be serialized one by one.
    pub const PARTS: i8 = 102;
}

#[derive(Debug, PartialEq)]
pub enum Value<'a> {
    Nil,
    Bool(bool),
    Int(i128),
    Float(f64),
    Str(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    Array(Vec<Self>),
    /// Keys and values in turn.
    Map(Vec<Self>),
    /// How the serializer spells an object: a code, and MessagePack with its class and fields.
    Ext(i8, Box<Self>),
    /// Whatever this node holds.
    Stored(NodeId),
    /// In an array or a map: the items of this node. Only a copy has it.
    Run(NodeId),
}

impl<'a> Value<'a> {
    /// What a serializer wrote.
    pub fn from_serialized(serialized: &'a Serialized<'_>) -> Self {
        let (kind, data) = (&*serialized.kind, &*serialized.data);
        if kind == Serialized::MESSAGE_PACK
            && let Some(value) = Self::parse(data, 0)
        {
            return value;
        }
        let pair = vec![Self::Str(kind.into()), Self::Bytes(data.into())];
        Self::Ext(wrapper::OPAQUE, Box::new(Self::Array(pair)))
    }

    /// What the serializer wrote. It is `None` if no serializer made this value, or if part of it is still
    /// [`Stored`](Self::Stored).
    pub fn into_serialized(self) -> Option<Serialized<'a>> {
        match self {
            Self::Ext(wrapper::PART, inner) => inner.into_serialized(),
            Self::Ext(wrapper::OPAQUE, pair) => {
                let Self::Array(pair) = *pair else { return None };
                let [Self::Str(kind), Self::Bytes(data)] = <[Self; 2]>::try_from(pair).ok()? else {
                    return None;
                };
                Some(Serialized { kind, data })
            }
            value => {
                let mut data = Vec::new();
                value.write(&mut data).ok()?;
                Some(Serialized::new(Serialized::MESSAGE_PACK, data))
            }
        }
    }

    /// It is `None` for anything that could not be written back with the same meaning.
    fn parse(mut data: &'a [u8], depth: usize) -> Option<Self> {
        let value = rmpv::decode::read_value_ref(&mut data).ok()?;
        Self::convert(value, depth).filter(|_| data.is_empty())
    }

    fn convert(value: ValueRef<'a>, depth: usize) -> Option<Self> {
        if depth > MAX_NESTING {
            return None;
        }
        let inner = |value| Self::convert(value, depth + 1);
        Some(match value {
            ValueRef::Nil => Self::Nil,
            ValueRef::Boolean(value) => Self::Bool(value),
            ValueRef::Integer(int) => {
                Self::Int(int.as_i64().map(i128::from).or(int.as_u64().map(i128::from))?)
            }
            ValueRef::F32(float) => Self::Float(float.into()),
            ValueRef::F64(float) => Self::Float(float),
            ValueRef::String(text) => Self::Str(text.into_str()?.into()),
            ValueRef::Binary(bytes) => Self::Bytes(bytes.into()),
            ValueRef::Array(items) => {
                Self::Array(items.into_iter().map(inner).collect::<Option<_>>()?)
            }
            ValueRef::Map(pairs) => {
                let items = pairs.into_iter().flat_map(<[_; 2]>::from);
                Self::Map(items.map(inner).collect::<Option<_>>()?)
            }
            ValueRef::Ext(code @ 0..wrapper::OPAQUE, data) => {
                Self::Ext(code, Box::new(Self::parse(data, depth + 1)?))
            }
            ValueRef::Ext(..) => return None,
        })
    }

    fn write(&self, out: &mut Vec<u8>) -> io::Result<()> {
        let length = |count: usize| u32::try_from(count).map_err(io::Error::other);
        match self {
            Self::Nil => encode::write_nil(out)?,
            Self::Bool(value) => encode::write_bool(out, *value)?,
            Self::Int(int) => {
                match u64::try_from(*int) {
                    Ok(int) => encode::write_uint(out, int)?,
                    Err(_) => {
                        encode::write_sint(out, i64::try_from(*int).map_err(io::Error::other)?)?
                    }
                };
            }
            Self::Float(float) => encode::write_f64(out, *float)?,
            Self::Str(text) => encode::write_str(out, text)?,
            Self::Bytes(bytes) => encode::write_bin(out, bytes)?,
            Self::Array(items) => {
                encode::write_array_len(out, length(items.len())?)?;
                items.iter().try_for_each(|item| item.write(out))?;
            }
            Self::Map(items) => {
                encode::write_map_len(out, length(items.len() / 2)?)?;
                items.iter().try_for_each(|item| item.write(out))?;
            }
            Self::Ext(code, inner) => {
                let mut data = Vec::new();
                inner.write(&mut data)?;
                encode::write_ext_meta(out, length(data.len())?, *code)?;
                out.extend(data);
            }
            Self::Stored(_) | Self::Run(_) => return Err(io::ErrorKind::InvalidInput.into()),
        }
        Ok(())
    }

    /// Calls `visit` on each [`Stored`](Self::Stored) and [`Run`](Self::Run) in the value.
    pub fn visit_stored<E>(
        &mut self,
        visit: &mut impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        match self {
            Self::Stored(_) | Self::Run(_) => visit(self),
            Self::Array(items) | Self::Map(items) => {
                items.iter_mut().try_for_each(|item| item.visit_stored(visit))
            }
            Self::Ext(_, inner) => inner.visit_stored(visit),
            _ => Ok(()),
        }
    }

    /// How many objects the value spells, at any depth.
    pub fn count_objects(&self) -> usize {
        match self {
            Self::Array(items) | Self::Map(items) => items.iter().map(Self::count_objects).sum(),
            Self::Ext(_, inner) => 1 + inner.count_objects(),
            _ => 0,
        }
    }

    pub fn as_stored(&self) -> Option<NodeId> {
        if let Self::Stored(node) = self { Some(*node) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::Str(text) = self { Some(text) } else { None }
    }

    /// An array's items. Other values have none.
    pub fn items(&self) -> &[Self] {
        if let Self::Array(items) = self { items } else { &[] }
    }

    /// A map's keys and values. Other values have none.
    pub fn entries(&self) -> impl Iterator<Item = (&Self, &Self)> {
        let items = if let Self::Map(items) = self { &items[..] } else { &[] };
        items.chunks_exact(2).map(|pair| (&pair[0], &pair[1]))
    }

    /// What an object is made from. The serializer spells that after its module and its class.
    pub fn object_fields(&self) -> Option<&Self> {
        if let Self::Ext(..wrapper::OPAQUE, object) = self { object.items().get(2) } else { None }
    }

    /// A map's value for `key`.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().find(|(name, _)| name.as_str() == Some(key)).map(|(_, value)| value)
    }

    pub fn text_at(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }
}
