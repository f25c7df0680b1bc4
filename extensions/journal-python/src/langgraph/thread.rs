//! One LangGraph thread: what its records hold, and what is about to be written to it.

use std::collections::HashMap;

use journal_core::{Json, now_micros};
use journal_fs::Journal;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString, PyTuple};

use super::access::{Access, Typed, dumps, loads};
use super::conversation::Message;
use super::decode::{Decoder, KEEP_ALL, KEEP_NONE, Keep};
use super::encode::{Encoder, Staged};
use super::frozen::{Maker, Object};
use super::losses::Loss;
use super::memo::Memo;
use super::nodes::Span;
use super::records::{self, Contents, Entries, Entry, Stamp};
use super::value::{MAX_NESTING, NodeId, Value, wrapper};
use crate::adapters::{Cursor, Records};
use crate::error::{Error, Result};
use crate::json::{decode, encode};

/// One Python thread uses it at a time. After an error between storing a value and
/// [`commit`](Self::commit), it must be thrown away.
#[pyclass(module = "agent_journal._native")]
pub struct Thread {
    access: Access,
    contents: Contents,
    staged: Staged,
    staged_entries: Vec<Entry>,
    memo: Memo,
    /// For each node of another thread that was copied, the copy.
    copies: HashMap<NodeId, NodeId>,
}

impl Thread {
    fn encoder(&mut self) -> Encoder<'_> {
        let Contents { nodes, conversation, .. } = &mut self.contents;
        nodes.update_index();
        Encoder { nodes, access: &self.access, staged: &mut self.staged, conversation }
    }

    fn decoder(&self, keep: Keep) -> Decoder<'_> {
        Decoder { nodes: &self.contents.nodes, access: &self.access, keep }
    }

    fn ready_memo_for(&mut self, serde: &Object<'_>) {
        if !self.memo.serde.is(serde) {
            self.memo.restart(serde.py(), serde.clone().unbind());
        }
    }

    fn of_kind(&self, kind: &str) -> &Entries {
        static NONE: Entries = Entries::new();
        self.contents.entries.get(kind).unwrap_or(&NONE)
    }

    fn under_key(&self, kind: &str, namespace: &str, key: &str) -> &[(Span, Stamp)] {
        self.of_kind(kind).get(namespace).and_then(|it| it.get(key)).map_or(&[], Vec::as_slice)
    }

    fn typed<'py>(&self, py: Python<'py>, value: Value<'_>) -> Result<Typed<'py>> {
        let malformed = || self.access.damaged("has a value that no serializer wrote");
        let (kind, data) = value.into_typed().ok_or_else(malformed)?;
        Ok((kind.into_owned(), PyBytes::new(py, &data)))
    }

    /// The elements of a list, from the memo where it has them.
    fn load_list<'py>(&mut self, node: NodeId, serde: &Object<'py>) -> Result<Object<'py>> {
        self.ready_memo_for(serde);
        let Self { contents, access, memo, .. } = self;
        let decoder = |keep| Decoder { nodes: &contents.nodes, access, keep };
        let malformed = || access.damaged("has a malformed list");
        let Value::Array(items) = decoder(KEEP_ALL).decode(node)? else { return Err(malformed()) };
        let (py, maker) = (serde.py(), Maker::new(serde.py())?);
        let list = PyList::new(py, items.iter().map(|_| py.None()))?;
        // Those that are left to the serializer, all in one call.
        let (mut places, mut values) = (Vec::new(), Vec::new());
        for (index, item) in items.into_iter().enumerate() {
            let node = if let Value::Stored(node) = item { Some(node) } else { None };
            if let Some(frozen) = node.and_then(|node| memo.loaded(node)) {
                list.set_item(index, frozen.thaw(&maker)?)?;
                continue;
            }
            let value = decoder(KEEP_NONE).expand(item)?;
            places.push((index, node, value.count_objects()));
            values.push(value);
        }
        if !places.is_empty() {
            let data = PyBytes::new(py, &Value::Array(values).to_bytes().ok_or_else(malformed)?);
            let loaded = loads(serde, ("msgpack".to_owned(), data))?;
            for ((index, node, objects), object) in places.into_iter().zip(loaded.try_iter()?) {
                let object = object?;
                memo.note_loaded(node, objects, &object);
                list.set_item(index, object)?;
            }
        }
        Ok(list.into_any())
    }

    fn copy_node(&mut self, source: &Self, node: NodeId, depth: usize) -> Result<NodeId> {
        if let Some(&copy) = self.copies.get(&node) {
            return Ok(copy);
        }
        if depth > 2 * MAX_NESTING {
            return Err(source.access.damaged("has a value that is nested too deeply"));
        }
        let mut value = source.decoder(KEEP_ALL).decode(node)?;
        // A message is looked at whole, so that it gets its events.
        if Message::may_be(&value) {
            value = source.decoder(KEEP_NONE).decode(node)?;
        }
        value.visit_stored(&mut |inner| {
            let Value::Stored(node) = inner else { return Ok(()) };
            *node = self.copy_node(source, *node, depth + 1)?;
            Ok::<_, Error>(())
        })?;
        let copy = self.encoder().store(&value)?;
        self.copies.insert(node, copy);
        Ok(copy)
    }

    /// Puts the staged blobs, and then appends all else as one batch.
    fn write(&mut self, py: Python<'_>, journal: &Journal) -> Result<()> {
        let Staged { nodes, blobs, .. } = std::mem::take(&mut self.staged);
        let entries = std::mem::take(&mut self.staged_entries);
        self.copies.clear();
        let events = records::events(nodes, entries, &self.access)?;
        py.detach(|| {
            for (content, media) in blobs {
                journal.put_blob(&content[..], Some(media))?;
            }
            journal.append_many(events)?;
            Ok(())
        })
    }
}

