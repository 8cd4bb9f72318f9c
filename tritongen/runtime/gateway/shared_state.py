"""The memory that a gateway's supervisor and its workers share.

Each value has one writer, so there are no locks that a dying worker could leave held.
"""

import ctypes

from .options import MOST_WORKERS


class WorkerState(ctypes.Structure):
    _fields_ = (
        ("started", ctypes.c_bool),
        ("workers_wanted", ctypes.c_int),
        # The request bodies that it holds.
        ("audio_bytes", ctypes.c_int64),
        ("json_bytes", ctypes.c_int64),
    )


class SharedState(ctypes.Structure):
    _fields_ = (
        ("draining", ctypes.c_bool),
        ("cut_off", ctypes.c_bool),
        ("workers", WorkerState * MOST_WORKERS),
    )
