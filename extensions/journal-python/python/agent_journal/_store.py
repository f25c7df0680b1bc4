"""The sessions in a directory or a database."""

import builtins
import json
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
from .results import (
    Archived,
    Finding,
    Forked,
    Found,
    Hit,
    Imported,
    Pulled,
    Pushed,
    Redacted,
    Secret,
    SessionInfo,
    Transferred,
    Usage,
)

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


class _Access(TypedDict, total=False):
    settings: Mapping[str, str] | None
    instance_credentials: bool


def _remote(
    url: StrPath, *, settings: Mapping[str, str] | None = None, instance_credentials: bool = False
) -> "_native.Remote":
    address = url if isinstance(url, str) else os.path.abspath(url)
    return _native.Remote(address, {**(settings or {})}, instance_credentials)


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
        An archived transcript stays out of `archive` and `pull_all` from then on.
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

    def find(
        self, words: str, sessions: Iterable[str] | None = None, *, limit: int = 10
    ) -> builtins.list[Found]:
        """The sessions that have all the `words`, in any order and case, best first.

        What people said counts for more than a tool's output. `sessions` is as for `search`.
        """
        if limit < 0:
            raise ValueError(f"`limit` must be 0 or more, not {limit}")
        return _native.find(self._store, words, _ids(sessions), limit)

    def usage(
        self,
        sessions: Iterable[str] | None = None,
        *,
        by: Literal["day", "month", "model", "session", "directory", "tool"] = "day",
    ) -> builtins.list[Usage]:
        """Totals the tokens of `sessions` and their subagents, or of all. Damage raises.

        LangGraph threads count too, unless they are encrypted.
        """
        return _native.usage(self._store, _ids(sessions), by)

    def import_transcript(
        self,
        id: str,
        file: StrPath,
        *,
        format: str | None = None,
        redact_secrets: bool = False,
        wait: float = 0,
    ) -> Imported:
        """Appends the lines of another agent's transcript that the session lacks.

        The `format`, such as `"claude"`, is recognised unless it is given. With `redact_secrets`,
        what `secrets` would find is masked before it is stored. An export is then no longer exact.
        """
        return _native.import_transcript(
            self._store, id, os.fspath(file), format, redact_secrets, wait
        )

    def archive(
        self,
        *paths: StrPath,
        verify: bool = False,
        again: Iterable[str] = (),
        redact_secrets: bool = False,
    ) -> Archived:
        """Imports what is new in every transcript below `paths`, or in the tools' own folders.

        One that fails is logged and counted, and the others go on. With `verify`, it reads every
        stored byte, and mends what it can from the sources. A session that you have removed is left
        out, until you name it in `again`. `redact_secrets` is as for `import_transcript`.
        """
        named = [os.fspath(path) for path in paths] or None
        return _native.archive(self._store, named, verify, _ids(again) or [], redact_secrets)

    def export(self, id: str, to: StrPath, *, cwd: StrPath | None = None) -> builtins.list[Path]:
        """Writes an imported transcript below the directory `to`, as its tool laid it out.

        If the project now has another path, give that as `cwd`, so that the tool finds the session.
        """
        project = None if cwd is None else os.fspath(cwd)
        return [*map(Path, _native.export(self._store, id, os.fspath(to), project))]

    def verify(
        self,
        *,
        against: StrPath | Iterable[Finding] | None = None,
        settings: Mapping[str, str] | None = None,
        instance_credentials: bool = False,
    ) -> builtins.list[Finding]:
        """Checks every record, snapshot and blob of every session, and returns each one's head.

        Keep the result where the agent can't write. If you later give it as `against`, each session
        also gets a verdict. `against` may also be a remote, or a file with the output of
        `journal verify`. The other arguments are as for `push`.

        A session that is damaged, cut, rewritten or missing raises `CorruptError`, after all have
        been checked. The error's `result` has the whole list.
        """
        if against is None:
            evidence = None
        elif not isinstance(against, str | os.PathLike):
            evidence = _native.Evidence("\n".join(map(json.dumps, against)).encode())
        elif (is_folder := os.path.isdir(against)) or "://" in os.fspath(against):
            url = Path(against) if is_folder else against
            remote = _remote(url, settings=settings, instance_credentials=instance_credentials)
            evidence = remote.evidence()
        else:
            evidence = _native.Evidence(Path(against).read_bytes())
        return _native.verify(self._store, evidence)

    def secrets(self, sessions: Iterable[str] | None = None) -> builtins.list[Secret]:
        """Lists what looks like a key or a password in `sessions` and their subagents, or in all.

        No secret is given whole. A session that can't be read raises, after the others have been
        scanned. The error's `result` has what was found.
        """
        return _native.secrets(self._store, _ids(sessions))

    def redact(
        self,
        sessions: Iterable[str] | None,
        *,
        secrets: bool = False,
        patterns: Iterable[str] = (),
        dry_run: bool = False,
        wait: float = 0,
    ) -> builtins.list[Redacted]:
        """Takes text out of sessions and their subagents for good. Each is replaced in one step.

        It returns the sessions that had a match, or have something that could not be searched. The
        secret stays in the tool's own files, and in any remote until you push with `replace`. So
        rotate it too.

        A session that is locked, damaged or has encrypted records raises, after the others are
        done. The error's `result` has those.

        Args:
            sessions: The sessions' ids, or `None` for every session.
            secrets: Takes out what `secrets` finds. `archive` then masks those sessions' new lines.
            patterns: Takes out each match of these regular expressions, in Rust's syntax. They are
                not stored, so `archive` can't mask them in new lines.
            dry_run: Counts the matches, and changes nothing.
            wait: The seconds to wait for each session's writer.
        """
        return _native.redact(
            self._store, _ids(sessions), secrets, _ids(patterns) or [], dry_run, wait
        )

    def push(
        self, id: str, url: StrPath, *, replace: bool = False, **access: Unpack[_Access]
    ) -> Pushed:
        """Uploads what the remote lacks of a session and its subagents.

        Args:
            url: `s3://…`, `postgresql://…`, or a folder. A folder is a `Path`, a `file://` URL, or a
                path that starts with `/`, `./` or `../`.
            replace: Puts a redacted or pruned session in the place of its old version, and deletes
                erased blobs there. Without it, such a session raises `session_replaced`.
            settings: These take the place of environment variables such as `AWS_ENDPOINT_URL`.
            instance_credentials: Whether a cloud machine's own credentials may be asked for.
        """
        return _remote(url, **access).push(self._store, id, replace)

    def push_all(
        self, url: StrPath, *, replace: bool = False, **access: Unpack[_Access]
    ) -> Transferred[Pushed]:
        """Pushes every session, many at once, except those that were removed from the remote.

        A session that fails raises, after the others have been pushed. The error's `result` says
        what was done. The arguments are as for `push`.
        """
        return _remote(url, **access).push_all(self._store, replace)

    def pull(
        self,
        id: str,
        url: StrPath,
        *,
        head: str | None = None,
        replace: bool = False,
        wait: float = 0,
        **access: Unpack[_Access],
    ) -> Pulled:
        """Creates a session from a remote, or adds the records that it lacks.

        The remote's history must contain `head`, if that is given. With `replace`, a session that
        was redacted or pruned elsewhere takes the place of its old version here. The rest is as for
        `push`.
        """
        return _remote(url, **access).pull(self._store, id, head, replace, wait)

    def pull_all(
        self, url: StrPath, *, replace: bool = False, wait: float = 0, **access: Unpack[_Access]
    ) -> Transferred[Pulled]:
        """Pulls every session, except the archived transcripts that were removed here.

        It fails as `push_all` does, and its arguments are as for `pull`.
        """
        return _remote(url, **access).pull_all(self._store, replace, wait)

    def remove_remote(
        self, id: str, url: StrPath, *, subagents: bool = False, **access: Unpack[_Access]
    ) -> builtins.list[str]:
        """Deletes a session from a remote for good, and returns the names of those that went.

        The local copy stays. `push_all` leaves it out from then on, until you `push` it by its id.
        With `subagents`, its subagents go too. The rest is as for `push`.
        """
        return _remote(url, **access).remove(id, subagents)
