"""What the adapters share: a base with cached states, and the wait for another process's lock.

The crate `journal-adapters` has all that they store. Its calls never wait for another process, so the
waiting is done here, where a cancellation or Ctrl-C can end it.
"""

import atexit
import os
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from . import _native
from ._store import StrPath, locate
from ._threads import while_locked

_T = TypeVar("_T")

# A forked child lets go of its copies of the parent's locks, which would outlive a killed parent.
os.register_at_fork(after_in_child=partial(_native.release_locks, None))
atexit.register(_native.release_locks, None)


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
