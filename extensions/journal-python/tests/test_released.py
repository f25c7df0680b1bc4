"""What the adapters of commit 4499cd4 stored loads as it did, and goes on."""

import json
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from langgraph.types import Command
from support import ROOT

from agent_journal.claude import JournalSessionStore
from agent_journal.openai import JournalSession

FIXTURE = ROOT / "journal-cli/tests/released-4499cd4"
THEN = json.loads((FIXTURE / "adapters.json").read_text())

maker = SimpleNamespace(**runpy.run_path(str(FIXTURE / "make.py")))


@pytest.fixture(autouse=True)
def released(base: Path) -> None:
    shutil.copytree(FIXTURE / "sessions", base)


async def test_everything_loads_as_it_did(base: Path) -> None:
    assert await maker.loaded(base) == THEN


@pytest.mark.parametrize("thread", [it for it in maker.THREADS if it != "waiting"])
def test_a_thread_takes_more_turns_and_a_prune(base: Path, thread: str) -> None:
    graph = maker.graph_of(thread, base)
    for number in range(3, 6):
        maker.ask(graph, thread, number)
    history, then = maker.history_of(thread, base), THEN["langgraph"][thread]
    assert history[-len(then) :] == then
    assert [id for _, id, _ in history[0]["messages"]] == [
        id for number in range(6) for id in (f"{number}", f"a{number}")
    ]
    graph.checkpointer.prune([thread])
    assert maker.history_of(thread, base) == history[:1]


def test_a_thread_goes_on_from_its_interrupt_and_does_not_pay_again(base: Path) -> None:
    paid: list[int] = []
    [[id, _]] = THEN["langgraph"]["waiting"][0]["interrupts"]
    graph = maker.graph_of("waiting", base, paid)
    state = graph.invoke(Command(resume={id: "Yes."}), maker.config_of("waiting"))
    assert ([it.text for it in state["messages"]], paid) == (["Question 0?", "Yes."], [])


async def test_an_openai_session_goes_on(base: Path) -> None:
    session, item = JournalSession("user:42", base), {"role": "user", "content": "And 4?"}
    assert await session.pop_item() == THEN["openai"][-1]
    await session.add_items([item])
    assert await JournalSession("user:42", base).get_items() == [*THEN["openai"][:-1], item]


async def test_a_claude_session_goes_on(base: Path) -> None:
    store, stored = JournalSessionStore(base), THEN["claude"][0]
    entry = {**stored[0], "uuid": "new", "parentUuid": stored[-1]["uuid"]}
    await store.append(maker.CLAUDE_KEY, [stored[-1], entry])
    assert await JournalSessionStore(base).load(maker.CLAUDE_KEY) == [*stored, entry]
    assert await store.list_subkeys(maker.CLAUDE_KEY) == ["subagents/agent-z9"]
    listed = await store.list_sessions(maker.CLAUDE_KEY["project_key"])
    assert [it["session_id"] for it in listed] == [maker.CLAUDE_KEY["session_id"]]
