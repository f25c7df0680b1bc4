"""How the work on a whole store or a whole thread grows with it, and what it does to other turns."""

import asyncio
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from agents_under_test import build, take_turn
from frame import Bench, Workload
from graphs import chat
from langchain_core.messages import HumanMessage
from sessions import CONTENDERS, items_of_turn

from agent_journal.langgraph import JournalSaver

SHORT = Workload("short", ["A short message, as most are."])


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def add_turns(saver: JournalSaver, threads: range, turns: range) -> None:
    """The threads take turns, so that their checkpoints are mixed in time."""
    graph = chat(SHORT).compile(checkpointer=saver)
    for turn in turns:
        for thread in threads:
            config = {
                "configurable": {"thread_id": f"t{thread}"},
                "metadata": {"run_id": f"{turn}"},
            }
            graph.invoke({"messages": [HumanMessage(SHORT.text(turn))]}, config)


def list_all(dir: Path) -> None:
    assert [*JournalSaver(dir).list(None, filter={"run_id": "none"})] == []


async def turn_beside_listings(dir: Path, listings: int) -> float:
    saver = JournalSaver(dir)
    agent, times = build("plain", saver), []

    async def keep_listing() -> None:
        while True:
            assert [it async for it in saver.alist(None, filter={"run_id": "none"})] == []

    tasks = [asyncio.create_task(keep_listing()) for _ in range(listings)]
    for number in range(30):
        start = time.perf_counter()
        await take_turn(agent, "plain", f"beside-{listings}-{number // 3}", number % 3)
        times.append(1000 * (time.perf_counter() - start))
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    return statistics.median(times)


def compare_listings(bench: Bench) -> None:
    with bench.scratch() as dir:
        times = []
        for threads in range(200), range(200, 800):
            add_turns(JournalSaver(dir), threads, range(2))
            times.append([milliseconds(partial(list_all, dir)) for _ in range(bench.repeats)])
        bench.compare(
            "`list(None)`, 800 threads", SHORT, "ms", times[1], "200 threads", times[0], at_most=5
        )
        alone, beside = ([asyncio.run(turn_beside_listings(dir, it))] for it in (0, 6))
        bench.compare("A turn beside six listings", SHORT, "ms", beside, "A turn alone", alone)


def compare_long_threads(bench: Bench) -> None:
    with bench.scratch() as dir:
        saver, times = JournalSaver(dir), []
        for turns in range(200), range(200, 800):
            add_turns(saver, range(1), turns)
            copy = milliseconds(partial(saver.copy_thread, "t0", "copy"))
            times.append(
                [copy, milliseconds(partial(saver.delete_for_runs, [f"{turns.start}"])) / 2]
            )
            saver.delete_thread("copy")
    for name, short, long in zip(["copy_thread", "delete_for_runs"], *times, strict=True):
        bench.compare(
            f"`{name}`, 2,400 checkpoints", SHORT, "ms", [long], "600", [short], at_most=5
        )


def compare_new_sessions(bench: Bench, workload: Workload) -> None:
    """A request that makes its own session object, reads 20 items and adds a turn."""

    async def measure(open: Any, dir: Path) -> list[float]:
        await open(dir).add_items(
            [it for turn in range(5000) for it in items_of_turn(workload, turn)]
        )
        times = []
        for turn in range(30):
            await asyncio.sleep(0.2 if turn == 0 else 0)
            start, session = time.perf_counter(), open(dir)
            assert len(await session.get_items(20)) == 20
            await session.add_items(items_of_turn(workload, turn))
            times.append(1000 * (time.perf_counter() - start))
        return times

    with bench.scratch() as dir:
        ours, theirs = (asyncio.run(measure(open, dir)) for open in CONTENDERS)
    bench.compare(
        "A new OpenAI session at 5,000 turns", workload, "ms", ours, "SQLiteSession", theirs
    )


def run(bench: Bench) -> None:
    compare_listings(bench)
    compare_long_threads(bench)
    compare_new_sessions(bench, bench.workloads[0])
