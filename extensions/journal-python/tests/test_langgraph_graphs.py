"""`JournalSaver` under real graphs."""

import asyncio
import operator
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send
from langgraph_support import (
    SERDES,
    STATES,
    answer,
    ask,
    messages_of,
    one_node,
    size,
    state_with,
    text,
    thread,
    with_subgraph,
)
from pydantic import BaseModel
from support import DEADLINE, is_on_disk, start_python

from agent_journal import Store
from agent_journal.langgraph import JournalSaver


def history(graph: Any, config: Any = None) -> list[Any]:
    states = graph.get_state_history(config or thread())
    return [(state.values, state.next, state.metadata["step"]) for state in states]


def edit_remove_or_answer(state: Any) -> Any:
    messages, reply = state["messages"], answer(state)["messages"]
    match int(messages[-1].id) % 4:
        case 1:
            reply.append(HumanMessage(text(f"edited {messages[-1].id}"), id=messages[0].id))
        case 2:
            reply.append(RemoveMessage(id=messages[1].id))
    return {"messages": reply}


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("state", STATES)
@pytest.mark.anywhere
def test_edits_and_time_travel_give_the_stock_history(
    base: Path, state: str, durability: str
) -> None:
    def play(saver: Any) -> Any:
        graph = one_node(edit_remove_or_answer, saver, state_with(state))
        for turn in range(9):
            ask(graph, turn, durability=durability)
        finished = [it for it in graph.get_state_history(thread()) if not it.next]
        ask(graph, 20, finished[4].config, durability=durability)
        graph.update_state(finished[2].config, {"messages": [AIMessage("put in", id="x")]})
        ask(graph, 21, durability=durability)
        return history(graph)

    expected = play(InMemorySaver())
    assert play(JournalSaver(base)) == expected
    assert history(one_node(answer, JournalSaver(base), state_with(state))) == expected


@pytest.mark.parametrize("serde", SERDES)
def test_changes_in_place_are_stored_and_leave_earlier_checkpoints_alone(
    base: Path, serde: str
) -> None:
    def meddle(state: Any) -> Any:
        state["messages"][0].additional_kwargs.setdefault("seen", []).append(len(state["messages"]))
        state["messages"][-1].content += "!"
        state["messages"].reverse()
        return {}

    def play(saver: Any) -> Any:
        graph = one_node(meddle, saver)
        for turn in range(12):
            ask(graph, turn, durability="sync")
        return history(graph)

    stock = SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False), serde=SERDES[serde]())
    assert play(JournalSaver(base, serde=SERDES[serde]())) == play(stock)


@pytest.mark.anywhere
def test_an_interrupt_in_a_subgraph_is_resumed_by_another_saver(base: Path) -> None:
    def play(saver: Callable[[], Any]) -> Any:
        seen = []
        for turn in range(3):
            seen.append(ask(with_subgraph(saver()), turn)["__interrupt__"][0].value)
            seen.append(
                with_subgraph(saver()).get_state(thread(), subgraphs=True).tasks[0].state.values
            )
            seen.append(with_subgraph(saver()).invoke(Command(resume="yes"), thread()))
        return seen

    stock = InMemorySaver()
    assert play(lambda: JournalSaver(base)) == play(lambda: stock)


@pytest.mark.anywhere
async def test_async_graphs_on_many_threads_run_at_once(base: Path) -> None:
    graph = one_node(answer, JournalSaver(base))

    async def converse(id: int) -> list[Any]:
        for turn in range(3):
            await graph.ainvoke({"messages": [HumanMessage("hi", id=f"{id}.{turn}")]}, thread(id))
        return [state async for state in graph.aget_state_history(thread(id))]

    for id, states in enumerate(await asyncio.gather(*map(converse, range(8)))):
        assert len(states) == 9
        assert [it.id for it in states[0].values["messages"][::2]] == [
            f"{id}.{n}" for n in range(3)
        ]


class Plan(BaseModel):
    steps: list[str] = []


class Nested(TypedDict):
    log: Annotated[list[str], operator.add]
    notes: dict[str, Any]
    plan: Plan


