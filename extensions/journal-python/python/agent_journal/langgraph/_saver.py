"""LangGraph's interface for a checkpointer, over a session for each thread."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, Self, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.types import (
    _Transcript,
    _TranscriptEntry,
    _TranscriptRef,
    _TranscriptWrite,
)

from .._sessions import Sessions, UnknownId
from .._store import StrPath
from .._threads import run_blocking, run_mutation
from ..errors import CorruptError, NotFoundError
from . import _copying, _pruning
from ._sqlite import Database
from ._thread import Entry, Held, Key, Thread, Write, pointers, time_of
from ._values import Serializer, picklable

_T = TypeVar("_T")


class JournalSaver(BaseCheckpointSaver[str]):
    """Keeps each thread in a session below `base`, which defaults to that of the `journal` command.

    It serves sync and async graphs, in any number of threads and processes. What a call stores is
    durable when it returns. A call raises `LockedError` if another process keeps the thread for more
    than `wait` seconds, and `CorruptError` if the thread's session is damaged.
    """

    def __init__(
        self,
        base: StrPath | None = None,
        *,
        serde: SerializerProtocol | None = None,
        wait: float = 60.0,
    ) -> None:
        super().__init__(serde=serde)
        self._wait = wait
        self._serializer = Serializer(self.serde)
        self._sessions = self._new_sessions(base)

    def __getstate__(self) -> dict[str, Any]:
        own = {
            "serde": picklable(self.serde),
            "_serializer": None,
            "_sessions": self._sessions.base,
        }
        return vars(self) | own

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._serializer = Serializer(self.serde)
        self._sessions = self._new_sessions(state["_sessions"])

    def __copy__(self) -> Self:
        # `with_allowlist` makes a copy, which shares the cache. Only a pickled one starts afresh.
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        return copy

    def _new_sessions(self, base: StrPath | None) -> Sessions[Thread]:
        return Sessions(base, "langgraph", partial(Thread, self._serializer), self._wait)

    def _threads(self) -> Sessions[Thread]:
        """The sessions, for `serde` as it is now: `with_allowlist` changes that in a copy of this."""
        if self._serializer.serde is not self.serde:
            before, self._serializer = self._serializer, Serializer(self.serde)
            if not self._serializer.can_share_with(before):
                self._sessions = self._new_sessions(self._sessions.base)
        return self._sessions

    def session_name(self, thread_id: str) -> str:
        """The name by which the `journal` command and a `Store` know a thread."""
        return self._threads().name(str(thread_id))

    def close(self) -> None:
        """Frees the cache and any lock at once. Nothing is lost without it, and the saver still works."""
        self._threads().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await run_mutation(self.close)

    def get_next_version(self, current: str | None, channel: None) -> str:
        # These sort with the stock savers' versions. Theirs have a random part too, because they
        # find a value by its version. Here each checkpoint names its own values.
        return f"{int(str(current or 0).partition('.')[0]) + 1:032}"

    # Reading

    def _read(self, thread_id: object, read: Callable[[Thread], _T]) -> _T:
        try:
            with self._threads().read(str(thread_id)) as session:
                return read(session.state)
        except NotFoundError:
            # A blob is gone. Another process may just have pruned or deleted the thread.
            with self._threads().read(str(thread_id)) as session:
                return read(session.state)

    def _load(self, thread: Thread, held: Held) -> Any:
        if isinstance(held, int):
            return thread.values.load(held, self._serializer)
        return _TranscriptRef(*held)

    def _tuple(self, thread: Thread, thread_id: object, key: Key) -> CheckpointTuple | None:
        namespace, id = key
        thread.check_checkpoint(key)
        if not (entry := thread.entry(namespace, id)):
            return None
        checkpoint = self._load(thread, entry["checkpoint"])
        checkpoint["id"] = id
        checkpoint["channel_values"] = {
            channel: self._load(thread, held) for channel, held in entry["channels"]
        }
        return CheckpointTuple(
            _config(thread_id, namespace, id),
            checkpoint,
            self._metadata(thread, entry),
            _config(thread_id, namespace, entry["parent"]) if entry["parent"] else None,
            [(it.task_id, it.channel, self._load(thread, it.value)) for it in thread.writes(key)],
        )

    def _metadata(self, thread: Thread, entry: Entry | None) -> CheckpointMetadata:
        metadata: CheckpointMetadata = self._load(thread, entry["metadata"]) if entry else {}
        if entry and "step" in entry:
            metadata["step"] = entry["step"]
        return metadata

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """The checkpoint that `config` names, or else the newest of its thread and namespace."""
        thread_id, namespace, id = _place(config)

        def read(thread: Thread) -> CheckpointTuple | None:
            return self._tuple(thread, thread_id, (namespace, id or thread.latest(namespace) or ""))

        found = self._read(thread_id, read)
        return found._replace(config=config) if found and id else found

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """The checkpoints that match, newest first. Each is loaded only when it is reached."""
        wanted = config["configurable"] if config else {}
        thread_ids = [wanted["thread_id"]] if config else self._threads().ids()
        only, end = wanted.get("checkpoint_id"), get_checkpoint_id(before) if before else None
        found = [
            (key, thread_id)
            for thread_id in thread_ids
            for key in self._read(thread_id, lambda it: it.checkpoints(wanted.get("checkpoint_ns")))
            if (not only or key[1] == only) and (not end or key[1] < end)
        ]

        def read(thread_id: object, key: Key, thread: Thread) -> CheckpointTuple | None:
            if filter:
                metadata = self._metadata(thread, thread.entry(*key))
                if any(metadata.get(name) != value for name, value in filter.items()):
                    return None
            return self._tuple(thread, thread_id, key)

        count = 0
        for key, thread_id in sorted(found, key=lambda it: it[0][1], reverse=True):
            if limit is not None and count >= limit:
                return
            if checkpoint := self._read(thread_id, partial(read, thread_id, key)):
                count += 1
                yield checkpoint

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        """What each `DeltaChannel` is rebuilt from. It outlives a `prune` of the ancestors."""
        thread_id, namespace, id = _place(config)

        def read(thread: Thread) -> dict[str, DeltaChannelHistory]:
            loaded: dict[str, DeltaChannelHistory] = {}
            key = namespace, id or thread.latest(namespace) or ""
            if not (id and thread.entry(*key)):
                thread.check_checkpoint(key)
            for channel, (seed, writes, _) in thread.histories(key, channels).items():
                values = [(task, channel, self._load(thread, value)) for task, value in writes]
                loaded[channel] = {"writes": values}
                if seed is not None:
                    loaded[channel]["seed"] = self._load(thread, seed)
            return loaded

        return self._read(thread_id, read)

    def get_transcript(self, *, config: RunnableConfig, ref: _TranscriptRef) -> _Transcript:
        """A `TranscriptChannel`'s entries. It raises `ValueError` for a head past those stored."""
        thread_id, namespace, _ = _place(config)

        def read(thread: Thread) -> _Transcript:
            transcripts = thread.transcripts(namespace)
            entries = [
                _TranscriptEntry(seq, message_id, self._load(thread, value)[0])
                for seq, message_id, value in transcripts.resolve(ref)
            ]
            own = transcripts.get(ref.transcript_id)
            goes_on = own is not None and bool(own.entries) and own.last_seq > ref.head
            return _Transcript(ref.transcript_id, entries, goes_on)

        return self._read(thread_id, read)

    # Writing

    @contextmanager
    def _write(self, thread_id: object) -> Iterator[Thread]:
        """Commits what the block stages, as one batch."""
        with self._threads().write(str(thread_id)) as session:
            try:
                yield session.state
                session.state.native.commit(session.cursor)
            except BaseException:
                # The state knows of values that the disk may never get.
                session.forget()
                raise

    def _store(self, thread: Thread, value: Any) -> int:
        return thread.values.store(value, self._serializer)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        """Stores a checkpoint. Each value is stored as it is now, whatever its version says."""
        thread_id, namespace, parent = _place(config)
        metadata = get_checkpoint_metadata(config, metadata)
        with self._write(thread_id) as thread:
            self._stage(thread, namespace, parent, checkpoint, metadata, new_versions)
        return _config(thread_id, namespace, checkpoint["id"])

    def _stage(
        self,
        thread: Thread,
        namespace: str,
        parent_id: str | None,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        changed: Mapping[str, object],
        time: int | None = None,
    ) -> None:
        store = partial(self._store, thread)
        parent = thread.entry(namespace, parent_id)
        inherited = parent["channels"] if parent else []
        earlier = thread.entry(namespace, checkpoint["id"])
        channels: dict[str, Held] = {}
        transcript_writes = {}
        for channel, value in checkpoint["channel_values"].items():
            if isinstance(value, _TranscriptRef):
                value = _TranscriptWrite(value.transcript_id, value.head, value.head)
            if isinstance(value, _TranscriptWrite):
                transcript_writes[channel] = value
                channels[channel] = [value.transcript_id, value.head]
            else:
                channels[channel] = store(value)
        if transcript_writes and earlier:
            stored = pointers(earlier["channels"])
            thread.transcripts(namespace).check_replay(transcript_writes, stored)
        elif transcript_writes:
            thread.transcripts(namespace).add(
                transcript_writes, changed, pointers(inherited), store, time
            )
        # A value that is left out, though its version has not changed, is still the channel's.
        left_out = [it for it in inherited if it[0] not in channels and it[0] not in changed]
        if parent and left_out:
            before = thread.fields(parent)["channel_versions"]
            for channel, held in left_out:
                version = checkpoint["channel_versions"].get(channel)
                if version is not None and version == before.get(channel):
                    channels[channel] = held
        step = metadata.get("step")
        entry: Entry = {
            "parent": parent_id,
            "channels": [*channels.items()],
            "checkpoint": store({**checkpoint, "id": None, "channel_values": None}),
            "metadata": store({**metadata, "step": None} if type(step) is int else metadata),
        }
        if type(step) is int:
            entry["step"] = step
        if earlier and "history" in earlier and earlier["parent"] == parent_id:
            entry["history"] = earlier["history"]
        elif parent_id and not parent and metadata.get("source") == "fork":
            # A copy of a checkpoint has the same parent, which may be deleted. Anything else that
            # was started from that parent found nothing.
            entry["history"] = thread.history_before((namespace, parent_id))
        thread.add_checkpoint((namespace, checkpoint["id"]), entry, time)

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        """Stores a task's writes. The first of each stands, but the last error or interrupt does."""
        thread_id, namespace, _ = _place(config)
        with self._write(thread_id) as thread:
            staged = [
                (task_path, task_id, WRITES_IDX_MAP.get(name, index), name, value)
                for index, (name, value) in enumerate(writes)
            ]
            key = namespace, config["configurable"]["checkpoint_id"]
            self._stage_writes(thread, key, staged)

    def _stage_writes(
        self, thread: Thread, key: Key, writes: Iterable[tuple[Any, ...]], time: int | None = None
    ) -> None:
        stored = [Write._make((*it[:4], self._store(thread, it[4]))) for it in writes]
        thread.add_writes(key, stored, time)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Adds all of one thread to another, all or nothing. The two share nothing afterwards.

        It raises `ValueError` if the two have gone on differently from a checkpoint that both have,
        so that a state of one would change.
        """
        threads, source_id, target_id = (
            self._threads(),
            str(source_thread_id),
            str(target_thread_id),
        )
        if source_id == target_id:
            return
        # A thread of its own, so that no lock on the source is held while the target's is awaited.
        source = threads.read_uncached(source_id)
        if source.exists:
            with self._write(target_id) as target:
                _copying.add_thread(source.state, target)

    def import_sqlite(self, path: StrPath, thread_ids: Iterable[str] | None = None) -> int:
        """Copies threads from the database of a `SqliteSaver`, and returns how many checkpoints.

        The database is only read. This saver needs the `serde` that wrote it. A checkpoint that is
        here already gets only the writes that it lacks, so a second run goes on from the first.
        """
        count = 0
        self._threads()
        with closing(Database(path, self._serializer)) as database:
            for thread_id in database.thread_ids() if thread_ids is None else thread_ids:
                for namespace, parent, checkpoint, metadata, writes in database.rows(
                    str(thread_id)
                ):
                    key, versions = (namespace, checkpoint["id"]), checkpoint["channel_versions"]
                    time = time_of(checkpoint)
                    with self._write(thread_id) as thread:
                        if not thread.entry(*key):
                            self._stage(
                                thread, namespace, parent, checkpoint, metadata, versions, time
                            )
                            count += 1
                        held = {write[1:3] for write in thread.writes(key)}
                        lacking = [write for write in writes if write[1:3] not in held]
                        self._stage_writes(thread, key, lacking, time)
        return count

    # Deleting

    def delete_thread(self, thread_id: str) -> None:
        """Deletes a thread from the disk, even if it is damaged."""
        self._threads().remove(str(thread_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Deletes all but what each thread goes on from or, with `"delete"`, the threads."""
        if strategy not in ("keep_latest", "delete"):
            raise ValueError(f'the strategy must be "keep_latest" or "delete", not {strategy!r}')
        for thread_id in _several(thread_ids):
            if strategy == "delete":
                self.delete_thread(thread_id)
            else:
                self._drop(thread_id, _pruning.all_but_latest)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Deletes the checkpoints whose metadata has one of these `run_id`s. It reads every thread.

        If one is damaged, it deletes from all the others and then raises `CorruptError`.
        """
        runs = set(_several(run_ids))
        damage = None
        for name in self._threads().names() if runs else ():
            try:
                self._drop(UnknownId(name), partial(_pruning.of_runs, runs))
            except CorruptError as error:
                damage = damage or error
        if damage:
            raise damage

    def _drop(self, thread_id: str, choose: Callable[[Thread], set[Key]]) -> None:
        """Replaces a thread by one without the checkpoints that `choose` gives, and their writes."""
        threads = self._threads()
        threads.sweep(thread_id)
        if not self._read(thread_id, choose):
            return
        with threads.write(thread_id, create=False) as session:
            old = session.state
            if dropped := choose(old):
                new = Thread(self._serializer, session.cursor)
                _copying.copy_entries(old, new, _pruning.kept_entries(old, dropped))
                session.forget()
                new.native.replace(session.cursor, old.native)

    # The async forms, which do the same on the loop's executor

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await run_blocking(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        checkpoints = self.list(config, filter=filter, before=before, limit=limit)
        while checkpoint := await run_blocking(lambda: next(checkpoints, None)):
            yield checkpoint

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        read = partial(self.get_delta_channel_history, config=config, channels=channels)
        return await run_blocking(read)

    async def aget_transcript(self, *, config: RunnableConfig, ref: _TranscriptRef) -> _Transcript:
        return await run_blocking(partial(self.get_transcript, config=config, ref=ref))

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await run_mutation(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        await run_mutation(self.put_writes, config, writes, task_id, task_path)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await run_mutation(self.copy_thread, source_thread_id, target_thread_id)

    async def adelete_thread(self, thread_id: str) -> None:
        await run_mutation(self.delete_thread, thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await run_mutation(partial(self.prune, thread_ids, strategy=strategy))

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await run_mutation(self.delete_for_runs, run_ids)


def _place(config: RunnableConfig) -> tuple[Any, str, str | None]:
    """The thread, namespace and checkpoint that `config` names."""
    names = config["configurable"]
    return names["thread_id"], names.get("checkpoint_ns") or "", names.get("checkpoint_id")


def _config(thread_id: object, namespace: str, id: str) -> RunnableConfig:
    return {
        "configurable": {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": id}
    }


def _several(ids: Sequence[str]) -> list[str]:
    # Each letter of one id would name another thread, and that would be deleted.
    if isinstance(ids, str):
        raise TypeError("expected a list of ids, not one id")
    return [str(id) for id in ids]
