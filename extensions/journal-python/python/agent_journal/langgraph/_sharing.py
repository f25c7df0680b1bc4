"""Which objects a value holds more than once. A pickle keeps that, but only within itself."""

import datetime
import decimal
import enum
import gc
import pathlib
import re
import types
import uuid
from collections.abc import Iterable, Iterator

# For these it makes no difference whether two places have one object or a copy each.
_CONSTANTS = (
    *(str, bytes, int, float, complex, range, types.NoneType),
    *(type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, enum.Enum),
    *(datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo),
    *(decimal.Decimal, pathlib.PurePath, re.Pattern, uuid.UUID),
)


def sharing(container: object, items: Iterable[object]) -> set[int] | None:
    """The indexes of those of a container's items that have an object in common with another.

    It is `None` if one of them refers back to the container.
    """
    shared = set()
    for first, again in _repeats(items, {id(container): (-1, container)}):
        if first < 0:
            return None
        if first != again:
            shared |= {first, again}
    return shared


def has_repeats(value: object) -> bool:
    """Whether `value` holds some object twice, or holds itself."""
    return any(_repeats([value], {}))


def _repeats(
    items: Iterable[object], met: dict[int, tuple[int, object]]
) -> Iterator[tuple[int, int]]:
    """For each object that is met again, the index of the first item with it, and of this one.

    `met` has each object too, so that no other can get its id meanwhile.
    """
    for index, item in enumerate(items):
        pending = [item]
        while pending:
            found = pending.pop()
            if _is_constant(found):
                continue
            if id(found) in met:
                yield met[id(found)][0], index
            else:
                met[id(found)] = index, found
                pending += gc.get_referents(found)


def _is_constant(value: object) -> bool:
    if type(value) is tuple or type(value) is frozenset:
        return all(issubclass(type(item), _CONSTANTS) for item in value)
    return issubclass(type(value), _CONSTANTS)
