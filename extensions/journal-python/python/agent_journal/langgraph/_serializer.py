"""A caller's serializer, and all else that the native saver must ask of LangGraph's objects.

LangGraph's own serializer writes MessagePack, which the native module takes apart, whatever objects
it stands for. What any other serializer writes is opaque. So for those a long list or dict is cut
where `Serializer.cut` says, and each part is serialized alone.
"""

import copy
import hashlib
import io
import pickle
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any

from langchain_core import messages
from langchain_core.documents import Document
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import _DeltaSnapshot, _TranscriptRef

from ._sharing import has_repeats, sharing

_MODELS = (
    messages.HumanMessage,
    messages.AIMessage,
    messages.ToolMessage,
    messages.SystemMessage,
    messages.ChatMessage,
    messages.FunctionMessage,
    Document,
)
"""The classes whose objects are nothing but their fields. A subclass may be more."""

_MAX_WHOLE = 8
"""A list or dict with more entries than this is taken apart, wherever it is."""
_MAX_DEPTH = 16


def _is_stock(serde: object) -> bool:
    """Whether both of its methods are those of LangGraph's own serializer."""
    return all(
        getattr(getattr(serde, name), "__func__", None) is getattr(JsonPlusSerializer, name)
        for name in ("dumps_typed", "loads_typed")
    )


def picklable(serde: SerializerProtocol) -> object:
    """What to pickle, to get a serializer like `serde`. LangGraph's own holds a local function."""
    if type(serde) is EncryptedSerializer:
        return _Call(EncryptedSerializer, serde.cipher, picklable(serde.serde))
    if isinstance(serde, JsonPlusSerializer) and not serde._custom_unpack_ext_hook:
        return _Call(_remake_stock, type(serde), vars(serde) | {"_unpack_ext_hook": None})
    return serde


class _Call:
    """It is unpickled as the result of a call."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def _remake_stock(kind: type[JsonPlusSerializer], state: dict[str, Any]) -> JsonPlusSerializer:
    serde = object.__new__(kind)
    JsonPlusSerializer.__init__(serde, allowed_msgpack_modules=state["_allowed_msgpack_modules"])
    vars(serde).update(state, _unpack_ext_hook=serde._unpack_ext_hook)
    return serde


class Serializer:
    """A caller's serializer, and what is known of how it works.

    The native module reads its attributes, and calls its methods from `cut` on.
    """

    models = _MODELS
    snapshot = _DeltaSnapshot
    transcript_ref = _TranscriptRef

    def __init__(self, serde: SerializerProtocol) -> None:
        self.serde = serde
        self.stock: SerializerProtocol | None = None
        """LangGraph's own serializer, if this is that or only encrypts what that writes."""
        self.cipher: object | None = None
        """If there is one, whole records are encrypted, and not each value."""
        if _is_stock(serde):
            self.stock = serde
        elif type(serde) is EncryptedSerializer and _is_stock(serde.serde):
            self.stock, self.cipher = serde.serde, serde.cipher

    @cached_property
    def pickles(self) -> bool:
        """Whether an object that a value holds twice is loaded as one object, as by pickle."""
        inner: list[Any] = []
        try:
            first, second = self.serde.loads_typed(self.serde.dumps_typed([inner, inner]))
        except Exception:  # noqa: BLE001 - a serializer may refuse in any way
            return False
        return first is second

    def can_share_with(self, other: "Serializer") -> bool:
        """Whether what one has read may be given to the other, and each writes as the other would."""
        if self.stock is None or other.stock is None:
            return self.serde is other.serde
        return self.cipher is other.cipher

    def cut(self, value: Any, depth: int) -> tuple[list[Any], set[int]] | None:
        """The items to take `value` apart into, or `None` if it stays one part.

        The set has the indexes of the items that must be serialized together, so that a pickle keeps
        the object that they have in common.
        """
        if not ((depth == 0 and type(value) is list) or self.is_long(value, depth)):
            return None
        items = list(value.items()) if type(value) is dict else _items(value)
        if (shared := sharing(value, items)) is None:
            return None
        return items, shared if self.stock is not None or self.pickles else set()

    @staticmethod
    def is_long(value: Any, depth: int) -> bool:
        """Whether `value` is or holds a long list or dict, and can be taken apart to get at that."""
        level, met = [value], {id(value)}
        while level and depth < _MAX_DEPTH:
            contents = [_items(it) for it in level]
            if any(len(items) > _MAX_WHOLE for items in contents):
                return True
            new = {id(it): it for items in contents for it in items if id(it) not in met}
            met.update(new)
            level, depth = list(new.values()), depth + 1
        return False

    def dump_part(self, part: Any) -> tuple[str, bytes]:
        """LangGraph's own serializer gets here only for a value that it would pickle."""
        return (
            self.serde.dumps_typed(part) if self.stock is None else ("pickle", pickle.dumps(part))
        )

    @staticmethod
    def send_with(send: Any, argument: Any) -> Any:
        """A copy of a `Send`, with another argument."""
        send = copy.copy(send)
        send.arg = argument
        return send

    @staticmethod
    def fingerprint(value: Any) -> bytes | None:
        """A hash of all that there is to `value`, if it can be pickled. Nothing is ever unpickled."""
        pickled = io.BytesIO()
        pickler = pickle.Pickler(pickled, pickle.HIGHEST_PROTOCOL)
        # Otherwise the bytes would depend on which equal strings are one object. But the fast way
        # takes a repeated object for a copy, and unrolls it.
        pickler.fast = not has_repeats(value)
        try:
            pickler.dump(value)
        except Exception:  # noqa: BLE001 - an object may refuse in any way
            return None
        return hashlib.sha256(pickled.getbuffer()).digest()

    @staticmethod
    def checkpoint_facts(fields: Mapping[str, Any]) -> tuple[int | None, dict[str, str]]:
        """A checkpoint's time, in microseconds since the Unix epoch, and its channels' versions."""
        try:
            time = round(datetime.fromisoformat(fields["ts"]).timestamp() * 1e6)
        except (KeyError, TypeError, ValueError):
            time = None
        versions = fields.get("channel_versions") or {}
        return time, {channel: repr(it) for channel, it in versions.items() if it is not None}

    @staticmethod
    def metadata_facts(
        metadata: Mapping[str, Any],
    ) -> tuple[str | None, str | None, dict[str, str], list[str]]:
        """A checkpoint's source, run, parents and counted channels."""
        source, run_id = metadata.get("source"), metadata.get("run_id")
        parents, counted = metadata.get("parents"), metadata.get("counters_since_delta_snapshot")
        return (
            source if isinstance(source, str) else None,
            None if run_id is None else str(run_id),
            parents if isinstance(parents, dict) else {},
            list(counted or ()),
        )


def _is_send(value: Any) -> bool:
    # The class is in the package `langgraph`, which a checkpointer does not import.
    return type(value).__name__ == "Send" and type(value).__module__ == "langgraph.types"


def _items(value: Any) -> list[Any]:
    """What is in `value`, if it can be taken apart."""
    if type(value) is list or type(value) is _DeltaSnapshot:
        return list(value)
    if type(value) is dict:
        return list(value.values())
    return [value.arg] if _is_send(value) else []
