"""Storing a thread's async writes together.

At the end of a step, a graph hands over its tasks' writes and a checkpoint at once. As one batch, they
take one sync or one transaction.
"""

import asyncio
import weakref
from functools import partial
from typing import Any

from .. import _native
from .._background import run_job
from ..errors import LockedError

Change = tuple[Any, ...]
"""The arguments of the native `put` or `put_writes`, less the thread."""


class Batch:
    """The changes to one thread that wait for their turn. Only one of them may be a checkpoint."""

    def __init__(self, saver: _native.Saver, thread: tuple[str, bool]) -> None:
        self.start = partial(saver.start_write, thread)
        self.changes: dict[object, Change] = {}
        self.has_checkpoint = self.was_tried = self.is_stored = False

    async def store(self) -> None:
        """Each caller calls this in turn, and the first stores the changes of all.

        It raises `LockedError` if the caller has to store its own change by itself.
        """
        if not self.was_tried:
            # The step's other calls are tasks that are ready to run.
            await asyncio.sleep(0)
            self.was_tried = True
            await run_job(partial(self.start, [*self.changes.values()]), must_end=True)
            self.is_stored = True
        if not self.is_stored:
            raise LockedError("the batch was not stored")


_newest: weakref.WeakValueDictionary[object, Batch] = weakref.WeakValueDictionary()


def batch_for(saver: _native.Saver, thread: tuple[str, bool], *, is_checkpoint: bool) -> Batch:
    """The batch that this loop's next change to a thread goes into."""
    key = asyncio.get_running_loop(), saver, thread
    batch = _newest.get(key)
    if batch is None or batch.was_tried or (is_checkpoint and batch.has_checkpoint):
        batch = _newest[key] = Batch(saver, thread)
    batch.has_checkpoint |= is_checkpoint
    return batch
