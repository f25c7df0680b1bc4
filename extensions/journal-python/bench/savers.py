"""The checkpointers that a service could choose, each on a new store. They need the server of
`cargo xtask postgres run`, and Linux for its CPU time."""

import os
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg
from frame import Bench
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from agent_journal.langgraph import JournalSaver

MEMORY, POSTGRES, SQLITE = "`InMemorySaver`", "`AsyncPostgresSaver`", "`AsyncSqliteSaver`"
IN_DIRECTORY, IN_DATABASE = "in a directory", "on Postgres"


def server() -> str:
    return os.environ["JOURNAL_TEST_DB"]


def sql(statement: str) -> list[Any]:
    with psycopg.connect(server(), autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


class ServerClock:
    """The CPU time of all the server's processes."""

    def __init__(self) -> None:
        [(pid,)] = sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'")
        self.parent = self.fields(pid)[1]

    @staticmethod
    def fields(pid: object) -> list[str]:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()

    def seconds(self) -> float:
        children = Path(f"/proc/{self.parent}/task/{self.parent}/children").read_text().split()
        ticks = sum(int(it) for pid in [self.parent, *children] for it in self.fields(pid)[11:15])
        return ticks / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Place:
    """A directory and a schema, either of which a checkpointer may use."""

    dir: Path
    schema: str
    url: str

    def kilobytes(self) -> float:
        """The size of the schema's tables with their indexes, after what autovacuum would do."""
        sql("VACUUM")
        tables = f"pg_class WHERE relnamespace = '{self.schema}'::regnamespace AND relkind = 'r'"
        return float(sql(f"SELECT sum(pg_total_relation_size(oid)) FROM {tables}")[0][0]) / 1000

    @asynccontextmanager
    async def saver(self, side: str) -> AsyncIterator[Any]:
        if side == MEMORY:
            yield InMemorySaver()
        elif side == SQLITE:
            async with AsyncSqliteSaver.from_conn_string(f"{self.dir}/db") as sqlite:
                yield sqlite
        elif side == POSTGRES:
            options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
            options["options"] = f"-c search_path={self.schema}"
            pool: Any = AsyncConnectionPool(self.url, kwargs=options, max_size=16, open=False)
            async with pool:
                postgres = AsyncPostgresSaver(pool)
                await postgres.setup()
                yield postgres
        else:
            base = self.dir if side == IN_DIRECTORY else f"{self.url}&schema={self.schema}"
            async with JournalSaver(base) as ours:
                yield ours


@contextmanager
def new_place(bench: Bench, url: str | None = None) -> Iterator[Place]:
    schema = f"bench_{uuid.uuid4().hex}"
    sql(f"CREATE SCHEMA {schema}")
    try:
        with bench.scratch() as dir:
            yield Place(dir, schema, url or server())
    finally:
        sql(f"DROP SCHEMA {schema} CASCADE")
