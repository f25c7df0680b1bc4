"""What the adapters share: a session for any id, with a cached state, shared with other processes.

Reading takes no file lock, and reads only what is new. Writing takes the session's lock, catches up
on what others wrote, appends, and reads that back. So a state only ever holds what is on the disk.
"""

import atexit
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from . import _native
from ._store import StrPath, native_store
from ._threads import while_locked
from .errors import CorruptError, NotFoundError
from .results import Event

MAX_CACHED_SESSIONS = 256
MAX_CACHED_BYTES = 256 << 20
"""Counted as stored records, plus the `extra_bytes` of a state that holds more than those.

The session that was used last stays, however large it is.
"""

_MAX_TITLE_CHARS = 200


class State(Protocol):
    def take_in(self, records: _native.Records) -> None:
        """Takes in the next records that no rewind has undone."""


_S = TypeVar("_S", bound=State)
_T = TypeVar("_T")


class UnknownId(str):
    """A session's name, in place of an id that can't be told from the name or from `meta.json`.

    It stands for that session wherever an id is taken. An equal plain string is an id like any other.
    """

    def __str__(self) -> str:
        return self


class Session(Generic[_S]):
    """One session and its state. Use it only inside `Sessions.read` or `Sessions.write`."""

    def __init__(self, cursor: _native.Cursor, new_state: Callable[[_native.Cursor], _S]) -> None:
        self.cursor = cursor
        self.state = new_state(cursor)
        self._new_state = new_state
        # A value as an event holds it, so that it comes back exactly. Packing may put a blob.
        self.pack, self.unpack = cursor.pack, cursor.unpack

    @property
    def exists(self) -> bool:
        return self.cursor.exists

    def catch_up(self) -> None:
        try:
            is_restart, records = self.cursor.catch_up()
            if is_restart:
                self.state = self._new_state(self.cursor)
            self.state.take_in(records)
        except BaseException:
            self.forget()
            raise

    def with_blobs(self, read: Callable[[_S], _T]) -> _T:
        """What `read` makes of the state and of the blobs that this names.

        Reading takes no lock, so another process may delete or replace the session, and its blobs,
        at any moment. Then `read` is given the new state.
        """
        while True:
            state = self.state
            try:
                return read(state)
            except (CorruptError, NotFoundError):
                self.catch_up()
                if self.state is state:
                    raise

    def forget(self) -> None:
        """Has the next use start from the beginning, with a new state."""
        self.cursor.forget()

    def append(self, events: Iterable[Event]) -> int:
        """Appends one durable batch, gives it to the state, and returns the last offset."""
        self.cursor.append(events)
        self.catch_up()
        return self.cursor.offset


# The adapters that have been collected. That can happen while the cache is locked, so their states
# are dropped later.
_gone_owners: list[object] = []


