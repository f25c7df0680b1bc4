"""Threads: blocking calls off the event loop, waits for a lock, and the exit.

The calls run on threads of our own, never on the loop's default executor. An async wait for a lock
holds no thread at all: it sleeps on the loop between its tries.
"""

import asyncio
import atexit
import os
import sys
import time
import weakref
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, suppress
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, Generic, TypeVar

from . import _native
from .errors import LockedError

_T = TypeVar("_T")

_MAX_THREADS = 256
"""A thread is started only when none is idle."""

_queues: weakref.WeakValueDictionary[object, AbstractAsyncContextManager[None]] = (
    weakref.WeakValueDictionary()
)

# It is false while an async caller does the waiting.
_may_wait: ContextVar[bool] = ContextVar("may_wait", default=True)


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


@cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="agent_journal")


os.register_at_fork(after_in_child=_executor.cache_clear)


def _pauses(deadline: float) -> Iterator[float]:
    """The seconds between the tries at a lock. Most locks are held for about a millisecond."""
    pause = 0.001
    while time.monotonic() < deadline:
        yield pause
        pause = min(2 * pause, 0.01)


def _deadline(wait: float) -> float:
    _native.check_wait(wait)
    return time.monotonic() + wait


def while_locked(wait: float, attempt: Callable[[], _T]) -> _T:
    """Tries again while `attempt` raises `LockedError`, for `wait` seconds."""
    if _may_wait.get():
        for pause in _pauses(_deadline(wait)):
            with suppress(LockedError):
                return attempt()
            time.sleep(pause)
    return attempt()


def is_in_trio() -> bool:
    """Whether the running task is trio's. Trio can be a guest on a loop of asyncio, but not in a task."""
    if "trio" not in sys.modules:
        return False
    try:
        return asyncio.current_task() is None
    except RuntimeError:
        return True


class _Call(Generic[_T]):
    """A blocking call, for which a task of asyncio waits."""

    result: _T
    error: BaseException | None = None
    is_over = False

    def __init__(self, call: Callable[[], _T]) -> None:
        self.loop = asyncio.get_running_loop()
        self.waiter = self.loop.create_future()
        _executor().submit(copy_context().run, self.run, call)

    def run(self, call: Callable[[], _T]) -> None:
        try:
            self.result = call()
        except BaseException as error:  # noqa: BLE001 - the task raises it
            self.error = error
        # The loop may have been closed after a cancellation.
        with suppress(RuntimeError):
            self.loop.call_soon_threadsafe(self.end)

    def end(self) -> None:
        self.is_over = True
        if not self.waiter.done():
            self.waiter.set_result(None)

    async def wait_out(self) -> None:
        """Waits for the end, whatever cancellations come."""
        while not self.is_over:
            self.waiter = self.loop.create_future()
            with suppress(asyncio.CancelledError):
                await self.waiter


async def _run(call: Callable[[], _T], *, must_end: bool) -> _T:
    if is_in_trio():
        import trio

        own_thread = trio.CapacityLimiter(1)
        return await trio.to_thread.run_sync(
            call, abandon_on_cancel=not must_end, limiter=own_thread
        )
    running = _Call(call)
    try:
        await running.waiter
        if running.error:
            raise running.error
    except asyncio.CancelledError:
        if must_end:
            await running.wait_out()
        raise
    finally:
        # The error refers to the call through its traceback.
        running.error = None
    return running.result


async def run_blocking(call: Callable[..., _T], *args: Any) -> _T:
    """Runs `call` on another thread. After a cancellation, it goes on there to its end."""
    return await _run(partial(call, *args), must_end=False)


async def run_mutation(call: Callable[..., _T], *args: Any) -> _T:
    """Like `run_blocking`, but a cancellation waits for `call` to end.

    A thread can't be stopped, so otherwise its write could land after the caller's next one.
    """
    return await _run(partial(call, *args), must_end=True)


def _queue(name: object) -> AbstractAsyncContextManager[None]:
    """The lock that this loop's tasks share for `name`."""
    if is_in_trio():
        import trio

        return _queues.setdefault((trio.lowlevel.current_trio_token(), name), trio.Lock())
    return _queues.setdefault((asyncio.get_running_loop(), name), asyncio.Lock())


async def run_scan(call: Callable[..., _T], *args: Any) -> _T:
    """Like `run_mutation`, for work on a whole store. A loop runs one such call at a time.

    So however many there are, they take only one thread's share of the GIL from the other calls.
    """
    async with _queue("scan"):
        return await run_mutation(call, *args)


def _without_waiting(call: Callable[[], _T]) -> _T:
    _may_wait.set(False)
    return call()


async def run_when_unlocked(
    wait: float,
    call: Callable[[], _T],
    queue: object = None,
    shortcut: Callable[[], Awaitable[_T]] | None = None,
) -> _T:
    """The async form of a `call` that waits for a lock with `while_locked`, and can be made again.

    Calls that name an equal `queue` are made one after another, in their order. A `shortcut` is
    tried first. It does what `call` does, or else nothing, and then raises `LockedError`.
    """
    deadline = _deadline(wait)
    async with _queue(object() if queue is None else queue):
        if shortcut:
            try:
                return await shortcut()
            except LockedError:
                pass
        attempt = partial(_without_waiting, call)
        for pause in _pauses(deadline):
            with suppress(LockedError):
                return await _run(attempt, must_end=True)
            await (sys.modules["trio"].sleep if is_in_trio() else asyncio.sleep)(pause)
        return await _run(attempt, must_end=True)
