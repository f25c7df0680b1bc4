"""One thread's checkpoints and writes. Here a value is only its number."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, NotRequired, TypedDict

from langgraph.checkpoint.base import writes_sort_key
from langgraph.checkpoint.serde.types import _TranscriptRef

from .. import _native
from . import _transcripts
from ._transcripts import Transcripts
from ._values import MODELS, Serializer, Values

_CHECKPOINT = "checkpoint"
_WRITES = "writes"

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


def pointers(held: Iterable[tuple[str, Held | None]]) -> dict[str, _TranscriptRef]:
    """Those of some channels that hold a transcript."""
    return {channel: _TranscriptRef(*it) for channel, it in held if isinstance(it, list)}


class Thread:
    """What is added here is staged. It can be read once it has been committed and taken in."""

    def __init__(self, serializer: Serializer, cursor: _native.Cursor) -> None:
        seals = serializer.cipher is not None
        self.native = _native.Thread(cursor, serializer.serde, seals, MODELS)
        self.values = Values(self.native)
        self._transcripts: dict[str, Transcripts] = {}

    def take_in(self, records: _native.Records) -> None:
        self.native.take_in(records)

    def transcripts(self, namespace: str) -> Transcripts:
        if namespace not in self._transcripts:
            self._transcripts[namespace] = Transcripts(self.native, namespace)
        return self._transcripts[namespace]

    def checkpoints(self, namespace: str | None = None) -> list[Key]:
        """The checkpoints of one namespace or of all, each namespace's oldest first."""
        return list(self._keys(_CHECKPOINT, namespace))

    def with_writes(self) -> list[Key]:
        """A task's writes may be stored before their checkpoint is."""
        return list(self._keys(_WRITES, None))

    def _keys(self, kind: str, only: str | None) -> Iterator[Key]:
        for namespace in self.native.namespaces(kind) if only is None else [only]:
            for id in self.native.keys(kind, namespace):
                yield namespace, id

    def latest(self, namespace: str) -> str | None:
        return self.native.last_key(_CHECKPOINT, namespace)

    def entry(self, namespace: str, id: str | None) -> Entry | None:
        entries: list[Entry] = self.native.entries(_CHECKPOINT, namespace, id) if id else []
        return entries[-1] if entries else None

    def add_checkpoint(self, key: Key, entry: Entry) -> None:
        self.native.add(_CHECKPOINT, *key, entry)

    def writes(self, key: Key) -> list[Write]:
        """A checkpoint's pending writes, in the order in which LangGraph applies them."""
        writes: dict[tuple[str, int], Write] = {}
        for task_path, task_id, stored in self.native.entries(_WRITES, *key):
            for position, channel, value in stored:
                if position < 0 or (task_id, position) not in writes:
                    writes[task_id, position] = Write(task_path, task_id, position, channel, value)
        return sorted(writes.values(), key=lambda write: writes_sort_key(*write[:3]))

    def add_writes(self, key: Key, writes: Iterable[Write]) -> None:
        by_task: dict[tuple[str, str], list[Any]] = {}
        for write in writes:
            by_task.setdefault(write[:2], []).append(write[2:])
        for task, stored in by_task.items():
            self.native.add(_WRITES, *key, [*task, stored])

    def histories(self, key: Key, channels: Collection[str]) -> dict[str, History]:
        """For each channel: its value at the nearest ancestor that has one, and the writes since."""
        namespace, id = key
        newest_first: dict[str, list[tuple[str, int]]] = {channel: [] for channel in channels}
        seeds: dict[str, Held | None] = {}
        entry, passed = self.entry(namespace, id), {id}
        while entry and len(seeds) < len(newest_first):
            for channel, seed, writes in entry.get("history", ()):
                if channel in newest_first and channel not in seeds:
                    newest_first[channel] += reversed(writes)
                    seeds[channel] = seed
            parent = entry["parent"]
            if not parent or parent in passed or not (entry := self.entry(namespace, parent)):
                break
            passed.add(parent)
            for write in reversed(self.writes((namespace, parent))):
                if write.channel in newest_first and write.channel not in seeds:
                    newest_first[write.channel].append((write.task_id, write.value))
            for channel, held in entry["channels"]:
                if channel in newest_first:
                    seeds.setdefault(channel, held)
        return {name: History(seeds.get(name), it[::-1]) for name, it in newest_first.items()}

    def history_before(self, parent: Key) -> list[_ChannelHistory]:
        """What a deleted checkpoint left to its children, which is the same for each of them."""
        found: dict[str, _ChannelHistory] = {}
        for key in self.checkpoints(parent[0]):
            if (entry := self.entry(*key)) and entry["parent"] == parent[1]:
                found.update((history[0], history) for history in entry.get("history", ()))
        return list(found.values())

    def copy_from(
        self, source: "Thread", dropped: Collection[Key], delta_channels: Mapping[str, set[str]]
    ) -> None:
        """Stages all of `source` but the `dropped` checkpoints, and what only they need.

        A checkpoint that loses its parent takes along the history of the `delta_channels` of its
        namespace, so its state stays as it was.
        """

        def copy(held: Any) -> Any:
            return self.native.copy(source.native, held) if isinstance(held, int) else held

        kept = {*source.checkpoints(), *source.with_writes()}.difference(dropped)
        entries = {key: source._entry_without(key, dropped, delta_channels) for key in kept}
        reached: dict[str, list[_TranscriptRef]] = {}
        for (namespace, _), entry in entries.items():
            if entry:
                seeds = [(channel, seed) for channel, seed, _ in entry.get("history", ())]
                for held in entry["channels"], seeds:
                    reached.setdefault(namespace, []).extend(pointers(held).values())
        for namespace, heads in reached.items():
            for id, addition in source.transcripts(namespace).reached_by(heads).items():
                addition["entries"] = [[*it[:2], copy(it[2])] for it in addition["entries"]]
                self.native.add(_transcripts.KIND, namespace, id, addition)
        # In the order of their ids, which is that of time, so that the conversation is in order.
        for key in sorted(kept, key=lambda key: key[::-1]):
            if entry := entries[key]:
                if "history" in entry:
                    entry["history"] = [
                        (channel, copy(seed), [(task, copy(value)) for task, value in writes])
                        for channel, seed, writes in entry["history"]
                    ]
                entry["channels"] = [(channel, copy(held)) for channel, held in entry["channels"]]
                entry["checkpoint"] = copy(entry["checkpoint"])
                entry["metadata"] = copy(entry["metadata"])
                self.add_checkpoint(key, entry)
            self.add_writes(key, [it._replace(value=copy(it.value)) for it in source.writes(key)])

    def _entry_without(
        self, key: Key, dropped: Collection[Key], delta_channels: Mapping[str, set[str]]
    ) -> Entry | None:
        """What a checkpoint's entry must be once the `dropped` ones are gone."""
        namespace = key[0]
        entry = self.entry(*key)
        if entry and (namespace, entry["parent"]) in dropped:
            rebuilt = delta_channels.get(namespace, set()).difference(dict(entry["channels"]))
            histories = self.histories(key, sorted(rebuilt))
            entry["history"] = [(channel, *history) for channel, history in histories.items()]
        return entry
