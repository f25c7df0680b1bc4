import asyncio
import multiprocessing
import random
import sys
import threading
from pathlib import Path
from typing import Any

import pytest
from agents import Agent, Runner, SQLiteSession, function_tool
from agents.memory import Session
from agents.testing import ScriptedModel, assistant_message, function_call
from support import (
    DEADLINE,
    ODD_IDS,
    assert_same,
    command,
    command_json,
    damage,
    is_on_disk,
    random_json,
)

from agent_journal import CorruptError, Store
from agent_journal.openai import JournalSession


@function_tool
def weather(city: str) -> str:
    """Tells the weather."""
    return f"Sunny in {city}"


def user(text: str) -> Any:
    return {"role": "user", "content": text}


async def converse(session: Session) -> list[Any]:
    """Runs three turns, and returns all that the model was sent."""
    model = ScriptedModel(
        [
            [function_call("weather", {"city": "Oslo"}, call_id="c1")],
            [assistant_message("It is sunny.", item_id="m1")],
            [assistant_message("A wrong answer.", item_id="m2")],
            [assistant_message("Take a hat.", item_id="m3")],
        ]
    )
    agent = Agent(name="Assistant", model=model, tools=[weather])
    await Runner.run(agent, "How is Oslo? My key is sk-123", session=session)
    await Runner.run(agent, "A wrong question", session=session)
    await session.pop_item()
    await session.pop_item()
    async for _ in Runner.run_streamed(agent, "What to wear?", session=session).stream_events():
        pass
    return [call.input for call in model.calls]


@pytest.mark.anywhere
async def test_a_runner_sends_and_stores_what_it_does_with_sqlite(base: Path) -> None:
    ours, stock = JournalSession("chat", base), SQLiteSession("chat")
    assert isinstance(ours, Session)
    assert_same(await converse(ours), await converse(stock))
    assert_same(await JournalSession("chat", base).get_items(), await stock.get_items())
    assert len(await stock.get_items()) == 6


@pytest.mark.anywhere
async def test_the_command_reads_a_session_as_a_conversation(base: Path, tmp_path: Path) -> None:
    session = JournalSession("chat", base)
    await converse(session)
    items = await session.get_items()
    session.close()

    turns = command_json(base, "show", session.name)
    first, last = [turn for turn in turns if not turn.get("undone")]
    assert [turn["status"] for turn in (first, last)] == ["completed", "completed"]
    assert "A wrong question" in [turn["prompt"] for turn in turns if turn.get("undone")]
    assert (first["items"][0]["name"], first["items"][0]["result"]) == ("weather", "Sunny in Oslo")
    assert "Take a hat.\n" in command(base, "show", session.name)
    assert [hit["type"] for hit in command_json(base, "search", "Take a hat")] == ["message"]
    assert command_json(base, "ls")[0]["title"] == "chat"
    command(base, "verify", session.name)
    command(base, "push", session.name, (tmp_path / "remote").as_uri())

    command(base, "fork", session.name, "openai-copy", "--redact", r"sk-\d+")
    copy = await JournalSession("copy", base).get_items()
    assert "sk-123" not in copy[0]["content"] and copy[1:] == items[1:]


def random_item(rng: random.Random) -> Any:
    value = random_json(rng)
    item = rng.choice(
        [
            {"role": "user", "content": value},
            {"role": "user"},
            {"role": "assistant", "content": value, "id": "m1"},
            {"type": "reasoning", "summary": value},
            {"type": "function_call", "call_id": "c\ud800", "name": value, "arguments": value},
            {"type": "function_call_output", "call_id": "c\ud800", "output": value},
            {"type": "web_search_call", "tuple": (1, value), 7: "a number as a key"},
            {"role": [], "type": {}, "extra": value},
        ]
    )
    return dict(rng.sample(list(item.items()), len(item)))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.anywhere
