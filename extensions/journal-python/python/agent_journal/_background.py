"""Awaiting the native jobs that run without the GIL: see `background.rs`. It is for asyncio only."""

import asyncio
import itertools
import os
import weakref
from collections.abc import Callable
from contextlib import suppress

from . import _native

Start = Callable[[_native.Results, int], None]
"""Starts a job, whose result is to come there under that ticket."""


class _Jobs:
    """The jobs of one event loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.results = _native.Results()
        self.waiters: dict[int, asyncio.Future[bool | BaseException]] = {}
        loop.add_reader(self.results.fileno(), self.deliver)

    def deliver(self) -> None:
        for ticket, result in self.results.take():
            waiter = self.waiters.pop(ticket)
            if not waiter.done():
                waiter.set_result(result)


# A loop's reader keeps its jobs alive, and they go when it is closed.
_jobs: weakref.WeakValueDictionary[asyncio.AbstractEventLoop, _Jobs] = weakref.WeakValueDictionary()
os.register_at_fork(after_in_child=_jobs.clear)
_tickets = itertools.count()


async def run_job(start: Start, *, must_end: bool) -> bool:
    """With `must_end`, a cancellation waits for the job, so that a write can't land after the next."""
    loop, ticket = asyncio.get_running_loop(), next(_tickets)
    jobs = _jobs.get(loop) or _jobs.setdefault(loop, _Jobs(loop))
    start(jobs.results, ticket)
    waiter = jobs.waiters[ticket] = loop.create_future()
    try:
        result: bool | BaseException = await waiter
    except asyncio.CancelledError:
        while must_end and ticket in jobs.waiters:
            waiter = jobs.waiters[ticket] = loop.create_future()
            with suppress(asyncio.CancelledError):
                await waiter
        raise
    if isinstance(result, BaseException):
        raise result
    return result
