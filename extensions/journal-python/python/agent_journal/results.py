"""The types of what is passed and returned. All are plain dicts at run time."""

from typing import Any, Generic, Literal, NotRequired, TypeAlias, TypedDict, TypeVar

_State = TypeVar("_State")
_Transfer = TypeVar("_Transfer")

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
    tool: str | None
    """`claude`, `codex` or `pi` for an imported transcript, and the framework for an adapter's."""
    rewritten: bool
    """Whether its transcript's file was edited after it had been stored."""


class Hit(TypedDict):
    session: str
    offset: int
    type: str
    """What the text is part of, such as `prompt` or `tool_result`."""
    field: str
    text: str
    """The match, with some of its line."""
    match: str


class Found(TypedDict):
    """A session that has all the words, and the place that best shows why."""

    session: str
    title: str | None
    last_activity: int | None
    """In microseconds since the Unix epoch."""
    cwd: str | None
    offset: int
    type: str
    """What the text is part of, such as `prompt` or `tool_result`."""
    text: str


class Secret(TypedDict):
    session: str
    offset: int
    """The record, or 0 for the title."""
    rule: str
    preview: str
    """A few of its characters, which tell it from other secrets."""


class Redacted(TypedDict):
    session: str
    redacted: int
    """How many matches there were. An import keeps most texts twice, and each copy counts."""
    encrypted: NotRequired[list[int]]
    """The records that a framework has encrypted. They may hold the secret."""
    blobs_unread: NotRequired[list[str]]
    """The hashes of the blobs that are neither text nor pictures. They may hold the secret."""
    names_kept: NotRequired[list[str]]
    """The names that have a match, and stay because something is found by them."""
    sources: NotRequired[list[str]]
    """The tool's own files that the session was archived from. They still have the secret."""


class Finding(TypedDict):
    """What `Store.verify` found out about one session."""

    session: str
    offset: NotRequired[int]
    """With `hash`, this is its head. A session that is damaged or missing has none."""
    hash: NotRequired[str]
    verdict: NotRequired[Literal["unchanged", "grown", "new", "cut", "rewritten", "missing"]]
    """How it compares with the evidence, if there is any."""
    reason: NotRequired[str]
    """What a person should know about that verdict."""
    error: NotRequired[str]
    """What is wrong with the session in itself, such as `damaged` or `blob_gone`."""
    message: NotRequired[str]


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
    """The day, month, model, session, directory or tool, if it is known."""
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int


class _Copied(TypedDict):
    session: str
    stored_as: NotRequired[str]
    """Its name on the other side, if another machine's archive of its transcript has this name."""
    replaced: NotRequired[bool]
    """Whether it took the place of an older version."""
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


class Pushed(_Copied):
    pushed: int
    erased: NotRequired[int]
    """How many erased blobs were deleted from the remote."""
    pending: int
    """How many records stayed behind, because their writer has not yet marked them durable."""


class Pulled(_Copied):
    pulled: int
    created: bool
    remote_offset: int


class Transferred(TypedDict, Generic[_Transfer]):
    """What a push or a pull of a whole store did. The first four count sessions."""

    changed: int
    unchanged: int
    left_out: int
    """Those that were removed on purpose from the side that receives, or are quarantined."""
    failed: int
    requests: int
    bytes: int
    sessions: list[_Transfer]
    """Each session that has changed, in the order of the ids."""


class ThreadInfo(TypedDict):
    """A thread in `JournalSaver.threads`."""

    thread_id: str
    last_activity: int
    """The time of its last event, in microseconds since the Unix epoch."""
    title: str | None
    """The start of the first message of its user. An encrypted thread has none."""
    metadata: dict[str, Any]
    """The metadata of its newest checkpoint."""
