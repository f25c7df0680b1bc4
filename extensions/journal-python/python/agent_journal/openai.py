"""A session for the OpenAI Agents SDK.

    result = await Runner.run(agent, "Hello", session=JournalSession("user-42"))

The SDK looks for private hooks on a session. Without them, it compacts by clearing the session and
adding the summary, and pops an item before it knows whether it can decrypt that.
"""

import json
import sys
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, TypeVar

from . import _native
from ._extras import needs
from ._sessions import Sessions
from ._store import StrPath
from ._threads import run_blocking

with needs("openai"):
    from agents import SessionSettings, TResponseInputItem
    from agents.memory.session import SessionABC, _CompactionSnapshot

__all__ = ["JournalSession"]

_T = TypeVar("_T")


class _Reads(NamedTuple):
    """Where the history ended at a task's last two calls of `get_items`, with no write between."""

    session: "weakref.ref[JournalSession]"
    writes: int
    """How many writes that object had made by then."""
    earlier: _native.End
    latest: _native.End


_reads: ContextVar[_Reads | None] = ContextVar("reads", default=None)


def _storable(items: list[TResponseInputItem]) -> list[Any]:
    """Copies, with the refusals and conversions of `SQLiteSession`, which also passes over `None`."""
    return [item for item in json.loads(json.dumps(items)) if item is not None]


class JournalSession(SessionABC):
    """An OpenAI Agents SDK `Session` that behaves as `SQLiteSession` does.

    Threads and processes may share one session. Damage raises `CorruptError`.

    Args:
        session_id: Any text.
        base: A directory, or a `postgresql://` URL. It defaults to the command's.
        session_settings: As for `SQLiteSession`.
        wait: The seconds that a write waits for other processes, before it raises `LockedError`.
    """

    _preserves_history_on_append = True

    def __init__(
        self,
        session_id: str,
        base: StrPath | None = None,
        *,
        session_settings: SessionSettings | dict[str, Any] | None = None,
        wait: float = 60.0,
    ) -> None:
        if not isinstance(session_settings, SessionSettings):
            session_settings = SessionSettings().resolve(session_settings)
        self.session_id = session_id
        self.session_settings: SessionSettings | None = session_settings
        self._sessions = Sessions(base, wait)
        self._writes = 0
        self._is_closed = False

    @property
    def name(self) -> str:
        """The session's name for the `journal` command, and for `Store`."""
        return self._conversation.name

    @property
    def _conversation(self) -> _native.Conversation:
        # SQLite takes a number for its text, too.
        return _native.Conversation(self._sessions.native, str(self.session_id))

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The newest `limit` items, oldest first. They are copies, which are yours to change."""
        window = self._take_history_window()
        self._refuse_if_closed()
        if limit is None and self.session_settings is not None:
            limit = self.session_settings.limit
        if window is not None:
            window.limit = limit
        writes, before = self._writes, self._last_reads()
        items, _, end = await self._read(limit)
        earlier = before.latest if before and before.writes == self._writes else end
        _reads.set(_Reads(weakref.ref(self), writes, earlier, end))
        return items

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Appends items, all or none. They are durable on return."""
        self._refuse_if_closed()
        if items:
            await self._write_items(self._conversation.append, items)

    async def pop_item(self) -> TResponseInputItem | None:
        """Undoes the newest item with a rewind, and returns it. Its record stays on the disk."""
        return await self._pop_item_with_validation()

    async def clear_session(self) -> None:
        """Deletes the session from the disk."""
        await self._mutate(self._conversation.clear)

    def close(self) -> None:
        """Frees the cached items at once. It is optional."""
        self._is_closed = True
        self._sessions.native.close(self.name)

    # By these, the SDK tells whether a subclass has overridden the methods.
    _windowed_get_items = get_items
    _validatable_pop = pop_item

    async def _pop_item_with_validation(
        self, validate: Callable[[TResponseInputItem], None] | None = None
    ) -> TResponseInputItem | None:
        """The SDK's hook for a pop that changes nothing if `validate` raises."""
        popped: TResponseInputItem | None = await self._mutate(self._conversation.pop, validate)
        return popped

    async def _get_compaction_snapshot(
        self, limit: int, *, prune_prefix: Callable[[TResponseInputItem], bool] | None = None
    ) -> _CompactionSnapshot | None:
        """The SDK's hook for an automatic compaction: the newest items, and a way to replace them.

        The replacement is refused if the history has changed. It also drops the oldest items for as
        long as `prune_prefix` is true of them.
        """
        if self._is_storage_overridden():
            return None
        self._refuse_if_closed()
        items, is_all, end = await self._read(limit)
        count = len(items)

        async def replace_suffix(start: int, output: list[TResponseInputItem]) -> bool:
            replaced = len(range(count)[start:])
            if not replaced:
                return False
            replace = partial(self._conversation.replace_newest, end, replaced, prune_prefix)
            return await self._write_items(replace, output)

        return _CompactionSnapshot(items, is_all, replace_suffix)

    async def _atomic_replace_items(self, items: list[TResponseInputItem]) -> bool:
        """The SDK's hook for a manual compaction. After `False`, the SDK clears and adds by itself.

        The SDK doesn't say which items the summary covers. But it reads them, asks for the summary,
        and reads once more just before this call. So what came after the earlier read is kept.
        """
        if self._is_storage_overridden():
            return False
        reads = self._last_reads()
        covered = reads.earlier if reads else None
        await self._write_items(partial(self._conversation.replace_all, covered), items)
        return True

    def _last_reads(self) -> _Reads | None:
        reads = _reads.get()
        return reads if reads and reads.session() is self else None

    def _is_storage_overridden(self) -> bool:
        """Whether a subclass may transform or index the items, which a compaction must not bypass."""
        methods = ("get_items", "add_items", "pop_item", "clear_session")
        return any(getattr(type(self), it) is not getattr(JournalSession, it) for it in methods)

    def _refuse_if_closed(self) -> None:
        if self._is_closed:
            raise RuntimeError("JournalSession is closed")

    async def _mutate(self, call: Callable[..., _T], *args: Any) -> _T:
        self._refuse_if_closed()
        try:
            return await self._sessions.awrite(str(self.session_id), call, *args)
        finally:
            self._writes += 1

    async def _write_items(
        self, write: Callable[[list[Any]], _T], items: list[TResponseInputItem]
    ) -> _T:
        return await self._mutate(lambda: write(_storable(items)))

    async def _read(self, limit: int | None) -> tuple[list[TResponseInputItem], bool, _native.End]:
        # To SQLite, a negative limit is none.
        newest = None if limit is None or limit < 0 else min(limit, sys.maxsize)
        return await run_blocking(self._conversation.items, newest)
