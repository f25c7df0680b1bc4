"""Running blocking calls off the event loop."""

import asyncio
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")

_queues: weakref.WeakValueDictionary[object, asyncio.Lock] = weakref.WeakValueDictionary()


async def run_blocking(call: Callable[..., _T], *args: Any) -> _T:
    """Runs `call` on the loop's executor."""
    return await asyncio.get_running_loop().run_in_executor(None, call, *args)


async def run_mutation(call: Callable[..., _T], *args: Any) -> _T:
    """Like `run_blocking`, but a cancellation waits for `call` to end.

    A thread can't be stopped, so otherwise its write could land after the caller's next one.
    """
    running = asyncio.get_running_loop().run_in_executor(None, call, *args)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        while not running.done():
            try:
                await asyncio.wait([running])
            except asyncio.CancelledError:
                pass
        raise


async def run_in_order(queue: object, call: Callable[..., _T], *args: Any) -> _T:
    """Like `run_mutation`, and after this loop's earlier calls that named an equal `queue`."""
    async with _queues.setdefault((asyncio.get_running_loop(), queue), asyncio.Lock()):
        return await run_mutation(call, *args)