#[pymethods]
impl Thread {
    /// `serde` decrypts, and with `seals` it encrypts. `models` are the classes whose objects may be
    /// copied and compared by their fields.
    #[new]
    fn new(
        py: Python<'_>,
        cursor: &Cursor,
        serde: Py<PyAny>,
        seals: bool,
        models: Py<PyTuple>,
    ) -> Self {
        Self {
            memo: Memo::new(serde.clone_ref(py), models),
            access: Access { reader: cursor.reader().clone(), serde, seals },
            contents: Contents::default(),
            staged: Staged::default(),
            staged_entries: Vec::new(),
            copies: HashMap::new(),
        }
    }

    fn take_in(&mut self, py: Python<'_>, records: &mut Records) -> Result<()> {
        self.contents.take_in(std::mem::take(&mut records.0), &self.access)?;
        self.memo.begin_call(py, self.contents.record_bytes);
        Ok(())
    }

    /// About how much memory it holds beyond the bytes of its records.
    #[getter]
    fn extra_bytes(&self) -> usize {
        self.memo.size + self.contents.index_bytes()
    }

    /// Whether it is a salvaged copy that lacks some of the records.
    #[getter]
    fn has_losses(&self) -> bool {
        !self.contents.losses.is_empty()
    }

    /// It is `damaged` if a salvage lost a record that may belong to the checkpoint at `offset`.
    ///
    /// That is any record before the offset `until` that came after the checkpoint was made, at `time`.
    /// A checkpoint is saved in the background, so such a record may lie before the checkpoint's own.
    fn check_losses(&self, offset: u64, time: Option<i64>, until: Option<u64>) -> Result<()> {
        let losses = &self.contents.losses;
        let may_belong = |loss: &Loss| {
            let is_later = loss.offsets.end > offset || time.is_none_or(|it| loss.next_time >= it);
            let is_soon_enough = until.is_none_or(|until| loss.offsets.start <= until);
            is_later && is_soon_enough && offset < loss.reported_at
        };
        if !losses.iter().any(may_belong) {
            return Ok(());
        }
        let mut what = "was salvaged, and lacks records that this state may depend on".to_owned();
        if let Some(first @ 2..) = losses.iter().map(|loss| loss.offsets.start).min() {
            what +=
                &format!("; `journal fork --at {}` gives the thread as it was before", first - 1);
        }
        Err(self.access.damaged(&what))
    }

