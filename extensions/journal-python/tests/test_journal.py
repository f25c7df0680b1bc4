import asyncio
import enum
import json
import pickle
import threading
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import DEADLINE, damage, is_on_disk, start_python

from agent_journal import (
    CorruptError,
    InvalidError,
    JournalError,
    LockedError,
    NotFoundError,
    RefusedError,
    StorageError,
    Store,
    events,
)

HOLD_THE_LOCK = """
    import sys
    from agent_journal import Store
    with Store(sys.argv[1]).open("s"):
        print("open", flush=True)
        sys.stdin.read()
"""


def test_events_come_back_as_records_in_order(store: Store) -> None:
    value = {"text": 'é💬"\\\n\0', "big": -(10**40), "float": 0.1, "more": [None, True, (1, 2.0)]}
    with store.open("s", title="A title", meta={"cwd": "/srv"}) as journal:
        assert journal.append({"payload": value}) == 1
        appended = journal.append_many({"n": n} for n in range(1500))
        assert appended == {"appended": 1500, "last_offset": 1501, "repeated": False}

    reader = store.reader("s")
    records = list(reader)
    assert records[0]["payload"] == json.loads(json.dumps(value))
    assert [record["id"] for record in records] == list(range(1, 1502))
    assert [record["n"] for record in reader.records(700, 702)] == [698, 699, 700]
    assert reader.last_offset() == 1501
    assert (reader.meta()["title"], reader.meta()["cwd"]) == ("A title", "/srv")
    lines = (reader.path / "journal/000001.jsonl").read_text().splitlines()
    assert records == [json.loads(line) for line in lines]


def test_subclasses_are_stored_as_json_stores_them(store: Store) -> None:
    class Level(enum.IntEnum):
        HIGH = 2**70

    class Role(enum.StrEnum):
        USER = "user"

    with store.open("s") as journal:
        journal.append(OrderedDict(level=Level.HIGH, role=Role.USER))
        [record] = journal
    assert (record["level"], record["role"]) == (2**70, "user")


def cyclic() -> list[object]:
    value: list[object] = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("value", "why"),
    [
        (float("nan"), "it is nan"),
        (float("inf"), "it is inf"),
        (b"secret", "its type is bytes"),
        ({"secret"}, "its type is set"),
        ({1: "secret"}, "it has a key of type int"),
        ("secret \ud83d", "lone surrogate"),
        (cyclic(), "contains itself"),
    ],
)
def test_a_value_that_json_cannot_hold_is_refused_with_its_path(
    store: Store, value: object, why: str
) -> None:
    with store.open("s") as journal:
        with pytest.raises(InvalidError, match=why) as refusal:
            journal.append_many([{"fine": 1}, {"payload": {"scores": [0, 1, value]}}])
        assert str(refusal.value).startswith('events[1]["payload"]["scores"][2]')
        assert "secret" not in str(refusal.value)
        assert journal.last_offset() == 0


def test_a_refusal_says_which_event_of_a_batch_it_is_about(store: Store) -> None:
    with store.open("s") as journal, pytest.raises(InvalidError, match=r"events\[2\].*`hash`"):
        journal.append_many([{}, {}, {"hash": "mine"}])


def test_a_verbatim_value_keeps_its_order_and_its_markers(store: Store) -> None:
    value = {"z": 1, "$blob": "blobs/" + "0" * 64, "id": {"b": 1.0, "a": 2}}
    with store.open("s") as journal:
        journal.append({"payload": events.verbatim(value)})
        [record] = journal
    assert repr(events.unwrap(record["payload"])) == repr(value)


@pytest.mark.anywhere
def test_a_key_makes_a_retry_safe_and_expect_guards_the_end(store: Store) -> None:
    with store.open("s") as journal:
        assert journal.append({"paid": 5}, key="req-1", expect=0) == 1
    with store.open("s") as journal:
        assert journal.append({"paid": 5}, key="req-1", expect=0) == 1
        assert journal.append_many([{"paid": 5}], key="req-1")["repeated"]
        for options in [{"key": "req-1"}, {"expect": 0}]:
            with pytest.raises(RefusedError) as refusal:
                journal.append({"paid": 6}, **options)
            assert refusal.value.code == "conflict"
        assert journal.last_offset() == 1


def test_each_group_of_errors_has_a_class_and_each_error_a_name(store: Store, base: Path) -> None:
    journal = store.open("s", exclusive=True)
    journal.append({"text": "precious"})
    (base / "file").touch()
    cases = [
        (lambda: Store(base / "file/below").open("s"), StorageError, "io"),
        (lambda: store.open("../up"), InvalidError, "invalid_session_id"),
        (lambda: store.open("t", wait=-1), InvalidError, "invalid_option"),
        (lambda: journal.append({"id": 1}), InvalidError, "invalid_event"),
        (lambda: journal.verify("1:" + "0" * 64), CorruptError, "head_mismatch"),
        (lambda: store.open("s"), LockedError, "journal_locked"),
        (lambda: store.open("absent", create=False), NotFoundError, "session_not_found"),
        (lambda: store.fork("s", "s"), RefusedError, "session_exists"),
    ]
    for call, group, code in cases:
        with pytest.raises(JournalError) as raised:
            call()
        copy = pickle.loads(pickle.dumps(raised.value))
        assert (type(copy), copy.code, str(copy)) == (group, code, str(raised.value))
        assert copy.is_retryable == (group is LockedError)


