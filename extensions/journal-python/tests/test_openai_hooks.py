"""The SDK's wrappers, which compact and encrypt, over a `JournalSession`."""

import asyncio
import inspect
import random
import re
import signal
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import agents
import pytest
from agents import Agent, OpenAIResponsesCompactionSession, Runner, SQLiteSession
from agents.extensions.memory.encrypt_session import EncryptedSession
from agents.testing import ScriptedModel, assistant_message
from cryptography.fernet import InvalidToken
from faults import die_at, needs_seccomp, refuse_exchange
from support import assert_same, command, command_json, in_child, is_on_disk
from test_openai import random_item, user

from agent_journal import RefusedError, Store, _threads
from agent_journal.openai import JournalSession

SUMMARY: Any = {"type": "compaction", "id": "cmp_1", "encrypted_content": "summary"}
MANUAL: Any = {"force": True, "compaction_mode": "input"}


def compacting(session: Any, meanwhile: Callable[[], Awaitable[object]] | None = None) -> Any:
    """The SDK's wrapper, with a client that runs `meanwhile` in place of its request."""

    async def compact(**_: object) -> Any:
        if meanwhile:
            await meanwhile()
        return SimpleNamespace(output=[SUMMARY], usage=None)

    client: Any = SimpleNamespace(responses=SimpleNamespace(compact=compact))
    return OpenAIResponsesCompactionSession("s", session, client=client)


async def talk(session: Any, turns: range) -> list[Any]:
    """Returns all that the model was sent. By default, the tenth answer sets off a compaction."""
    model = ScriptedModel([[assistant_message(f"answer {n}", item_id=f"m{n}")] for n in turns])
    for number in turns:
        await Runner.run(Agent(name="a", model=model), f"question {number}", session=session)
    return [call.input for call in model.calls]


def test_it_has_every_hook_that_the_sdk_looks_for_on_sqlite() -> None:
    """A hook is a private name of `SQLiteSession` that the runner or a wrapper mentions."""
    sdk, source = Path(agents.__file__).parent, Path(inspect.getfile(SQLiteSession))
    callers = [*sdk.glob("*.py"), *sdk.glob("memory/*.py"), *sdk.glob("run_internal/*.py")]
    callers.append(Path(inspect.getfile(EncryptedSession)))
    text = "".join(file.read_text() for file in callers if file != source)
    mentioned = set(re.findall(r"[.\"'](_[a-z]\w*)", text))
    hooks = {name for name in vars(SQLiteSession) if name in mentioned}
    assert hooks >= {"_get_compaction_snapshot", "_validatable_pop"}
    assert hooks - vars(JournalSession).keys() == set()
    for name in hooks:
        ours, stock = getattr(JournalSession, name), getattr(SQLiteSession, name)
        if callable(stock):
            assert [*inspect.signature(ours).parameters] == [*inspect.signature(stock).parameters]
        else:
            assert ours == stock


@pytest.mark.parametrize("limit", [None, 21])
@pytest.mark.parametrize("encryption", [None, "inside", "outside"])
@pytest.mark.anywhere
async def test_a_runner_compacts_as_it_does_with_sqlite(
    base: Path, limit: int | None, encryption: str | None
) -> None:
    results, settings = [], {"limit": limit}
    for store in [
        JournalSession("s", base, session_settings=settings),
        SQLiteSession("s", session_settings=settings),
    ]:
        session = compacting(
            EncryptedSession("s", store, "key") if encryption == "inside" else store
        )
        if encryption == "outside":
            session = EncryptedSession("s", session, "key")
        await session.add_items([user(f"early {number}") for number in range(30)])
        results.append([await talk(session, range(23)), await session.get_items(1000)])
    assert_same(*results)
    items = results[0][1]
    assert SUMMARY in items and (user("early 0") in items) == (limit is not None)
    assert not is_on_disk(base, "question 5")
    command(base, "verify", "openai-s")


async def test_a_wrappers_runner_learns_of_the_limit_as_it_does_with_sqlite(base: Path) -> None:
    call = {"type": "function_call", "call_id": "c1", "name": "f", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "c1", "output": "cut off from its call"}
    sent, settings = [], {"limit": 2}
    for store in [
        JournalSession("s", base, session_settings=settings),
        SQLiteSession("s", session_settings=settings),
    ]:
        await store.add_items([call, output, user("next")])
        sent.append(await talk(compacting(store), range(1)))
    assert sent[0] == sent[1] and output not in sent[0][0]


