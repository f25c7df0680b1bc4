"""Reading a session."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any, overload

from . import _native
from ._fold import BuiltInFold, Fold, State
from ._threads import run_blocking
from .results import Blob, Record, Resumed

_POLL_SECONDS = 0.025


class Reader:
    """A session to read. It takes no lock, and each call looks at the disk anew.

    Records are checked as they are read. Damage raises `CorruptError`, after those before it.
    """

    def __init__(self, native: _native.Reader) -> None:
        self._reader = native

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._reader.path!r}>"

    @property
    def id(self) -> str:
        """The session's id."""
        return self._reader.id

    @property
    def path(self) -> Path:
        """The session's directory. For a session in a database, it is only a label."""
        return Path(self._reader.path)

    def exists(self) -> bool:
        """Whether the session exists."""
        return self._reader.exists()

    def meta(self) -> dict[str, Any]:
        """Its `meta.json`."""
        return self._reader.meta()

    def last_offset(self) -> int:
        """The offset of the last record, or 0."""
        return self._reader.last_offset()

    def __iter__(self) -> Iterator[Record]:
        return self.records()

    def __aiter__(self) -> AsyncIterator[Record]:
        return self.arecords()

    def records(self, first: int = 1, last: int | None = None) -> Iterator[Record]:
        """Streams the records from offset `first` to `last`, both included, undone ones too."""
        stream = self._reader.records(first, last)
        while chunk := stream.next_chunk():
            yield from chunk

    async def arecords(self, first: int = 1, last: int | None = None) -> AsyncIterator[Record]:
        """`records`, off the event loop."""
        stream = await run_blocking(self._reader.records, first, last)
        while chunk := await run_blocking(stream.next_chunk):
            for record in chunk:
                yield record

    def follow(self, first: int = 1) -> Iterator[Record]:
        """Streams the records from offset `first` on, and then waits for each new one, for ever."""
        stream = self._reader.follow(first)
        while True:
            if chunk := stream.next_chunk():
                yield from chunk
            else:
                time.sleep(_POLL_SECONDS)

    async def afollow(self, first: int = 1) -> AsyncIterator[Record]:
        """`follow`, off the event loop."""
        stream = await run_blocking(self._reader.follow, first)
        while True:
            if chunk := await run_blocking(stream.next_chunk):
                for record in chunk:
                    yield record
            else:
                await asyncio.sleep(_POLL_SECONDS)

    def verify(self, head: str | None = None) -> str:
        """Checks every record, snapshot and blob, and returns the chain's head as `OFFSET:HASH`.

        Keep that somewhere else. Given as `head`, it proves that history was not rewritten or cut.
        It raises `CorruptError` at a fault. If a `Journal` finds damage, it takes no more appends.
        """
        return self._reader.verify(head)

    def read_blob(self, blob: Blob) -> bytes:
        """A blob's content. It raises `NotFoundError` if that was erased."""
        return self._reader.read_blob(blob["$blob"])

    @overload
    def resume(self, fold: Fold[State], *, branch: str = "main") -> Resumed[State]: ...
    @overload
    def resume(self, fold: BuiltInFold, *, branch: str = "main") -> Resumed[dict[str, Any]]: ...
    def resume(self, fold: Fold[Any] | BuiltInFold, *, branch: str = "main") -> Resumed[Any]:
        """A fold's state, from its newest good snapshot and the records since. It writes nothing."""
        return _native.resume(self._reader, fold, branch)
