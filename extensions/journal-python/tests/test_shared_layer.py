"""What the adapters share: exact values, names, and the cache."""

import asyncio
import json
import random
import re
import threading
import weakref
from collections import OrderedDict
from pathlib import Path

import pytest
from support import ODD_IDS, assert_same, open_descriptors, random_json, run_python

from agent_journal import CorruptError, Store, _native, _sessions, _threads
from agent_journal._sessions import Sessions


class Log:
    def __init__(self, cursor: _native.Cursor) -> None:
        self.values: list[object] = []

    def take_in(self, records: _native.Records) -> None:
        self.values += [record["value"] for record in records.as_dicts() if "value" in record]


def write(sessions: Sessions[Log], id: str, value: object) -> None:
    with sessions.write(id) as session:
        session.append([{"value": value}])


def read(sessions: Sessions[Log], id: str) -> list[object]:
    with sessions.read(id) as session:
        return list(session.state.values)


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


def test_every_id_gets_a_safe_name_of_its_own_and_is_kept(base: Path) -> None:
    sessions = Sessions(base, "test", Log)
    # An id that spells another's name must not get that name.
    ids = [*ODD_IDS, sessions.name("Chat").removeprefix("test-"), "plain-id_1"]
    for number, id in enumerate(ids):
        write(sessions, id, number)
    names = [entry.name for entry in base.iterdir()]
    assert len(names) == len(ids) and list(base.parent.iterdir()) == [base]
    assert all(re.fullmatch(r"test-[a-z0-9_-]{1,100}", name) for name in names)
    assert sessions.name("plain-id_1") == "test-plain-id_1"
    # Stored sessions are found by this name, so it must never change.
    assert sessions.name("user:42/é") == "test-user_42__--e2afc0679e615b20da6b3850dc59b11f"

    fresh = Sessions(base, "test", Log)
    assert sorted(fresh.ids()) == sorted(ids)
    assert [read(fresh, id) for id in ids] == [[number] for number in range(len(ids))]


def test_catching_up_applies_only_what_is_new(base: Path) -> None:
    ours, theirs = Sessions(base, "test", Log), Sessions(base, "test", Log)
    write(ours, "s", 1)
    with ours.read("s") as session:
        state = session.state
    write(theirs, "s", 2)
    write(ours, "s", 3)
    with ours.read("s") as session:
        assert session.state is state and state.values == [1, 2, 3]


def test_a_cached_state_notices_a_rewind_a_removal_and_a_successor(
    store: Store, base: Path
) -> None:
    ours, theirs = Sessions(base, "test", Log), Sessions(base, "test", Log)
    write(ours, "s", 1)
    write(ours, "s", 2)
    with store.open("test-s") as journal:
        journal.rewind(1)
    assert read(ours, "s") == [1]

    # The successor has as many records, and as many bytes.
    write(ours, "t", 1)
    theirs.remove("t")
    write(theirs, "t", 2)
    assert read(ours, "t") == [2]
    theirs.remove("t")
    assert read(ours, "t") == []
    assert not (base / "test-t").exists()


def test_an_idle_process_lets_go_of_the_lock(base: Path) -> None:
    write(Sessions(base, "test", Log), "s", 1)
    program = """
        import sys
        from agent_journal import Store
        print(Store(sys.argv[1]).open("test-s", wait=100).append({}))
    """
    assert run_python(program, base) == "2\n"


async def test_a_write_that_waits_holds_up_no_reader_and_ends_when_it_is_cancelled(
    store: Store, base: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    sessions, is_waiting = Sessions(base, "test", Log, wait=float("inf")), threading.Event()
    write(sessions, "s", 1)
    monkeypatch.setattr(_threads.time, "sleep", lambda _: is_waiting.set())
    with store.open("test-s"):
        for wait in (
            _threads.run_mutation(write, sessions, "s", 2),
            _threads.run_mutation(sessions.remove, "s"),
        ):
            waiting = asyncio.ensure_future(wait)
            await asyncio.to_thread(is_waiting.wait)
            assert read(sessions, "s") == [1]
            waiting.cancel()
            with pytest.raises(asyncio.CancelledError):
                await waiting
            is_waiting.clear()
    assert read(sessions, "s") == [1]


def test_the_cache_is_bounded_by_bytes(base: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(_sessions, "MAX_CACHED_BYTES", 35_000)
    sessions, made = Sessions(base, "test", Log), []
    for id in "abcde":
        write(sessions, id, "x" * 10_000)
        with sessions.read(id) as session:
            made.append(session.state)
    for id, is_cached in [("e", True), ("c", True), ("b", False)]:
        with sessions.read(id) as session:
            assert (session.state in made) == is_cached
            assert session.state.values == ["x" * 10_000]


def test_the_states_of_an_adapter_that_is_gone_are_dropped(base: Path) -> None:
    sessions = Sessions(base, "test", Log)
    with sessions.write("s") as session:
        state = weakref.ref(session.state)
    del sessions, session
    write(Sessions(base, "test", Log), "other", 1)
    assert state() is None


def test_ten_thousand_sessions_take_a_bounded_cache_and_few_descriptors(base: Path) -> None:
    class Counted(Log):
        alive = 0

        def __init__(self, cursor: _native.Cursor) -> None:
            super().__init__(cursor)
            Counted.alive += 1

        def __del__(self) -> None:
            Counted.alive -= 1

    sessions, before, most = Sessions(base, "test", Counted), open_descriptors(), 0
    for number in range(300):
        write(sessions, str(number), number)
        most = max(most, open_descriptors())
    # Creating a session takes ten syncs, so the rest are links to those.
    for number in range(300, 10_000):
        (base / sessions.name(str(number))).symlink_to(sessions.name(str(number % 300)))
        assert read(sessions, str(number)) == [number % 300]
    assert max(most, open_descriptors()) - before <= 80
    assert Counted.alive <= _sessions.MAX_CACHED_SESSIONS
