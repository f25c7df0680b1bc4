"""Reading the tables of a `PostgresSaver`, to move its threads.

Its own `list` would not do: that leaves out each write's task path, which orders parallel tasks.
"""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, TypeVar

from langgraph.checkpoint.serde.types import TASKS

from ..errors import InvalidError, JournalError, StorageError
from ._importing import Row, load, new_row
from ._serializer import Serializer

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError as error:
    raise ImportError(
        "import_postgres needs psycopg 3, as PostgresSaver does: pip install 'psycopg[binary]'",
        name="psycopg",
    ) from error

_Error = TypeVar("_Error", bound=JournalError)

_IDS_PER_PAGE = 1000

_COLUMNS = "SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass(%s)"
_KEYS = "SELECT checkpoint_id, checkpoint_ns FROM checkpoints WHERE thread_id = %s"

# A checkpoint, with its values and its writes. Before version 4 of a checkpoint, the `Send`s that it was
# to run were kept only as writes of its parent. Each value is looked up by its whole key, since a join
# may read all of a long thread's values for every checkpoint.
_CHECKPOINT = """
SELECT parent_checkpoint_id, checkpoint::text, metadata::text,
    ARRAY(
        SELECT (
            SELECT ROW(channel, type, blob) FROM checkpoint_blobs
            WHERE (thread_id, checkpoint_ns, channel, version) = (c.thread_id, c.checkpoint_ns, key, value)
                AND type <> 'empty'
        ) FROM jsonb_each_text(checkpoint -> 'channel_versions')
    ),
    ARRAY(
        SELECT ROW({path}, task_id, idx, channel, type, blob) FROM checkpoint_writes
        WHERE (thread_id, checkpoint_ns, checkpoint_id) = (c.thread_id, c.checkpoint_ns, c.checkpoint_id)
        ORDER BY {path} COLLATE "C", task_id COLLATE "C", idx
    ),
    ARRAY(
        SELECT ROW(type, blob) FROM checkpoint_writes
        WHERE (thread_id, checkpoint_ns, checkpoint_id) = (c.thread_id, c.checkpoint_ns, c.parent_checkpoint_id)
            AND channel = %s AND (c.checkpoint ->> 'v')::integer < 4
        ORDER BY {path}, task_id, idx
    )
FROM checkpoints AS c WHERE thread_id = %s AND checkpoint_ns = %s AND checkpoint_id = %s
"""


class PostgresSource:
    def __init__(self, conninfo: str, serializer: Serializer) -> None:
        self._serializer = serializer
        self._connection = _connect(conninfo)
        try:
            self._checkpoint_query = _CHECKPOINT.format(path=self._task_path())
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    def thread_ids(self) -> Iterator[str]:
        page = (
            "SELECT DISTINCT thread_id FROM checkpoints WHERE thread_id {} %s ORDER BY 1 LIMIT %s"
        )
        rows = self._query(page.format(">="), "", _IDS_PER_PAGE)
        while rows:
            yield from (id for (id,) in rows)
            rows = self._query(page.format(">"), rows[-1][0], _IDS_PER_PAGE)

    def rows(self, thread_id: str) -> Iterator[Row]:
        # A thread is read as it was at one moment, even if someone writes or prunes it meanwhile.
        self._query("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        for id, namespace in sorted(self._query(_KEYS, thread_id)):
            yield self._row(thread_id, namespace, id)
        self._query("COMMIT")

    def _row(self, thread_id: str, namespace: str, id: str) -> Row:
        [row] = self._query(self._checkpoint_query, TASKS, thread_id, namespace, id)
        parent, fields, metadata, blobs, writes, sends = row
        checkpoint, metadata = (json.loads(it, parse_int=_number) for it in (fields, metadata))
        # Strings and numbers are among the fields, and so is a mark for a `DeltaChannel`'s snapshot.
        values = checkpoint["channel_values"] = checkpoint.get("channel_values") or {}
        for channel, kind, data in filter(None, blobs):
            values[channel] = load(self._serializer, kind, data)
        if sends:
            values[TASKS] = [load(self._serializer, *send) for send in sends]
            versions = checkpoint["channel_versions"]
            versions[TASKS] = max(versions.values(), default=f"{1:032}")
        return new_row(self._serializer, namespace, parent, checkpoint, metadata, writes)

    def _task_path(self) -> str:
        """The SQL for a write's task path, which older tables lack. It refuses other tables."""
        checkpoints, writes = (
            {name for (name,) in self._query(_COLUMNS, table)}
            for table in ("checkpoints", "checkpoint_writes")
        )
        if not checkpoints or not writes:
            why = "it has no tables of a PostgresSaver; if they are in another schema, name that in `conninfo` with options=-csearch_path=SCHEMA"
        elif "checkpoint_id" not in checkpoints:
            why = "its table `checkpoints` has no `checkpoint_id`; a ShallowPostgresSaver's can't be imported"
        else:
            return "task_path" if "task_path" in writes else "''::text"
        raise _error(InvalidError, "unsupported_database", f"the database can't be imported: {why}")

    def _query(self, statement: str, *params: object) -> list[tuple[Any, ...]]:
        try:
            cursor = self._connection.execute(statement, params, binary=True)
            return cursor.fetchall() if cursor.description else []
        except psycopg.Error as error:
            message = f"the PostgresSaver's tables could not be read: {error}"
        raise _error(StorageError, "database_error", message)


def _connect(conninfo: str) -> psycopg.Connection[tuple[Any, ...]]:
    """No error has the password, so none has the driver's error as its cause either."""
    if not isinstance(conninfo, str):
        raise TypeError(f"`conninfo` must be a connection string, not {type(conninfo).__name__}")
    try:
        password = conninfo_to_dict(conninfo).get("password")
    except (psycopg.Error, UnicodeError):
        kind: type[JournalError] = InvalidError
        code, why = "invalid_database_url", "`conninfo` is no connection string that psycopg takes"
    else:
        try:
            # A pooler would lose a prepared statement.
            return psycopg.connect(conninfo, autocommit=True, prepare_threshold=None)
        except (psycopg.Error, UnicodeError) as error:
            kind, code = StorageError, "database_unreachable"
            why = str(error).replace(str(password), "***") if password else str(error)
        # Parts of a password with a bare `@`, `/` or `?` are taken for the host, the port or the database.
        if re.search(r"://.*[@/?].*@", conninfo, re.DOTALL):
            why = "the reason is left out, since it may quote the password; write any @, / or ? in that as %40, %2F or %3F"
    raise _error(kind, code, f"could not connect to the PostgresSaver's database: {why}")


def _error(kind: type[_Error], code: str, message: str) -> _Error:
    error = kind(message)
    error.code = code
    return error


def _number(digits: str) -> int | float:
    """`jsonb` spells a large float, such as 1e30, as an integer, which LangGraph's serializer refuses."""
    number = int(digits)
    is_float = not -(2**63) <= number < 2**64 and Decimal(repr(float(digits))) == number
    return float(digits) if is_float else number
