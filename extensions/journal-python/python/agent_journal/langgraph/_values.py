"""Passing values between the caller's serializer and a thread, so that none is stored twice.

LangGraph's own serializer writes MessagePack, which the native module takes apart, whatever objects
it stands for. What any other serializer writes is opaque. So for those a long list or dict is taken
apart here, and each part is serialized alone.
"""

import copy
import hashlib
import io
import pickle
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from langchain_core import messages
from langchain_core.documents import Document
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import _DeltaSnapshot

from .. import _native
from ._sharing import has_repeats, sharing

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
_SHARED: list[Any] = []
"""Stands for an item that is stored together with others."""

_Dump = Callable[[Any], tuple[str, bytes]]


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
            self._recognize(self._parts_to_fingerprint.pop(), serializer)
        pickles = stock is not None or serializer.pickles
        parts = self._take_apart(value, dump, pickles, 0, force=type(value) is list)
        return self._native.store_parts(parts)

    def load(self, node: int, serializer: Serializer) -> Any:
        """A new object for a value."""
        if (parts := self._native.parts(node)) is not None:
            return self._put_together(parts, serializer.serde)
        if serializer.stock is None:
            return serializer.serde.loads_typed(self._native.serialized(node))
        return self._native.load(node, serializer.stock)

    def _take_apart(
        self, value: Any, dump: _Dump, pickles: bool, depth: int, *, force: bool = False
    ) -> Any:
        """The number of a part, or a list of what kind of value this is and what is in it.

        If `dump` `pickles`, the items that have an object in common go into one part, at the end of
        that list, so that they still have it in common when they are loaded.
        """
        if not (force or _is_long(value, depth)):
            return self._store_part(value, dump)
        items = list(value.items()) if type(value) is dict else _items(value)
        if (shared := sharing(value, items)) is None:
            return self._store_part(value, dump)
        if not pickles:
            shared = set()
        inner = partial(self._take_apart, dump=dump, pickles=pickles, depth=depth + 1)
        if type(value) is _DeltaSnapshot:
            return ["snapshot", inner(value.value)]
        if _is_send(value):
            empty = copy.copy(value)
            empty.arg = None
            return ["send", self._store_part(empty, dump), inner(value.arg)]

        def entry(pair: tuple[Any, Any]) -> Any:
            # Each entry stays a dict, since a serializer may treat a value by its key.
            key, item = pair
            if _is_long(item, depth + 1):
                return [self._store_part({key: []}, dump), inner(item)]
            return self._store_part({key: item}, dump)

        kind, store = ("list", inner) if type(value) is list else ("dict", entry)
        parts = [_SHARED if index in shared else store(it) for index, it in enumerate(items)]
        if not shared:
            return [kind, parts]
        return [kind, parts, self._store_part([items[index] for index in sorted(shared)], dump)]

    def _put_together(self, parts: Any, serde: SerializerProtocol) -> Any:
        match parts:
            case ["list", items, *rest]:
                shared = iter(self._load_part(rest[0], serde) if rest else ())
                return [
                    next(shared) if item == _SHARED else self._put_together(item, serde)
                    for item in items
                ]
            case ["snapshot", value]:
                return _DeltaSnapshot(self._put_together(value, serde))
            case ["send", empty, argument]:
                send = self._load_part(empty, serde)
                send.arg = self._put_together(argument, serde)
                return send
            case ["dict", entries, *rest]:
                shared = iter(self._load_part(rest[0], serde) if rest else ())
                whole: dict[Any, Any] = {}
                for entry in entries:
                    if entry == _SHARED:
                        whole.update([next(shared)])
                    elif isinstance(entry, int):
                        whole.update(self._load_part(entry, serde))
                    else:
                        [key] = self._load_part(entry[0], serde)
                        whole[key] = self._put_together(entry[1], serde)
                return whole
        return self._load_part(parts, serde)

    def _recognize(self, part: int, serializer: Serializer) -> None:
        """Has what a part loads as be stored as that part from now on, if nothing was lost."""
        serde, stored = serializer.serde, self._native.serialized(part)
        value = serde.loads_typed(stored)
        if serializer.stock is None and not serializer.pickles:
            # It may have given plain data for an object whose class it does not allow.
            try:
                again = serde.dumps_typed(value)
            except Exception:  # noqa: BLE001 - a serializer may refuse in any way
                return
            if again != stored and again == serde.dumps_typed(value):
                return
        self._remember(_fingerprint(value), part)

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
    # The class is in the package `langgraph`, which a checkpointer does not import.
    return type(value).__name__ == "Send" and type(value).__module__ == "langgraph.types"


def _items(value: Any) -> list[Any]:
    """What is in `value`, if it can be taken apart."""
    if type(value) is list or type(value) is _DeltaSnapshot:
        return list(value)
    if type(value) is dict:
        return list(value.values())
    return [value.arg] if _is_send(value) else []


def _is_long(value: Any, depth: int) -> bool:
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


def _pickle(value: Any) -> tuple[str, bytes]:
    return "pickle", pickle.dumps(value)


def _fingerprint(value: Any) -> bytes | None:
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
