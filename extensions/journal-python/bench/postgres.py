"""`JournalSaver` on Postgres against `AsyncPostgresSaver`: a long thread, bytes, and a slow network."""

import asyncio
import multiprocessing
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from frame import Bench, Workload
from graphs import CONFIG, DeltaState, chat, inputs
from langgraph.graph import MessagesState
from savers import IN_DATABASE, POSTGRES, Place, new_place, server
from service import SHORT, serve

TURNS = 200
DELAY = 0.002


async def converse(place: Place, side: str, workload: Workload, state: Any) -> float:
    async with place.saver(side) as saver:
        graph, start = chat(workload, state).compile(checkpointer=saver), time.perf_counter()
        for input in inputs(workload, TURNS):
            await graph.ainvoke(input, CONFIG)
        return TURNS / (time.perf_counter() - start)


def compare_long_threads(bench: Bench, workload: Workload) -> None:
    def run(side: str, state: Any) -> tuple[float, float]:
        with new_place(bench) as place:
            return asyncio.run(converse(place, side, workload, state)), place.kilobytes()

    sides = (IN_DATABASE, MessagesState), (POSTGRES, MessagesState), (POSTGRES, DeltaState)
    results = bench.interleave(*(partial(run, *side) for side in sides))
    ours, theirs, delta = ([*zip(*it, strict=True)] for it in results)
    speed = partial(
        bench.compare, f"Graph run, {TURNS} turns, on Postgres", workload, "turns/s", ours[0]
    )
    speed(POSTGRES, theirs[0], at_least=2)
    speed(f"{POSTGRES} with `DeltaChannel`", delta[0])
    size = partial(bench.compare, f"Bytes, {TURNS} turns, on Postgres", workload, "kB", ours[1])
    size(POSTGRES, theirs[1], at_most=0.25)
    size(f"{POSTGRES} with `DeltaChannel`", delta[1], at_most=1)


def compare_bytes_of_short_threads(bench: Bench, kind: str, threads: int) -> None:
    sizes = []
    for side in IN_DATABASE, POSTGRES:
        with new_place(bench) as place:
            asyncio.run(serve(place, side, kind, 8, threads, 0))
            sizes.append([place.kilobytes() / threads])
    work = f"Bytes of a thread, {kind} agent, on Postgres"
    bench.compare(work, SHORT, "kB", sizes[0], POSTGRES, sizes[1], at_most=1)


def relay(listener: socket.socket, port: int | None) -> None:
    """Passes each connection on to the server, and holds each request back for `DELAY`."""

    async def copy(
        source: asyncio.StreamReader, target: asyncio.StreamWriter, delay: float
    ) -> None:
        while data := await source.read(1 << 20):
            await asyncio.sleep(delay)
            target.write(data)
        target.close()

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(copy(reader, requests, DELAY), copy(answers, writer, 0))

    async def listen() -> None:
        await (await asyncio.start_server(connect, sock=listener)).serve_forever()

    asyncio.run(listen())


@contextmanager
def slow_server() -> Iterator[str]:
    listener, port = socket.create_server(("127.0.0.1", 0)), urlsplit(server()).port
    process = multiprocessing.get_context("fork").Process(target=relay, args=(listener, port))
    process.start()
    try:
        yield server().replace(f":{port}/", f":{listener.getsockname()[1]}/")
    finally:
        process.kill()


def compare_on_a_slow_network(bench: Bench) -> None:
    with slow_server() as url:

        def run(side: str) -> float:
            with new_place(bench, url) as place:
                return asyncio.run(serve(place, side, "plain", 1, 10, 0)).median

        ours, theirs = bench.interleave(partial(run, IN_DATABASE), partial(run, POSTGRES))
    bench.compare(
        "A turn's median with 2 ms of delay, on Postgres", SHORT, "ms", ours, POSTGRES, theirs
    )


def run(bench: Bench) -> None:
    for workload in bench.workloads:
        compare_long_threads(bench, workload)
    compare_bytes_of_short_threads(bench, "plain", 200)
    compare_bytes_of_short_threads(bench, "deep", 50)
    compare_on_a_slow_network(bench)
