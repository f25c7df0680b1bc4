//! The calls that `JournalSaver` makes, with their arguments and results as Python's tuples.

use std::collections::BTreeSet;
use std::sync::Arc;

use journal_adapters::langgraph::{
    self, Change, Held, ListedThread, MetadataFilter, NewChannel, NewCheckpoint, ThreadId,
    ThreadQuery, TranscriptEntry, TranscriptRef, TranscriptWrite, Write,
};
use journal_core::JsonBuf;
use pyo3::intern;
use pyo3::prelude::*;

use super::calls::{Object, call};
use super::serializer::Serializer;
use crate::adapters::host::{id_from_python, id_to_python, with_gil};
use crate::adapters::sessions::Sessions;
use crate::background::Results;
use crate::callbacks;
use crate::error::{Error, Result};
use crate::waiting::log_warning;

type Value = Py<PyAny>;

/// A thread's id, and whether that is only its session's name.
#[derive(FromPyObject)]
struct ThreadArg<'py>(Object<'py>, bool);

impl ThreadArg<'_> {
    fn parse(&self) -> Result<ThreadId> {
        if !self.1 {
            return Ok(ThreadId::Id(id_from_python(&self.0)?));
        }
        let name = self.0.extract::<&str>()?.parse().map_err(journal_fs::Error::from)?;
        Ok(ThreadId::Session(name))
    }
}

fn thread_to_python<'py>(py: Python<'py>, thread: &ThreadId) -> Result<(Object<'py>, bool)> {
    match thread {
        ThreadId::Id(id) => Ok((id_to_python(py, id)?, false)),
        ThreadId::Session(name) => {
            Ok((pyo3::types::PyString::new(py, name.as_str()).into_any(), true))
        }
    }
}

/// The filter that asks `accepts` about a checkpoint's metadata and step.
fn filter_of(accepts: &Value) -> impl Fn(&Value, Option<i64>) -> journal_adapters::Result<bool> {
    move |metadata, step| {
        with_gil(|_| Ok(callbacks::run(|py| accepts.call1(py, (metadata, step))?.is_truthy(py))?))
    }
}

/// A thread, its last activity, its title, and its metadata and step.
type Listed<'py> = ((Object<'py>, bool), i64, Option<String>, Value, Option<i64>);

/// A write's task path, task id, position, channel and value.
type WriteArg = (String, String, i64, String, Value);

fn writes_from(writes: Vec<WriteArg>) -> Vec<Write<Value>> {
    let write = |(task_path, task_id, position, channel, value)| Write {
        task_path,
        task_id,
        position,
        channel,
        value,
    };
    writes.into_iter().map(write).collect()
}

/// The fields of LangGraph's `_TranscriptWrite`, in their order.
type TranscriptArg = (String, i64, i64, Vec<(i64, String, Value)>, Option<String>, Option<i64>);

/// The class `NewCheckpoint` in `python/agent_journal/langgraph/_checkpoints.py`.
#[derive(FromPyObject)]
struct CheckpointArg {
    namespace: String,
    id: String,
    parent: Option<String>,
    channels: Vec<(String, Value, Option<TranscriptArg>)>,
    changed: Vec<String>,
    fields: Value,
    metadata: Value,
    step: Option<i64>,
}

impl From<CheckpointArg> for NewCheckpoint<Value> {
    fn from(
        CheckpointArg { namespace, id, parent, channels, changed, fields, metadata, step }: CheckpointArg,
    ) -> Self {
        let entry = |(seq, message_id, value)| TranscriptEntry { seq, message_id, value };
        let transcript = |(id, base, head, entries, parent, fork_seq): TranscriptArg| {
            let entries = entries.into_iter().map(entry).collect();
            NewChannel::Transcript(TranscriptWrite { id, base, head, entries, parent, fork_seq })
        };
        let channels = channels
            .into_iter()
            .map(|(name, value, write)| (name, write.map_or(NewChannel::Value(value), transcript)));
        Self {
            namespace,
            id,
            parent,
            channels: channels.collect(),
            changed,
            fields,
            metadata,
            step,
        }
    }
}

/// The arguments of `put_writes` or of `put`, less the thread.
struct ChangeArg(Change<Value>);

impl<'py> FromPyObject<'_, 'py> for ChangeArg {
    type Error = PyErr;

    fn extract(arguments: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if arguments.len()? == 1 {
            let (checkpoint,): (CheckpointArg,) = arguments.extract()?;
            return Ok(Self(Change::Checkpoint(checkpoint.into())));
        }
        let (namespace, id, writes) = arguments.extract()?;
        Ok(Self(Change::Writes(namespace, id, writes_from(writes))))
    }
}

/// The fields of the class `StoredCheckpoint` in the same file.
type StoredCheckpoint = (
    String,
    Option<String>,
    Value,
    Vec<(String, Value)>,
    Value,
    Option<i64>,
    Vec<(String, String, Value)>,
);

