"""Writing a session."""

import os
from collections.abc import Iterable
from functools import partial
from typing import Any, Self, overload

from . import _native
from ._fold import BuiltInFold, Fold, Projection, State
from ._reader import Reader
from ._threads import run_blocking, run_mutation
from ._turns import TurnSteps
from .results import Appended, Blob, Event


class Journal(Reader, TurnSteps):
    """A session that is open for writing. `Store.open` makes one, and `with` closes it.

    Threads may share it, and their appends share syncs. It belongs to the process that opened it:
    in a forked child, writing raises `RefusedError`.
    """

    def __init__(self, native: _native.Journal) -> None:
        super().__init__(native.reader())
        self._journal = native
        self._turns = _native.Turns(native)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def append(
        self,
        event: Event,
        *,
        key: str | None = None,
        expect: int | None = None,
        while_open: str | None = None,
    ) -> int:
        """Appends one event, and returns its offset. By default it is durable on return.

        With a `key`, a retry stores nothing and returns the same offset, even after a restart. With
        `expect`, it appends only if the journal ends at that offset. If either rules the event out,
        it raises `RefusedError` with the code `conflict`.

        With `while_open`, it appends only while the turn with that id is open. Otherwise the code is
        `turn_closed`.

        A value that JSON can't hold raises `InvalidError`, with its path.
        """
        if while_open is not None:
            return self._turns.append_while_open(while_open, [event], key, expect)[1]
        return self._journal.append(event, key, expect)

    async def aappend(
        self,
        event: Event,
        *,
        key: str | None = None,
        expect: int | None = None,
        while_open: str | None = None,
    ) -> int:
        """`append`, off the event loop. A cancellation waits for the write to end."""
        return await run_mutation(
            partial(self.append, event, key=key, expect=expect, while_open=while_open)
        )

    def append_many(
        self,
        events: Iterable[Event],
        *,
        key: str | None = None,
        expect: int | None = None,
        while_open: str | None = None,
    ) -> Appended:
        """Like `append`, for a batch: consecutive, with one sync, and all or nothing."""
        if while_open is None:
            appended, last_offset, repeated = self._journal.append_many(events, key, expect)
        else:
            appended, last_offset, repeated = self._turns.append_while_open(
                while_open, events, key, expect
            )
        return {"appended": appended, "last_offset": last_offset, "repeated": repeated}

    async def aappend_many(
        self,
        events: Iterable[Event],
        *,
        key: str | None = None,
        expect: int | None = None,
        while_open: str | None = None,
    ) -> Appended:
        """`append_many`, off the event loop. A cancellation waits for the write to end."""
        return await run_mutation(
            partial(self.append_many, list(events), key=key, expect=expect, while_open=while_open)
        )

    def sync(self) -> None:
        """Makes all that was appended durable. Only `durability="batched"` needs it."""
        self._journal.sync()

    def close(self) -> None:
        """Syncs, and lets go of the session. Reading goes on working. Doing so again does nothing."""
        self._journal.close()

    async def aclose(self) -> None:
        """`close`, off the event loop."""
        await run_mutation(self.close)

    def put_blob(self, content: bytes | os.PathLike[str], media: str | None = None) -> Blob:
        """Stores up to 1 GiB, given as bytes or a file's path, and returns what to put in an event.

        It appends a record that names the blob. The same content is kept once.
        """
        if isinstance(content, str):
            raise TypeError("a blob is bytes or a Path; encode text first")
        source = os.fspath(content) if isinstance(content, os.PathLike) else content
        return self._journal.put_blob(source, media)

    def erase_blob(self, blob: Blob) -> None:
        """Deletes a blob's file for good, and appends a record that says so."""
        self._journal.erase_blob(blob["$blob"])

    @overload
    def project(self, fold: Fold[State], *, branch: str = "main") -> Projection[State]: ...
    @overload
    def project(self, fold: BuiltInFold, *, branch: str = "main") -> Projection[dict[str, Any]]: ...
    def project(self, fold: Fold[Any] | BuiltInFold, *, branch: str = "main") -> Projection[Any]:
        """Resumes a fold from its newest good snapshot, as a state that follows the journal."""
        return Projection(_native.Projection(self._journal, fold, branch))

    @overload
    async def aproject(self, fold: Fold[State], *, branch: str = "main") -> Projection[State]: ...
    @overload
    async def aproject(
        self, fold: BuiltInFold, *, branch: str = "main"
    ) -> Projection[dict[str, Any]]: ...
    async def aproject(
        self, fold: Fold[Any] | BuiltInFold, *, branch: str = "main"
    ) -> Projection[Any]:
        """`project`, off the event loop."""
        return Projection(await run_blocking(_native.Projection, self._journal, fold, branch))
