"""A salvaged thread gives the state that it had, or an error."""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from langgraph_support import SERDES, answer, ask, messages_of, one_node, state_with, text, thread
from support import command

from agent_journal import Store, _native
from agent_journal.errors import CorruptError, NotFoundError
from agent_journal.langgraph import JournalSaver

Damage = Callable[[bytes], bytes]


def unreadable(line: bytes) -> bytes:
    return b"\0" + line[1:]


def altered(line: bytes) -> bytes:
    """It is still a record, but has another text or names another value."""
    return re.sub(rb'<\w|(?<="messages",)\d+|(?<="ts":)1', b"2", line, count=1)


def renumbered(line: bytes) -> bytes:
    return re.sub(rb'"id":(\d+)', rb'"id":\g<1>0', line, count=1)


def salvage(base: Path, source: str, new: str, index: int, damage: Damage = unreadable) -> None:
    """Salvages a copy of a thread in which the record with this index is damaged."""
    shutil.copytree(base / f"langgraph-{source}", base / "damaged")
    [segment] = (base / "damaged" / "journal").iterdir()
    lines = segment.read_bytes().splitlines(keepends=True)
    lines[index] = damage(lines[index])
    segment.write_bytes(b"".join(lines))
    # In this process, since starting one for each record would take most of the time.
    argv = ["journal", "--dir", str(base), "salvage", "damaged", f"langgraph-{new}"]
    assert _native.run_command(argv) == 0
    shutil.rmtree(base / "damaged")


def each_salvage(base: Path, damage: Damage = unreadable) -> Iterator[str]:
    for index in range(Store(base).reader("langgraph-t").last_offset()):
        salvage(base, "t", str(index), index, damage)
        yield str(index)


def index_of(base: Path, id: str, record_type: str, which: int) -> int:
    records = Store(base).reader(f"langgraph-{id}")
    return [it["id"] - 1 for it in records if it["type"] == record_type][which]


def two_writers(saver: Any, state: Any) -> Any:
    """Their writes are short, so that no later record needs a value of theirs."""

    def writer(name: str) -> Any:
        return lambda it: {"messages": [AIMessage(name, id=f"{name}{len(it['messages'])}")]}

    builder = StateGraph(state)
    for name in "ab":
        builder.add_node(name, writer(name), input_schema=state).add_edge(START, name)
    return builder.compile(checkpointer=saver)


def snapshot(graph: Any, id: str, checkpoint_id: str | None = None) -> Any:
    names = {"checkpoint_id": checkpoint_id} if checkpoint_id else {}
    state = graph.get_state({"configurable": thread(id)["configurable"] | names})
    return state.values, state.next, state.interrupts


@pytest.mark.parametrize(
    ("state", "serde", "durability", "damage"),
    [
        ("delta", "stock", "async", unreadable),
        ("delta", "stock", "exit", altered),
        ("delta", "encrypting", "sync", unreadable),
        ("delta", "own", "sync", renumbered),
        ("plain", "stock", "async", altered),
        ("transcript", "stock", "sync", unreadable),
    ],
)
def test_whichever_record_is_lost_no_state_is_wrong(
    base: Path, state: str, serde: str, durability: str, damage: Damage
) -> None:
    with JournalSaver(base, serde=SERDES[serde]()) as saver:
        graph = two_writers(saver, state_with(state))
        for turn in range(2):
            ask(graph, turn, durability=durability)
    ids = [None, *(it.checkpoint["id"] for it in saver.list(thread()))]
    expected, loaded = {it: snapshot(graph, "t", it) for it in ids}, 0
    for salvaged in each_salvage(base, damage):
        for id in ids:
            with suppress(CorruptError):
                assert snapshot(graph, salvaged, id) == expected[id]
                loaded += 1
        # Neither of these has the salvage's report, so neither may hide what that says.
        with suppress(CorruptError):
            saver.copy_thread(salvaged, f"copy-{salvaged}")
            assert snapshot(graph, f"copy-{salvaged}") == expected[None]
        with suppress(CorruptError):
            saver.prune([salvaged])
            assert snapshot(graph, salvaged) == expected[None]
    assert loaded


