"""`JournalSaver` against `SqliteSaver`, on a graph that answers each message with another."""

import asyncio
import gc
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypedDict

from frame import Bench, Workload
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel._messages import _messages_delta_reducer

from agent_journal.langgraph import JournalSaver

CONFIG: Any = {"configurable": {"thread_id": "bench"}}
SPEED_TARGETS = {20: 1.0, 200: 2.0, 500: 3.0}
OURS, THEIRS = "journal", "sqlite"


class DeltaState(TypedDict):
    messages: Annotated[list[Any], DeltaChannel(_messages_delta_reducer)]


def open_saver(side: str, dir: Path) -> AbstractContextManager[Any]:
    return JournalSaver(dir) if side == OURS else SqliteSaver.from_conn_string(f"{dir}/db")


def open_async_saver(side: str, dir: Path) -> AbstractAsyncContextManager[Any]:
    return JournalSaver(dir) if side == OURS else AsyncSqliteSaver.from_conn_string(f"{dir}/db")


def chat(workload: Workload, schema: Any = MessagesState) -> Any:
    def answer(state: Any) -> Any:
        return {"messages": [AIMessage(workload.text(len(state["messages"])))]}

    return (
        StateGraph(schema).add_node("answer", answer, input_schema=schema).add_edge(START, "answer")
    )


def inputs(workload: Workload, turns: int) -> Iterator[Any]:
    return ({"messages": [HumanMessage(workload.text(2 * turn))]} for turn in range(turns))


def converse(side: str, dir: Path, workload: Workload, turns: int, state: Any) -> None:
    with open_saver(side, dir) as saver:
        graph = chat(workload, state).compile(checkpointer=saver)
        for input in inputs(workload, turns):
            result = graph.invoke(input, CONFIG)
    assert len(result["messages"]) == 2 * turns


async def converse_async(side: str, dir: Path, workload: Workload, turns: int) -> None:
    async with open_async_saver(side, dir) as saver:
        graph = chat(workload).compile(checkpointer=saver)
        for input in inputs(workload, turns):
            result = await graph.ainvoke(input, CONFIG)
    assert len(result["messages"]) == 2 * turns


def rate(bench: Bench, side: str, workload: Workload, turns: int, is_async: bool) -> float:
    """Turns a second, from opening the store to closing it."""
    with bench.scratch() as dir:
        start = time.perf_counter()
        if is_async:
            asyncio.run(converse_async(side, dir, workload, turns))
        else:
            converse(side, dir, workload, turns, MessagesState)
        return turns / (time.perf_counter() - start)


@contextmanager
def stored(bench: Bench, side: str, workload: Workload, turns: int, state: Any) -> Iterator[Path]:
    with bench.scratch() as dir:
        converse(side, dir, workload, turns, state)
        yield dir


def kilobytes(dir: Path) -> list[float]:
    return [sum(file.stat().st_size for file in dir.rglob("*") if file.is_file()) / 1000]


def first_state_rate(side: str, dir: Path, turns: int) -> float:
    command = [sys.executable, __file__, side, str(dir), str(turns)]
    return 1 / float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def time_first_state(side: str, dir: Path, turns: int) -> float:
    """Seconds to open the store and get the state, in a process that has only done its imports."""
    builder = chat(Workload("none", []))
    # Otherwise one side or the other may pay 30 ms for a full collection of what was imported.
    gc.collect()
    start = time.perf_counter()
    with open_saver(side, dir) as saver:
        state = builder.compile(checkpointer=saver).get_state(CONFIG)
        seconds = time.perf_counter() - start
    assert len(state.values["messages"]) == 2 * turns
    return seconds


def compare_stores(bench: Bench, workload: Workload, turns: int) -> None:
    text = sum(len(workload.text(index).encode()) for index in range(2 * turns)) / 1000
    with stored(bench, OURS, workload, turns, MessagesState) as ours:
        size = partial(bench.compare, f"Bytes, {turns} turns", workload, "kB", kilobytes(ours))
        size("its text", [text], at_most=4)
        with stored(bench, THEIRS, workload, turns, DeltaState) as delta:
            size("`SqliteSaver` with `DeltaChannel`", kilobytes(delta), at_most=1)
        if turns < max(bench.turns):
            return
        with stored(bench, THEIRS, workload, turns, MessagesState) as theirs:
            size("`SqliteSaver`", kilobytes(theirs))
            rates = bench.interleave(
                partial(first_state_rate, OURS, ours, turns),
                partial(first_state_rate, THEIRS, theirs, turns),
                repeats=3 * bench.repeats,
            )
    work = f"First `get_state`, {turns} turns"
    bench.compare(work, workload, "loads/s", rates[0], "`SqliteSaver`", rates[1], at_least=1)


def compare_runs(bench: Bench, workload: Workload, turns: int, is_async: bool) -> None:
    run = partial(rate, bench, workload=workload, turns=turns, is_async=is_async)
    repeats = bench.repeats * (5 if turns < 100 else 1)
    ours, theirs = bench.interleave(partial(run, OURS), partial(run, THEIRS), repeats=repeats)
    work = f"Graph run, {turns} turns, {'async' if is_async else 'sync'}"
    against = "`AsyncSqliteSaver`" if is_async else "`SqliteSaver`"
    target = SPEED_TARGETS.get(turns)
    bench.compare(work, workload, "turns/s", ours, against, theirs, at_least=target)


def run(bench: Bench) -> None:
    for workload in bench.workloads:
        for turns in bench.turns:
            compare_stores(bench, workload, turns)
            for is_async in False, True:
                compare_runs(bench, workload, turns, is_async)


if __name__ == "__main__":
    print(time_first_state(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])))
