"""The sessions in a directory or a database."""

import builtins
import os
from collections.abc import Iterable, Mapping
from datetime import timedelta
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from . import _native
from ._journal import Journal
from ._reader import Reader
from ._threads import run_blocking, run_scan, run_when_unlocked, while_locked
from .results import Archived, Forked, Hit, Imported, Pulled, Pushed, SessionInfo, Usage

StrPath: TypeAlias = str | os.PathLike[str]


# A store remembers when it last listed its base for leftovers. A server may make an adapter for each
# request, so those of one base share a store.
_store_at = lru_cache(maxsize=32)(_native.Store)


def locate(base: StrPath | None) -> tuple[_native.Store, str]:
    """The store at `base`, and the absolute path or the whole URL by which another process finds it."""
    address = _native.Store.default_base() if base is None else os.path.expanduser(base)
    store = _native.Store(address)
    return (_store_at(store.base), store.base) if store.is_directory else (store, address)


def _ids(sessions: Iterable[str] | None) -> list[str] | None:
    if isinstance(sessions, str):
        return [sessions]
    return None if sessions is None else list(sessions)


class _OpenOptions(TypedDict, total=False):
    title: str | None
    meta: Mapping[str, Any] | None
    create: bool
    exclusive: bool
    durability: Literal["synced", "batched"]
    wait: float


