"""One thread's checkpoints and writes. Here a value is only its number."""

from bisect import bisect
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple, NotRequired, TypedDict

from langgraph.checkpoint.base import writes_sort_key
from langgraph.checkpoint.serde.types import _TranscriptRef

from .. import _native
from ._transcripts import Transcripts
from ._values import MODELS, Serializer, Values

CHECKPOINT = "checkpoint"
WRITES = "writes"

Held = int | list[Any]
"""What a channel holds: a value's number, or a transcript's id and head."""

Key = tuple[str, str]
"""A checkpoint's namespace and id."""

_ChannelHistory = tuple[str, Held | None, list[tuple[str, int]]]


class Entry(TypedDict):
    """A checkpoint as it is stored. A record sorts its keys, so what has an order is in lists."""

    parent: str | None
    checkpoint: int
    """All of the checkpoint but its id and its channels' values."""
    metadata: int
    step: NotRequired[int]
    """The metadata's, without which most checkpoints have the same metadata."""
    channels: list[tuple[str, Held]]
    history: NotRequired[list[_ChannelHistory]]
    """In place of ancestors that were deleted: for each `DeltaChannel`, its `History`."""


class Write(NamedTuple):
    task_path: str
    task_id: str
    position: int
    """Negative for an error, an interrupt and the like, which take the place of an earlier one."""
    channel: str
    value: int


class History(NamedTuple):
    """What a `DeltaChannel` is rebuilt from."""

    seed: Held | None
    writes: list[tuple[str, int]]
    """Each write since the seed, oldest first: its task, and its value."""
    after_seed: str | None
    """The id of the first checkpoint without the seed, if the one that has it is still stored."""


def time_of(checkpoint: Mapping[str, Any]) -> int | None:
    """When a checkpoint says that it was made, in microseconds since the Unix epoch."""
    try:
        return round(datetime.fromisoformat(checkpoint["ts"]).timestamp() * 1e6)
    except (KeyError, TypeError, ValueError):
        return None


def is_subgraph_run(namespace: str) -> bool:
    """Whether a namespace belongs to one task, whose id comes after a colon. That of a subgraph with
    `checkpointer=True` has no such id, and lasts as long as the thread."""
    return ":" in namespace


def pointers(held: Iterable[tuple[str, Held | None]]) -> dict[str, _TranscriptRef]:
    """Those of some channels that hold a transcript."""
    return {channel: _TranscriptRef(*it) for channel, it in held if isinstance(it, list)}


