"""The async calls of `JournalSaver`, which store a thread's waiting writes together."""

import asyncio
from pathlib import Path
from typing import Any

import pytest
from langgraph.checkpoint.base import empty_checkpoint
from langgraph_support import put, thread, values_of
from support import sql

from agent_journal import Store
from agent_journal.langgraph import JournalSaver


def aput(saver: JournalSaver, config: Any, **values: Any) -> Any:
    versions: Any = dict.fromkeys(values, 1)
    checkpoint = empty_checkpoint() | {"channel_values": values, "channel_versions": versions}
    return saver.aput(config, checkpoint, {}, versions)


def writes_of(base: Path | str, config: Any) -> Any:
    return JournalSaver(base).get_tuple(config).pending_writes


async def test_a_steps_writes_and_its_checkpoint_take_one_commit(database: str) -> None:
    saver = JournalSaver(database)
    first = await aput(saver, thread(), value=1)
    *_, second = await asyncio.gather(
        saver.aput_writes(first, [("value", 2)], "a"),
        saver.aput_writes(first, [("value", 3)], "b"),
        aput(saver, first, value=5),
    )
    assert sql(database, "SELECT count(*) FROM records WHERE starts_commit") == [(2,)]
    assert writes_of(database, first) == [("a", "value", 2), ("b", "value", 3)]
    assert values_of(JournalSaver(database), second) == {"value": 5}


@pytest.mark.anywhere
async def test_a_write_that_fails_or_is_cancelled_leaves_the_others_of_its_step(base: Path) -> None:
    saver = JournalSaver(base)
    first = await aput(saver, thread(), value=1)
    values = {"a": 1, "b": object(), "c": 3, "d": 4}
    tasks = [
        asyncio.ensure_future(saver.aput_writes(first, [("value", value)], task))
        for task, value in values.items()
    ]
    asyncio.get_running_loop().call_soon(tasks[2].cancel)
    results = await asyncio.gather(*tasks, return_exceptions=True)
    assert [type(it) for it in results] == [
        type(None),
        TypeError,
        asyncio.CancelledError,
        type(None),
    ]
    assert writes_of(base, first) == [("a", "value", 1), ("d", "value", 4)]


@pytest.mark.anywhere
async def test_writes_that_were_built_on_a_stale_cache_are_built_again(base: Path) -> None:
    ours, theirs = JournalSaver(base), JournalSaver(base)
    first = await aput(ours, thread(), value="first" * 20)
    other = await aput(theirs, first, value=["theirs" * 20])
    _, own, sibling = await asyncio.gather(
        ours.aput_writes(first, [("value", ["write" * 20])], "a"),
        aput(ours, first, value=["ours" * 20]),
        aput(ours, first, value=["sibling" * 20]),
    )
    for saver in [ours, theirs, JournalSaver(base)]:
        for config, text in [(other, "theirs"), (own, "ours"), (sibling, "sibling")]:
            found = await saver.aget_tuple(config)
            assert found.checkpoint["channel_values"] == {"value": [text * 20]}
    assert writes_of(base, first) == [("a", "value", ["write" * 20])]


async def test_a_subclass_sees_the_async_calls_in_its_own_methods(base: Path) -> None:
    calls = []

    class Watched(JournalSaver):
        def put(self, *args: Any) -> Any:
            calls.append("put")
            return super().put(*args)

        def put_writes(self, *args: Any) -> None:
            calls.append("put_writes")
            super().put_writes(*args)

        def get_tuple(self, config: Any) -> Any:
            calls.append("get_tuple")
            return super().get_tuple(config)

    saver = Watched(base)
    await saver.aput_writes(await aput(saver, thread(), value=1), [("value", 2)], "a")
    assert (await saver.aget_tuple(thread())).pending_writes == [("a", "value", 2)]
    assert calls == ["put", "put_writes", "get_tuple"]


@pytest.mark.parametrize("later_writes", [0, 1, 3])
async def test_no_saver_goes_on_from_its_cache_after_a_restore(
    database: str, later_writes: int
) -> None:
    reading, writing = JournalSaver(database), JournalSaver(database)
    newest = first = put(writing, thread(), value=["first" * 20])
    for table in "sessions", "records":
        sql(database, f"CREATE TABLE old_{table} AS TABLE {table}")
    lost = put(writing, first, value=["lost" * 20])
    assert await reading.aget_tuple(lost)
    for table in "sessions", "records":
        sql(database, f"DELETE FROM {table}; INSERT INTO {table} TABLE old_{table}")
    for number in range(later_writes):
        newest = put(JournalSaver(database), newest, value=[f"new{number}" * 20])

    assert await reading.aget_tuple(lost) is None
    assert values_of(reading) == values_of(JournalSaver(database), newest)
    again = await aput(writing, newest, value=["lost" * 20])
    assert values_of(JournalSaver(database), again) == {"value": ["lost" * 20]}
    Store(database).reader(writing.session_name("t")).verify()
