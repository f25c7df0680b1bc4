"""An OpenAI Agents SDK turn, against `SQLiteSession`: `get_items`, and then `add_items`."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from agents import SQLiteSession
from frame import Bench, Workload

from agent_journal.openai import JournalSession

Open = Callable[[Path], JournalSession | SQLiteSession]

CONTENDERS: list[Open] = [
    lambda dir: JournalSession("s", dir),
    lambda dir: SQLiteSession("s", dir / "sessions.db"),
]


def items_of_turn(workload: Workload, turn: int) -> list[Any]:
    """A prompt and an answer, as a `Runner` stores them."""
    text = {"annotations": [], "text": workload.text(2 * turn + 1), "type": "output_text"}
    answer = {"id": f"msg_{turn}", "content": [text], "role": "assistant", "status": "completed"}
    return [{"content": workload.text(2 * turn), "role": "user"}, answer | {"type": "message"}]


async def converse(open: Open, dir: Path, turns: list[list[Any]]) -> float:
    """Turns a second, from making the session to closing it."""
    start = time.perf_counter()
    session = open(dir)
    for number, items in enumerate(turns):
        assert len(await session.get_items()) == 2 * number
        await session.add_items(items)
    session.close()
    return len(turns) / (time.perf_counter() - start)


async def reload(open: Open, dir: Path) -> float:
    """First reads a second: each is by a new object, which has nothing cached."""
    start, reads = time.perf_counter(), 20
    for _ in range(reads):
        session = open(dir)
        assert await session.get_items()
        session.close()
    return reads / (time.perf_counter() - start)


async def go_on_slowly(open: Open, dir: Path, items: list[Any]) -> float:
    """Turns a second, not counting a wait for the model in each."""
    session, turns, waited = open(dir), 5, 0.0
    await session.get_items()
    start = time.perf_counter()
    for _ in range(turns):
        await session.get_items()
        waited -= time.perf_counter()
        await asyncio.sleep(0.2)
        waited += time.perf_counter()
        await session.add_items(items)
    seconds = time.perf_counter() - start - waited
    session.close()
    return turns / seconds


def measure(bench: Bench, open: Open, turns: list[list[Any]]) -> list[float]:
    with bench.scratch() as dir:
        steps = [converse(open, dir, turns), reload(open, dir), go_on_slowly(open, dir, turns[0])]
        return [asyncio.run(step) for step in steps]


def run(bench: Bench) -> None:
    for workload in bench.workloads:
        for count in bench.turns:
            turns = [items_of_turn(workload, turn) for turn in range(count)]
            contenders = [partial(measure, bench, open, turns) for open in CONTENDERS]
            results = bench.interleave(*contenders, repeats=2 * bench.repeats)
            rows = [("OpenAI turns", 2 if count >= 500 else None)]
            if count == bench.turns[-1]:
                rows += [("OpenAI first read", None), ("OpenAI turn after a pause", None)]
            for column, (work, target) in enumerate(rows):
                ours, theirs = ([result[column] for result in each] for each in results)
                work = f"{work}, {count} turns"
                bench.compare(work, workload, "/s", ours, "SQLiteSession", theirs, at_least=target)