def growing(saver: Any, with_model: bool) -> Any:
    """Its lists grow at both ends, inside a dict and a model, and are sent on whole."""

    def note(state: Any) -> Any:
        turn, notes, plan = (
            len(state["log"]),
            state.get("notes", {"list": []}),
            state.get("plan", Plan()),
        )
        notes = notes | {
            "list": [text(f"listed {turn}"), *notes["list"]],
            f"n{turn}": text(f"keyed {turn}"),
        }
        steps = [*plan.steps, text(f"planned {turn}")] if with_model else []
        return {"notes": notes, "plan": Plan(steps=steps)}

    builder = StateGraph(Nested).add_node(note).add_node("sink", lambda _: None)
    builder.add_edge(START, "note").add_conditional_edges("note", lambda it: [Send("sink", it)])
    return builder.compile(checkpointer=saver)


@pytest.mark.parametrize("serde", SERDES)
def test_nested_lists_grow_linearly_even_with_a_new_saver_for_each_turn(
    base: Path, serde: str
) -> None:
    sizes, saver = [], JournalSaver(base, serde=SERDES[serde]())
    for turn in range(48):
        if turn % 8 == 0:
            sizes.append(size(base))
            # What a caller's own serializer stored in another process is not known again.
            saver = saver if serde == "own" else JournalSaver(base, serde=SERDES[serde]())
        # What is inside an object is opaque in a caller's own format.
        graph = growing(saver, with_model=serde != "own")
        state = graph.invoke({"log": [text(f"logged {turn}")]}, thread())
    assert size(base) - sizes[5] < 1.35 * (sizes[2] - sizes[1])
    assert graph.get_state(thread()).values == state
    stored = b"".join(file.read_bytes() for file in base.rglob("*.jsonl"))
    for label in "logged", "listed", "keyed", "planned":
        assert stored.count(f"<{label} 5>".encode()) == (serde == "stock")


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("serde", SERDES)
def test_a_pruned_or_copied_thread_has_the_same_state_and_goes_on(
    base: Path, state: str, serde: str
) -> None:
    saver = JournalSaver(base, serde=SERDES[serde]())
    graph, stock = (
        one_node(edit_remove_or_answer, it, state_with(state)) for it in (saver, InMemorySaver())
    )
    for turn in range(12):
        config = thread() | {"metadata": {"run_id": f"run {turn}"}}
        assert ask(graph, turn, config) == ask(stock, turn)
        if turn in (4, 5):
            saver.prune(["t"])
            assert len(history(graph)) == 1
        if turn == 9:
            saver.delete_for_runs(["run 6", "run 8"])
            assert history(graph) == [history(stock)[it] for it in (0, 1, 2, 6, 7, 8, 12)]
    saver.copy_thread("t", "copy")
    assert history(graph, thread("copy")) == history(graph)
    saver.delete_thread("t")
    assert ask(graph, 12, thread("copy")) == ask(stock, 12)
    Store(base).reader("langgraph-copy").verify()


@pytest.mark.parametrize("turns", [1, 4])
@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("how", ["prune", "delete_for_runs"])
def test_a_checkpoint_whose_parent_is_deleted_can_be_copied(
    base: Path, state: str, how: str, turns: int
) -> None:
    saver = JournalSaver(base)
    graph, stock = (one_node(answer, it, state_with(state)) for it in (saver, InMemorySaver()))
    for turn in range(4):
        for it in graph, stock:
            for step in range(turns):
                ask(it, f"{turn}.{step}", thread() | {"metadata": {"run_id": "run"}})
            it.update_state(thread(), {"messages": [AIMessage("put in", id=f"x{turn}")]})
        for _ in range(2):
            saver.prune(["t"]) if how == "prune" else saver.delete_for_runs(["run"])
            for it in graph, stock:
                it.update_state(thread(), None, as_node="__copy__")
            assert messages_of(graph) == messages_of(stock)


