"""Moving threads over from `PostgresSaver`."""

import operator
import sys
import traceback
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, TypedDict
from urllib.parse import urlsplit

import psycopg
import pytest
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import TASKS, _TranscriptRef
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send
from langgraph_support import (
    SERDES,
    answer,
    ask,
    delta_channel,
    encrypting,
    messages_of,
    one_node,
    put,
    state_with,
    thread,
    values_of,
    with_subgraph,
)
from psycopg.rows import dict_row
from support import is_on_disk

from agent_journal import InvalidError, JournalError, Store
from agent_journal.langgraph import JournalSaver, _postgres


@pytest.fixture
def conninfo(database: str) -> Iterator[str]:
    """The connection string of an empty schema."""
    server, schema = database.rpartition("&schema=")[0], f"old_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        yield f"{server}&options=-csearch_path%3D{schema}"
        connection.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture
def old(conninfo: str) -> Iterator[Any]:
    with psycopg.connect(conninfo, autocommit=True, row_factory=dict_row) as connection:
        saver = PostgresSaver(connection)
        saver.setup()
        yield saver


def everything(saver: Any) -> list[Any]:
    return sorted(saver.list(None), key=lambda found: found.checkpoint["id"])


@pytest.mark.anywhere
@pytest.mark.parametrize("serde", SERDES)
def test_imported_threads_are_the_same_and_go_on(
    base: Path, conninfo: str, old: Any, serde: str
) -> None:
    old.serde, new = SERDES[serde](), JournalSaver(base, serde=SERDES[serde]())
    ask(with_subgraph(old), 0)
    with_subgraph(old).invoke(Command(resume="yes"), thread())
    ask(with_subgraph(old), 1)
    first_run = new.import_postgres(conninfo)
    for turn in range(9):
        ask(one_node(answer, old, state_with("delta")), turn, thread("User 7"))

    expected = everything(old)
    assert new.import_postgres(conninfo, ["t", "absent"]) == 0
    assert first_run + new.import_postgres(conninfo) == len(expected)
    assert everything(new) == expected
    assert is_on_disk(base, "question 0") == (serde == "stock")

    def go_on(saver: Any) -> Any:
        resumed = with_subgraph(saver).invoke(Command(resume="no"), thread())
        return resumed, ask(one_node(answer, saver, state_with("delta")), 9, thread("User 7"))

    assert go_on(new) == go_on(old)


def test_parallel_writes_keep_their_order(base: Path, conninfo: str, old: Any) -> None:
    def extend(log: Any, writes: Any) -> Any:
        return [*log, *(item for write in writes for item in write)]

    class State(TypedDict):
        log: Annotated[list[int], delta_channel(extend)]
        plain: Annotated[list[int], operator.add]

    builder = StateGraph(State).add_node("tool", lambda n: {"log": [n], "plain": [n]})
    builder.add_conditional_edges(START, lambda _: [Send("tool", n) for n in range(12)])
    expected = builder.compile(checkpointer=old).invoke({"log": []}, thread())
    new = JournalSaver(base)
    new.import_postgres(conninfo)
    assert builder.compile(checkpointer=new).get_state(thread()).values == expected


def test_an_imported_thread_can_go_on_in_a_transcript_channel(
    base: Path, conninfo: str, old: Any
) -> None:
    state, new = state_with("transcript"), JournalSaver(base)
    ask(one_node(answer, old), 0)
    new.import_postgres(conninfo)
    ask(one_node(answer, new, state), 1)
    assert [it.id for it in messages_of(one_node(answer, new, state))] == ["0", "a0", "1", "a1"]

    # The saver that was tested stores no transcripts. A later one would leave this in a checkpoint.
    with pytest.raises(TypeError, match="does not store transcripts"):
        ask(one_node(answer, old, state), 0, thread("refused"))
    put(old, thread("later"), messages=_TranscriptRef("id", 2))
    with pytest.raises(ValueError, match="transcripts"):
        new.import_postgres(conninfo, ["later"])


