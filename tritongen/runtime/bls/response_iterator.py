"""The responses to a decoupled call, read without ever waiting inside Triton's iterator.

A thread that wakes in the iterator's `__next__` holds its lock while it waits for the GIL. The
thread that delivers responses then waits for that lock, holding one that `exec` needs with the GIL
held. All three stop for good, and the engine with them.

The iterator has no way to ask whether a response is there, so three of its fields are read through
`ctypes`. Nothing is written, and `can_look_into` first tries the layout out.
"""

import ctypes
import platform
from contextlib import suppress
from functools import cache
from typing import Any

import triton_python_backend_utils as pb_utils

_Word = ctypes.c_size_t


class _Fields(ctypes.Structure):
    """The start of `ResponseIterator` under libstdc++, the same from Triton 24.08 to 26.07."""

    _fields_ = (
        ("read_responses", _Word * 3),
        ("queue_map", _Word * 2),
        ("queue_front", _Word),
        ("queue_front_block", _Word * 3),
        ("queue_back", _Word),
        ("queue_back_block", _Word * 3),
        ("mutex", _Word * (6 if platform.machine() == "aarch64" else 5)),
        ("condition", _Word * 6),
        ("id", _Word),
        ("finished", ctypes.c_uint8),
    )


class ResponseQueue:
    def __init__(self, responses: Any) -> None:
        # After Python's own header, pybind11 keeps the object's address, then a `shared_ptr` to it.
        address, shared = (_Word * 2).from_address(id(responses) + object.__basicsize__)
        if not address or address != shared:
            raise TypeError("not an object of pybind11")
        self._fields = _Fields.from_address(address)
        self._responses = responses

    @property
    def finished(self) -> bool:
        """Whether the last response has been taken."""
        return bool(self._fields.finished)

    def has_any(self) -> bool:
        return bool(self._fields.queue_front != self._fields.queue_back)

    def take(self) -> list[Any]:
        taken = []
        while self.has_any():
            taken.append(next(self._responses))
        return taken


@cache
def can_look_into(kind: type) -> bool:
    """Whether an `ResponseQueue` sees what happens to a trial iterator of one response."""
    with suppress(TypeError):
        queue = ResponseQueue(trial := kind(pb_utils.InferenceResponse([])))
        before = queue.has_any(), queue.finished
        next(trial)
        if before == (True, False) and (queue.has_any(), queue.finished) == (False, True):
            return True
    pb_utils.Logger.log_warn(
        "This Triton's response iterator is unknown to tritongen, so concurrent streams can "
        "deadlock. Render again with a newer tritongen."
    )
    return False