@pytest.mark.parametrize("can_exchange", [True, pytest.param(False, marks=needs_seccomp)])
@pytest.mark.parametrize("seed", range(3))
def test_random_compactions_give_what_sqlite_gives(
    base: Path, seed: int, can_exchange: bool
) -> None:
    async def compare() -> None:
        rng, stock = random.Random(seed), SQLiteSession("s")
        handles = [JournalSession("s", base), JournalSession("s", base)]
        for _ in range(40):
            new = [random_item(rng) for _ in range(rng.randrange(6))]
            for session in (rng.choice(handles), stock):
                await session.add_items(new)
            limit, start, cut = rng.randrange(1, 9), rng.randrange(4), rng.randrange(90)
            output = [random_item(rng) for _ in range(rng.randrange(3))]
            prune = rng.choice([None, lambda item, cut=cut: len(ascii(item)) > cut])
            meanwhile = rng.choice([[], [], [], ["add"], ["pop"], ["add", "pop"], ["pop", "add"]])
            results = []
            for session, other in [rng.choices(handles, k=2), (stock, stock)]:
                snapshot = await session._get_compaction_snapshot(limit, prune_prefix=prune)
                for step in meanwhile:
                    await (other.add_items([user("new")]) if step == "add" else other.pop_item())
                is_replaced = await snapshot.replace_suffix(start, output)
                items = await other.get_items()
                results.append([snapshot.items, snapshot.complete, is_replaced, items])
            assert_same(*results)
        assert_same(await JournalSession("s", base).get_items(), await stock.get_items())

    def run() -> None:
        if not can_exchange:
            refuse_exchange()
        asyncio.run(compare())

    assert in_child(run) == 0
    assert ("first_created_at" in Store(base).reader("openai-s").meta()) == (
        can_exchange or isinstance(base, str)
    )
    command(base, "verify", "openai-s")
    command(base, "show", "openai-s")


@pytest.mark.anywhere
async def test_what_a_compaction_keeps_has_its_times_turns_and_blobs(
    store: Store, base: Path
) -> None:
    session, large = JournalSession("s", base), [user(letter * 2_000_000) for letter in "abc"]
    await session.add_items([large[0], {"role": "assistant", "content": "Yes"}, large[1]])
    before = [(it["ts"], it["turn_id"]) for it in store.reader(session.name) if "turn_id" in it]
    snapshot = await session._get_compaction_snapshot(1)
    assert await snapshot.replace_suffix(0, [large[2]])
    is_equal = [it["content"][0] for it in await session.get_items()] == ["a", "Y", "c"]
    assert is_equal and not is_on_disk(base, "b" * 100)
    assert [(it["ts"], it["turn_id"]) for it in store.reader(session.name)][:3] == before[:3]
    assert command_json(base, "ls")[0]["title"] == "s"


@needs_seccomp
@pytest.mark.parametrize("how", ["automatic", "manual"])
@pytest.mark.parametrize(
    ("can_exchange", "event", "is_compacted"),
    [
        (True, "exchange", False),
        (True, "rmdir", True),
        (False, "rmdir", False),
        (False, None, True),
    ],
)
def test_a_kill_in_a_compaction_leaves_the_old_history_or_the_new(
    base: Path, how: str, can_exchange: bool, event: str | None, is_compacted: bool
) -> None:
    async def arm() -> None:
        # Only the threads that start from now on are filtered.
        _threads._executor.cache_clear()
        if not can_exchange:
            refuse_exchange()
        if event:
            die_at(event)

    async def converse() -> None:
        session = compacting(JournalSession("s", base), arm)
        await talk(session if how == "automatic" else session.underlying_session, range(10))
        if how == "manual":
            await session.run_compaction(MANUAL)

    assert in_child(lambda: asyncio.run(converse())) == (-signal.SIGSYS if event else 0)
    session = JournalSession("s", base)
    items = asyncio.run(session.get_items())
    assert items == [SUMMARY] if is_compacted else len(items) == 20
    asyncio.run(session.clear_session())
    assert list(base.iterdir()) == []


