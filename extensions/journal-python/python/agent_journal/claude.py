"""A session store for the Claude Agent SDK.

    options = ClaudeAgentOptions(session_store=JournalSessionStore())

Each transcript is a session like those that `journal import` makes, and each subagent is another.
"""

import logging
import time
from contextlib import suppress
from typing import Any

from . import _native
from ._extras import needs
from ._sessions import Session, Sessions
from ._store import StrPath
from ._threads import run_blocking, run_in_order
from .errors import CorruptError, NotFoundError, StorageError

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

# The cache file that spares a listing from reading transcripts. It holds the time of the last
# append as `mtime`, the SDK's summary as `data`, and the offset and hash of the last record that
# this is as of as `through` and `head`.
_LISTING = "claude-listing"

_log = logging.getLogger("agent_journal")


def _uuid_of(entry: Any) -> str | None:
    uuid = entry.get("uuid")
    return uuid if isinstance(uuid, str) and uuid else None


class _Mirror:
    """What an append must know of the entries before it."""

    def __init__(self, cursor: _native.Cursor) -> None:
        self.transcript = _native.Transcript(cursor)
        self.uuids: set[str | None] = set()
        self.summary: SessionSummaryEntry = {"session_id": "", "mtime": 0, "data": {}}

    def take_in(self, records: _native.Records) -> None:
        records.refuse_salvaged_with_losses()
        entries = self.transcript.entries(records)
        self.uuids.update(map(_uuid_of, entries))
        self.summary = fold_session_summary(
            self.summary, {"project_key": "", "session_id": ""}, entries
        )

    def without_repeats(self, entries: list[SessionStoreEntry]) -> list[SessionStoreEntry]:
        new, in_batch = [], set()
        for entry in entries:
            uuid = _uuid_of(entry)
            if uuid is None or (uuid not in self.uuids and uuid not in in_batch):
                new.append(entry)
                in_batch.add(uuid)
        return new


class _Loaded:
    """A transcript's records, for one call of `load`."""

    def __init__(self, cursor: _native.Cursor) -> None:
        self._transcript = _native.Transcript(cursor)
        self._parts: list[_native.Records] = []

    def take_in(self, records: _native.Records) -> None:
        records.refuse_salvaged_with_losses()
        self._parts.append(records)

    def entries(self) -> list[SessionStoreEntry]:
        return [entry for part in self._parts for entry in self._transcript.entries(part)]


