"""Running blocking calls off the event loop."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")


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