/// A channel's name, a list with its seed if it has one, and each write with its task's id.
type History = (String, Vec<Value>, Vec<(String, Value)>);

/// Each entry's `seq`, `message_id` and value, and whether the transcript goes on after them.
type Transcript = (Vec<(i64, String, Value)>, bool);

#[pyclass(frozen, module = "agent_journal._native")]
pub struct Saver {
    saver: Arc<langgraph::Saver<Serializer>>,
    rules: Py<PyAny>,
}

impl Saver {
    fn held_to_python(&self, py: Python<'_>, held: Held<Value>) -> PyResult<Value> {
        match held {
            Held::Value(value) => Ok(value),
            Held::Transcript(TranscriptRef { id, head }) => {
                Ok(call(self.rules.bind(py), intern!(py, "transcript_ref"), (id, head))?.unbind())
            }
        }
    }
}

#[pymethods]
impl Saver {
    #[new]
    fn new(sessions: &Sessions, serializer: Object<'_>) -> PyResult<Self> {
        let rules = serializer.clone().unbind();
        Ok(Self {
            saver: Arc::new(langgraph::Saver::new(
                sessions.0.clone(),
                Serializer::new(serializer)?,
            )),
            rules,
        })
    }

    #[staticmethod]
    fn name(thread: ThreadArg<'_>) -> Result<String> {
        Ok(thread.parse()?.name())
    }

    fn sessions(&self, py: Python<'_>) -> Result<Vec<String>> {
        Ok(py.detach(|| self.saver.sessions())?.iter().map(ToString::to_string).collect())
    }

