"""Reading the database of a `SqliteSaver`, to move its threads."""

import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from .._store import StrPath
from ._importing import Row, load, new_row
from ._serializer import Serializer


class SqliteSource:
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
            writes = execute(
                f"SELECT {path}, task_id, idx, channel, type, value FROM writes {where}", key
            )
            checkpoint, metadata = load(self._serializer, kind, data), json.loads(metadata or "{}")
            yield new_row(self._serializer, namespace, parent, checkpoint, metadata, writes)
