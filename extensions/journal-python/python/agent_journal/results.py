"""The types of what is passed and returned. All are plain dicts at run time."""

from typing import Any, Generic, Literal, NotRequired, TypeAlias, TypedDict, TypeVar

_State = TypeVar("_State")

Event: TypeAlias = dict[str, Any]
"""Any JSON object with no top-level `id`, `hash`, `prev_hash` or `batch_size`."""

Record: TypeAlias = dict[str, Any]
"""A stored event, with its keys sorted. Its `id` is its offset, counting from 1."""

Blob = TypedDict("Blob", {"$blob": str, "bytes": int, "media": NotRequired[str]})
"""What stands for a blob in an event."""


class Appended(TypedDict):
    appended: int
    """How many records the batch has."""
    last_offset: int
    repeated: bool
    """Whether an earlier call with the same key stored it, so that this one stored nothing."""


class Rewound(TypedDict):
    offset: int
    """The rewind's own record."""
    to: int
    redo: int
    """The offset to rewind to, to get back what was undone."""
    repeated: NotRequired[bool]
    """With a key: whether an earlier call stored it, so that this one stored nothing."""


class Interrupted(TypedDict):
    """What is open, oldest first. Each entry has the `offset` of the record that opened it."""

    turns: list[dict[str, Any]]
    calls: list[dict[str, Any]]
    approvals: list[dict[str, Any]]
    reserves: list[dict[str, Any]]


class Resumed(TypedDict, Generic[_State]):
    state: _State
    last_offset: int
    checkpoint: int | None
    """The checkpoint or savepoint that it started from."""
    interrupted: Interrupted


class SessionInfo(TypedDict):
    """A session at a glance. What could not be read is `None`, and `error` says why."""

    session: str
    title: str | None
    first_prompt: str | None
    cwd: str | None
    git_branch: str | None
    records: int | None
    bytes: int | None
    last_activity: int | None
    """In microseconds since the Unix epoch."""
    pid: int | None
    """The process that is writing it."""
    state: Literal["ok", "torn", "damaged", "unreadable"]
    error: str | None
    framework: Literal["langgraph", "openai", "claude"] | None
    """The framework whose adapter finds this session by `framework_id`."""
    framework_id: str | dict[str, str] | None
    """LangGraph's `thread_id`, the OpenAI Agents SDK's `session_id` or the Claude Agent SDK's key."""


class Hit(TypedDict):
    session: str
    offset: int
    type: str
    """What the text is part of, such as `prompt` or `tool_result`."""
    field: str
    text: str
    """The match, with some of its line."""
    match: str


class Forked(TypedDict):
    records: int
    last_offset: int
    snapshots: int
    snapshots_missing: int
    blobs: int
    blobs_missing: int
    redacted: int
    """How many matches were replaced."""
    blobs_redacted: int
    blobs_unread: list[str]
    """The hashes of the blobs that a redaction could not read as text. They may hold the secret."""
    names_kept: list[str]
    """The names in a LangGraph graph's code that matched, and were kept as the thread needs them."""


class Imported(TypedDict):
    format: str | None
    lines: int
    new_lines: int
    bad_lines: int
    turns: int
    tool_calls: int
    appended: int
    last_offset: int
    open_turn: bool
    waiting_line: int | None
    subagents: int
    side_files: int


class Archived(TypedDict):
    """Counts of transcripts."""

    imported: int
    unchanged: int
    skipped: int
    failed: int
    mended: int
    removed: int
    """Those that were left out, because their sessions were removed."""
    rewritten: int
    """Those whose files had other lines in place of stored ones. They count as imported too."""


class Usage(TypedDict):
    key: str | None
    """The day, model, session or directory, if it is known."""
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int


class _Transferred(TypedDict):
    session: str
    snapshots: int
    blobs: int
    last_offset: int
    hash: str | None
    requests: int
    bytes: int
    subagents: list[str]
    """The sessions of its subagents, which travel with it."""
    subagent_records: int
    """How many records of those were transferred."""


class Pushed(_Transferred):
    pushed: int
    pending: int
    """How many records stayed behind, because their writer has not yet marked them durable."""


class Pulled(_Transferred):
    pulled: int
    created: bool
    remote_offset: int


class ThreadInfo(TypedDict):
    """A thread in `JournalSaver.threads`."""

    thread_id: str
    last_activity: int
    """The time of its last event, in microseconds since the Unix epoch."""
    title: str | None
    """The start of the first message of its user. An encrypted thread has none."""
    metadata: dict[str, Any]
    """The metadata of its newest checkpoint."""