class Store:
    """The sessions in a directory, or in a PostgreSQL database. Making one touches nothing.

    `base` is the directory's path, or a `postgresql://` URL. It defaults to the command's:
    `$JOURNAL_DB` or `$RAXOL_SESSIONS_DIR`, else `~/.raxol/sessions`. A store can be pickled, and so
    passed to another process. The pickle has the URL with its password.
    """

    def __init__(self, base: StrPath | None = None) -> None:
        self._store, self._address = locate(base)

    def __repr__(self) -> str:
        return f"Store({self._store.base!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._address,)

    @property
    def base(self) -> Path:
        """The base directory, as an absolute path. A database has none, and raises `InvalidError`."""
        self._store.require_directory()
        return Path(self._store.base)

    def open(
        self,
        id: str,
        *,
        title: str | None = None,
        meta: Mapping[str, Any] | None = None,
        create: bool = True,
        exclusive: bool = False,
        durability: Literal["synced", "batched"] = "synced",
        wait: float = 0,
    ) -> Journal:
        """Opens a session for writing, and sets aside what a crash left of an unfinished write.

        Args:
            id: 1 to 255 of the characters `A-Z a-z 0-9 . _ -`.
            title: The title of a new session.
            meta: Further keys for a new session's `meta.json`, such as `cwd` and `git_branch`.
            create: If false, a session that doesn't exist raises `NotFoundError`.
            exclusive: Keeps out other opens in this process, which would otherwise share the writer.
            durability: With `"batched"`, most appends return before their sync, due in 200 ms.
            wait: The seconds to wait for another writer, before raising `LockedError`.
        """
        keys = {**(meta or {})} if title is None else {**(meta or {}), "title": title}
        attempt = partial(
            self._store.open, id, keys, create=create, exclusive=exclusive, durability=durability
        )
        return Journal(while_locked(wait, attempt))

    async def aopen(self, id: str, **options: Unpack[_OpenOptions]) -> Journal:
        """`open`, off the event loop."""
        return await run_when_unlocked(options.get("wait", 0), partial(self.open, id, **options))

    def reader(self, id: str) -> Reader:
        """A session to read. It need not exist yet."""
        return Reader(self._store.reader(id))

    def list(self, limit: int | None = None) -> builtins.list[SessionInfo]:
        """Every session or the first `limit`, the most recently active first."""
        if limit is not None and limit < 0:
            raise ValueError(f"`limit` must be 0 or more, not {limit}")
        return self._store.list(limit)

    async def alist(self, limit: int | None = None) -> builtins.list[SessionInfo]:
        """`list`, off the event loop."""
        return await run_blocking(self.list, limit)

    def expire(
        self, idle: timedelta, prefix: str = "", dry_run: bool = False
    ) -> builtins.list[str]:
        """Deletes the sessions that have had no activity for `idle`, and returns their names.

        A session counts by the newest `ts` of its events, or by its last write if its last event has
        none. It goes together with its subagents, once all are idle. It stays if it is locked, or is
        written meanwhile. If one can't be read or deleted, the error is raised after the rest have gone.

        Args:
            idle: For how long a session must have had no activity.
            prefix: What its name must start with, such as `"langgraph-"`. Imported and archived
                transcripts are deleted only if there is a prefix.
            dry_run: Returns the names, and deletes nothing.
        """
        if not isinstance(idle, timedelta):
            raise TypeError(f"`idle` must be a timedelta, not {type(idle).__name__}")
        if idle < timedelta(0):
            raise ValueError("`idle` must not be negative")
        return self._store.expire(idle, prefix, dry_run)

    async def aexpire(
        self, idle: timedelta, prefix: str = "", dry_run: bool = False
    ) -> builtins.list[str]:
        """`expire`, off the event loop. A cancellation waits for it to end."""
        return await run_scan(self.expire, idle, prefix, dry_run)

    def remove(self, id: str, *, wait: float = 0) -> None:
        """Deletes a session, damaged or not. After a crash it is either whole or gone.

        The copies of it that crashes left in the base go too, even if it raises `NotFoundError`.
        An archived transcript stays out of `archive` from then on.
        """
        while_locked(wait, partial(self._store.remove, id))

    def fork(
        self, source: str, new: str, *, at: int | None = None, redact: str | None = None
    ) -> Forked:
        """Makes `new` a copy of `source`, up to the offset `at`. It appears whole or not at all.

        Each match of the regular expression `redact` is replaced in the copy.
        """
        return self._store.fork(source, new, at, redact)

    def search(
        self,
        pattern: str,
        sessions: Iterable[str] | None = None,
        *,
        ignore_case: bool = False,
        literal: bool = False,
        limit: int | None = None,
    ) -> builtins.list[Hit]:
        """Finds a regular expression, in Rust's syntax, in `sessions` and their subagents, or in all.

        A session that can't be read raises if it was named, and is logged otherwise.
        """
        return _native.search(self._store, pattern, _ids(sessions), ignore_case, literal, limit)

    def usage(
        self,
        sessions: Iterable[str] | None = None,
        *,
        by: Literal["day", "model", "session", "directory"] = "day",
    ) -> builtins.list[Usage]:
        """Totals the tokens of `sessions` and their subagents, or of all. Damage raises.

        LangGraph threads count too, unless they are encrypted.
        """
        return _native.usage(self._store, _ids(sessions), by)

    def import_transcript(
        self, id: str, file: StrPath, *, format: str | None = None, wait: float = 0
    ) -> Imported:
        """Appends the lines of another agent's transcript that the session lacks.

        The `format`, such as `"claude"`, is recognised unless it is given.
        """
        return _native.import_transcript(self._store, id, os.fspath(file), format, wait)

    def archive(self, *paths: StrPath, verify: bool = False, again: Iterable[str] = ()) -> Archived:
        """Imports what is new in every transcript below `paths`, or in the tools' own folders.

        One that fails is logged and counted, and the others go on. With `verify`, it reads every
        stored byte, and mends what it can from the sources. A session that you have removed is left
        out, until you name it in `again`.
        """
        named = [os.fspath(path) for path in paths] or None
        return _native.archive(self._store, named, verify, _ids(again) or [])

    def export(self, id: str, to: StrPath) -> builtins.list[Path]:
        """Writes an imported transcript below the directory `to`, as its tool laid it out."""
        return [*map(Path, _native.export(self._store, id, os.fspath(to)))]

    def push(
        self,
        id: str,
        url: str,
        *,
        settings: Mapping[str, str] | None = None,
        instance_credentials: bool = False,
    ) -> Pushed:
        """Uploads what the remote lacks of a session. `url` is `s3://`, `file://` or `postgresql://`.

        `settings` take the place of environment variables such as `AWS_ENDPOINT_URL`. A cloud
        machine's own credentials are asked for only with `instance_credentials`.
        """
        return _native.push(self._store, id, url, {**(settings or {})}, instance_credentials)

    def pull(
        self,
        id: str,
        url: str,
        *,
        head: str | None = None,
        settings: Mapping[str, str] | None = None,
        instance_credentials: bool = False,
        wait: float = 0,
    ) -> Pulled:
        """Creates a session from a remote, or adds the records that it lacks.

        The remote's history must contain `head`, if that is given. The rest is as for `push`.
        """
        overrides = {**(settings or {})}
        return _native.pull(self._store, id, url, overrides, instance_credentials, head, wait)
