"""LangGraph's checkpoints, in the forms that the native saver takes and gives."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata, CheckpointTuple
from langgraph.checkpoint.serde.types import _TranscriptRef, _TranscriptWrite


class NewCheckpoint(NamedTuple):
    """A checkpoint to store. `NewCheckpoint` in the crate `journal-adapters` describes the fields."""

    namespace: str
    id: str
    parent: str | None
    channels: list[tuple[str, Any, tuple[Any, ...] | None]]
    """Each channel's name and value, and its write if it holds a transcript."""
    changed: list[str]
    fields: dict[str, Any]
    metadata: CheckpointMetadata | dict[str, Any]
    step: int | None


class StoredCheckpoint(NamedTuple):
    """A checkpoint that was loaded."""

    id: str
    parent: str | None
    fields: Checkpoint
    channels: list[tuple[str, Any]]
    metadata: CheckpointMetadata
    step: int | None
    writes: list[tuple[str, str, Any]]

    def to_tuple(self, thread_id: object, namespace: str) -> CheckpointTuple:
        self.fields["id"] = self.id
        self.fields["channel_values"] = dict(self.channels)
        return CheckpointTuple(
            config_of(thread_id, namespace, self.id),
            self.fields,
            with_step(self.metadata, self.step),
            config_of(thread_id, namespace, self.parent) if self.parent else None,
            self.writes,
        )


def new_checkpoint(
    namespace: str,
    parent: str | None,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    changed: Iterable[str],
) -> NewCheckpoint:
    """Takes a checkpoint apart. `None` keeps the place of each key that is stored elsewhere."""
    values, step = checkpoint["channel_values"], metadata.get("step")
    if type(step) is not int or abs(step) >= 2**63:
        step = None
    return NewCheckpoint(
        namespace,
        checkpoint["id"],
        parent,
        [(channel, value, _transcript_write(value)) for channel, value in values.items()],
        list(changed),
        {**checkpoint, "id": None, "channel_values": None},
        metadata if step is None else {**metadata, "step": None},
        step,
    )


def _transcript_write(value: object) -> tuple[Any, ...] | None:
    if isinstance(value, _TranscriptRef):
        return value.transcript_id, value.head, value.head, [], None, None
    if not isinstance(value, _TranscriptWrite):
        return None
    entries = [
        (entry.seq, entry.message_id if isinstance(entry.message_id, str) else "", [entry.value])
        for entry in value.entries
    ]
    fork = value.parent_transcript_id, value.fork_seq
    return value.transcript_id, value.base, value.head, entries, *fork


def with_step(metadata: CheckpointMetadata, step: int | None) -> CheckpointMetadata:
    if step is not None:
        metadata["step"] = step
    return metadata


def config_of(thread_id: object, namespace: str, id: str) -> RunnableConfig:
    return {
        "configurable": {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": id}
    }
