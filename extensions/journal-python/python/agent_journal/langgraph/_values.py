"""Passing values between the caller's serializer and a thread, so that none is stored twice.

LangGraph's own serializer writes MessagePack, which the native module takes apart, whatever objects
it stands for. What any other serializer writes is opaque. So for those a long list or dict is taken
apart here, and each part is serialized alone.
"""

import hashlib
import io
import pickle
from collections.abc import Callable
from typing import Any

from langchain_core import messages
from langchain_core.documents import Document
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import _DeltaSnapshot

from .. import _native

MODELS = (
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

_Dump = Callable[[Any], tuple[str, bytes]]


def _is_stock(serde: object) -> bool:
    """Whether both of its methods are those of LangGraph's own serializer."""
    return all(
        getattr(getattr(serde, name), "__func__", None) is getattr(JsonPlusSerializer, name)
        for name in ("dumps_typed", "loads_typed")
    )


class Serializer:
    """A caller's serializer, and what is known of how it works."""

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

    def can_share_with(self, other: "Serializer") -> bool:
        """Whether what one has read may be given to the other, and each writes as the other would."""
        if self.stock is None or other.stock is None:
            return self.serde is other.serde
        return self.cipher is other.cipher


class Values:
    """The values of one thread, each known by a number."""

    def __init__(self, native: _native.Thread) -> None:
        self._native = native
        # A serializer may write other bytes each time, as one that encrypts does. So a part is
        # known again by a fingerprint of the object, which never leaves this process.
        self._part_by_fingerprint: dict[bytes, int] = {}
        self._loaded_parts: set[int] = set()
        self._parts_to_fingerprint: list[int] = []

    def store(self, value: Any, serializer: Serializer) -> int:
        """Stages `value` for the next commit."""
        stock = serializer.stock
        dump: _Dump = serializer.serde.dumps_typed
        if stock is not None:
            if type(value) is list and (node := self._native.store_list(value, stock)):
                return node
            kind, data = stock.dumps_typed(value)
            if kind != "pickle":
                return self._native.store((kind, bytes(data)))
            # All of the value would be pickled, so each of its parts is.
            dump = _pickle
        while self._parts_to_fingerprint:
            part = self._parts_to_fingerprint.pop()
            self._remember(_fingerprint(self._load_part(part, serializer.serde)), part)
        is_list = type(value) is list
        return self._native.store_parts(self._take_apart(value, dump, 0, force=is_list))

    def load(self, node: int, serializer: Serializer) -> Any:
        """A new object for a value."""
        if (parts := self._native.parts(node)) is not None:
            return self._put_together(parts, serializer.serde)
        if serializer.stock is None:
            return serializer.serde.loads_typed(self._native.serialized(node))
        return self._native.load(node, serializer.stock)

    def _take_apart(self, value: Any, dump: _Dump, depth: int, *, force: bool = False) -> Any:
        """The number of a part, or a list of what kind of value this is and what is in it."""
        if not (force or _is_long(value, depth)):
            return self._store_part(value, dump)
        depth += 1
        if type(value) is list:
            return ["list", [self._take_apart(item, dump, depth) for item in value]]
        if type(value) is _DeltaSnapshot:
            return ["snapshot", self._take_apart(value.value, dump, depth)]
        if _is_send(value):
            empty = type(value)(value.node, None, timeout=value.timeout)
            return ["send", self._store_part(empty, dump), self._take_apart(value.arg, dump, depth)]
        # Each entry stays a dict, since a serializer may treat a value by its key.
        entries = [
            [self._store_part({key: []}, dump), self._take_apart(item, dump, depth)]
            if _is_long(item, depth)
            else self._store_part({key: item}, dump)
            for key, item in list(value.items())
        ]
        return ["dict", entries]

    def _put_together(self, parts: Any, serde: SerializerProtocol) -> Any:
        match parts:
            case ["list", items]:
                return [self._put_together(item, serde) for item in items]
            case ["snapshot", value]:
                return _DeltaSnapshot(self._put_together(value, serde))
            case ["send", empty, argument]:
                send = self._load_part(empty, serde)
                send.arg = self._put_together(argument, serde)
                return send
            case ["dict", entries]:
                whole: dict[Any, Any] = {}
                for entry in entries:
                    if isinstance(entry, int):
                        whole.update(self._load_part(entry, serde))
                    else:
                        [key] = self._load_part(entry[0], serde)
                        whole[key] = self._put_together(entry[1], serde)
                return whole
        return self._load_part(parts, serde)

    def _store_part(self, value: Any, dump: _Dump) -> int:
        fingerprint = _fingerprint(value)
        if fingerprint is not None and (part := self._part_by_fingerprint.get(fingerprint)):
            return part
        kind, data = dump(value)
        part = self._native.store_part((kind, bytes(data)))
        # The graph runs on meanwhile, and may have changed the object.
        if _fingerprint(value) == fingerprint:
            self._remember(fingerprint, part)
        return part

    def _load_part(self, part: int, serde: SerializerProtocol) -> Any:
        value = serde.loads_typed(self._native.serialized(part))
        if part not in self._loaded_parts:
            self._loaded_parts.add(part)
            self._parts_to_fingerprint.append(part)
        return value

    def _remember(self, fingerprint: bytes | None, part: int) -> None:
        if fingerprint is not None:
            self._part_by_fingerprint.setdefault(fingerprint, part)


def _is_send(value: Any) -> bool:
    # The class is in the package `langgraph`, which a checkpointer does not depend on.
    return type(value).__name__ == "Send" and type(value).__module__ == "langgraph.types"


def _is_long(value: Any, depth: int) -> bool:
    """Whether `value` is or holds a long list or dict, and can be taken apart to get at that."""
    if type(value) is list or type(value) is _DeltaSnapshot:
        items = list(value)
    elif type(value) is dict:
        items = list(value.values())
    elif _is_send(value):
        items = [value.arg]
    else:
        return False
    return depth < _MAX_DEPTH and (
        len(items) > _MAX_WHOLE or any(_is_long(item, depth + 1) for item in items)
    )


def _pickle(value: Any) -> tuple[str, bytes]:
    return "pickle", pickle.dumps(value)


def _fingerprint(value: Any) -> bytes | None:
    """A hash of all that there is to `value`, if it can be pickled. Nothing is ever unpickled."""
    pickled = io.BytesIO()
    pickler = pickle.Pickler(pickled, pickle.HIGHEST_PROTOCOL)
    # Otherwise the bytes would depend on which equal strings are one object.
    pickler.fast = True
    try:
        pickler.dump(value)
    except Exception:  # noqa: BLE001 - an object may refuse in any way
        return None
    return hashlib.sha256(pickled.getbuffer()).digest()