class _Cache:
    """The states of all adapters in this process, and a lock for each session that is in use."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._locks: weakref.WeakValueDictionary[tuple[Path, str], threading.Lock] = (
            weakref.WeakValueDictionary()
        )
        # By owner and name, the least recently used first, each with its size.
        self._idle: OrderedDict[tuple[object, str], tuple[Session[Any], int]] = OrderedDict()
        self._bytes = 0

    def lock_for(self, base: Path, name: str) -> threading.Lock:
        with self._guard:
            return self._locks.setdefault((base, name), threading.Lock())

    def take(self, owner: object, name: str) -> Session[Any] | None:
        with self._guard:
            session, size = self._idle.pop((owner, name), (None, 0))
            self._bytes -= size
            return session

    def put_back(self, owner: object, name: str, session: Session[Any]) -> None:
        size = session.cursor.size + getattr(session.state, "extra_bytes", 0)
        with suppress(IndexError):
            while _gone_owners:
                self.drop_all(_gone_owners.pop())
        with self._guard:
            self._idle[owner, name] = session, size
            self._bytes += size
            while len(self._idle) > 1 and (
                len(self._idle) > MAX_CACHED_SESSIONS or self._bytes > MAX_CACHED_BYTES
            ):
                _, (_, size) = self._idle.popitem(last=False)
                self._bytes -= size

    def drop_all(self, owner: object) -> None:
        with self._guard:
            for key in [key for key in self._idle if key[0] is owner]:
                self._bytes -= self._idle.pop(key)[1]


_cache = _Cache()


def _start_afresh() -> None:
    # The parent's locks may be held by threads that the child doesn't have.
    global _cache
    _cache = _Cache()
    _native.release_locks(None)


os.register_at_fork(after_in_child=_start_afresh)
atexit.register(_native.release_locks, None)


class Sessions(Generic[_S]):
    """The sessions that one adapter keeps in a base directory. Their names start with its `kind`."""

    def __init__(
        self,
        base: StrPath | None,
        kind: str,
        new_state: Callable[[_native.Cursor], _S],
        wait: float = 60.0,
    ) -> None:
        self.store = native_store(base)
        self.base = Path(self.store.base)
        self.prefix = f"{kind}-"
        self._kind = kind
        self._new_state = new_state
        self._wait = wait
        # Stands for this object in the cache, which must not keep it alive.
        self._owner = object()
        weakref.finalize(self, _gone_owners.append, self._owner)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.base, self._kind, self._new_state, self._wait)

    def name(self, id: str) -> str:
        """The name of the session for `id`."""
        if isinstance(id, UnknownId):
            return str.__str__(id)
        return _native.session_name(self.prefix, id)

    def names(self) -> list[str]:
        """The names of the sessions of this kind."""
        return self.store.sessions(self.prefix)

    def ids(self) -> list[str]:
        """The id of each session of this kind, or else an `UnknownId`."""
        ids = []
        for name in self.names():
            # Most ids are in the name. A fork's `meta.json` would give that of its source.
            id = name.removeprefix(self.prefix)
            if self.name(id) != name:
                id = self.stored_key(name)
            ids.append(id if isinstance(id, str) and self.name(id) == name else UnknownId(name))
        return ids

    def stored_key(self, name: str) -> Any:
        """The id or key that the session was created for, or `None`."""
        try:
            return _native.decode_exact(self.store.reader(name).meta()[self._kind]["$json"])
        except (NotFoundError, KeyError, TypeError):
            return None

    def read(self, id: str) -> AbstractContextManager[Session[_S]]:
        """The session as it is now. It creates nothing, and no other thread uses it meanwhile."""
        return self.read_named(self.name(id))

    def read_uncached(self, id: str) -> Session[_S]:
        """The session as it is now, with a state that is the caller's alone."""
        session = Session(_native.Cursor(self.store, self.name(id)), self._new_state)
        session.catch_up()
        return session

    def write(self, id: str, *, create: bool = True) -> AbstractContextManager[Session[_S]]:
        """Like `read`, and no other process writes meanwhile. It raises `LockedError` after `wait`."""
        return self.write_named(self.name(id), id, create=create, title=id)

    def remove(self, id: str) -> None:
        """Deletes the session, if it exists."""
        self.remove_named(self.name(id))

    @contextmanager
    def read_named(self, name: str) -> Iterator[Session[_S]]:
        with self._use(name) as session:
            session.catch_up()
            yield session

    @contextmanager
    def write_named(
        self,
        name: str,
        key: Any,
        *,
        create: bool = True,
        title: str | None = None,
        parent: str | None = None,
        batched: bool = False,
    ) -> Iterator[Session[_S]]:
        """If this creates the session, its `meta.json` gets `key`, `title` and `parent`.

        With `batched`, it is for the caller to sync what it appends.
        """
        meta: dict[str, Any] = {self._kind: {"$json": _native.encode_exact(key)}}
        if title is not None:
            meta["title"] = title[:_MAX_TITLE_CHARS].encode(errors="replace").decode()

        # Between two tries nothing is held, so that this process's readers don't wait too.
        def attempt() -> tuple[Session[_S], ExitStack]:
            with ExitStack() as held:
                session = held.enter_context(self._use(name))
                held.callback(session.cursor.unlock)
                try:
                    session.cursor.lock(meta, create=create, parent=parent, batched=batched)
                except NotFoundError:
                    if create:
                        raise
                    session.forget()
                    session.state = self._new_state(session.cursor)
                else:
                    session.catch_up()
                return session, held.pop_all()

        session, held = while_locked(self._wait, attempt)
        with held:
            yield session

    def remove_named(self, name: str) -> None:
        def attempt() -> None:
            with self._use(name) as session, suppress(NotFoundError):
                session.forget()
                self.store.remove(name)

        while_locked(self._wait, attempt)

    def sweep(self, id: str | None = None) -> None:
        """Deletes what crashes left of deletions and replacements: of one session's, or of all."""
        if id is None:
            self.store.sweep()
        else:
            self.store.sweep_session(self.name(id))

    def close(self, name: str = "") -> None:
        """Drops the cached states, and lets go at once of one session's lock, or of all."""
        _cache.drop_all(self._owner)
        _native.release_locks(str(self.base / name))

    @contextmanager
    def _use(self, name: str) -> Iterator[Session[_S]]:
        cache = _cache
        with cache.lock_for(self.base, name):
            session = cache.take(self._owner, name)
            if session is None:
                session = Session(_native.Cursor(self.store, name), self._new_state)
            try:
                yield session
            finally:
                if session.exists:
                    cache.put_back(self._owner, name, session)
