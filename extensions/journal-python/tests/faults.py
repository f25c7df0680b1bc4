"""Making this process's own system calls fail, or kill it. It can't be undone, so use a child."""

import ctypes
import errno
import platform
import resource
import struct
import sys

import pytest

_NUMBERS = {
    "x86_64": {"unlinkat": 263, "renameat2": 316},
    "aarch64": {"unlinkat": 35, "renameat2": 276},
}.get(platform.machine(), {})

needs_seccomp = pytest.mark.skipif(
    sys.platform != "linux" or not _NUMBERS, reason="it filters system calls with seccomp"
)

_KILL, _FAIL, _ALLOW = 0x80000000, 0x00050000, 0x7FFF0000
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _MODE_FILTER = 22, 38, 2

# Each event is a system call, and the index and the value of one of its arguments.
_EVENTS = {
    "exchange": ("renameat2", 4, 2),
    "rmdir": ("unlinkat", 2, 0x200),
}


def _filter(event: str, action: int) -> None:
    call, index, value = _EVENTS[event]
    # The offsets are those of `struct seccomp_data`. A comparison that fails jumps to the end.
    program = [
        (_LOAD, 0, 0, 0),
        (_JUMP_IF_EQUAL, 0, 3, _NUMBERS[call]),
        (_LOAD, 0, 0, 16 + 8 * index),
        (_JUMP_IF_EQUAL, 0, 1, value),
        (_RETURN, 0, 0, action),
        (_RETURN, 0, 0, _ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *it) for it in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    prctl, zero = ctypes.CDLL(None).prctl, ctypes.c_ulong(0)
    assert prctl(_PR_SET_NO_NEW_PRIVS, ctypes.c_ulong(1), zero, zero, zero) == 0
    assert prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_MODE_FILTER), header, zero, zero) == 0


def refuse_exchange() -> None:
    """From now on, this thread and its new threads can't exchange directories, as on NFS."""
    _filter("exchange", _FAIL | errno.EINVAL)


def die_at(event: str) -> None:
    """Has the kernel kill the process, with SIGSYS, when this thread or a new one gets to `event`."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _filter(event, _KILL)
