"""What `JournalSaver` keeps in memory between calls."""

import gc
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph_support import answer, ask, messages_of, one_node, put, size, text, thread, values_of
from support import command

from agent_journal import Store
from agent_journal.langgraph import JournalSaver


def memory_held_after(work: Callable[[], object]) -> int:
    """The bytes of the Python objects that `work` leaves behind."""
    tracemalloc.start()
    try:
        work()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def grow_a_log(saver: JournalSaver, id: object, turns: int) -> None:
    """Every version of the task has all of the log so far."""
    config = put(saver, thread(id), tasks=[{"name": "Write the quarterly report", "log": []}])
    for turn in range(turns):
        [task] = values_of(saver, config)["tasks"]
        config = put(saver, config, tasks=[task | {"log": [*task["log"], text(turn, 3000)]}])


def test_memory_grows_with_a_thread_and_not_with_its_square(base: Path) -> None:
    saver = JournalSaver(base)
    held = memory_held_after(lambda: grow_a_log(saver, "t", 150))
    assert held < 5 * size(base)
    assert values_of(saver)["tasks"][0]["log"] == [text(turn, 3000) for turn in range(150)]


def test_the_caches_bound_counts_the_objects_that_it_holds(base: Path) -> None:
    def items(id: int) -> list[Any]:
        """On the disk they share one text."""
        return [
            {"text": text(id, 10_000), "number": number, "status": "open"} for number in range(20)
        ]

    saver = JournalSaver(base)
    held = memory_held_after(lambda: [put(saver, thread(id), items=items(id)) for id in range(30)])
    assert 10 * size(base) < held < saver._sessions.native.cached_bytes


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
def test_every_stored_message_is_validated_as_the_serializer_does_it(base: Path) -> None:
    def with_count(count: Any) -> Any:
        usage = {"input_tokens": count, "output_tokens": 1, "total_tokens": 2}
        return AIMessage(text(count)).model_copy(update={"usage_metadata": usage})

    # The first fails validation, and is loaded as it is. The second is loaded with a number.
    saver, messages = JournalSaver(base), [with_count("many"), with_count("7")]
    put(saver, thread(), messages=messages)
    expected = saver.serde.loads_typed(saver.serde.dumps_typed(messages))
    assert expected[1].usage_metadata["input_tokens"] == 7
    for _ in range(2):
        assert values_of(saver) == {"messages": expected}


def test_loading_never_switches_the_garbage_collector(
    base: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    saver, messages = JournalSaver(base), [HumanMessage(text(index)) for index in range(3)]
    put(saver, thread(), messages=messages)
    for name in "disable", "enable":
        monkeypatch.setattr(gc, name, lambda: pytest.fail("the collector was switched"))
    for _ in range(2):
        assert values_of(saver) == {"messages": messages}


@pytest.mark.anywhere
def test_a_live_saver_goes_on_from_the_copy_that_was_pulled(base: Path, tmp_path: Path) -> None:
    remote, other = (tmp_path / "remote").as_uri(), tmp_path / "other"
    saver, others = JournalSaver(base), JournalSaver(other)
    here, there = one_node(answer, saver), one_node(answer, others)
    ask(there, 0, durability="sync")
    others.close()
    command(other, "push", "langgraph-t", remote)
    command(base, "pull", "langgraph-t", remote)
    # The two copies get the same length, and the same numbers for different values.
    ask(here, 1, durability="sync")
    ask(there, 2, durability="sync")
    assert messages_of(here)[-1].id == "a1"
    others.close()
    command(other, "push", "langgraph-t", remote)
    command(base, "rm", "--yes", "langgraph-t")
    command(base, "pull", "langgraph-t", remote)

    assert messages_of(here) == messages_of(there)
    assert ask(here, 1) == ask(there, 1)
    assert messages_of(one_node(answer, JournalSaver(base))) == messages_of(there)


@pytest.mark.anywhere
def test_a_pulled_copy_that_lacks_only_the_last_write_gets_the_right_values(
    store: Store, base: Path, tmp_path: Path
) -> None:
    remote, other = (tmp_path / "remote").as_uri(), Store(tmp_path / "other")
    saver = JournalSaver(base)
    first = put(saver, thread(), items=[])
    store.push("langgraph-t", remote)
    other.pull("langgraph-t", remote)
    # The two copies give the same number to different values.
    put(saver, first, items=[text("ours")])
    put(JournalSaver(other.base), first, items=[text("theirs")])
    other.push("langgraph-t", remote)
    store.remove("langgraph-t")
    store.pull("langgraph-t", remote)

    put(saver, first, items=[text("ours")])
    assert values_of(JournalSaver(base)) == {"items": [text("ours")]}
