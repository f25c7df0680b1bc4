"""The transcripts of `TranscriptChannel`, by the rules that LangGraph states on `_TranscriptWrite`."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict

from langgraph.checkpoint.base import TranscriptConflictError
from langgraph.checkpoint.serde.types import _TranscriptRef, _TranscriptWrite

from .. import _native

KIND = "transcript"


class Addition(TypedDict):
    """What one checkpoint adds to a transcript, as it is stored."""

    fork: list[Any] | None
    """The parent transcript's id, and how many of its entries this one shares."""
    entries: list[list[Any]]
    """Each entry's `seq` and `message_id`, and the number of a list that holds only its value."""


@dataclass(slots=True)
class Transcript:
    parent: str | None = None
    shared: int = 0
    entries: dict[int, tuple[str, int]] = field(default_factory=dict)
    """Its own entries by `seq`, each with its `message_id` and the number of its value."""
    additions: int = 0

    @property
    def last_seq(self) -> int:
        return self.shared + len(self.entries)


class Transcripts:
    """Those of one namespace of a thread."""

    def __init__(self, native: _native.Thread, namespace: str) -> None:
        self._native = native
        self._namespace = namespace
        self._read: dict[str, Transcript] = {}

    def get(self, id: str) -> Transcript | None:
        transcript = self._read.get(id) or Transcript()
        addition: Addition
        for addition in self._native.entries(KIND, self._namespace, id, transcript.additions):
            self._read[id] = transcript
            transcript.additions += 1
            transcript.parent, transcript.shared = addition["fork"] or (None, 0)
            for seq, message_id, value in addition["entries"]:
                transcript.entries[seq] = message_id, value
        return self._read.get(id)

    def lineage(self, pointer: _TranscriptRef) -> Iterator[tuple[str, Transcript, int]]:
        """The transcript and its ancestors, each with the last `seq` that `pointer` has of it."""
        id: str | None
        id, head = pointer
        passed = set()
        while id is not None and id not in passed and (transcript := self.get(id)):
            passed.add(id)
            yield id, transcript, head
            id, head = transcript.parent, min(head, transcript.shared)

    def resolve(self, pointer: _TranscriptRef) -> list[tuple[int, str, int]]:
        """The entries up to the pointer's head. It raises `ValueError` if some are not stored, or
        `CorruptError` if a salvage may have lost them."""
        entries = [
            (seq, *entry)
            for _, transcript, head in self.lineage(pointer)
            for seq, entry in transcript.entries.items()
            if seq <= head
        ]
        if len(entries) != pointer.head:
            self._native.check_losses(0, None, None)
            raise ValueError(
                f"transcript {pointer.transcript_id} has {len(entries)} entries, not {pointer.head}"
            )
        return sorted(entries)

    def reached_by(self, pointers: Iterable[_TranscriptRef]) -> dict[str, Addition]:
        """What must be kept of each transcript, so that these pointers can still be read."""
        heads: dict[str, tuple[Transcript, int]] = {}
        for pointer in pointers:
            for id, transcript, head in self.lineage(pointer):
                if id in heads and heads[id][1] >= head:
                    break
                heads[id] = transcript, head
        return {
            id: {
                "fork": _fork_of(transcript),
                "entries": [[seq, *it] for seq, it in transcript.entries.items() if seq <= head],
            }
            for id, (transcript, head) in heads.items()
        }

    def check_replay(
        self, writes: Mapping[str, _TranscriptWrite], stored: Mapping[str, _TranscriptRef]
    ) -> None:
        """Checks the writes of a checkpoint that is stored already, with the pointers `stored`."""
        _check_message_ids(writes.values())
        for channel, write in writes.items():
            if stored.get(channel) != (write.transcript_id, write.head):
                raise ValueError(f"a checkpoint that is put again has another pointer in {channel}")
            held = (self.get(write.transcript_id) or Transcript()).entries
            for entry in write.entries:
                if entry.seq not in held or held[entry.seq][0] != entry.message_id:
                    raise TranscriptConflictError(
                        f"a checkpoint that is put again has another entry {entry.seq} in "
                        f"transcript {write.transcript_id}"
                    )

    def add(
        self,
        writes: Mapping[str, _TranscriptWrite],
        changed: Collection[str],
        parents: Mapping[str, _TranscriptRef],
        store: Callable[[Any], int],
        time: int | None,
    ) -> None:
        """Checks and stages a new checkpoint's writes, by channel. `parents` has the pointers of the
        checkpoint before, and `changed` the channels that have a new version."""
        _check_message_ids(writes.values())
        heads = dict(parents[channel] for channel in writes if channel in parents)
        written = set()
        for channel, write in writes.items():
            id = write.transcript_id
            transcript = self.get(id)
            fault = "is written twice in one checkpoint" if id in written else None
            written.add(id)
            fault = fault or self._fault(write, transcript, channel in changed, heads)
            if fault:
                raise ValueError(f"transcript {id} {fault}")
            if transcript and any(entry.seq in transcript.entries for entry in write.entries):
                raise TranscriptConflictError(f"transcript {id} already goes on after {write.base}")
            if transcript and not write.entries:
                continue
            addition: Addition = {
                "fork": _fork_of(transcript) if transcript else _fork_named_by(write),
                "entries": [[it.seq, it.message_id, store([it.value])] for it in write.entries],
            }
            self.stage(id, addition, time)

    def stage(self, id: str, addition: Addition, time: int | None) -> None:
        self._native.add(KIND, self._namespace, id, addition, time)

    def _fault(
        self,
        write: _TranscriptWrite,
        transcript: Transcript | None,
        is_changed: bool,
        parent_heads: Mapping[str, int],
    ) -> str | None:
        """The rule that `write` breaks, if any."""
        if (write.parent_transcript_id is None) != (write.fork_seq is None):
            return "needs both of parent_transcript_id and fork_seq, or neither"
        fork = _fork_named_by(write)
        if transcript and fork and fork != _fork_of(transcript):
            return "was forked from somewhere else"
        if not is_changed:
            is_stored = transcript and 0 <= write.head <= transcript.last_seq
            if write.entries or write.base != write.head or not is_stored:
                return "can only be carried forward by a channel that has no new version"
            return None
        if transcript:
            if parent_heads.get(write.transcript_id) != write.base:
                return f"does not end at {write.base} in the parent checkpoint"
        elif fork:
            parent, shared = self.get(fork[0]), fork[1]
            if not parent or not 0 <= shared <= min(parent.last_seq, parent_heads.get(fork[0], -1)):
                return f"is forked at {shared}, which the parent checkpoint does not reach"
        if not transcript and write.base != (write.fork_seq or 0):
            return "is new, so its base must be its fork_seq, or 0"
        seqs = [entry.seq for entry in write.entries]
        if write.head < write.base or seqs != list(range(write.base + 1, write.head + 1)):
            return f"needs the entries {write.base + 1} to {write.head}, in order"
        return None


def _fork_of(transcript: Transcript) -> list[Any] | None:
    return None if transcript.parent is None else [transcript.parent, transcript.shared]


def _fork_named_by(write: _TranscriptWrite) -> list[Any] | None:
    parent = write.parent_transcript_id
    return None if parent is None else [parent, write.fork_seq]


def _check_message_ids(writes: Iterable[_TranscriptWrite]) -> None:
    for write in writes:
        for entry in write.entries:
            if not isinstance(entry.message_id, str) or not entry.message_id:
                raise ValueError(
                    f"entry {entry.seq} of transcript {write.transcript_id} has no message_id"
                )
