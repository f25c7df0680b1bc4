"""One exception class for each group of errors. The command's exit codes follow the same groups."""

from typing import Any


class JournalError(Exception):
    """Any failure of a journal. Its message never quotes stored content."""

    code: str
    """The stable name, such as `journal_locked`."""
    offset: int | None = None
    """The record that it is about, if it is about one."""
    is_retryable: bool = False
    """Whether the same call may work later: once the disk has room, say."""
    needs_reopen: bool = False
    """Whether the `Journal` is of no more use, so that the session must be opened again."""
    result: Any = None
    """If a call on many sessions has failed for only some of them: what it would have returned."""


class StorageError(JournalError, OSError):
    """The operating system, the disk or the network failed."""


class InvalidError(JournalError, ValueError):
    """An argument or an event is wrong."""


class CorruptError(JournalError):
    """Stored data is bad."""


class LockedError(JournalError):
    """Someone else is writing the session."""


class NotFoundError(JournalError, LookupError):
    """The session, checkpoint or blob does not exist."""


class RefusedError(JournalError):
    """The request is fine, but not in the state that the session is in."""

    decision: str | None = None
    """For `already_decided`: `allow` or `deny`, unless the request ended with no decision."""