def test_a_lost_interrupt_or_checkpoint_of_a_subgraph_is_an_error(base: Path) -> None:
    inner = StateGraph(MessagesState).add_node(answer).add_node("wait", lambda _: interrupt("?"))
    inner.add_edge(START, "answer").add_edge("answer", "wait")
    with JournalSaver(base) as saver:
        graph = one_node(inner.compile(), saver)
        ask(graph, 0, durability="sync")
    for salvaged in each_salvage(base):
        with suppress(CorruptError):
            [task] = graph.get_state(thread(salvaged), subgraphs=True).tasks
            assert task.interrupts and task.state.next == ("wait",)
            assert task.state.values["messages"][-1].id == "a0"


def test_a_thread_that_lost_its_only_checkpoint_is_not_empty(base: Path) -> None:
    with JournalSaver(base) as saver:
        ask(one_node(answer, saver), 0, durability="exit")
    salvage(base, "t", "rest", -1)
    with pytest.raises(CorruptError, match="was salvaged"):
        saver.get_tuple(thread("rest"))


def test_writes_that_were_stored_before_their_checkpoint_are_missed_too(base: Path) -> None:
    with JournalSaver(base) as saver:
        graph = two_writers(saver, state_with("plain"))
        ask(graph, 0)
        last = saver.get_tuple(thread())
        assert last
        early = {"configurable": last.config["configurable"] | {"thread_id": "early"}}
        saver.put_writes(early, [("n", 1)], "task")
        saver.put(thread("early"), last.checkpoint | {"channel_values": {}}, {}, {})
    salvage(base, "early", "rest", 0)
    with pytest.raises(CorruptError, match="was salvaged"):
        saver.get_tuple(thread("rest"))


@pytest.mark.parametrize(("state", "turns"), [("plain", 3), ("delta", 6)])
def test_a_state_that_needs_nothing_that_was_lost_goes_on(
    base: Path, state: str, turns: int
) -> None:
    with JournalSaver(base) as saver:
        graph = one_node(answer, saver, state_with(state))
        for turn in range(turns):
            ask(graph, turn, durability="sync")
    salvage(base, "t", "rest", index_of(base, "t", "turn_completed", 0))
    assert ask(graph, "next", thread("rest")) == ask(graph, "next")
    saver.prune(["rest"])
    assert messages_of(graph, thread("rest")) == messages_of(graph)


def test_the_error_names_a_fork_that_goes_on_from_before_the_loss(base: Path) -> None:
    with JournalSaver(base) as saver:
        graph = one_node(answer, saver, state_with("delta"))
        for turn in range(3):
            ask(graph, turn, durability="sync")
    # The second salvage moves what the first one lost.
    salvage(base, "t", "once", index_of(base, "t", "turn_started", 2))
    salvage(base, "once", "twice", index_of(base, "once", "turn_started", 1))
    for id, turns in ("once", 2), ("twice", 1):
        with pytest.raises(CorruptError) as raised:
            messages_of(graph, thread(id))
        [at] = re.findall(r"journal fork --at (\d+)", str(raised.value))
        command(base, "fork", "--at", at, f"langgraph-{id}", f"langgraph-before-{id}")
        messages = ask(graph, "next", thread(f"before-{id}"))["messages"]
        assert messages[:-2] == messages_of(graph)[: 2 * turns]


def test_a_redaction_does_not_hide_a_loss(base: Path) -> None:
    with JournalSaver(base) as saver:
        graph = two_writers(saver, state_with("delta"))
        ask(graph, 0, durability="sync")
    salvage(base, "t", "rest", index_of(base, "t", "langgraph_writes", -1))
    command(base, "fork", "langgraph-rest", "langgraph-clean", "--redact", r"salvaged|gaps|\d\d")
    with pytest.raises(CorruptError, match="was salvaged"):
        messages_of(graph, thread("clean"))


def test_a_lost_blob_of_a_delta_channel_is_an_error(base: Path) -> None:
    with JournalSaver(base) as saver:
        graph = one_node(answer, saver, state_with("delta"))
        graph.invoke({"messages": [AIMessage(text("huge", 2 << 20), id="huge")]}, thread())
    for blob in base.glob("*/blobs/*"):
        blob.unlink()
    command(base, "salvage", "langgraph-t", "langgraph-rest")
    for call in lambda: messages_of(graph, thread("rest")), lambda: saver.prune(["rest"]):
        with pytest.raises(NotFoundError):
            call()
