"""LangGraph's interface for a checkpointer, over a session for each thread."""

import builtins
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.types import _Transcript, _TranscriptEntry, _TranscriptRef

from .. import _native
from .._background import run_job
from .._sessions import Sessions
from .._store import StrPath
from .._threads import is_in_trio, run_blocking, run_mutation, run_scan
from ..errors import CorruptError, LockedError
from ..results import ThreadInfo
from . import _calls
from ._batches import Change, batch_for
from ._calls import UnknownId
from ._checkpoints import with_step
from ._importing import Source
from ._serializer import Serializer, picklable
from ._sqlite import SqliteSource


class JournalSaver(BaseCheckpointSaver[str]):
    """Keeps each thread in a session. `base` is a directory or a `postgresql://` URL, as for `Store`.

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
        self._sessions = Sessions(base, wait)
        self._use(Serializer(self.serde))

    def __getstate__(self) -> dict[str, Any]:
        native = dict.fromkeys(["_serializer", "_saver", "_saver_at_hand"])
        return vars(self) | native | {"serde": picklable(self.serde)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._use(Serializer(self.serde))

    def __copy__(self) -> Self:
        # `with_allowlist` makes a copy, which shares the cache. Only a pickled one starts afresh.
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        return copy

    def _native_saver(self) -> _native.Saver:
        """The saver for `serde` as it is now: `with_allowlist` changes that in a copy of this."""
        if self._serializer.serde is not self.serde:
            serializer = Serializer(self.serde)
            if not serializer.can_share_with(self._serializer):
                self._sessions = Sessions(self._sessions.address, self._sessions.wait)
            self._use(serializer)
        return self._saver

    def _use(self, serializer: Serializer) -> None:
        self._saver = _native.Saver(self._sessions.native, serializer)
        self._saver_at_hand = _native.Saver(self._sessions.native.at_hand(), serializer)
        # This comes last, so that no other thread finds the new serializer with the old savers.
        self._serializer = serializer

    def session_name(self, thread_id: str) -> str:
        """The name by which the `journal` command and a `Store` know a thread."""
        return _native.Saver.name(_calls.native_thread(thread_id))

    def close(self) -> None:
        """Frees the cache at once. Nothing is lost without it, and the saver still works."""
        self._sessions.native.close(None)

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

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """The checkpoint that `config` names, or else the newest of its thread and namespace."""
        return _calls.get_tuple(self._native_saver(), config)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """The checkpoints that match, newest first. Each is loaded only when it is reached."""
        if config:
            wanted = config["configurable"]
            yield from _calls.list_checkpoints(
                self._native_saver(), [wanted["thread_id"]], wanted, filter, before, limit
            )
            return
        with self._scanning() as saver:
            thread_ids = [_calls.thread_id_of(*thread) for thread in saver.threads()]
            yield from _calls.list_checkpoints(saver, thread_ids, {}, filter, before, limit)

    def threads(
        self,
        *,
        filter: Mapping[str, Any] | None = None,
        before: ThreadInfo | None = None,
        limit: int | None = None,
    ) -> builtins.list[ThreadInfo]:
        """The threads, the most recently active first. A damaged one may be logged and left out.

        Args:
            filter: Values that the metadata of a thread's newest checkpoint must have.
            before: The last thread of the page before.
            limit: The most threads to give.
        """
        accepts = partial(_calls.matches, filter) if filter else None
        end = (
            (before["last_activity"], _calls.native_thread(before["thread_id"])) if before else None
        )
        if limit is not None and limit < 0:
            raise ValueError(f"the limit must be 0 or more, not {limit}")
        with self._scanning() as saver:
            rows = saver.recent_threads(accepts, _calls.required_items(filter or {}), end, limit)
        return [
            {
                "thread_id": _calls.thread_id_of(*thread),
                "last_activity": time,
                "title": title,
                "metadata": dict(with_step(metadata, step)),
            }
            for thread, time, title, metadata, step in rows
        ]

    @contextmanager
    def _scanning(self) -> Iterator[_native.Saver]:
        """A saver for going through all threads, which leaves the cached ones in their cache."""
        self._native_saver()
        sessions = self._sessions.native.for_scan()
        try:
            yield _native.Saver(sessions, self._serializer)
        finally:
            sessions.drop_states()

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        """What each `DeltaChannel` is rebuilt from. It outlives a `prune` of the ancestors."""
        return _calls.get_histories(self._native_saver(), config, channels)

    def get_transcript(self, *, config: RunnableConfig, ref: _TranscriptRef) -> _Transcript:
        """A `TranscriptChannel`'s entries. It raises `ValueError` for a head past those stored."""
        thread_id, namespace, _ = _calls.place_of(config)
        stored, goes_on = self._native_saver().transcript(
            _calls.native_thread(thread_id), namespace, *ref
        )
        entries = [_TranscriptEntry(seq, message_id, value) for seq, message_id, [value] in stored]
        return _Transcript(ref.transcript_id, entries, goes_on)

    # Writing

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        """Stores a checkpoint. Each value is stored as it is now, whatever its version says."""
        thread, new, stored = _calls.put_arguments(config, checkpoint, metadata, new_versions)
        self._sessions.write(self._native_saver().put, thread, new)
        return stored

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        """Stores a task's writes. The first of each stands, but the last error or interrupt does."""
        arguments = _calls.write_arguments(config, writes, task_id, task_path)
        self._sessions.write(self._native_saver().put_writes, *arguments)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Adds all of one thread to another, all or nothing. The two share nothing afterwards.

        It raises `ValueError` if the two have gone on differently from a checkpoint that both have,
        so that a state of one would change.
        """
        source, target = (
            _calls.native_thread(source_thread_id),
            _calls.native_thread(target_thread_id),
        )
        self._sessions.write(self._native_saver().copy_thread, source, target)

    def import_sqlite(self, path: StrPath, thread_ids: Iterable[str] | None = None) -> int:
        """Copies threads from the database of a `SqliteSaver`, and returns how many checkpoints.

        The database is only read. This saver needs the `serde` that wrote it. A checkpoint that is
        here already gets only the writes that it lacks, so a second run goes on from the first.
        """
        return self._import(partial(SqliteSource, path), thread_ids)

    def import_postgres(self, conninfo: str, thread_ids: Iterable[str] | None = None) -> int:
        """Copies threads from the tables of a `PostgresSaver`, as `import_sqlite` does.

        `conninfo` is the connection string that it was given. This needs the package `psycopg`.
        """
        from ._postgres import PostgresSource

        return self._import(partial(PostgresSource, conninfo), thread_ids)

    def _import(
        self, connect: Callable[[Serializer], Source], thread_ids: Iterable[str] | None
    ) -> int:
        saver, count = self._native_saver(), 0
        chosen = None if thread_ids is None else _calls.list_of_ids(thread_ids)
        with closing(connect(self._serializer)) as database:
            for thread_id in database.thread_ids() if chosen is None else chosen:
                thread = _calls.native_thread(thread_id)
                for new, writes in database.rows(str(thread_id)):
                    count += self._sessions.write(saver.import_checkpoint, thread, new, writes)
        return count

    # Deleting

    def delete_thread(self, thread_id: str) -> None:
        """Deletes a thread from the disk, even if it is damaged."""
        self._sessions.write(self._native_saver().delete_thread, _calls.native_thread(thread_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Deletes all but what each thread goes on from or, with `"delete"`, the threads."""
        delete = self._deletion(strategy)
        for thread_id in _calls.list_of_ids(thread_ids):
            delete(thread_id)

    def _deletion(self, strategy: str) -> Callable[[str], None]:
        if strategy == "delete":
            return self.delete_thread
        if strategy == "keep_latest":
            return lambda id: self._sessions.write(
                self._native_saver().prune, _calls.native_thread(id)
            )
        raise ValueError(f'the strategy must be "keep_latest" or "delete", not {strategy!r}')

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Deletes the checkpoints whose metadata has one of these `run_id`s. It reads every thread.

        If one is damaged, it deletes from all the others and then raises `CorruptError`.
        """
        runs = set(_calls.list_of_ids(run_ids))
        threads, damage = self._threads_of_runs(runs)
        for thread in threads:
            self._sessions.write(self._native_saver().delete_runs, thread, runs)
        if damage:
            raise damage

    def _threads_of_runs(
        self, runs: set[str]
    ) -> tuple[Sequence[tuple[str, bool]], CorruptError | None]:
        """The threads that have one of the runs, and the error of the first that is damaged."""
        threads, damage = [], None
        with self._scanning() as saver:
            for name in saver.sessions() if runs else ():
                try:
                    if saver.has_runs(thread := _calls.native_thread(UnknownId(name)), runs):
                        threads.append(thread)
                except CorruptError as error:
                    damage = damage or error
        return threads, damage

    # The async forms. Those of every turn first try a shortcut, which makes and reads the objects on the
    # loop, and leaves only the disk or the server to a thread without the GIL. If the thread is in use,
    # large or encrypted, or has moved on, they make the plain call on another thread.

    def _has_shortcut(self, method: str) -> bool:
        """A subclass's own method must not be bypassed."""
        return getattr(type(self), method) is getattr(JournalSaver, method) and not is_in_trio()

    async def _refresh(self, config: RunnableConfig) -> bool:
        return await run_job(
            partial(
                self._native_saver().start_refresh, _calls.native_thread(_calls.place_of(config)[0])
            ),
            must_end=False,
        )

    async def _write_in_batch(
        self,
        thread: tuple[str, bool],
        change: Change,
        put: Callable[[], object],
        *,
        is_checkpoint: bool,
    ) -> None:
        batch = batch_for(self._native_saver(), thread, is_checkpoint=is_checkpoint)
        batch.changes[put] = change
        try:
            await self._sessions.awrite(thread[0], put, shortcut=batch.store)
        finally:
            # A call that is canceled before its batch has begun stores nothing.
            del batch.changes[put]

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        if self._has_shortcut("get_tuple"):
            with suppress(LockedError):
                return (
                    _calls.get_tuple(self._saver_at_hand, config)
                    if await self._refresh(config)
                    else None
                )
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
        run = run_blocking if config else run_scan
        while checkpoint := await run(lambda: next(checkpoints, None)):
            yield checkpoint

    async def athreads(
        self,
        *,
        filter: Mapping[str, Any] | None = None,
        before: ThreadInfo | None = None,
        limit: int | None = None,
    ) -> builtins.list[ThreadInfo]:
        """`threads`, off the event loop."""
        return await run_blocking(partial(self.threads, filter=filter, before=before, limit=limit))

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        if self._has_shortcut("get_delta_channel_history"):
            with suppress(LockedError):
                await self._refresh(config)
                return _calls.get_histories(self._saver_at_hand, config, channels)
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
        thread, new, stored = _calls.put_arguments(config, checkpoint, metadata, new_versions)
        put = partial(self.put, config, checkpoint, metadata, new_versions)
        if not self._has_shortcut("put"):
            return await self._sessions.awrite(thread[0], put)
        await self._write_in_batch(thread, (new,), put, is_checkpoint=True)
        return stored

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        thread, *change = _calls.write_arguments(config, writes, task_id, task_path)
        put = partial(self.put_writes, config, writes, task_id, task_path)
        if not self._has_shortcut("put_writes"):
            return await self._sessions.awrite(thread[0], put)
        await self._write_in_batch(thread, (*change,), put, is_checkpoint=False)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        copy = partial(self.copy_thread, source_thread_id, target_thread_id)
        await self._sessions.awrite(str(target_thread_id), copy)

    async def adelete_thread(self, thread_id: str) -> None:
        await self._sessions.awrite(str(thread_id), self.delete_thread, thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        delete = self._deletion(strategy)
        for thread_id in _calls.list_of_ids(thread_ids):
            await self._sessions.awrite(thread_id, delete, thread_id)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        runs = set(_calls.list_of_ids(run_ids))
        threads, damage = await run_scan(self._threads_of_runs, runs)
        for thread in threads:
            await self._sessions.awrite(thread, self._native_saver().delete_runs, thread, runs)
        if damage:
            raise damage
