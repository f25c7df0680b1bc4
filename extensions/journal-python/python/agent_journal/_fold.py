"""Your own state, folded from a session's records."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Generic, Literal, TypeAlias, TypeVar, cast

from . import _native
from ._threads import run_blocking, run_mutation
from ._turns import Decision, Keep
from .results import Event, Interrupted, Record, Rewound

State = TypeVar("State")

BuiltInFold: TypeAlias = Literal["context", "transcript", "summary", "applied"]


class Fold(ABC, Generic[State]):
    """Builds a state from every event of one branch that no rewind has undone.

    The law: saving, loading and going on must give the same as never having stopped. So `apply`
    depends on nothing but its arguments. `check_law` tests that.

    An exception from any method reaches whoever made the call, and no state is saved or returned.
    But once an undo, a decision or a closing is stored, the call succeeds and the exception is logged.
    """

    name: str
    """The name under which this fold's checkpoints are found."""
    version: int
    """Raise it whenever `apply` or the snapshot changes, so that older snapshots are not used."""
    sees_undone: bool = False
    """Whether it wants undone records and the rewinds too, as one that counts spent tokens does."""

    @abstractmethod
    def init(self) -> State:
        """The state before any record."""

    @abstractmethod
    def apply(self, state: State, record: Record) -> State | None:
        """Takes in the next record. Either change `state`, or return a new one."""

    def save(self, state: State) -> dict[str, Any]:
        """The snapshot, a JSON object. Override this and `load` if the state is not one itself."""
        return cast(dict[str, Any], state)

    def load(self, snapshot: dict[str, Any]) -> State:
        """The state that a snapshot stands for."""
        return cast(State, snapshot)


class Projection(Generic[State]):
    """A fold's state that follows its journal. `Journal.project` makes one.

    Each method first folds what has been appended since the last call. Threads take turns.
    """

    def __init__(self, native: _native.Projection) -> None:
        self._native = native
        self._lock = threading.RLock()

    @property
    def offset(self) -> int:
        """The last record that it has folded."""
        with self._lock:
            return self._native.offset

    def state(self) -> State:
        """A copy of the state, which is yours to change."""
        with self._lock:
            return cast(State, self._native.state())

    async def astate(self) -> State:
        """`state`, off the event loop."""
        return await run_blocking(self.state)

    def interrupted(self) -> Interrupted:
        """The turns, calls, approvals and reserves that are open."""
        with self._lock:
            return self._native.interrupted()

    def close_interrupted(
        self, keep: Keep = "nothing", *, repeat: Iterable[int] = ()
    ) -> Interrupted:
        """Like `Journal.close_interrupted`, without reading the journal's end a second time."""
        with self._lock:
            return self._native.close_interrupted(keep, list(repeat))

    def decide(self, request: int, decision: Decision | str) -> int:
        """Like `Journal.decide`, with no reason."""
        with self._lock:
            return self._native.decide(request, decision)

    def rewind(self, to: int, *, key: str | None = None, events: Iterable[Event] = ()) -> Rewound:
        """Like `Journal.rewind`, and saves the state if the next resume would be long."""
        with self._lock:
            return self._native.undo(to, key, events)

    def undo_turn(self, *, key: str | None = None, events: Iterable[Event] = ()) -> Rewound:
        """Like `rewind`, to just before the newest turn."""
        with self._lock:
            return self._native.undo(None, key, events)

    def checkpoint(self) -> int:
        """Saves the state between turns, and returns the record's offset.

        It raises `RefusedError` inside a turn, and before the first.
        """
        with self._lock:
            return self._native.checkpoint()

    def savepoint(self) -> int:
        """Saves the state anywhere, and returns the record's offset."""
        with self._lock:
            return self._native.savepoint()

    def save_if_due(self) -> int | None:
        """Saves the state once the records since the last save outweigh it. Call it after each step.

        It returns the record's offset if it saved, and logs a state that no snapshot can hold.
        """
        with self._lock:
            return self._native.save_if_due()

    async def asave_if_due(self) -> int | None:
        """`save_if_due`, off the event loop."""
        return await run_mutation(self.save_if_due)


def check_law(
    fold: Fold[Any], history: Iterable[Event], *, branch: str = "main", strict: bool = False
) -> None:
    """Tests that a restore equals the full fold, from after each event and across a rewind.

    It compares snapshots. With `strict`, the states must be `==` too, which catches a `save` that
    leaves something out.

    It raises `InvalidError` with the code `law_violated` if not. It touches no disk, and its time
    grows with the square of the history.
    """
    _native.check_law(fold, history, branch, strict)