def test_a_closed_journal_can_be_read_but_not_written(store: Store) -> None:
    with store.open("s", durability="batched") as journal:
        journal.append({"n": 1})
        journal.sync()
        view = journal.project("summary")
    journal.close()
    assert len(list(journal)) == 1
    for call in [lambda: journal.append({}), view.savepoint]:
        with pytest.raises(RefusedError) as refusal:
            call()
        assert (refusal.value.code, refusal.value.needs_reopen) == ("journal_closed", True)
    store.open("s", exclusive=True).close()


@pytest.mark.anywhere
def test_damage_is_raised_after_the_records_before_it(store: Store, base: Path) -> None:
    with store.open("s") as journal:
        journal.append_many({"text": f"line {n}"} for n in range(1, 6))
        head = journal.verify()
    assert head.startswith("5:") and store.reader("s").verify(head) == head
    damage(base, journal.id, "line 4")

    seen = []
    with pytest.raises(CorruptError) as raised:
        seen.extend(record["id"] for record in store.reader("s"))
    assert (seen, raised.value.code, raised.value.offset) == ([1, 2, 3], "damaged", 4)
    with pytest.raises(CorruptError):
        store.reader("s").verify()


@pytest.mark.anywhere
def test_following_gives_what_is_there_and_then_what_comes(store: Store) -> None:
    with store.open("s") as journal:
        journal.append_many([{"n": 1}, {"n": 2}])
        following = store.reader("s").follow(2)
        assert next(following)["n"] == 2
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(next, following)
            journal.append({"n": 3})
            assert waiting.result(DEADLINE)["n"] == 3


@pytest.mark.anywhere
def test_a_blob_can_be_put_read_and_erased(store: Store, base: Path, tmp_path: Path) -> None:
    (file := tmp_path / "picture").write_bytes(b"\x89PNG secret")
    with store.open("s") as journal:
        blob = journal.put_blob(file, "image/png")
        assert blob == journal.put_blob(b"\x89PNG secret", "image/png")
        journal.append(events.turn_started("t1", "Look", picture=blob))
        assert journal.read_blob(list(journal)[-1]["payload"]["picture"]) == b"\x89PNG secret"
        with pytest.raises(TypeError):
            journal.put_blob(str(file))
        head = journal.verify()

        journal.erase_blob(blob)
        with pytest.raises(NotFoundError) as raised:
            journal.read_blob(blob)
        assert raised.value.code == "blob_missing"
        journal.verify(head)
    assert not is_on_disk(base, "secret")


@pytest.mark.anywhere
def test_threads_share_a_journal_and_lose_nothing(store: Store) -> None:
    def write(thread: int) -> list[int]:
        return [journal.append({"thread": thread, "n": n}) for n in range(50)]

    with store.open("s") as journal, ThreadPoolExecutor(8) as pool:
        offsets = list(pool.map(write, range(8)))
    stored = {record["id"]: (record["thread"], record["n"]) for record in journal}
    assert stored == {at: (t, n) for t, each in enumerate(offsets) for n, at in enumerate(each)}
    assert len(stored) == 400


def test_closing_under_busy_threads_keeps_all_that_was_acknowledged(store: Store) -> None:
    journal, started = store.open("s"), threading.Barrier(5)

    def write(_: int) -> int:
        last = journal.append({})
        started.wait(DEADLINE)
        with pytest.raises(RefusedError, match="closed"):
            while True:
                last = journal.append({})
        return last

    with ThreadPoolExecutor(4) as pool:
        acknowledged = pool.map(write, range(4))
        started.wait(DEADLINE)
        journal.close()
        assert max(acknowledged) <= store.open("s", exclusive=True).last_offset()


@pytest.mark.anywhere
async def test_the_async_forms_do_what_the_plain_ones_do(store: Store) -> None:
    async with await store.aopen("s", title="Async") as journal:
        offsets = await asyncio.gather(*(journal.aappend({"n": n}) for n in range(20)))
        assert sorted(offsets) == list(range(1, 21))
        batch = [events.turn_started("t1", "x" * 20_000), events.turn_completed("t1")]
        assert (await journal.aappend_many(batch, key="k", expect=20))["last_offset"] == 22
        assert [record async for record in journal] == list(journal)

        view = await journal.aproject("summary")
        assert (await view.astate())["turns"] == 1
        assert await view.asave_if_due() == 23

        following = journal.afollow(24)
        waiting = asyncio.ensure_future(anext(following))
        await journal.aappend({"last": True})
        assert (await waiting)["last"]


async def test_the_loop_runs_while_an_open_waits_for_another_process(
    store: Store, base: Path
) -> None:
    holder = start_python(HOLD_THE_LOCK, base)
    assert holder.stdout.readline() == "open\n"
    opening = asyncio.ensure_future(store.aopen("s", wait=DEADLINE))
    with pytest.raises(LockedError):
        await store.aopen("s", wait=0.05)
    assert not opening.done()
    # Only this task can end the holder, so a wait that held the loop or the GIL would time out.
    holder.communicate("")
    (await opening).close()
