"""The steps of a turn that may race with each other."""

from collections.abc import Iterable
from enum import StrEnum
from functools import partial
from typing import Literal, TypeAlias

from . import _native
from ._threads import run_blocking, run_mutation
from .results import Event, Interrupted, Rewound

Keep: TypeAlias = Literal["nothing", "waiting", "turns"]


class Decision(StrEnum):
    """The answer to a request for approval. Only an explicit `ALLOW` lets a call start."""

    ALLOW = "allow"
    DENY = "deny"


class TurnSteps:
    """The methods of a `Journal` that depend on what is open in it.

    Each checks and writes in a single step, so of two callers who race, one wins and the other gets a
    `RefusedError`. Each blocks until its records are durable, and has a form for `await`.
    """

    _turns: _native.Turns

    def interrupted(self) -> Interrupted:
        """The turns, calls, approvals and reserves that are open."""
        return self._turns.interrupted()

    async def ainterrupted(self) -> Interrupted:
        """`interrupted`, off the event loop."""
        return await run_blocking(self.interrupted)

    def decide(self, request: int, decision: Decision | str, reason: str | None = None) -> int:
        """Answers the request for approval at the offset `request`, and returns the answer's offset.

        A word that is not known to mean allow or deny raises `InvalidError`. If the request no longer
        waits, the error has the code `already_decided`, and its `decision` says what was decided.
        """
        return self._turns.decide(request, decision, reason)

    async def adecide(
        self, request: int, decision: Decision | str, reason: str | None = None
    ) -> int:
        """`decide`, off the event loop."""
        return await run_mutation(self.decide, request, decision, reason)

    def start(self, call: int) -> int:
        """Starts the call at the offset `call`. Run its tool only if this returns.

        It is refused with the code `not_allowed`, `already_started` or `turn_closed`.
        """
        return self._turns.start(call)

    async def astart(self, call: int) -> int:
        """`start`, off the event loop."""
        return await run_mutation(self.start, call)

    def cancel(self, turn_id: str, *, branch: str = "main") -> Interrupted:
        """Ends a turn for the user, answers its open calls, and returns what was open in it.

        If the turn is not open, nothing is appended and the lists are empty.
        """
        return self._turns.cancel(turn_id, branch)

    async def acancel(self, turn_id: str, *, branch: str = "main") -> Interrupted:
        """`cancel`, off the event loop."""
        return await run_mutation(partial(self.cancel, turn_id, branch=branch))

    def rewind(
        self, to: int, *, branch: str = "main", key: str | None = None, events: Iterable[Event] = ()
    ) -> Rewound:
        """Puts the branch back as it was just after the offset `to`, or at the start for 0.

        It appends a record and deletes nothing, so `to` may have been undone itself: that is redo.
        `events` follow the rewind in the same batch. With a `key`, a retry stores nothing more.
        """
        return self._turns.undo(to, branch, key, events)

    async def arewind(
        self, to: int, *, branch: str = "main", key: str | None = None, events: Iterable[Event] = ()
    ) -> Rewound:
        """`rewind`, off the event loop."""
        return await run_mutation(self._turns.undo, to, branch, key, list(events))

    def undo_turn(
        self, *, branch: str = "main", key: str | None = None, events: Iterable[Event] = ()
    ) -> Rewound:
        """Like `rewind`, to just before the newest turn."""
        return self._turns.undo(None, branch, key, events)

    async def aundo_turn(
        self, *, branch: str = "main", key: str | None = None, events: Iterable[Event] = ()
    ) -> Rewound:
        """`undo_turn`, off the event loop."""
        return await run_mutation(self._turns.undo, None, branch, key, list(events))

    def close_interrupted(
        self, keep: Keep = "nothing", *, repeat: Iterable[int] = ()
    ) -> Interrupted:
        """Appends the events that end what a crash left open, and returns what they ended.

        With `keep="waiting"`, a turn that waits for an approval stays open. With `"turns"`, every
        turn does, and only the calls that may have run are closed. The calls at the offsets in
        `repeat` are handed back instead, so that they can be started again.

        It leaves alone each turn that another open `Journal` of this process works on.
        """
        return self._turns.close_interrupted(keep, list(repeat))

    async def aclose_interrupted(
        self, keep: Keep = "nothing", *, repeat: Iterable[int] = ()
    ) -> Interrupted:
        """`close_interrupted`, off the event loop."""
        return await run_mutation(self._turns.close_interrupted, keep, list(repeat))

    def take_up(self, offset: int) -> None:
        """Says that this `Journal` goes on with the turn that began at `offset`. Nothing is written.

        Recovery through another `Journal` then leaves that turn alone, until this one is closed.
        """
        self._turns.take_up(offset)