class Thread:
    """What is added here is staged. It can be read once it has been committed and taken in."""

    def __init__(self, serializer: Serializer, cursor: _native.Cursor) -> None:
        seals = serializer.cipher is not None
        self.native = _native.Thread(cursor, serializer.serde, seals, MODELS)
        self.values = Values(self.native)
        self._serializer = serializer
        self._transcripts: dict[str, Transcripts] = {}

    @property
    def extra_bytes(self) -> int:
        return self.native.extra_bytes

    def take_in(self, records: _native.Records) -> None:
        self.native.take_in(records)

    def transcripts(self, namespace: str) -> Transcripts:
        if namespace not in self._transcripts:
            self._transcripts[namespace] = Transcripts(self.native, namespace)
        return self._transcripts[namespace]

    def checkpoints(self, namespace: str | None = None) -> list[Key]:
        """The checkpoints of one namespace or of all, each namespace's oldest first."""
        return list(self._keys(CHECKPOINT, namespace))

    def all_keys(self) -> set[Key]:
        """The checkpoints, and those of which only writes are stored so far."""
        return {*self._keys(CHECKPOINT, None), *self._keys(WRITES, None)}

    def _keys(self, kind: str, only: str | None) -> Iterator[Key]:
        for namespace in self.native.namespaces(kind) if only is None else [only]:
            for id in self.native.keys(kind, namespace):
                yield namespace, id

    def latest(self, namespace: str) -> str | None:
        return self.native.last_key(CHECKPOINT, namespace)

    def entry(self, namespace: str, id: str | None) -> Entry | None:
        entries: list[Entry] = self.native.entries(CHECKPOINT, namespace, id) if id else []
        return entries[-1] if entries else None

    def fields(self, entry: Entry) -> dict[str, Any]:
        """A checkpoint's own fields, such as `ts` and `channel_versions`."""
        fields: dict[str, Any] = self.values.load(entry["checkpoint"], self._serializer)
        return fields

    def metadata(self, entry: Entry) -> dict[str, Any]:
        """A checkpoint's metadata, less its `step`."""
        metadata: dict[str, Any] = self.values.load(entry["metadata"], self._serializer)
        return metadata

    def children(self, key: Key) -> Iterator[tuple[str, Entry]]:
        """The id and the entry of each checkpoint that goes on from this one."""
        ids = self.native.keys(CHECKPOINT, key[0])
        # A child is newer than its parent, and most often is the next checkpoint.
        for id in ids[bisect(ids, key[1]) :]:
            if (entry := self.entry(key[0], id)) and entry["parent"] == key[1]:
                yield id, entry

    def add_checkpoint(self, key: Key, entry: Entry, time: int | None) -> None:
        self.native.add(CHECKPOINT, *key, entry, time)

    def writes(self, key: Key) -> list[Write]:
        """A checkpoint's pending writes, in the order in which LangGraph applies them."""
        writes: dict[tuple[str, int], Write] = {}
        for task_path, task_id, stored in self.native.entries(WRITES, *key):
            for position, channel, value in stored:
                if position < 0 or (task_id, position) not in writes:
                    writes[task_id, position] = Write(task_path, task_id, position, channel, value)
        return sorted(writes.values(), key=lambda write: writes_sort_key(*write[:3]))

    def add_writes(self, key: Key, writes: Iterable[Write], time: int | None) -> None:
        by_task: dict[tuple[str, str], list[Any]] = {}
        for write in writes:
            by_task.setdefault(write[:2], []).append(write[2:])
        for task, stored in by_task.items():
            self.native.add(WRITES, *key, [*task, stored], time)

    def histories(self, key: Key, channels: Collection[str]) -> dict[str, History]:
        """For each channel: its value at the nearest ancestor that has one, and the writes since."""
        namespace, id = key
        newest_first: dict[str, list[tuple[str, int]]] = {channel: [] for channel in channels}
        seeds: dict[str, Held | None] = {}
        after_seed: dict[str, str] = {}
        entry, passed = self.entry(namespace, id), {id}
        while entry:
            for channel, seed, writes in entry.get("history", ()):
                if channel in newest_first and channel not in seeds:
                    newest_first[channel] += reversed(writes)
                    seeds[channel] = seed
            parent = entry["parent"]
            if len(seeds) == len(newest_first) or not parent or parent in passed:
                break
            self.check_parent((namespace, id), entry)
            if not (entry := self.entry(namespace, parent)):
                break
            passed.add(parent)
            for write in reversed(self.writes((namespace, parent))):
                if write.channel in newest_first and write.channel not in seeds:
                    newest_first[write.channel].append((write.task_id, write.value))
            for channel, held in entry["channels"]:
                if channel in newest_first and channel not in seeds:
                    seeds[channel], after_seed[channel] = held, id
            id = parent
        return {
            name: History(seeds.get(name), writes[::-1], after_seed.get(name))
            for name, writes in newest_first.items()
        }

    def history_before(self, parent: Key) -> list[_ChannelHistory]:
        """What a deleted checkpoint left to its children, which is the same for each of them."""
        found = {it[0]: it for _, entry in self.children(parent) for it in entry.get("history", ())}
        return list(found.values())

    # A salvage does not say what the records were that it lost. So these raise `CorruptError` if any
    # was lost where one that they need could have been.

    def check_checkpoint(self, key: Key) -> None:
        """Checks that a checkpoint has all its writes and, if it has no child, that none was lost.

        An empty id stands for the newest checkpoint of a namespace that has none.
        """
        if self.native.has_losses and (key[1] or not is_subgraph_run(key[0])):
            child = next((id for id, _ in self.children(key)), None)
            self._check_until(key, child)

    def check_parent(self, key: Key, entry: Entry) -> None:
        """Checks that the parent of a checkpoint is there, with the writes that led from it."""
        if self.native.has_losses and entry["parent"]:
            parent = key[0], entry["parent"]
            if "history" not in entry or self.entry(*parent):
                self._check_until(parent, key[1])

    def _check_until(self, key: Key, child: str | None) -> None:
        entry = self.entry(*key)
        self.native.check_losses(
            self.native.offset(CHECKPOINT, *key),
            time_of(self.fields(entry)) if entry else None,
            self.native.offset(CHECKPOINT, key[0], child) if child else None,
        )
