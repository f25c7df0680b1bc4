"""Starts workers of the example service: one for each line of JSON on standard input.

Importing the frameworks takes seconds, so this process does it once and forks. It answers each line
with the worker's pid and port. It reaps them only at its end, so no pid comes to mean another process.
"""

import functools
import gc
import importlib
import itertools
import json
import os
import signal
import socket
import sys
from pathlib import Path
from typing import Any

import httpx
import uvicorn

from agent_journal.langgraph import JournalSaver


def die_at(moment: int) -> None:
    """Has this process killed when it is about to make that write, counting from 1."""
    moments = itertools.count(1)

    def watched(write: Any) -> Any:
        @functools.wraps(write)
        async def watched_write(*args: Any, **options: Any) -> Any:
            if next(moments) == moment:
                os.kill(os.getpid(), signal.SIGKILL)
            return await write(*args, **options)

        return watched_write

    JournalSaver.aput = watched(JournalSaver.aput)
    JournalSaver.aput_writes = watched(JournalSaver.aput_writes)


def warm_up() -> None:
    """Imports all that a worker would, and keeps the garbage collector from copying its pages."""
    for module in "fastapi", "support_agent":
        importlib.import_module(module)
    httpx.AsyncClient()
    uvicorn.Config(lambda: None, log_level="warning").load()
    gc.freeze()


def serve(listener: socket.socket, order: dict[str, Any]) -> None:
    os.environ.update(order["environment"])
    os.chdir(os.environ["HOME"])
    if order["moment"]:
        die_at(order["moment"])
    uvicorn.Server(uvicorn.Config("app:app", log_level="warning")).run([listener])


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "examples/service"))
    warm_up()
    workers = []
    try:
        for line in sys.stdin:
            with socket.create_server(("127.0.0.1", 0)) as listener:
                if not (pid := os.fork()):
                    try:
                        serve(listener, json.loads(line))
                    except BaseException:  # noqa: BLE001 - the child must never return to the loop
                        sys.excepthook(*sys.exc_info())
                    os._exit(1)
                workers.append(pid)
                print(pid, listener.getsockname()[1], flush=True)
    finally:
        for pid in workers:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


if __name__ == "__main__":
    main()
