"""The events of an agent's loop, each stamped with the time at which it was built.

Any JSON object can be appended. These are the ones that `journal show`, recovery and the built-in
folds understand. Each is a plain dict, and further keyword arguments go into its payload.
"""

import time
from typing import Any

from . import _native
from .results import Event


def _event(family: str, type: str, payload: dict[str, Any], **envelope: Any) -> Event:
    now = time.time_ns() // 1000
    return {"v": 0, "family": family, "type": type, "ts": now, **envelope, "payload": payload}


def _in_turn(type: str, turn_id: str, /, **payload: Any) -> Event:
    return _event("loop", type, payload, turn_id=turn_id)


def meta(type: str, /, **payload: Any) -> Event:
    """A bookkeeping event of any type, outside the conversation."""
    return _event("meta", type, payload)


def turn_started(turn_id: str, prompt: Any, **more: Any) -> Event:
    """Opens a turn."""
    return _in_turn("turn_started", turn_id, prompt=prompt, **more)


def item(turn_id: str, item_type: str, **payload: Any) -> Event:
    """A finished item of any type."""
    return _in_turn("item_completed", turn_id, item_type=item_type, **payload)


def message(turn_id: str, content: Any, **more: Any) -> Event:
    """Something that the assistant said."""
    return item(turn_id, "message", content=content, **more)


def reasoning(turn_id: str, content: Any, **more: Any) -> Event:
    """Something that the assistant thought."""
    return item(turn_id, "reasoning", content=content, **more)


def tool_use(turn_id: str, call_id: str, name: str, arguments: Any, **more: Any) -> Event:
    """A tool call. Append it before the tool runs, so that a crash can't hide the call.

    With `deferred=True`, you promise to run the tool only after `Journal.start`.
    """
    return item(turn_id, "tool_use", call_id=call_id, name=name, arguments=arguments, **more)


def tool_result(turn_id: str, call_id: str, name: str, result: Any, **more: Any) -> Event:
    """The result of a tool call."""
    return item(turn_id, "tool_result", call_id=call_id, name=name, result=result, **more)


def injected(turn_id: str, content: Any, **more: Any) -> Event:
    """A message that the user sends in the middle of a turn, or a reminder for the model."""
    return _event("meta", "injected", {"content": content, **more}, turn_id=turn_id)


def approval_requested(turn_id: str, call_id: str, name: str, **more: Any) -> Event:
    """Asks for permission to make a call. `Journal.decide` answers it."""
    return _in_turn("approval_requested", turn_id, call_id=call_id, name=name, **more)


def turn_completed(turn_id: str, usage: Any = None, **more: Any) -> Event:
    """Closes a turn that ran to its end."""
    return _in_turn("turn_completed", turn_id, **{"usage": usage, "final": True, **more})


def turn_canceled(turn_id: str, reason: Any, **more: Any) -> Event:
    """Closes a turn that was stopped."""
    return _in_turn("turn_canceled", turn_id, reason=reason, **more)


def error(turn_id: str, reason: Any, **more: Any) -> Event:
    """Closes a turn that failed."""
    return _in_turn("error", turn_id, reason=reason, **more)


def usage(turn_id: str, model: str, usage: Any) -> Event:
    """Reports the tokens of one response, which then count even if its turn never ends."""
    return _event("meta", "usage", {"model": model, "usage": usage}, turn_id=turn_id)


def retry(turn_id: str, reason: Any) -> Event:
    """Notes a failure that the turn will go on from, such as a rate limit. It ends nothing."""
    return _event("meta", "retry", {"reason": reason}, turn_id=turn_id)


def compaction(summary: Any, keep_from: int | None = None) -> Event:
    """Replaces the items so far with a summary, but for those from the offset `keep_from` on."""
    kept = {} if keep_from is None else {"keep_from": keep_from}
    return meta("compaction", summary=summary, **kept)


def state(key: str, value: Any) -> Event:
    """Gives a setting a new value: the system prompt, the model, a to-do list."""
    return meta("state", key=key, value=value)


def verbatim(value: Any) -> dict[str, str]:
    """Wraps a JSON value, so that its keys keep their order and none of them counts as a marker."""
    return {"$json": _native.encode(value)}


def unwrap(value: Any) -> Any:
    """The value inside one that `verbatim` made. Any other is returned as it is."""
    if isinstance(value, dict) and len(value) == 1 and isinstance(value.get("$json"), str):
        return _native.decode(value["$json"])
    return value
