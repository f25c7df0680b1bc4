"""The package's own appends and reads, against Rust and against `sqlite3` with `json`."""

import asyncio
import json
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from frame import Bench

from agent_journal import Event, Store, events

SINGLES = 1000
BATCHES, BATCH = 10, 1000

Work = Callable[[Path, list[Event]], float]
"""Does some work in a directory, and returns the seconds that it took."""


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def append(dir: Path, stream: list[Event]) -> float:
    with Store(dir).open("s") as journal:
        return timed(lambda: [journal.append(event) for event in stream])


def append_async(dir: Path, stream: list[Event]) -> float:
    async def append_all() -> None:
        for event in stream:
            await journal.aappend(event)

    with Store(dir).open("s") as journal:
        return timed(lambda: asyncio.run(append_all()))


def append_in_rust(dir: Path, stream: list[Event]) -> float:
    texts = [json.dumps(event, ensure_ascii=False, separators=(",", ":")) for event in stream]
    with Store(dir).open("s") as journal:
        return timed(lambda: journal._journal.append_one_by_one(texts))


def append_batches(dir: Path, stream: list[Event]) -> float:
    batches = [stream[start : start + BATCH] for start in range(0, len(stream), BATCH)]
    with Store(dir).open("s") as journal:
        return timed(lambda: [journal.append_many(batch) for batch in batches])


def read(dir: Path, stream: list[Event]) -> float:
    append_batches(dir, stream)
    return timed(lambda: sum(len(record) for record in Store(dir).reader("s")))


def insert(dir: Path, stream: list[Event], batch: int) -> float:
    def insert_all() -> None:
        for start in range(0, len(stream), batch):
            rows = [(json.dumps(event),) for event in stream[start : start + batch]]
            with database:
                database.executemany("INSERT INTO events (json) VALUES (?)", rows)

    with closing(sqlite3.connect(dir / "events.db")) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = FULL")
        database.execute("CREATE TABLE events (id INTEGER PRIMARY KEY, json TEXT NOT NULL)")
        return timed(insert_all)


def select(dir: Path, stream: list[Event]) -> float:
    def select_all() -> int:
        with closing(sqlite3.connect(dir / "events.db")) as database:
            rows = database.execute("SELECT json FROM events ORDER BY id")
            return sum(len(json.loads(text)) for (text,) in rows)

    insert(dir, stream, BATCH)
    return timed(select_all)


# The work, how many events it has, our way, and the other's name, way and ratio to reach.
RACES: list[tuple[str, int, Work, str, Work, float | None]] = [
    ("One at a time", SINGLES, append, "Rust", append_in_rust, 0.7),
    ("One at a time", SINGLES, append, "sqlite3", partial(insert, batch=1), None),
    ("One at a time, async", SINGLES, append_async, "Rust", append_in_rust, None),
    (
        "Batches of 1,000",
        BATCHES * BATCH,
        append_batches,
        "sqlite3",
        partial(insert, batch=BATCH),
        1,
    ),
    ("Reading into dicts", BATCHES * BATCH, read, "sqlite3", select, 1),
]


def rate(bench: Bench, work: Work, stream: list[Event]) -> float:
    with bench.scratch() as dir:
        return len(stream) / work(dir, stream)


def run(bench: Bench) -> None:
    for workload in bench.workloads:
        for name, count, our_way, against, their_way, target in RACES:
            stream = [events.message(f"t{index}", workload.text(index)) for index in range(count)]
            contenders = [partial(rate, bench, way, stream) for way in (our_way, their_way)]
            ours, theirs = bench.interleave(*contenders, repeats=3 * bench.repeats)
            bench.compare(name, workload, "/s", ours, against, theirs, at_least=target)
