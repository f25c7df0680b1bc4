"""`prune`, `delete_for_runs` and `copy_thread` change no state, and keep nothing that none needs."""

import operator
import random
import sqlite3
from pathlib import Path
from typing import Annotated, Any, TypedDict

import pytest
from langchain_core.messages import RemoveMessage
from langgraph.channels import EphemeralValue
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from langgraph_support import (
    SERDES,
    answer,
    ask,
    delta_channel,
    messages_of,
    one_node,
    put,
    state_with,
    text,
    thread,
)
from support import command_json, is_on_disk

from agent_journal.langgraph import JournalSaver


def extend(log: Any, writes: Any) -> Any:
    return [*log, *(item for write in writes for item in write)]


def in_run(id: object, config: Any = None) -> Any:
    return (config or thread()) | {"metadata": {"run_id": str(id)}}


@pytest.mark.parametrize("seed", [None, ["from a plain channel"]])
@pytest.mark.parametrize("how", ["prune", "delete_for_runs"])
def test_a_delta_channel_that_no_metadata_names_keeps_its_state(
    base: Path, how: str, seed: Any
) -> None:
    class State(TypedDict):
        log: Annotated[list[str], delta_channel(extend)]

    # These are the calls of `update_state` in langgraph 1.2.0 to 1.2.8.
    saver = JournalSaver(base)
    config = put(saver, in_run("old"), **({"log": seed} if seed else {}))
    for step, (word, run) in enumerate([("one", "old"), ("two", "new")]):
        saver.put_writes(config, [("log", [word])], "task")
        versions: Any = {"log": f"{step + 10**9:032}"}
        checkpoint = empty_checkpoint() | {"v": 4, "channel_versions": versions}
        metadata: Any = {"source": "update", "step": step, "parents": {}}
        config = saver.put(in_run(run, config), checkpoint, metadata, versions)

    saver.prune(["t"]) if how == "prune" else saver.delete_for_runs(["old"])
    graph = one_node(lambda _: None, saver, State)
    assert [it.values for it in graph.get_state_history(thread())] == [
        {"log": [*(seed or []), "one", "two"]}
    ]


def mixed_graph(saver: Any, rng: random.Random, log_channel: Any) -> Any:
    """Two nodes write at once, and then a subgraph runs that may wait for an answer."""

    class State(TypedDict):
        log: Annotated[list[str], log_channel]
        rare: Annotated[list[str], delta_channel(extend)]
        passing: Annotated[str, EphemeralValue(str, guard=False)]
        last: str

    def write(_: Any) -> Any:
        label = str(rng.random())
        writes = {"log": [label], "rare": [label], "passing": label}
        return {name: it for name, it in writes.items() if rng.random() < 0.4}

    def wait(state: Any) -> Any:
        return {"last": interrupt("?") if len(state.get("log", ())) % 3 == 1 else "no question"}

    inner = StateGraph(State).add_node(write).add_node(wait)
    inner.add_edge(START, "write").add_edge("write", "wait")
    subgraph = inner.compile()
    outer = StateGraph(State).add_node("a", write).add_node("b", write)
    outer.add_node("inner", lambda state: {"last": subgraph.invoke(state)["last"]})
    outer.add_edge(START, "a").add_edge(START, "b").add_edge(["a", "b"], "inner")
    return outer.compile(checkpointer=saver)


def states(graph: Any, id: str = "t") -> dict[str, Any]:
    return {
        it.config["configurable"]["checkpoint_id"]: (it.values, it.next, it.interrupts)
        for it in graph.get_state_history(thread(id))
    }


@pytest.mark.parametrize("seed", range(8))
def test_no_deletion_or_copy_changes_a_state(base: Path, seed: int) -> None:
    rng, saver = random.Random(seed), JournalSaver(base)
    # A program's channel may become a `DeltaChannel` while its threads go on.
    graphs = [mixed_graph(saver, rng, it) for it in (operator.add, delta_channel(extend, 5))]
    graph = graphs[seed % 2]
    for step in range(30):
        graph = graphs[1] if rng.random() < 0.1 else graph
        known = [it.config for it in graph.get_state_history(thread())]
        config = in_run(step, rng.choice(known) if known and rng.random() < 0.2 else None)
        durability = rng.choice(["sync", "exit"])
        match rng.randrange(6):
            case 0 | 1:
                update = {rng.choice(["log", "rare"]): [f"put in {step}"]}
                graph.update_state(config, rng.choice([update, {"last": "x"}]), as_node="inner")
            case 2 if known:
                graph.update_state(config, None, as_node="__copy__")
            case 3 if known:
                graph.invoke(Command(resume="yes"), config, durability=durability)
            case _:
                graph.invoke({"log": [f"asked {step}"]}, config, durability=durability)
        if rng.random() < 0.4:
            before = states(graph)
            if rng.random() < 0.4:
                saver.prune(["t"])
                assert list(states(graph)) == [max(before)]
            else:
                saver.delete_for_runs([str(step - rng.randrange(4)) for _ in range(2)])
            after = states(graph)
            assert after == {id: before[id] for id in after}
    saver.copy_thread("t", "copy")
    assert states(graph, "copy") == states(graph)


def test_a_prune_keeps_no_value_of_a_channel_that_was_emptied(base: Path) -> None:
    class State(MessagesState):
        passing: Annotated[str, EphemeralValue]

    saver = JournalSaver(base)
    builder = StateGraph(State).add_node("first", lambda _: {"passing": text("passing")})
    builder.add_node(answer).add_edge(START, "first").add_edge("first", "answer")
    graph = builder.compile(checkpointer=saver)
    ask(graph, 0)
    graph.update_state(thread(), {"messages": [RemoveMessage(id="0")]})
    saver.prune(["t"])
    assert not is_on_disk(base, "<passing>") and not is_on_disk(base, "<question 0>")