class JournalSessionStore(SessionStore):
    """A Claude Agent SDK `SessionStore`, with every optional method.

    Threads and processes may share one store, under asyncio or trio. Loading a transcript that is
    damaged, or has lost a picture, raises `CorruptError`.

    Args:
        base: The base directory. It defaults to the command's.
        wait: The seconds that a write waits for other processes, before it raises `LockedError`.
    """

    def __init__(self, base: StrPath | None = None, *, wait: float = 60.0) -> None:
        self._sessions = Sessions(base, "claude", _Mirror, wait)
        self._last_mtime = 0

    def name(self, key: SessionKey) -> str:
        """The transcript's session name for the `journal` command, and for `Store`."""
        main = self._main_name(key["project_key"], key["session_id"])
        subpath = key.get("subpath")
        return _native.session_name(f"{main}.", subpath) if subpath else main

    async def append(self, key: SessionKey, entries: list[SessionStoreEntry]) -> None:
        """Appends the entries whose `uuid` is new or absent. They are durable on return."""
        await run_in_order(self._queue(key), self._append, key, entries)

    async def load(self, key: SessionKey) -> list[SessionStoreEntry] | None:
        """The transcript's entries, or `None` if it does not exist."""
        return await run_blocking(self._load, self.name(key))

    async def list_sessions(self, project_key: str) -> list[SessionStoreListEntry]:
        """The project's main transcripts."""
        return await run_blocking(self._list_sessions, project_key)

    async def list_session_summaries(self, project_key: str) -> list[SessionSummaryEntry]:
        """The SDK's summary of each main transcript. A damaged one is logged, and left out."""
        return await run_blocking(self._list_summaries, project_key)

    async def delete(self, key: SessionKey) -> None:
        """Deletes a transcript from the disk and, if it is a main one, those of its subagents."""
        await run_in_order(self._queue(key), self._delete, key)

    async def list_subkeys(self, key: SessionListSubkeysKey) -> list[str]:
        """The subpaths of the session's subagents, oldest first."""
        return await run_blocking(self._list_subkeys, key["project_key"], key["session_id"])

    def close(self) -> None:
        """Lets go at once of the locks that recent writes took, and of the cache. It is optional."""
        self._sessions.close()

    def _main_name(self, project_key: str, session_id: str) -> str:
        return _native.session_name(self._sessions.prefix, session_id, project_key)

    def _queue(self, key: SessionKey) -> object:
        return self._sessions.base, key["project_key"], key["session_id"]

    def _append(self, key: SessionKey, entries: list[SessionStoreEntry]) -> None:
        name, main = self.name(key), self._main_name(key["project_key"], key["session_id"])
        parent = None if name == main else main
        with self._sessions.write_named(name, {**key}, parent=parent, batched=True) as session:
            mirror = session.state
            mirror.transcript.append(session.cursor, mirror.without_repeats(entries))
            session.catch_up()
            if parent is not None:
                return
            # No two appends get the same time, so that the SDK can tell which session is newest.
            self._last_mtime = mtime = max(time.time_ns() // 1_000_000, self._last_mtime + 1)
            cursor, data = session.cursor, session.state.summary["data"]
            listing = {"mtime": mtime, "data": data, "through": cursor.offset, "head": cursor.head}
            # The entries are stored. After an error now, the SDK would send them again.
            with suppress(StorageError):
                cursor.put_cache(_LISTING, _native.encode_exact(listing))

    def _load(self, name: str) -> list[SessionStoreEntry] | None:
        session = Session(_native.Cursor(self._sessions.store, name), _Loaded)
        session.catch_up()
        entries = session.with_blobs(_Loaded.entries)
        return entries if session.exists else None

    def _delete(self, key: SessionKey) -> None:
        name = self.name(key)
        # A subagent that a crash left half deleted has no name by which the loop could find it.
        self._sessions.sweep()
        # The main one goes last, so that what a crash leaves is still listed, to be deleted again.
        for each in [*self._sessions.store.sessions(f"{name}."), name]:
            self._sessions.remove_named(each)

    def _main_sessions(self, project_key: str) -> list[tuple[str, _native.Reader]]:
        """The id of each of the project's main transcripts, and its session."""
        found = []
        for name in self._sessions.names():
            if "." in name:
                continue
            # Most ids are in the name. A fork's `meta.json` would give that of its source.
            id = name.removeprefix(self._sessions.prefix).rpartition("--")[0]
            if self._main_name(project_key, id) != name:
                id = (self._sessions.stored_key(name) or {}).get("session_id", "")
            if self._main_name(project_key, id) == name:
                found.append((id, self._sessions.store.reader(name)))
        return found

    def _list_sessions(self, project_key: str) -> list[SessionStoreListEntry]:
        found = self._main_sessions(project_key)
        return [{"session_id": id, "mtime": _listing(reader)["mtime"]} for id, reader in found]

    def _list_summaries(self, project_key: str) -> list[SessionSummaryEntry]:
        summaries: list[SessionSummaryEntry] = []
        for id, reader in self._main_sessions(project_key):
            listing = _listing(reader)
            try:
                offset, head = reader.head()
                # Version 0.1.0 stored no hash.
                if (listing["through"], listing.get("head", head)) != (offset, head):
                    with self._sessions.read_named(reader.id) as session:
                        listing["data"] = _native.copy(session.state.summary["data"])
            except NotFoundError:
                continue
            except CorruptError as error:
                _log.warning("%s has no summary: %s", reader.id, error)
                continue
            summaries.append({"session_id": id, "mtime": listing["mtime"], "data": listing["data"]})
        return summaries

    def _list_subkeys(self, project_key: str, session_id: str) -> list[str]:
        prefix, store = self._main_name(project_key, session_id) + ".", self._sessions.store
        found = []
        for name in store.sessions(prefix):
            subpath = (self._sessions.stored_key(name) or {}).get("subpath", "")
            if _native.session_name(prefix, subpath) == name:
                with suppress(NotFoundError):
                    found.append((store.reader(name).meta()["created_at"], subpath))
        return [subpath for _, subpath in sorted(found)]


def _listing(reader: _native.Reader) -> dict[str, Any]:
    """What the last append cached, unless a pull has added records since.

    A copy of the session lacks the cache, and a crash may spoil it.
    """
    with suppress(CorruptError, NotFoundError):
        match _native.decode_exact(reader.cache(_LISTING) or ""):
            case {"mtime": int(), "data": dict(), "through": int(through)} as listing:
                if reader.durable_offset() <= through:
                    return dict(listing)
    return {"mtime": (reader.last_activity() or 0) // 1000, "data": {}, "through": None}
