"""What the imports from the databases of LangGraph's own savers share."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import ormsgpack
from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata
from langgraph.checkpoint.serde.types import _TranscriptRef

from ._checkpoints import NewCheckpoint, new_checkpoint
from ._serializer import Serializer

_EXT_TRANSCRIPT_REF = 8
"""The MessagePack extension type in which LangGraph's serializer writes a pointer to a transcript."""


class Row(NamedTuple):
    checkpoint: NewCheckpoint
    writes: list[tuple[str, str, int, str, Any]]
    """Each pending write's task path, task id, index, channel and value."""


class Source(Protocol):
    """Another saver's database, which is only read."""

    def thread_ids(self) -> Iterable[str]: ...

    def rows(self, thread_id: str) -> Iterator[Row]:
        """A thread's checkpoints, oldest first. Only one is in memory at a time."""
        ...

    def close(self) -> None: ...


def new_row(
    serializer: Serializer,
    namespace: str,
    parent: str | None,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    stored_writes: Iterable[tuple[str, str, int, str, str, bytes]],
) -> Row:
    """Each of `stored_writes` is a task path, a task id, an index, a channel, a type and its bytes."""
    writes = [(*write[:4], load(serializer, *write[4:])) for write in stored_writes]
    # The checkpoint has all its values, so none is to be taken from its parent.
    changed = checkpoint["channel_versions"]
    return Row(new_checkpoint(namespace, parent, checkpoint, metadata, changed), writes)


def load(serializer: Serializer, kind: str, data: bytes) -> Any:
    """With LangGraph's own serializer, an object stays in its serialized form. Loading it would
    make a dict of one whose class can't be imported here."""
    serde = serializer.serde
    format, plus, cipher = kind.partition("+")
    if plus and serializer.stock is serde:
        raise ValueError("the database is encrypted, so this saver needs the `serde` that wrote it")
    if serializer.stock is None or format != "msgpack":
        return serde.loads_typed((kind, data))
    packed = serde.loads_typed((f"bytes{plus}{cipher}", data))
    value = ormsgpack.unpackb(packed, ext_hook=_keep_packed, option=ormsgpack.OPT_NON_STR_KEYS)
    if value is _TranscriptRef:
        raise ValueError("the database keeps transcripts in tables that this version can't read")
    return value


def _keep_packed(code: int, data: bytes) -> object:
    # An exception from here would lose its message.
    return _TranscriptRef if code == _EXT_TRANSCRIPT_REF else ormsgpack.Ext(code, data)
