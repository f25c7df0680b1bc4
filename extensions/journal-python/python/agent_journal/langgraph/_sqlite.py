"""Reading the database of a `SqliteSaver`, to move its threads."""

import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import ormsgpack

from .._store import StrPath
from ._checkpoints import NewCheckpoint, new_checkpoint
from ._serializer import Serializer


class Row(NamedTuple):
    checkpoint: NewCheckpoint
    writes: list[tuple[str, str, int, str, Any]]
    """Each pending write's task path, task id, index, channel and value."""


class Database:
    def __init__(self, path: StrPath, serializer: Serializer) -> None:
        uri = f"{Path(path).absolute().as_uri()}?mode=ro"
        self._connection = sqlite3.connect(uri, uri=True)
        self._serializer = serializer

    def close(self) -> None:
        self._connection.close()

    def thread_ids(self) -> list[str]:
        rows = self._connection.execute("SELECT DISTINCT thread_id FROM checkpoints")
        return [id for (id,) in rows]

    def rows(self, thread_id: str) -> Iterator[Row]:
        """A thread's checkpoints, oldest first. Only one is in memory at a time."""
        execute = self._connection.execute
        columns = [column[1] for column in execute("PRAGMA table_info(writes)")]
        path = "task_path" if "task_path" in columns else "''"
        where = "WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"
        keys = "SELECT checkpoint_id, checkpoint_ns FROM checkpoints WHERE thread_id = ?"
        for id, namespace in sorted(execute(keys, (thread_id,))):
            key = thread_id, namespace, id
            parent, kind, data, metadata = execute(
                f"SELECT parent_checkpoint_id, type, checkpoint, metadata FROM checkpoints {where}",
                key,
            ).fetchone()
            stored = execute(
                f"SELECT {path}, task_id, idx, channel, type, value FROM writes {where}", key
            )
            writes = [(*write[:4], self._load(*write[4:])) for write in stored]
            checkpoint, metadata = self._load(kind, data), json.loads(metadata or "{}")
            changed = checkpoint["channel_versions"]
            yield Row(new_checkpoint(namespace, parent, checkpoint, metadata, changed), writes)

    def _load(self, kind: str, data: bytes) -> Any:
        """With LangGraph's own serializer, an object stays in its serialized form. Loading it would
        make a dict of one whose class can't be imported here."""
        serde = self._serializer.serde
        format, plus, cipher = kind.partition("+")
        if self._serializer.stock is None or format != "msgpack":
            return serde.loads_typed((kind, data))
        packed = serde.loads_typed((f"bytes{plus}{cipher}", data))
        return ormsgpack.unpackb(packed, ext_hook=ormsgpack.Ext, option=ormsgpack.OPT_NON_STR_KEYS)
