"""A typical service: many short threads of an agent, several users and workers, and a sidebar."""

import asyncio
import multiprocessing
import os
import shutil
import statistics
import time
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from agents_under_test import build, take_turn
from frame import Bench, Workload
from savers import (
    IN_DATABASE,
    IN_DIRECTORY,
    MEMORY,
    POSTGRES,
    SQLITE,
    Place,
    ServerClock,
    new_place,
    sql,
)

SHORT = Workload("short", [])
OURS = IN_DIRECTORY, IN_DATABASE
MODEL_PAUSE = 0.25
"""It is longer than anything that the store keeps ready between two writes."""


class Run(NamedTuple):
    """For one turn, in milliseconds."""

    cpu: float
    median: float


async def serve(place: Place, side: str, kind: str, users: int, threads: int, pause: float) -> Run:
    """Has `users` work through `threads` threads of 1 to 10 turns."""
    lengths, times, clock = iter(range(threads)), [], ServerClock()

    async def user(agent: Any) -> None:
        for number in lengths:
            for turn in range(1 + number * 7 % 10):
                start = time.perf_counter()
                await take_turn(agent, kind, f"thread-{number}", turn)
                times.append(time.perf_counter() - start)

    async with place.saver(side) as saver:
        agent, quick = build(kind, saver, pause), build(kind, saver)
        await asyncio.gather(*(take_turn(quick, kind, f"warm-{it}", 2) for it in range(users)))
        before = time.process_time() + clock.seconds()
        await asyncio.gather(*(user(agent) for _ in range(users)))
        if side == IN_DIRECTORY:
            saver.close()
        cpu = time.process_time() + clock.seconds() - before
    return Run(1000 * cpu / len(times), 1000 * statistics.median(times))


def measure(bench: Bench, sides: list[str], *how: Any) -> dict[str, list[Run]]:
    def run(side: str) -> Run:
        with new_place(bench) as place:
            return asyncio.run(serve(place, side, *how))

    return dict(zip(sides, bench.interleave(*(partial(run, side) for side in sides)), strict=True))


def compare_cpu(bench: Bench, kind: str, threads: int, pause: float) -> None:
    runs = measure(bench, [MEMORY, POSTGRES, *OURS], kind, 32, threads, pause)
    memory = statistics.median(run.cpu for run in runs[MEMORY])
    added = {side: [run.cpu - memory for run in results] for side, results in runs.items()}
    for side in OURS:
        work = (
            f"CPU added to {memory:.1f} ms, {kind} agent{' with pauses' if pause else ''}, {side}"
        )
        bench.compare(work, SHORT, "ms", added[side], POSTGRES, added[POSTGRES], at_most=0.5)


def compare_times(bench: Bench, kind: str) -> None:
    runs = measure(bench, [POSTGRES, SQLITE, *OURS], kind, 1, 20, 0)
    for side, peer in (IN_DIRECTORY, SQLITE), (IN_DIRECTORY, POSTGRES), (IN_DATABASE, POSTGRES):
        ours, theirs = ([run.median for run in runs[it]] for it in (side, peer))
        bench.compare(
            f"A turn's median, {kind} agent, {side}", SHORT, "ms", ours, peer, theirs, at_most=1
        )


def work_on_request(place: Place, side: str, requests: Connection) -> None:
    async def work() -> None:
        async with place.saver(side) as saver:
            agent = build("plain", saver)
            while request := requests.recv():
                start = time.perf_counter()
                await take_turn(agent, "plain", *request)
                requests.send(1000 * (time.perf_counter() - start))

    asyncio.run(work())


def compare_follow_ups(bench: Bench, side: str) -> None:
    """A turn right after the one before, on the same worker or on another process."""
    fork = multiprocessing.get_context("fork")
    with new_place(bench) as place:
        pipes = [fork.Pipe() for _ in range(2)]
        workers = [fork.Process(target=work_on_request, args=(place, side, it)) for _, it in pipes]
        for worker in workers:
            worker.start()
        times: list[list[float]] = [[], []]
        for number in range(80):
            for turn, (pipe, _) in enumerate([pipes[0], pipes[number % 2]]):
                pipe.send((f"thread-{number}", turn))
                took = pipe.recv()
            times[number % 2].append(took)
        for (pipe, _), worker in zip(pipes, workers, strict=True):
            pipe.send(None)
            worker.join()
    same, other = (it[5:] for it in times)
    bench.compare(
        f"A follow-up on another worker, {side}",
        SHORT,
        "ms",
        other,
        "The same worker",
        same,
        at_most=2,
    )


USERS = 100


def multiply(place: Place, side: str, copies: range) -> None:
    """Copies each of the first threads under new names. Only what a listing may look at is copied."""
    series = f"generate_series({copies.start}, {copies.stop - 1}) AS n"
    if side == POSTGRES:
        sql(f"""INSERT INTO {place.schema}.checkpoints SELECT thread_id || '-' || n, checkpoint_ns,
            checkpoint_id, parent_checkpoint_id, type, checkpoint, metadata
            FROM {place.schema}.checkpoints, {series} WHERE thread_id NOT LIKE '%-%'""")
    elif side == IN_DATABASE:
        sql(f"""INSERT INTO {place.schema}.sessions (id, name, meta, last_hash, summary, summary_time)
            SELECT id # n, name || '-' || n, meta, last_hash, summary, summary_time
            FROM {place.schema}.sessions, {series} WHERE name NOT LIKE '%-%-%'""")
    else:

        def copy(source: str, target: str) -> None:
            (os.link if source.endswith(".jsonl") else shutil.copyfile)(source, target)

        for user in range(USERS):
            for number in copies:
                source = place.dir / f"langgraph-t{user}"
                shutil.copytree(source, f"{source}-{number}", copy_function=copy)
    sql("VACUUM ANALYZE")


async def time_sidebars(place: Place, side: str, sizes: list[int]) -> list[list[float]]:
    """For each size of the store, the times of asking for ten of one user's threads."""
    async with place.saver(side) as saver:
        agent, results, stored = build("plain", saver), [], 1
        for user in range(USERS):
            for turn in range(3):
                await take_turn(agent, "plain", f"t{user}", turn, f"user-{user}")
        if side == IN_DIRECTORY:
            saver.close()
        for size in sizes:
            multiply(place, side, range(stored, stored := size // USERS))
            times = []
            for user in range(9):
                query: Any = {"filter": {"user_id": f"user-{user}"}, "limit": 10}
                start = time.perf_counter()
                if side == POSTGRES:
                    found = [it async for it in saver.alist(None, **query)]
                else:
                    found = await saver.athreads(**query)
                times.append(1000 * (time.perf_counter() - start))
                assert len(found) == 10
            results.append(times)
    return results


def compare_sidebars(bench: Bench) -> None:
    sizes, times = [5_000, 50_000], {}
    for side in POSTGRES, *OURS:
        with new_place(bench) as place:
            times[side] = asyncio.run(time_sidebars(place, side, sizes))
    for side, target in zip(OURS, [3, 0.5], strict=True):
        for size, ours, theirs in zip(sizes, times[side], times[POSTGRES], strict=True):
            work = f"Ten threads among {size:,}, {side}"
            bench.compare(work, SHORT, "ms", ours, POSTGRES, theirs, at_most=target)


def run(bench: Bench) -> None:
    for kind, threads in ("plain", 64), ("summarizing", 64), ("deep", 32):
        compare_cpu(bench, kind, threads, 0)
        compare_times(bench, kind)
    compare_cpu(bench, "plain", 32, MODEL_PAUSE)
    for side in OURS:
        compare_follow_ups(bench, side)
    compare_sidebars(bench)
