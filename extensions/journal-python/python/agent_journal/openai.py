"""A session for the OpenAI Agents SDK.

    result = await Runner.run(agent, "Hello", session=JournalSession("user-42"))

Each item is one event of a conversation. What it says goes where `journal show` looks for it, and
the rest is kept verbatim in the payload's `openai`.
"""

import json
import uuid
from dataclasses import dataclass
from typing import Any

from agents import SessionSettings, TResponseInputItem

from . import _native, events
from ._sessions import Session, Sessions
from ._store import StrPath
from ._threads import run_blocking, run_mutation
from .results import Event, Record

__all__ = ["JournalSession"]

# For each type of event: the payload's field for what it says, and the item's key that holds that.
_LIFTED = {
    "prompt": ("prompt", "content"),
    "message": ("content", "content"),
    "reasoning": ("content", "summary"),
    "tool_use": ("arguments", "arguments"),
    "tool_result": ("result", "output"),
}


def _event_type(item: Any) -> str:
    match item:
        case {"role": "user"}:
            return "prompt"
        case {"role": str()}:
            return "message"
        case {"type": "reasoning"}:
            return "reasoning"
        case {"type": str(name), "call_id": str()} if name.endswith("_call"):
            return "tool_use"
        case {"type": str(name), "call_id": str()} if name.endswith("_call_output"):
            return "tool_result"
    return "other"


def _label(text: object) -> str:
    """A call's id or a tool's name, as an event can hold it."""
    return str(text)[:256].encode(errors="replace").decode()


@dataclass(slots=True)
class _Stored:
    """A live item."""

    payload: dict[str, Any] | None
    """Its event's payload, until the item has been made from that."""
    item: Any
    previous: int
    """The last record of the item before, which is where popping it goes back to."""
    previous_turn: str | None
    """The turn that was open there."""


class _History:
    def __init__(self, _: _native.Cursor) -> None:
        self.items: list[_Stored] = []
        self.open_turn: str | None = None
        self.last_record = 0

    def take_in(self, records: _native.Records) -> None:
        for record in records.as_dicts():
            self._apply(record)

    def _apply(self, record: Record) -> None:
        payload = record.get("payload")
        if record.get("family") != "loop" or not isinstance(payload, dict):
            return
        if "openai" in payload:
            self.items.append(_Stored(payload, None, self.last_record, self.open_turn))
        if record.get("type") == "turn_started":
            self.open_turn = record.get("turn_id")
        elif record.get("type") in ("turn_completed", "turn_canceled", "error"):
            self.open_turn = None
        self.last_record = record["id"]

    def pop(self) -> None:
        popped = self.items.pop()
        self.last_record, self.open_turn = popped.previous, popped.previous_turn


def _item_of(stored: _Stored, session: Session[_History]) -> Any:
    """The cached item itself, which must be copied before it is handed out."""
    if (payload := stored.payload) is None:
        return stored.item
    item = session.unpack(payload["openai"])
    field, key = _LIFTED.get(payload.get("item_type", "prompt"), (None, None))
    if field in payload:
        item[key] = session.unpack(payload[field])
    # What came from a blob is read again each time, since the cache's bound counts only records.
    if not any(isinstance(value, dict) and "$blob" in value for value in payload.values()):
        stored.payload, stored.item = None, item
    return item


