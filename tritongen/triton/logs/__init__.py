"""Reading the logs of Triton and TensorRT-LLM: files into lines, and lines into events."""

from tritongen.triton.logs.collectors import REPLY
from tritongen.triton.logs.events import read_events
from tritongen.triton.logs.files import MAX_LINE, TruncatedLog, is_json_log, read_log, read_stream
from tritongen.triton.logs.lines import EXCEPTION, TRACEBACK, Event

__all__ = [
    "EXCEPTION",
    "MAX_LINE",
    "REPLY",
    "TRACEBACK",
    "Event",
    "TruncatedLog",
    "is_json_log",
    "read_events",
    "read_log",
    "read_stream",
]
