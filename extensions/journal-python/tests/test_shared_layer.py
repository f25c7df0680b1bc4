"""What the adapters share: exact values, names, and the wait for a lock."""

import asyncio
import json
import random
import re
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from langgraph.checkpoint.base import empty_checkpoint
from langgraph_support import put, thread, values_of
from support import ODD_IDS, assert_same, open_descriptors, random_json, run_python

from agent_journal import CorruptError, Store, _native, _threads
from agent_journal.langgraph import JournalSaver
from agent_journal.openai import JournalSession

ITEM: Any = {"role": "user", "content": "Hello"}


def refuse(constant: str) -> None:
    raise AssertionError(f"{constant} is not JSON")


def test_the_exact_dialect_is_json_and_gives_every_value_back() -> None:
    rng = random.Random(1)
    hard = [b"\0\xff", (), (1, (2.0,)), {1: 2, (3,): b""}, {"$bytes": "AA=="}, "\ud83d\udcac"]
    for value in [*hard, *(random_json(rng) for _ in range(3000))]:
        text = _native.encode_exact(value)
        json.loads(text, parse_constant=refuse)
        assert_same(_native.decode_exact(text), value)


def test_decoding_agrees_with_pythons_json_and_refuses_cut_text() -> None:
    rng = random.Random(2)
    for _ in range(2000):
        text = json.dumps([random_json(rng)], indent=rng.choice([None, 1]))
        assert_same(_native.decode(text), json.loads(text))
        with pytest.raises(CorruptError):
            _native.decode(text[: rng.randrange(len(text))])


def test_a_copy_shares_nothing_that_can_be_changed() -> None:
    value = {"list": [{"a": [1]}], "set": {1}, "ordered": OrderedDict(a=[1]), "tuple": ([1],)}
    before, copy = repr(value), _native.copy(value)
    assert repr(copy) == before
    for inner in [copy["list"][0]["a"], copy["set"], copy["ordered"]["a"], copy["tuple"][0]]:
        inner.clear()
    assert repr(value) == before

    value["list"].append(value)
    copy = _native.copy(value)
    assert copy["list"][1] is copy is not value


def test_every_id_gets_a_safe_name_of_its_own(base: Path) -> None:
    name = JournalSaver(base).session_name
    # An id that spells another's name must not get that name.
    ids = [*ODD_IDS, name("Chat").removeprefix("langgraph-"), "plain-id_1"]
    assert len({*map(name, ids)}) == len(ids)
    assert all(re.fullmatch(r"langgraph-[a-z0-9_-]{1,100}", name(id)) for id in ids)
    # Stored sessions are found by these names, so they must never change.
    assert name("plain-id_1") == "langgraph-plain-id_1"
    assert name("user:42/é") == "langgraph-user_42__--e2afc0679e615b20da6b3850dc59b11f"
    assert (
        name("a\ud83d\udcac\\ud800💬")
        == "langgraph-a_______ud800_--ba567f3b1a27c5c871224a34bfc99ccf"
    )


@pytest.mark.anywhere
async def test_an_adapter_holds_no_lock_between_its_calls(base: Path) -> None:
    await JournalSession("s", base).add_items([ITEM])
    program = """
        import sys
        from agent_journal import Store
        print(Store(sys.argv[1]).open("openai-s").append({}))
    """
    assert run_python(program, base) == "2\n"


class Refusing(ThreadPoolExecutor):
    def submit(self, *_: Any) -> Any:
        raise AssertionError("the default executor was used")


@pytest.mark.anywhere
async def test_a_write_that_waits_holds_no_thread_and_ends_when_it_is_cancelled(
    store: Store, base: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    asyncio.get_running_loop().set_default_executor(Refusing())
    only_thread, is_waiting, sleep = ThreadPoolExecutor(1), asyncio.Event(), asyncio.sleep
    monkeypatch.setattr(_threads, "_executor", lambda: only_thread)
    monkeypatch.setattr(asyncio, "sleep", lambda pause: is_waiting.set() or sleep(pause))
    session, saver = JournalSession("s", base, wait=float("inf")), JournalSaver(base)
    await session.add_items([ITEM])
    with store.open(session.name), store.open(saver.session_name("t")):
        for write in [
            partial(session.add_items, [ITEM]),
            session.clear_session,
            partial(saver.aput, thread(), empty_checkpoint(), {}, {}),
            partial(saver.aprune, ["t"], strategy="delete"),
            partial(store.aopen, session.name, exclusive=True, wait=float("inf")),
        ]:
            is_waiting.clear()
            waiting = [asyncio.ensure_future(write()) for _ in range(3)]
            await is_waiting.wait()
            assert await session.get_items() == [ITEM]
            await JournalSession("other", base).add_items([ITEM])
            for task in waiting:
                task.cancel()
            await asyncio.wait(waiting)
            assert all(task.cancelled() for task in waiting)
    assert await session.get_items() == [ITEM] and await saver.aget_tuple(thread()) is None


def test_ten_thousand_sessions_take_a_bounded_cache_and_few_descriptors(base: Path) -> None:
    saver, before, most = JournalSaver(base), open_descriptors(), 0
    for number in range(300):
        put(saver, thread(number), number=number)
        most = max(most, open_descriptors())
    full = saver._sessions.native.cached_bytes
    # Creating a session takes ten syncs, so the rest are links to those.
    for number in range(300, 10_000):
        (base / f"langgraph-{number}").symlink_to(f"langgraph-{number % 300}")
        assert values_of(saver, thread(number)) == {"number": number % 300}
    assert max(most, open_descriptors()) - before <= 8
    assert 0 < saver._sessions.native.cached_bytes < 1.1 * full
