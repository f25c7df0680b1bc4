"""Threads: blocking calls off the event loop, waits for a lock that can be ended, and the exit."""

import asyncio
import atexit
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from . import _native
from .errors import LockedError

_T = TypeVar("_T")

_queues: weakref.WeakValueDictionary[object, AbstractAsyncContextManager[None]] = (
    weakref.WeakValueDictionary()
)

# Tells whether the task for which this thread works has been cancelled. Trio's tells it by raising.
_is_cancelled: ContextVar[Callable[[], bool | None]] = ContextVar(
    "is_cancelled", default=lambda: False
)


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
            if time.monotonic() >= deadline or _is_cancelled.get()():
                raise
        time.sleep(interval)


def _is_in_trio() -> bool:
    """Whether the running task is trio's. Trio can be a guest on a loop of asyncio, but not in a task."""
    with suppress(RuntimeError):
        if asyncio.current_task() is not None:
            return False
    return "trio" in sys.modules


async def _run_in_trio(call: Callable[..., _T], *args: Any, abandon_on_cancel: bool) -> _T:
    import trio

    def run() -> _T:
        _is_cancelled.set(trio.from_thread.check_cancelled)
        return call(*args)

    return await trio.to_thread.run_sync(run, abandon_on_cancel=abandon_on_cancel)


def _start(call: Callable[..., _T], *args: Any) -> tuple[asyncio.Future[_T], threading.Event]:
    context, cancelled = copy_context(), threading.Event()
    context.run(_is_cancelled.set, cancelled.is_set)
    return asyncio.get_running_loop().run_in_executor(None, context.run, call, *args), cancelled


async def run_blocking(call: Callable[..., _T], *args: Any) -> _T:
    """Runs `call` on the loop's executor. A cancellation ends any wait for a lock in it."""
    if _is_in_trio():
        return await _run_in_trio(call, *args, abandon_on_cancel=True)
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
    if _is_in_trio():
        return await _run_in_trio(call, *args, abandon_on_cancel=False)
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
    if _is_in_trio():
        import trio

        lock = _queues.setdefault((trio.lowlevel.current_trio_token(), queue), trio.Lock())
    else:
        lock = _queues.setdefault((asyncio.get_running_loop(), queue), asyncio.Lock())
    async with lock:
        return await run_mutation(call, *args)