def test_a_run_from_a_deleted_checkpoint_keeps_the_state_that_it_saw(base: Path) -> None:
    saver = JournalSaver(base)
    graph = one_node(answer, saver, state_with("delta"))
    ask(graph, 0)
    deleted = graph.get_state(thread()).parent_config
    saver.prune(["t"])
    assert ask(graph, 1, deleted)["messages"] == messages_of(graph)


@pytest.mark.parametrize("state", ["plain", "transcript"])
@pytest.mark.anywhere
def test_what_a_prune_drops_is_gone_from_the_disk(base: Path, state: str) -> None:
    saver, huge = JournalSaver(base), text("huge", 2 << 20)
    graph = one_node(answer, saver, state_with(state))
    for turn in range(30):
        ask(graph, turn)
    graph.update_state(thread(), {"messages": [AIMessage(huge, id="huge")]})
    graph.update_state(thread(), {"messages": [RemoveMessage(id="3"), RemoveMessage(id="huge")]})
    other, expected = one_node(answer, JournalSaver(base), state_with(state)), messages_of(graph)
    assert len(history(other)) == 92 and is_on_disk(base, "<question 3>") and is_on_disk(base, huge)

    saver.prune(["t"])
    assert not is_on_disk(base, "<question 3>") and not is_on_disk(base, "<huge>")
    assert [values["messages"] for values, _, _ in history(other)] == [expected]
    saver.prune(["t"], strategy="delete")
    assert history(other) == [] and not is_on_disk(base, "<question")


WORKER = """
import sys
sys.path.insert(0, sys.argv[1])
from langgraph_support import *
from agent_journal.langgraph import JournalSaver
saver = JournalSaver(sys.argv[2])
graph = one_node(answer, saver)
print(flush=True), input()
for turn in range(12):
    ask(graph, f"{sys.argv[3]}.{turn}")
    side = {"configurable": {"thread_id": "t", "checkpoint_ns": "side"}}
    saver.put(side, empty_checkpoint(), {"run_id": "dropped"}, {})
    if turn % 3 == 2:
        saver.delete_for_runs(["dropped"])
    saver.close()
"""


@pytest.mark.anywhere
def test_processes_that_write_and_replace_one_thread_lose_nothing(base: Path) -> None:
    workers = [start_python(WORKER, Path(__file__).parent, base, number) for number in range(3)]
    for worker in workers:
        assert worker.stdout and worker.stdout.readline() == "\n"
    for worker in workers:
        print(file=worker.stdin, flush=True)
    assert [worker.communicate(timeout=DEADLINE)[1] for worker in workers] == [""] * 3
    checkpoints = list(JournalSaver(base).list(None))
    assert len(checkpoints) == 3 * 12 * 3
    ids = {
        it.id
        for found in checkpoints
        for it in found.checkpoint["channel_values"].get("messages", [])
    }
    assert ids == {
        f"{kind}{n}.{turn}" for kind in ("", "a") for n in range(3) for turn in range(12)
    }
    Store(base).reader("langgraph-t").verify()


@pytest.mark.parametrize("serde", SERDES)
def test_threads_move_over_from_sqlite_and_go_on(base: Path, tmp_path: Path, serde: str) -> None:
    connection = sqlite3.connect(tmp_path / "old db?.sqlite", check_same_thread=False)
    old, new = (
        SqliteSaver(connection, serde=SERDES[serde]()),
        JournalSaver(base, serde=SERDES[serde]()),
    )
    ask(with_subgraph(old), 0)
    with_subgraph(old).invoke(Command(resume="yes"), thread())
    ask(with_subgraph(old), 1)
    for turn in range(5):
        ask(one_node(answer, old, state_with("delta")), turn, thread("User 7"))

    expected = list(old.list(None))
    assert new.import_sqlite(tmp_path / "old db?.sqlite") == len(expected)
    assert new.import_sqlite(tmp_path / "old db?.sqlite", ["t"]) == 0
    assert list(new.list(None)) == expected

    def go_on(saver: Any) -> Any:
        resumed = with_subgraph(saver).invoke(Command(resume="no"), thread())
        return resumed, ask(one_node(answer, saver, state_with("delta")), 5, thread("User 7"))

    assert go_on(new) == go_on(old)
