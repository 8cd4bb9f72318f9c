"""The responses to a decoupled call, read without ever waiting inside Triton's iterator.

A thread that wakes in the iterator's `__next__` holds its lock while it waits for the GIL. The
thread that delivers responses then waits for that lock, holding one that `exec` needs with the GIL
held. All three stop for good, and the engine with them.

The iterator has no way to ask whether a response is there, so its fields are read through
`ctypes`. Nothing is written. The model tries the layout on an iterator of its own when it loads,
and does not load unless that trial passes.
"""

import ctypes
import platform
from contextlib import suppress
from typing import Any

import triton_python_backend_utils as pb_utils

_Word = ctypes.c_size_t
_SHARED_PTR_BYTES = 2 * ctypes.sizeof(_Word)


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
        ("cleared", ctypes.c_uint8),
        ("read_count", _Word),
    )


def _fields_of(iterator: Any) -> _Fields:
    # After Python's own header, pybind11 keeps the object's address, then a `shared_ptr` to it.
    address, shared = (_Word * 2).from_address(id(iterator) + object.__basicsize__)
    if not address or address != shared:
        raise TypeError("not an object of pybind11")
    return _Fields.from_address(address)


class ResponseQueue:
    """Only for use after `confirm_layout`."""

    def __init__(self, iterator: Any) -> None:
        self._fields = _fields_of(iterator)
        self._iterator = iterator

    @property
    def finished(self) -> bool:
        """Whether the last response has been taken."""
        return bool(self._fields.finished)

    def has_any(self) -> bool:
        return bool(self._fields.queue_front != self._fields.queue_back)

    def take(self) -> list[Any]:
        taken = []
        while self.has_any():
            taken.append(next(self._iterator))
        return taken


def confirm_layout() -> None:
    """Raises unless the fields change as expected when a trial response is read."""
    with suppress(ImportError, TypeError):
        from c_python_backend_utils import ResponseIterator  # type: ignore[import-not-found]

        trial = ResponseIterator(pb_utils.InferenceResponse([]))
        before = _state(_fields_of(trial))
        next(trial)
        if (before, _state(_fields_of(trial))) == ((_SHARED_PTR_BYTES, 0, 0, 0), (0, 1, 1, 1)):
            return
    raise pb_utils.TritonModelException(
        "This Triton's response iterator is unknown to tritongen, and concurrent streams would "
        "deadlock in it. Render again with a newer tritongen, or with --no-streaming."
    )


def _state(fields: _Fields) -> tuple[int, ...]:
    queued = fields.queue_back - fields.queue_front
    return queued, fields.finished, fields.cleared, fields.read_count