async def test_random_operations_give_what_sqlite_gives(base: Path, seed: int) -> None:
    rng, stock = random.Random(seed), SQLiteSession("s")
    handles = [JournalSession("s", base), JournalSession("s", base)]
    for _ in range(150):
        if rng.random() < 0.1:
            handles[0] = JournalSession("s", base)
        name, *args = rng.choices(
            [
                ("add_items", [random_item(rng) for _ in range(rng.randrange(4))]),
                ("get_items", rng.choice([None, None, -1, 0, 1, 3, 1000])),
                ("pop_item",),
                ("clear_session",),
            ],
            weights=[8, 8, 7, 0.5],
        )[0]
        ours = await getattr(rng.choice(handles), name)(*args)
        assert_same(ours, await getattr(stock, name)(*args))
    assert_same(await JournalSession("s", base).get_items(), await stock.get_items())


async def test_settings_refusals_and_closing_are_as_in_sqlite(base: Path) -> None:
    settings = {"limit": 2}
    for session in [
        JournalSession("s", base, session_settings=settings),
        SQLiteSession("s", session_settings=settings),
    ]:
        await session.add_items([user("a"), user("b"), user("c")])
        with pytest.raises(TypeError):
            await session.add_items([user("d"), {"role": "user", "content": b"bytes"}])
        assert await session.get_items() == [user("b"), user("c")]
        assert len(await session.get_items(5)) == 3
        session.close()
        with pytest.raises(RuntimeError, match="closed"):
            await session.get_items()


async def test_changing_an_item_changes_nothing_that_is_stored(base: Path) -> None:
    session = JournalSession("s", base)
    given: Any = {"role": "user", "content": [{"text": "first"}]}
    await session.add_items([given])
    assert given == {"role": "user", "content": [{"text": "first"}]}
    given["content"][0]["text"] = "changed"
    (await session.get_items())[0]["content"][0]["text"] = "changed"
    assert await session.get_items() == [{"role": "user", "content": [{"text": "first"}]}]


async def test_a_pop_is_a_rewind_and_clearing_leaves_nothing(store: Store, base: Path) -> None:
    session = JournalSession("s", base)
    assert (await session.pop_item(), await session.get_items(), base.exists()) == (None, [], False)
    await session.add_items([user("kept"), user("popped")])
    await session.pop_item()
    assert "rewind" in [record.get("type") for record in store.reader(session.name)]
    assert is_on_disk(base, "popped")
    await session.clear_session()
    assert list(base.iterdir()) == []


@pytest.mark.anywhere
async def test_odd_ids_keep_apart(base: Path) -> None:
    for id in ODD_IDS:
        await JournalSession(id, base).add_items([user(id)])
    for id in ODD_IDS:
        assert await JournalSession(id, base).get_items() == [user(id)]


async def test_a_value_of_100_mb_goes_through_a_blob(base: Path) -> None:
    output = {"type": "function_call_output", "call_id": "c1", "output": "a line\n" * 15_000_000}
    items: Any = [output, {"role": "user", "content": [{"text": "é" * 1_000_000}]}]
    await JournalSession("s", base).add_items(items)
    is_equal = await JournalSession("s", base).get_items() == items
    assert is_equal
    assert len(list((base / "openai-s/blobs").iterdir())) == 2


async def test_a_redaction_reaches_into_large_items(store: Store, base: Path) -> None:
    text = 'a "line"\n' * 200_000 + "key:\nsk-123\n"
    await JournalSession("s", base).add_items([user(text), {"role": "user", "content": [text]}])
    assert store.fork("openai-s", "openai-copy", redact=r"sk-\d+|openai")["blobs_redacted"] == 2
    plain, nested = [item["content"] for item in await JournalSession("copy", base).get_items()]
    assert [plain] == nested and plain.startswith(text[:-7]) and "sk-123" not in plain