def _events_of(items: list[Any], session: Session[_History]) -> list[Event]:
    """The batch that stores `items`. It changes them, and puts a blob for each large one."""
    batch, turn, event_type = [], session.state.open_turn, None
    for item in items:
        event_type = _event_type(item)
        payload: dict[str, Any] = {}
        field, key = _LIFTED.get(event_type, ("", None))
        if field and key in item:
            payload[field], item[key] = session.pack(item[key]), None
        if event_type in ("tool_use", "tool_result"):
            payload["call_id"] = _label(item["call_id"])
        if event_type == "tool_use":
            payload["name"] = _label(item.get("name", item["type"]))
        payload["openai"] = session.pack(item)

        if event_type != "prompt":
            batch.append(events.item(turn or "", event_type, **payload))
            if turn is None:
                del batch[-1]["turn_id"]
            continue
        if turn is not None:
            batch.append(events.turn_completed(turn))
        turn = uuid.uuid4().hex[:12]
        batch.append(events.turn_started(turn, None) | {"payload": payload})
    # The SDK stores a model's response whole, so one that ends in a message asks for no tool.
    if turn is not None and event_type == "message":
        batch.append(events.turn_completed(turn))
    return batch


class JournalSession:
    """An OpenAI Agents SDK `Session` that behaves as `SQLiteSession` does.

    Threads and processes may share one session. Damage raises `CorruptError`.

    Args:
        session_id: Any text.
        base: The base directory. It defaults to the command's.
        session_settings: As for `SQLiteSession`.
        wait: The seconds that a write waits for other processes, before it raises `LockedError`.
    """

    def __init__(
        self,
        session_id: str,
        base: StrPath | None = None,
        *,
        session_settings: SessionSettings | dict[str, Any] | None = None,
        wait: float = 60.0,
    ) -> None:
        if not isinstance(session_settings, SessionSettings):
            session_settings = SessionSettings().resolve(session_settings)
        self.session_id = session_id
        self.session_settings: SessionSettings | None = session_settings
        self._sessions = Sessions(base, "openai", _History, wait)
        self._is_closed = False

    @property
    def name(self) -> str:
        """The session's name for the `journal` command, and for `Store`."""
        return self._sessions.name(self._id)

    @property
    def _id(self) -> str:
        # SQLite takes a number for its text, too.
        return str(self.session_id)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The newest `limit` items, oldest first. They are copies, which are yours to change."""
        self._refuse_if_closed()
        if limit is None and self.session_settings is not None:
            limit = self.session_settings.limit
        return await run_blocking(self._get_items, limit)

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Appends items, all or none. They are durable on return."""
        self._refuse_if_closed()
        if items:
            await run_mutation(self._add_items, items)

    async def pop_item(self) -> TResponseInputItem | None:
        """Undoes the newest item with a rewind, and returns it. Its record stays on the disk."""
        self._refuse_if_closed()
        return await run_mutation(self._pop_item)

    async def clear_session(self) -> None:
        """Deletes the session from the disk."""
        self._refuse_if_closed()
        await run_mutation(self._sessions.remove, self._id)

    def close(self) -> None:
        """Lets go of the session's lock at once, and of the cached items. It is optional."""
        self._is_closed = True
        self._sessions.close(self.name)

    def _refuse_if_closed(self) -> None:
        if self._is_closed:
            raise RuntimeError("JournalSession is closed")

    def _get_items(self, limit: int | None) -> list[TResponseInputItem]:
        with self._sessions.read(self._id) as session:
            stored = session.state.items
            # To SQLite, a negative limit is none.
            if limit is not None and limit >= 0:
                stored = stored[max(len(stored) - limit, 0) :]
            return _native.copy([_item_of(each, session) for each in stored])

    def _add_items(self, items: list[TResponseInputItem]) -> None:
        # The same refusals and conversions as in `SQLiteSession`, which also passes over `None`.
        copies = [item for item in json.loads(json.dumps(items)) if item is not None]
        with self._sessions.write(self._id) as session:
            session.append(_events_of(copies, session))

    def _pop_item(self) -> TResponseInputItem | None:
        with self._sessions.write(self._id, create=False) as session:
            if not session.state.items:
                return None
            newest = session.state.items[-1]
            item: TResponseInputItem = _item_of(newest, session)
            turn = session.state.open_turn
            try:
                session.cursor.rewind(
                    newest.previous, turn if turn != newest.previous_turn else None
                )
                session.state.pop()
            except BaseException:
                session.forget()
                raise
            return item
