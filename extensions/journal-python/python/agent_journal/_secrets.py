"""Masking secrets before they are stored."""

from typing import TypeVar, cast

from . import _native

_Value = TypeVar("_Value")


def mask_secrets(value: _Value) -> _Value:
    """A copy of a text, an event or any other JSON value, with a mark in place of each secret.

    It goes by the rules of `Store.secrets`. To keep keys out of a session, call
    `journal.append(mask_secrets(event))`.
    """
    return cast(_Value, _native.decode_exact(_native.mask(_native.encode_exact(value))))