@pytest.mark.parametrize("state", ["delta", "transcript"])
def test_a_copy_that_would_change_a_state_is_refused(base: Path, state: str) -> None:
    saver = JournalSaver(base)
    graph = one_node(answer, saver, state_with(state))

    def go_on(id: str, label: str) -> None:
        graph.update_state(
            thread(id), {"messages": [{"role": "user", "content": label, "id": label}]}
        )

    ask(graph, 0)
    for label in "first", "second":
        saver.copy_thread("t", "copy")
        assert states(graph, "copy") == states(graph)
        go_on("t", label)
    go_on("copy", "its own")
    before = states(graph, "copy")
    with pytest.raises(ValueError, match="gone on differently"):
        saver.copy_thread("t", "copy")
    assert states(graph, "copy") == before


def test_a_copy_gives_no_past_to_a_run_that_found_none(base: Path) -> None:
    saver = JournalSaver(base)
    graph = one_node(answer, saver, state_with("delta"))
    ask(graph, 0)
    deleted = graph.get_state(thread()).parent_config
    saver.copy_thread("t", "backup")
    saver.prune(["t"])
    ask(graph, 1, deleted)
    for source, target in ("backup", "t"), ("t", "backup"):
        with pytest.raises(ValueError, match="gone on differently"):
            saver.copy_thread(source, target)


def nested(saver: Any, *, asks: bool = False, remembers: bool | None = None) -> Any:
    """A graph in a graph in a graph. The middle one may keep its state from run to run."""

    def node(state: Any) -> Any:
        if asks:
            interrupt("?")
        return answer(state)

    return one_node(one_node(one_node(node, None), remembers), saver)


def namespaces(saver: Any) -> set[str]:
    return {it.config["configurable"]["checkpoint_ns"] for it in saver.list(None)}


def test_a_subgraphs_run_goes_with_the_checkpoint_that_started_it(base: Path) -> None:
    saver = JournalSaver(base)
    graph = nested(saver)
    for turn in range(3):
        ask(graph, turn)
    graph.update_state(thread(), {"messages": [RemoveMessage(id="1")]})
    expected = messages_of(graph)
    saver.prune(["t"])
    assert namespaces(saver) == {""} and not is_on_disk(base, "<question 1>")
    assert messages_of(graph) == expected


def test_a_prune_takes_a_run_whose_starter_is_gone_already(base: Path) -> None:
    stock, saver = InMemorySaver(), JournalSaver(base)
    ask(nested(stock), 0)
    newest = {it.config["configurable"]["checkpoint_ns"]: it for it in [*stock.list(None)][::-1]}
    for found in newest.values():
        saver.put(found.parent_config, found.checkpoint, found.metadata, {})
    saver.prune(["t"])
    assert len(newest) == 3 and namespaces(saver) == {""}


def test_deleting_a_run_takes_the_rest_of_the_subgraphs_that_it_started(base: Path) -> None:
    saver = JournalSaver(base)
    graph = nested(saver, asks=True)
    ask(graph, 0, in_run("asked"))
    expected = graph.invoke(Command(resume="yes"), in_run("resumed"))["messages"]
    saver.delete_for_runs(["asked"])
    assert namespaces(saver) == {""} and messages_of(graph) == expected


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("remembers", [None, True])
def test_a_subgraph_that_waits_or_remembers_goes_on_after_a_prune(
    base: Path, remembers: bool | None, durability: str
) -> None:
    def play(saver: Any, prune: Any) -> Any:
        graph, seen = nested(saver, asks=True, remembers=remembers), []
        for turn in range(3):
            ask(graph, turn, durability=durability)
            prune(["t"])
            if turn == 2:
                graph.invoke(None, graph.get_state(thread()).config, durability=durability)
            seen.append(graph.get_state(thread(), subgraphs=True).tasks[0].state.values)
            seen.append(graph.invoke(Command(resume="yes"), thread(), durability=durability))
            # Only a subgraph that remembers has this message from now on.
            graph.update_state(thread(), {"messages": [RemoveMessage(id=str(turn))]})
            prune(["t"])
        return seen

    saver = JournalSaver(base)
    assert play(saver, saver.prune) == play(InMemorySaver(), lambda _: None)
    assert namespaces(saver) == ({"", "node"} if remembers else {""})


def activity(base: Path) -> list[Any]:
    return [(row["session"], row["last_activity"]) for row in command_json(base, "ls")]


@pytest.mark.parametrize("serde", SERDES)
def test_a_deletion_leaves_a_threads_last_activity_as_it_was(base: Path, serde: str) -> None:
    saver = JournalSaver(base, serde=SERDES[serde]())
    graph = nested(saver, asks=True)
    for id in "idle", "busy":
        ask(graph, 0, in_run(f"{id} 0", thread(id)))
        ask(graph, 1, in_run(f"{id} 1", thread(id)))
    before = activity(base)
    saver.delete_for_runs(["idle 0"])
    assert activity(base) == before
    saver.prune(["idle"])
    assert activity(base) == before
    saver.delete_for_runs(["idle 1"])
    assert activity(base) == before and saver.get_tuple(thread("idle")) is None


def test_a_thread_that_moves_from_sqlite_keeps_its_date(base: Path, tmp_path: Path) -> None:
    old = SqliteSaver(sqlite3.connect(tmp_path / "db"))
    checkpoint = empty_checkpoint() | {"ts": "2025-01-01T00:00:00.000001+00:00"}
    old.put_writes(old.put(thread(), checkpoint, {}, {}), [("log", "pending")], "task")
    JournalSaver(base).import_sqlite(tmp_path / "db")
    assert activity(base) == [("langgraph-t", 1_735_689_600_000_001)]
