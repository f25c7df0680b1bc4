"""Threads: blocking calls off the event loop, waits for a lock that can be ended, and the exit."""

import asyncio
import atexit
import threading
import time
import weakref
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from . import _native
from .errors import LockedError

_T = TypeVar("_T")

_queues: weakref.WeakValueDictionary[object, asyncio.Lock] = weakref.WeakValueDictionary()

# Set once the task for which this thread works has been cancelled.
_cancelled: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)


class _Exit:
    """Stops daemon threads where the exit can't crash them: see `callbacks.rs`.

    Another exit handler may still wait for such a thread. `atexit` lets go of its handlers once all
    have run, so that is the moment. It also does when it is cleared, as in a forked worker.
    """

    has_begun = False

    def __call__(self) -> None:
        self.has_begun = True

    def __del__(self) -> None:
        if self.has_begun:
            _native.end_callbacks()


atexit.register(_Exit())


def while_locked(wait: float, attempt: Callable[[], _T]) -> _T:
    """Tries again while `attempt` raises `LockedError`: for `wait` seconds, or until cancelled."""
    interval, deadline = _native.lock_interval(wait), time.monotonic() + wait
    while True:
        try:
            return attempt()
        except LockedError:
            cancelled = _cancelled.get()
            if time.monotonic() >= deadline or (cancelled is not None and cancelled.is_set()):
                raise
        time.sleep(interval)


def _start(call: Callable[..., _T], *args: Any) -> tuple[asyncio.Future[_T], threading.Event]:
    context, cancelled = copy_context(), threading.Event()
    context.run(_cancelled.set, cancelled)
    return asyncio.get_running_loop().run_in_executor(None, context.run, call, *args), cancelled


async def run_blocking(call: Callable[..., _T], *args: Any) -> _T:
    """Runs `call` on the loop's executor. A cancellation ends any wait for a lock in it."""
    running, cancelled = _start(call, *args)
    try:
        return await running
    except asyncio.CancelledError:
        cancelled.set()
        raise


async def run_mutation(call: Callable[..., _T], *args: Any) -> _T:
    """Like `run_blocking`, but a cancellation waits for `call` to end.

    A thread can't be stopped, so otherwise its write could land after the caller's next one.
    """
    running, cancelled = _start(call, *args)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        cancelled.set()
        while not running.done():
            try:
                await asyncio.wait([running])
            except asyncio.CancelledError:
                pass
        # Nobody is left to hear of a failure, and asyncio would log one that was never asked for.
        running.exception()
        raise


async def run_in_order(queue: object, call: Callable[..., _T], *args: Any) -> _T:
    """Like `run_mutation`, and after this loop's earlier calls that named an equal `queue`."""
    async with _queues.setdefault((asyncio.get_running_loop(), queue), asyncio.Lock()):
        return await run_mutation(call, *args)
