"""How the items of the OpenAI Agents SDK are stored.

Each item is one event of a conversation. What it says goes where `journal show` looks for it, and
the rest is kept verbatim in the payload's `openai`.
"""

import uuid
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import _native, events
from ._sessions import Session
from .results import Event, Record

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
class StoredItem:
    """A live item."""

    identity: object
    """Tells it from an equal item that was stored at another time, or after other items."""
    payload: dict[str, Any] | None
    """Its event's payload, until the item has been made from that."""
    item: Any
    previous: int
    """The last record of the item before, which is where popping it goes back to."""
    previous_turn: str | None
    """The turn that was open there."""


class End(NamedTuple):
    """Where a history ended at some moment."""

    length: int
    newest: object
    """The `identity` of its newest item."""


class History:
    def __init__(self, _: _native.Cursor) -> None:
        self.items: list[StoredItem] = []
        self.open_turn: str | None = None
        self.last_record = 0

    def take_in(self, records: _native.Records) -> None:
        records.refuse_salvaged_with_losses()
        for record in records.as_dicts():
            self._apply(record)

    def _apply(self, record: Record) -> None:
        payload = record.get("payload")
        if record.get("family") != "loop" or not isinstance(payload, dict):
            return
        if "openai" in payload:
            identity = record.get("hash") or (record["id"], record.get("ts"))
            self.items.append(StoredItem(identity, payload, None, self.last_record, self.open_turn))
        if record.get("type") == "turn_started":
            self.open_turn = record.get("turn_id")
        elif record.get("type") in ("turn_completed", "turn_canceled", "error"):
            self.open_turn = None
        self.last_record = record["id"]

    def end(self) -> End:
        return End(len(self.items), self.items[-1].identity if self.items else None)

    def starts_with(self, end: End) -> bool:
        """Whether all the items that it had at `end` are still there."""
        if end.length > len(self.items):
            return False
        return end.length == 0 or self.items[end.length - 1].identity == end.newest

    def before(self, index: int) -> tuple[int, str | None]:
        """The last record before the item at `index`, or before the next, and the turn open there."""
        if index == len(self.items):
            return self.last_record, self.open_turn
        return self.items[index].previous, self.items[index].previous_turn

    def pop(self) -> None:
        popped = self.items.pop()
        self.last_record, self.open_turn = popped.previous, popped.previous_turn


def item_of(stored: StoredItem, session: Session[History]) -> Any:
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


def _events_of(items: list[Any], session: Session[History], turn: str | None) -> list[Event]:
    """The batch that stores `items` while `turn` is open. It changes them, and puts their blobs."""
    batch, event_type = [], None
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


def append(session: Session[History], items: list[Any]) -> None:
    """Stores `items`, which it changes, as one batch."""
    session.append(_events_of(items, session, session.state.open_turn))


def pop(session: Session[History]) -> None:
    """Undoes the newest item with a rewind."""
    history = session.state
    to, turn = history.before(len(history.items) - 1)
    try:
        session.cursor.rewind(to, history.open_turn if history.open_turn != turn else None)
        history.pop()
    except BaseException:
        session.forget()
        raise


def compact(session: Session[History], kept: range, items: list[Any]) -> None:
    """Leaves, in one step, the stored items with the indexes `kept` and then `items`."""
    history = session.state
    after = history.before(kept.start)[0] if kept and kept.start else 0
    through, turn = history.before(kept.stop) if kept else (0, None)
    undone_turn = history.open_turn if history.open_turn != turn else None
    session.cursor.compact(after, through, undone_turn, _events_of(items, session, turn))
