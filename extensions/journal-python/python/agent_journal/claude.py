"""A session store for the Claude Agent SDK.

    options = ClaudeAgentOptions(session_store=JournalSessionStore())

Each transcript is a session like those that `journal import` makes, and each subagent is another.
"""

import logging
from collections.abc import Callable
from typing import Any

from . import _native
from ._extras import needs
from ._sessions import Sessions
from ._store import StrPath
from ._threads import run_blocking
from .errors import CorruptError

with needs("claude"):
    from claude_agent_sdk import (
        SessionKey,
        SessionListSubkeysKey,
        SessionStore,
        SessionStoreEntry,
        SessionStoreListEntry,
        SessionSummaryEntry,
        fold_session_summary,
    )

__all__ = ["JournalSessionStore"]

_log = logging.getLogger("agent_journal")


def _summarize(data: dict[str, Any], entries: list[SessionStoreEntry]) -> dict[str, Any]:
    """The SDK's summary of a transcript after `entries`, given the one before them."""
    before: SessionSummaryEntry = {"session_id": "", "mtime": 0, "data": data}
    return fold_session_summary(before, {"project_key": "", "session_id": ""}, entries)["data"]


class JournalSessionStore(SessionStore):
    """A Claude Agent SDK `SessionStore`, with every optional method.

    Threads and processes may share one store, under asyncio or trio. Loading a transcript that is
    damaged, or has lost a picture, raises `CorruptError`.

    Args:
        base: A directory, or a `postgresql://` URL. It defaults to the command's.
        wait: The seconds that a write waits for other processes, before it raises `LockedError`.
    """

    def __init__(self, base: StrPath | None = None, *, wait: float = 60.0) -> None:
        self._sessions = Sessions(base, wait)

    def name(self, key: SessionKey) -> str:
        """The transcript's session name for the `journal` command, and for `Store`."""
        return _native.Transcripts.name(key)

    async def append(self, key: SessionKey, entries: list[SessionStoreEntry]) -> None:
        """Appends the entries whose `uuid` is new or absent. They are durable on return."""
        await self._write(self._transcripts.append, key, entries)

    async def load(self, key: SessionKey) -> list[SessionStoreEntry] | None:
        """The transcript's entries, or `None` if it does not exist."""
        return await run_blocking(self._transcripts.load, key)

    async def list_sessions(self, project_key: str) -> list[SessionStoreListEntry]:
        """The project's main transcripts."""
        listed = await run_blocking(self._transcripts.list, project_key)
        return [{"session_id": id, "mtime": mtime} for id, mtime in listed]

    async def list_session_summaries(self, project_key: str) -> list[SessionSummaryEntry]:
        """The SDK's summary of each main transcript. A damaged one is logged, and left out."""
        summaries: list[SessionSummaryEntry] = []
        for id, mtime, data in await run_blocking(self._transcripts.summaries, project_key):
            if isinstance(data, CorruptError):
                name = self.name({"project_key": project_key, "session_id": id})
                _log.warning("%s has no summary: %s", name, data)
            elif isinstance(data, BaseException):
                raise data
            else:
                summaries.append({"session_id": id, "mtime": mtime, "data": data})
        return summaries

    async def delete(self, key: SessionKey) -> None:
        """Deletes a transcript from the disk and, if it is a main one, those of its subagents."""
        await self._write(self._transcripts.delete, key)

    async def list_subkeys(self, key: SessionListSubkeysKey) -> list[str]:
        """The subpaths of the session's subagents, oldest first."""
        return await run_blocking(self._transcripts.subpaths, key)

    def close(self) -> None:
        """Frees the cache at once. It is optional."""
        self._sessions.native.close(None)

    @property
    def _transcripts(self) -> _native.Transcripts:
        return _native.Transcripts(self._sessions.native, _summarize)

    async def _write(self, call: Callable[..., None], key: SessionKey, *args: object) -> None:
        """Writes after this loop's earlier writes to the same session and its subagents."""
        await self._sessions.awrite((key["project_key"], key["session_id"]), call, key, *args)