@needs_seccomp
def test_without_an_exchange_a_compaction_that_is_cut_anywhere_is_undone(base: Path) -> None:
    old = [user("One"), {"role": "assistant", "content": "Yes"}, user("Two")]
    session = JournalSession("s", base)
    asyncio.run(session.add_items(old))
    session.close()
    segment, head = base / "openai-s/journal/000001.jsonl", base / "openai-s/HEAD"
    before, anchor = segment.read_bytes(), head.read_bytes()

    def compact() -> None:
        refuse_exchange()
        asyncio.run(compacting(JournalSession("s", base)).run_compaction(MANUAL))

    assert in_child(compact) == 0
    whole = segment.read_bytes()
    assert whole.startswith(before)
    for end in range(len(before), len(whole) + 1):
        segment.write_bytes(whole[:end])
        head.write_bytes(anchor)
        items = asyncio.run(JournalSession("s", base).get_items())
        assert items == ([SUMMARY] if end == len(whole) else old)


@pytest.mark.parametrize("is_encrypted", [False, True])
@pytest.mark.parametrize("how", ["automatic", "manual"])
@pytest.mark.parametrize("moment", ["during the request", "just before the write"])
@pytest.mark.anywhere
async def test_a_compaction_loses_no_write_of_another_worker(
    base: Path, monkeypatch: pytest.MonkeyPatch, is_encrypted: bool, how: str, moment: str
) -> None:
    def wrap(session: Any) -> Any:
        return EncryptedSession("s", session, "key") if is_encrypted else session

    ours, other = JournalSession("s", base), wrap(JournalSession("s", base))
    write = ours._sessions.awrite

    async def write_second(*args: Any) -> Any:
        await other.add_items([user("theirs")])
        return await write(*args)

    async def meanwhile() -> None:
        if moment == "during the request":
            await other.add_items([user("theirs")])
        else:
            monkeypatch.setattr(ours._sessions, "awrite", write_second)

    session = wrap(compacting(ours, meanwhile))
    await talk(session, range(10 if how == "automatic" else 3))
    if how == "manual":
        await session.run_compaction(MANUAL)
    *before, last = await other.get_items()
    assert last == user("theirs")
    assert before == [SUMMARY] or before[0] == user("question 0")


async def test_a_manual_compaction_does_not_bring_back_what_another_worker_cleared(
    base: Path,
) -> None:
    other = JournalSession("s", base)
    session = EncryptedSession("s", compacting(JournalSession("s", base), other.clear_session), "k")
    await talk(session, range(2))
    with pytest.raises(RefusedError) as refusal:
        await session.run_compaction(MANUAL)
    assert refusal.value.code == "conflict" and list(base.iterdir()) == []


async def test_a_compaction_deletes_the_encrypted_items_that_have_expired(
    base: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    stored = JournalSession("s", base)
    session = EncryptedSession("s", compacting(stored), "key")
    with monkeypatch.context() as past:
        past.setattr(time, "time", lambda: 1e9)
        await session.add_items([user("expired")] * 50)
    await talk(session, range(10))
    assert await session.get_items() == [SUMMARY] and len(await stored.get_items()) == 1


@pytest.mark.anywhere
async def test_a_pop_with_a_wrong_key_loses_nothing(base: Path) -> None:
    items = [user(str(number)) for number in range(20)]
    right, wrong = (EncryptedSession("s", JournalSession("s", base), key) for key in ("a", "b"))
    await right.add_items(items)
    with pytest.raises(InvalidToken):
        await wrong.pop_item()
    assert await right.pop_item() == items.pop()
    assert await right.get_items() == items


async def test_a_compaction_does_not_bypass_a_subclass_that_changes_items(base: Path) -> None:
    class Tagging(JournalSession):
        async def add_items(self, items: list[Any]) -> None:
            await super().add_items([{**item, "tag": 1} for item in items])

    session = Tagging("s", base)
    await session.add_items([user("One")])
    await compacting(session).run_compaction(MANUAL)
    assert await session.get_items() == [{**SUMMARY, "tag": 1}]
    assert await session._get_compaction_snapshot(1) is None