    /// The namespaces that have entries of this kind, in order.
    fn namespaces(&self, kind: &str) -> Vec<&String> {
        self.of_kind(kind).keys().collect()
    }

    /// The keys that have entries, in order.
    fn keys(&self, kind: &str, namespace: &str) -> Vec<&String> {
        self.of_kind(kind).get(namespace).map_or_else(Vec::new, |it| it.keys().collect())
    }

    fn last_key(&self, kind: &str, namespace: &str) -> Option<&String> {
        self.of_kind(kind).get(namespace)?.keys().next_back()
    }

    /// The entries under a key, oldest first, less the first `skip`.
    #[pyo3(signature = (kind, namespace, key, skip=0))]
    fn entries<'py>(
        &self,
        py: Python<'py>,
        kind: &str,
        namespace: &str,
        key: &str,
        skip: usize,
    ) -> Result<Vec<Object<'py>>> {
        let entries = self.under_key(kind, namespace, key).iter().skip(skip);
        let texts = entries.map(|&(span, _)| self.contents.nodes.at(span));
        texts.map(|json| decode(py, json.map_or("", Json::text))).collect()
    }

    /// The offset of the first entry under a key, or zero.
    fn offset(&self, kind: &str, namespace: &str, key: &str) -> u64 {
        self.under_key(kind, namespace, key).first().map_or(0, |(_, stamp)| stamp.offset)
    }

    /// When the last entry under a key was stored, in microseconds since the Unix epoch.
    fn time(&self, kind: &str, namespace: &str, key: &str) -> Option<i64> {
        self.under_key(kind, namespace, key).last()?.1.time
    }

    /// Stages an entry, with a `time` that defaults to now. The values that it names must have been stored.
    fn add(
        &mut self,
        kind: String,
        namespace: String,
        key: String,
        entry: &Object<'_>,
        time: Option<i64>,
    ) -> Result<()> {
        let (json, time) = (encode(entry)?, time.unwrap_or_else(now_micros));
        let messages = std::mem::take(&mut self.contents.conversation.events);
        self.staged_entries.push(Entry { kind, namespace, key, json, messages, time });
        Ok(())
    }

    /// Stages what a serializer made of a value, and returns its number.
    fn store(&mut self, typed: Typed<'_>) -> Result<NodeId> {
        self.encoder().store(&Value::from_typed(&typed.0, typed.1.as_bytes()))
    }

    /// Stages a list. Only the elements that the memo lacks go to `serde`. It stages nothing, and
    /// is `None`, if that does not make MessagePack of them.
    fn store_list(
        &mut self,
        list: &Bound<'_, PyList>,
        serde: &Object<'_>,
    ) -> Result<Option<NodeId>> {
        self.ready_memo_for(serde);
        let (py, maker) = (list.py(), Maker::new(list.py())?);
        let (mut items, mut unknown, mut places) = (Vec::new(), Vec::new(), Vec::new());
        for (index, object) in list.iter().enumerate() {
            match self.memo.find(&object) {
                Ok(node) => items.push(Value::Stored(node)),
                Err(frozen) => {
                    // The graph runs on meanwhile, and may change the object. A copy stays as it is.
                    unknown.push(frozen.as_ref().map_or(Ok(object), |it| it.thaw(&maker))?);
                    places.push((index, frozen));
                    items.push(Value::Nil);
                }
            }
        }
        if places.is_empty() {
            return self.encoder().store(&Value::Array(items)).map(Some);
        }
        let (kind, data) = dumps(serde, PyList::new(py, unknown)?.as_any())?;
        let Value::Array(values) = Value::from_typed(&kind, data.as_bytes()) else {
            return Ok(None);
        };
        for ((index, frozen), value) in places.into_iter().zip(values) {
            let node = self.encoder().store_if_long(&value)?;
            if let (Some(node), Some(frozen)) = (node, frozen) {
                self.memo.insert(py, node, frozen, false);
            }
            items[index] = node.map_or(value, Value::Stored);
        }
        self.encoder().store(&Value::Array(items)).map(Some)
    }

    /// Like [`store`](Self::store), for one of the parts of a value.
    fn store_part(&mut self, typed: Typed<'_>) -> Result<NodeId> {
        let value = Value::from_typed(&typed.0, typed.1.as_bytes());
        self.encoder().store(&Value::Ext(wrapper::PART, Box::new(value)))
    }

    /// Stages a value that was taken apart. `parts` is made of lists, strings, and the numbers that
    /// [`store_part`](Self::store_part) gave.
    fn store_parts(&mut self, parts: &Object<'_>) -> Result<NodeId> {
        self.encoder().store(&Value::Ext(wrapper::PARTS, Box::new(parts_from(parts)?)))
    }

    /// What [`store_parts`](Self::store_parts) was given, if that stored this value.
    fn parts<'py>(&self, py: Python<'py>, node: NodeId) -> Result<Option<Object<'py>>> {
        let decoder = self.decoder(|node| is_wrapped(node, wrapper::PART));
        if !is_wrapped(decoder.node(node)?, wrapper::PARTS) {
            return Ok(None);
        }
        Ok(Some(parts_to(py, &decoder.decode(node)?)?))
    }

    /// What a serializer made of the value or part with this number.
    fn serialized<'py>(&self, py: Python<'py>, node: NodeId) -> Result<Typed<'py>> {
        self.typed(py, self.decoder(KEEP_NONE).decode(node)?)
    }

    /// A new object for a value that was not taken apart. `serde` must be LangGraph's own.
    fn load<'py>(&mut self, node: NodeId, serde: &Object<'py>) -> Result<Object<'py>> {
        let py = serde.py();
        if self.decoder(KEEP_NONE).node(node)?.is_array() {
            return self.load_list(node, serde);
        }
        Ok(loads(serde, self.serialized(py, node)?)?)
    }

    /// Stages a value of another thread, without making an object of it. Until the next commit,
    /// `source` must be the same one.
    fn copy(&mut self, source: &Self, node: NodeId) -> Result<NodeId> {
        self.copy_node(source, node, 0)
    }

    /// Appends what is staged, durably and all or nothing. The thread has it once it takes that in.
    fn commit(&mut self, py: Python<'_>, cursor: &Cursor) -> Result<()> {
        self.write(py, cursor.journal()?)
    }

    /// Makes what is staged the whole of the cursor's session, in one step. All else is deleted.
    /// `old` is the thread as it was, whose last activity the session keeps.
    fn replace(&mut self, py: Python<'_>, cursor: &Cursor, old: &Self) -> Result<()> {
        let (store, journal) = (cursor.store(), cursor.journal()?);
        let draft = py.detach(|| store.replacement(journal))?;
        self.write(py, &draft)?;
        // A session is dated by its last record, and the newest one may be among those that go.
        if let Some(time) = old.contents.last_activity {
            let last = records::nodes_event("", time, &self.access)?;
            py.detach(|| draft.append(last))?;
        }
        Ok(py.detach(|| draft.publish())?)
    }
}

fn is_wrapped(node: Json<'_>, code: i8) -> bool {
    let rest = node.text().strip_prefix(r#"{"ext":"#);
    rest.and_then(|rest| rest.split_once(',')?.0.parse().ok()) == Some(code)
}

fn parts_from(parts: &Object<'_>) -> PyResult<Value<'static>> {
    if let Ok(list) = parts.cast::<PyList>() {
        return Ok(Value::Array(list.iter().map(|it| parts_from(&it)).collect::<PyResult<_>>()?));
    }
    if let Ok(name) = parts.cast::<PyString>() {
        return Ok(Value::Str(name.to_string().into()));
    }
    parts.extract().map(Value::Stored)
}

fn parts_to<'py>(py: Python<'py>, parts: &Value<'_>) -> PyResult<Object<'py>> {
    Ok(match parts {
        Value::Ext(_, inner) => parts_to(py, inner)?,
        Value::Stored(node) => node.into_pyobject(py)?.into_any(),
        Value::Str(name) => PyString::new(py, name).into_any(),
        parts => {
            let items = parts.items().iter().map(|it| parts_to(py, it));
            PyList::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any()
        }
    })
}
