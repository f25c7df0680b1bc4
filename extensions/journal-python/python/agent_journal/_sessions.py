"""What the adapters share: a base with cached states, and the wait for another process's lock.

The crate `journal-adapters` has all that they store. Its calls never wait for another process, so the
waiting is done here, where a cancellation or Ctrl-C can end it.
"""

import atexit
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from . import _native
from ._store import StrPath, locate
from ._threads import run_when_unlocked, while_locked

_T = TypeVar("_T")

atexit.register(_native.finish_writes)


class Sessions:
    """The sessions that one adapter keeps in a store. A pickled one starts with no cache."""

    def __init__(self, base: StrPath | None, wait: float) -> None:
        store, self.address = locate(base)
        self.wait = wait
        self.native = _native.Sessions(store)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.address, self.wait)

    def write(self, call: Callable[..., _T], *args: Any) -> _T:
        """Makes a native call that writes. It raises `LockedError` if it is locked out for `wait`."""
        return while_locked(self.wait, partial(call, *args))

    async def awrite(
        self,
        session: object,
        call: Callable[..., _T],
        *args: Any,
        shortcut: Callable[[], Awaitable[_T]] | None = None,
    ) -> _T:
        """Makes a call that writes off the event loop, after this loop's earlier writes to `session`."""
        return await run_when_unlocked(
            self.wait, partial(call, *args), (self.address, session), shortcut
        )
