"""Copying checkpoints from one thread into another, without making objects of their values."""

from collections.abc import Mapping
from typing import Any

from langgraph.checkpoint.serde.types import _TranscriptRef

from . import _transcripts
from ._thread import CHECKPOINT, WRITES, Entry, Key, Thread, Write, pointers


def add_thread(source: Thread, target: Thread) -> None:
    """Stages all of `source` in `target`, as of now. It raises `ValueError` if a state would change."""
    entries = {key: source.entry(*key) for key in source.all_keys()}
    for key, entry in entries.items():
        if entry:
            source.check_parent(key, entry)
    copier = _Copier(source, target, keeps_times=False)
    if existing := target.all_keys():
        for key in sorted(existing.intersection(entries)):
            copier.check_agreement(key)
        _check_parents_stay_absent(source, target)
        _check_parents_stay_absent(target, source)
    copier.copy(entries)


def copy_entries(source: Thread, target: Thread, entries: Mapping[Key, Entry | None]) -> None:
    """Stages these entries of `source` with their writes and transcripts, each with its own time."""
    _Copier(source, target, keeps_times=True).copy(entries)


def _diverged(what: str) -> ValueError:
    return ValueError(
        f"the two threads have gone on differently from {what}, so a copy would change a state; "
        "delete the target first, or copy to a new thread"
    )


def _check_parents_stay_absent(thread: Thread, other: Thread) -> None:
    """A run that was started from a deleted checkpoint began with an empty state."""
    for namespace, id in thread.checkpoints():
        if (entry := thread.entry(namespace, id)) and "history" not in entry:
            parent = namespace, entry["parent"]
            if not thread.entry(*parent) and other.entry(*parent):
                raise _diverged(f"checkpoint {entry['parent']}")


class _Copier:
    def __init__(self, source: Thread, target: Thread, *, keeps_times: bool) -> None:
        self._source = source
        self._target = target
        self._keeps_times = keeps_times

    def _value(self, held: Any) -> Any:
        """What stands for a value in the target. One that is there already keeps its number."""
        is_number = isinstance(held, int)
        return self._target.native.copy(self._source.native, held) if is_number else held

    def _channels(self, entry: Entry) -> list[tuple[str, Any]]:
        return [(channel, self._value(held)) for channel, held in entry["channels"]]

    def _writes(self, key: Key) -> list[Write]:
        return [it._replace(value=self._value(it.value)) for it in self._source.writes(key)]

    def _time(self, kind: str, key: Key) -> int | None:
        return self._source.native.time(kind, *key) if self._keeps_times else None

    def check_agreement(self, key: Key) -> None:
        """Checks a checkpoint that both threads have. Its values and writes are part of the state of
        every child that has a `DeltaChannel`."""
        source, target = self._source, self._target
        copied, existing = source.entry(*key), target.entry(*key)
        if copied and existing and dict(self._channels(copied)) != dict(existing["channels"]):
            raise _diverged(f"checkpoint {key[1]}")
        # Errors and interrupts are no part of a child's state.
        copied_writes = {it for it in self._writes(key) if it.position >= 0}
        existing_writes = {it for it in target.writes(key) if it.position >= 0}
        if copied_writes != existing_writes and (
            existing_writes - copied_writes
            or any(not source.entry(key[0], id) for id, _ in target.children(key))
        ):
            raise _diverged(f"checkpoint {key[1]}")

    def copy(self, entries: Mapping[Key, Entry | None]) -> None:
        # The copy has no record of what a salvage lost, so it must not depend on any of that.
        for key in {*entries, ("", self._source.latest("") or "")}:
            self._source.check_checkpoint(key)
        reached: dict[str, list[_TranscriptRef]] = {}
        for (namespace, _), entry in entries.items():
            if entry:
                seeds = [(channel, seed) for channel, seed, _ in entry.get("history", ())]
                for held in entry["channels"], seeds:
                    reached.setdefault(namespace, []).extend(pointers(held).values())
        for namespace, heads in reached.items():
            self._copy_transcripts(namespace, heads)
        # In the order of their ids, which is that of time, so that the conversation is in order.
        for key in sorted(entries, key=lambda key: key[::-1]):
            if entry := entries[key]:
                self._copy_checkpoint(key, entry)
            self._target.add_writes(key, self._writes(key), self._time(WRITES, key))

    def _copy_transcripts(self, namespace: str, heads: list[_TranscriptRef]) -> None:
        source, target = self._source.transcripts(namespace), self._target.transcripts(namespace)
        for head in heads if self._source.native.has_losses else ():
            source.resolve(head)
        for id, addition in source.reached_by(heads).items():
            addition["entries"] = [[*it[:2], self._value(it[2])] for it in addition["entries"]]
            existing = transcript.entries if (transcript := target.get(id)) else {}
            for seq, *entry in addition["entries"]:
                if seq in existing and list(existing[seq]) != entry:
                    raise _diverged(f"entry {seq - 1} of transcript {id}")
            target.stage(id, addition, self._time(_transcripts.KIND, (namespace, id)))

    def _copy_checkpoint(self, key: Key, entry: Entry) -> None:
        copy = self._value
        if "history" in entry:
            entry["history"] = [
                (channel, copy(seed), [(task, copy(value)) for task, value in writes])
                for channel, seed, writes in entry["history"]
            ]
        entry["channels"] = self._channels(entry)
        entry["checkpoint"] = copy(entry["checkpoint"])
        entry["metadata"] = copy(entry["metadata"])
        self._target.add_checkpoint(key, entry, self._time(CHECKPOINT, key))