@pytest.mark.anywhere
async def test_damage_is_an_error_and_never_an_empty_history(base: Path) -> None:
    session = JournalSession("s", base)
    await session.add_items([user("precious"), user("later")])
    session.close()
    damage(base, session.name, "precious")
    session = JournalSession("s", base)
    for call in [session.get_items, session.pop_item, lambda: session.add_items([user("x")])]:
        with pytest.raises(CorruptError):
            await call()
    await session.clear_session()
    assert await session.get_items() == []


@pytest.mark.anywhere
async def test_a_cancelled_write_has_ended_when_the_cancellation_arrives(base: Path) -> None:
    entered, may_go_on = threading.Event(), threading.Event()

    class SlowToRead(dict[str, Any]):
        def items(self) -> Any:
            entered.set()
            assert may_go_on.wait(DEADLINE)
            return super().items()

    session = JournalSession("s", base)
    adding = asyncio.ensure_future(session.add_items([SlowToRead(user("slow"))]))
    await asyncio.to_thread(entered.wait, DEADLINE)
    adding.cancel()
    assert await session.get_items() == []
    assert not adding.done()
    may_go_on.set()
    with pytest.raises(asyncio.CancelledError):
        await adding
    assert await session.get_items() == [user("slow")]


def add_until_all_have(session: JournalSession, worker: int, workers: int) -> int:
    """Never idle, so another worker gets a turn only if this one steps aside."""

    async def add() -> int:
        added = 0
        while added < 5 or len({i["worker"] for i in await session.get_items()}) < workers:
            await session.add_items([{"worker": worker, "n": added, "part": n} for n in (0, 1)])
            added += 1
        return added

    return asyncio.run(add())


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.anywhere
def test_busy_processes_take_turns_and_lose_nothing(base: Path, method: str) -> None:
    session = JournalSession("s", base)
    # The parent still has the lock when it forks.
    asyncio.run(session.add_items([{"worker": 0, "n": -1, "part": n} for n in (0, 1)]))
    with multiprocessing.get_context(method).Pool(2) as pool:
        jobs = [(session, worker, 3) for worker in (1, 2)]
        added = pool.starmap_async(add_until_all_have, jobs, chunksize=1).get(DEADLINE)
    items = asyncio.run(session.get_items())
    assert [item["part"] for item in items] == [0, 1] * (1 + sum(added))
    for worker, count in zip((1, 2), added, strict=True):
        assert [item["n"] for item in items[::2] if item["worker"] == worker] == list(range(count))


async def test_popping_a_prompt_cancels_its_open_turn_and_no_other(base: Path) -> None:
    session = JournalSession("chat", base)
    answer: Any = {"role": "assistant", "content": "Yes"}
    await session.add_items([user("One"), user("Two"), answer])
    for _ in range(3):
        await session.pop_item()
    records = list(Store(base).reader(session.name))
    _, two = [it["turn_id"] for it in records if it["type"] == "turn_started"]
    undoing = [(it["type"], it.get("turn_id")) for it in records[5:]]
    rewind = ("rewind", None)
    assert undoing == [rewind, ("turn_canceled", two), rewind, rewind]


@pytest.mark.skipif(sys.platform != "linux", reason="it counts in /proc")
async def test_a_pop_reads_little_of_a_long_session(base: Path) -> None:
    def bytes_read() -> int:
        return int(Path("/proc/self/io").read_text().split()[1])

    session = JournalSession("chat", base)
    await session.add_items([user("word " * 200)] * 5000)
    reads = []
    for _ in range(9):
        before = bytes_read()
        await session.pop_item()
        reads.append(bytes_read() - before)
    # Some have to open the session again, which checks its end.
    assert min(reads) < 1_000_000
    assert len(await session.get_items()) == 4991


async def test_a_lost_blob_is_an_error(base: Path) -> None:
    session = JournalSession("s", base)
    await session.add_items([user("x" * 2_000_000), user("small")])
    [blob] = (base / session.name / "blobs").iterdir()
    blob.unlink()
    with pytest.raises(CorruptError) as loss:
        await session.get_items()
    assert loss.value.code == "blob_missing"
    assert await session.get_items(1) == [user("small")]