    /// Each thread's id, and whether that is only its session's name.
    fn threads<'py>(&self, py: Python<'py>) -> Result<Vec<(Object<'py>, bool)>> {
        py.detach(|| self.saver.threads())?
            .iter()
            .map(|thread| thread_to_python(py, thread))
            .collect()
    }

    /// `required` has keys of the metadata, with the JSON that `accepts` wants there.
    fn recent_threads<'py>(
        &self,
        py: Python<'py>,
        accepts: Option<Value>,
        required: Vec<(String, String)>,
        before: Option<(i64, ThreadArg<'_>)>,
        limit: Option<usize>,
    ) -> Result<Vec<Listed<'py>>> {
        let required =
            required.into_iter().filter_map(|(key, json)| Some((key, JsonBuf::parse(&json).ok()?)));
        let before =
            before.map(|(time, thread)| thread.parse().map(|thread| (time, thread))).transpose()?;
        let (filter, required, mut damage) =
            (accepts.as_ref().map(filter_of), required.collect(), BTreeSet::new());
        let threads = py.detach(|| {
            let filter = filter.as_ref().map(|it| it as MetadataFilter<'_, _>);
            let query = ThreadQuery { filter, required, before, limit };
            self.saver.recent_threads(&query, |error| _ = damage.insert(error.to_string()))
        })?;
        for error in damage {
            log_warning(py, &format!("a thread is left out of the listing: {error}"))?;
        }
        let row = |it: ListedThread<Value>| {
            Ok((
                thread_to_python(py, &it.thread)?,
                it.last_activity,
                it.title,
                it.metadata,
                it.step,
            ))
        };
        threads.into_iter().map(row).collect()
    }

    fn checkpoint_ids(
        &self,
        py: Python<'_>,
        thread: ThreadArg<'_>,
        namespace: Option<&str>,
    ) -> Result<Vec<(String, String)>> {
        let thread = thread.parse()?;
        Ok(py.detach(|| self.saver.checkpoint_ids(&thread, namespace))?)
    }

    /// `accepts` is given a checkpoint's metadata and step before the rest is loaded.
    fn checkpoint(
        &self,
        py: Python<'_>,
        thread: ThreadArg<'_>,
        namespace: &str,
        id: Option<&str>,
        accepts: Option<Value>,
    ) -> Result<Option<StoredCheckpoint>> {
        let thread = thread.parse()?;
        let filter = accepts.as_ref().map(filter_of);
        let find = || {
            self.saver.checkpoint(
                &thread,
                namespace,
                id,
                filter.as_ref().map(|it| it as MetadataFilter<'_, _>),
            )
        };
        let Some(found) = py.detach(find)? else { return Ok(None) };
        let channels = found
            .channels
            .into_iter()
            .map(|(name, held)| Ok((name, self.held_to_python(py, held)?)));
        let channels = channels.collect::<PyResult<_>>()?;
        let writes =
            found.writes.into_iter().map(|write| (write.task_id, write.channel, write.value));
        Ok(Some((
            found.id,
            found.parent,
            found.fields,
            channels,
            found.metadata,
            found.step,
            writes.collect(),
        )))
    }

    fn channel_histories(
        &self,
        py: Python<'_>,
        thread: ThreadArg<'_>,
        namespace: &str,
        id: Option<&str>,
        channels: Vec<String>,
    ) -> Result<Vec<History>> {
        let (thread, channels) =
            (thread.parse()?, Vec::from_iter(channels.iter().map(String::as_str)));
        let histories =
            py.detach(|| self.saver.channel_histories(&thread, namespace, id, &channels))?;
        let history = |history: langgraph::ChannelHistory<Value>| {
            let seed = history.seed.map(|seed| self.held_to_python(py, seed)).transpose()?;
            Ok::<_, Error>((history.channel, Vec::from_iter(seed), history.writes))
        };
        histories.into_iter().map(history).collect()
    }

    fn transcript(
        &self,
        py: Python<'_>,
        thread: ThreadArg<'_>,
        namespace: &str,
        id: String,
        head: i64,
    ) -> Result<Transcript> {
        let (thread, pointer) = (thread.parse()?, TranscriptRef { id, head });
        let (entries, goes_on) =
            py.detach(|| self.saver.transcript(&thread, namespace, &pointer))?;
        Ok((entries.into_iter().map(|it| (it.seq, it.message_id, it.value)).collect(), goes_on))
    }

    fn put(&self, py: Python<'_>, thread: ThreadArg<'_>, checkpoint: CheckpointArg) -> Result<()> {
        let (thread, checkpoint) = (thread.parse()?, checkpoint.into());
        Ok(py.detach(|| self.saver.put(&thread, &checkpoint))?)
    }

    fn put_writes(
        &self,
        py: Python<'_>,
        thread: ThreadArg<'_>,
        namespace: &str,
        id: &str,
        writes: Vec<WriteArg>,
    ) -> Result<()> {
        let (thread, writes) = (thread.parse()?, writes_from(writes));
        Ok(py.detach(|| self.saver.put_writes(&thread, namespace, id, &writes))?)
    }

    /// Has the changes stored in the background. If staging fails, only the calls in one step can say why.
    fn start_write(
        &self,
        thread: ThreadArg<'_>,
        changes: Vec<ChangeArg>,
        results: &Results,
        ticket: u64,
    ) -> Result<()> {
        let changes = Vec::from_iter(changes.into_iter().map(|it| it.0));
        let staged = self.saver.stage(thread.parse()?, &changes).map_err(|error| match error {
            journal_adapters::Error::Host(_) if changes.len() == 1 => error,
            _ => journal_adapters::Error::NotAtHand,
        })?;
        let saver = self.saver.clone();
        results.start(ticket, move || Ok(saver.store(staged).map(|()| true)?))
    }

    /// Its result says whether the thread exists.
    fn start_refresh(&self, thread: ThreadArg<'_>, results: &Results, ticket: u64) -> Result<()> {
        let (saver, thread) = (self.saver.clone(), thread.parse()?);
        if saver.needs_host_to_read() {
            return Err(journal_adapters::Error::NotAtHand.into());
        }
        results.start(ticket, move || Ok(saver.refresh(&thread)?))
    }

    fn import_checkpoint(
        &self,
        py: Python<'_>,
        thread: ThreadArg<'_>,
        checkpoint: CheckpointArg,
        writes: Vec<WriteArg>,
    ) -> Result<bool> {
        let (thread, checkpoint, writes) =
            (thread.parse()?, checkpoint.into(), writes_from(writes));
        Ok(py.detach(|| self.saver.import(&thread, &checkpoint, &writes))?)
    }

    fn copy_thread(
        &self,
        py: Python<'_>,
        source: ThreadArg<'_>,
        target: ThreadArg<'_>,
    ) -> Result<()> {
        let (source, target) = (source.parse()?, target.parse()?);
        Ok(py.detach(|| self.saver.copy_thread(&source, &target))?)
    }

    fn delete_thread(&self, py: Python<'_>, thread: ThreadArg<'_>) -> Result<()> {
        let thread = thread.parse()?;
        Ok(py.detach(|| self.saver.delete_thread(&thread))?)
    }

    fn prune(&self, py: Python<'_>, thread: ThreadArg<'_>) -> Result<()> {
        let thread = thread.parse()?;
        Ok(py.detach(|| self.saver.prune(&thread))?)
    }

    fn has_runs(
        &self,
        py: Python<'_>,
        thread: ThreadArg<'_>,
        run_ids: BTreeSet<String>,
    ) -> Result<bool> {
        let thread = thread.parse()?;
        Ok(py.detach(|| self.saver.has_runs(&thread, &run_ids))?)
    }

    fn delete_runs(
        &self,
        py: Python<'_>,
        thread: ThreadArg<'_>,
        run_ids: BTreeSet<String>,
    ) -> Result<()> {
        let thread = thread.parse()?;
        Ok(py.detach(|| self.saver.delete_runs(&thread, &run_ids))?)
    }
}
