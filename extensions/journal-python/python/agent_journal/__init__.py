"""A memory that an AI agent can't lose: crash-safe, hash-chained sessions with checkpoints.

    with Store("sessions").open("run-42") as journal:
        journal.append(events.turn_started("t1", "Fix the failing test"))  # durable on return
        print(journal.project("context").state()["items"])

A `Store` is a directory of sessions. It gives a `Journal` to write one, and a `Reader` to read one.
A `Fold` turns the records into your state, and a `Projection` keeps that state up to date and saved.

The adapters for frameworks are in `agent_journal.langgraph`, `.openai` and `.claude`.
"""

from . import events, results
from ._fold import Fold, Projection, check_law
from ._journal import Journal
from ._reader import Reader
from ._secrets import mask_secrets
from ._store import Store
from ._turns import Decision
from .errors import (
    CorruptError,
    InvalidError,
    JournalError,
    LockedError,
    NotFoundError,
    RefusedError,
    StorageError,
)
from .results import Event, Record

__all__ = [
    "CorruptError",
    "Decision",
    "Event",
    "Fold",
    "InvalidError",
    "Journal",
    "JournalError",
    "LockedError",
    "NotFoundError",
    "Projection",
    "Reader",
    "Record",
    "RefusedError",
    "StorageError",
    "Store",
    "check_law",
    "events",
    "mask_secrets",
    "results",
]