def test_a_thread_keeps_its_date_and_expires_unless_it_has_gone_on(
    base: Path, store: Store, conninfo: str, old: Any, monkeypatch: pytest.MonkeyPatch
) -> None:
    new, ids = JournalSaver(base), ["", "a", "b", "c", "used"]
    for id in ids:
        checkpoint = empty_checkpoint() | {"ts": "2025-01-01T00:00:00.000001+00:00"}
        old.put_writes(old.put(thread(id), checkpoint, {}, {}), [("log", "pending")], "task")
    put(new, thread("used"))
    monkeypatch.setattr(_postgres, "_IDS_PER_PAGE", 2)
    assert new.import_postgres(conninfo) == len(ids)
    dates = {row["framework_id"]: row["last_activity"] for row in store.list()}
    assert [dates[id] for id in ids[:-1]] == [1_735_689_600_000_001] * 4
    assert [it["last_activity"] for it in new.threads()][-4:] == [dates["a"]] * 4
    store.expire(timedelta(days=30))
    assert [row["framework_id"] for row in store.list()] == ["used"]


@dataclass
class Order:
    number: int


def test_values_are_moved_without_being_loaded(base: Path, conninfo: str, old: Any) -> None:
    values = {"order": Order(7), "large": 1e30, "flag": True, "nothing": None, "bytes": b"\0\xff"}
    put(old, thread(), **values)
    strict = JsonPlusSerializer(allowed_msgpack_modules=None)
    JournalSaver(base, serde=strict).import_postgres(conninfo)
    assert values_of(JournalSaver(base)) == values


def test_the_tables_and_checkpoints_of_older_versions_are_read(
    base: Path, conninfo: str, old: Any
) -> None:
    config = old.put(thread(), empty_checkpoint() | {"v": 3}, {}, {})
    old.put_writes(config, [(TASKS, Send("tool", 1)), (TASKS, Send("tool", 2))], "task")
    old.put(config, empty_checkpoint() | {"v": 3, "channel_versions": {"a": "1"}}, {}, {})
    expected, new = everything(old), JournalSaver(base)
    old.conn.execute("ALTER TABLE checkpoint_writes DROP task_path")
    new.import_postgres(conninfo)
    assert everything(new) == expected
    assert len(values_of(new)[TASKS]) == 2


def test_a_wrong_call_is_told_why(
    base: Path, database: str, conninfo: str, old: Any, monkeypatch: pytest.MonkeyPatch
) -> None:
    new, old.serde = JournalSaver(base), encrypting()
    put(old, thread(), items=[1])
    with pytest.raises(ValueError, match="needs the `serde`"):
        new.import_postgres(conninfo)
    with pytest.raises(TypeError, match="list of ids"):
        new.import_postgres(conninfo, "t")
    with pytest.raises(InvalidError, match="no tables of a PostgresSaver"):
        new.import_postgres(conninfo + "_absent")
    old.conn.execute("ALTER TABLE checkpoints DROP checkpoint_id")
    with pytest.raises(InvalidError, match="ShallowPostgresSaver"):
        new.import_postgres(conninfo)

    monkeypatch.delitem(sys.modules, _postgres.__name__)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(ImportError, match="needs psycopg"):
        new.import_postgres(conninfo)
    assert Store(base).list() == []


def test_no_error_has_the_password(base: Path, database: str, tmp_path: Path) -> None:
    server, secret = urlsplit(database), "hunter2"
    place = f"{server.hostname}:{server.port}"
    for wrong in [
        f"postgresql://nobody:{secret}@{place}/absent",
        f"postgresql://nobody:{secret}%zz@{place}/absent",
        f"postgresql+psycopg://nobody:{secret}@{place}/absent",
        f"postgresql://nobody:a/{secret}@x/absent?host={server.hostname}&port={server.port}",
        f"host={tmp_path} password=a {secret}",
    ]:
        with pytest.raises(JournalError, match="could not connect") as caught:
            JournalSaver(base).import_postgres(wrong)
        assert secret not in "".join(traceback.format_exception(caught.value))
        assert caught.value.__context__ is None
