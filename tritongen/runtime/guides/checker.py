"""A model's side of `worker.py`, which it starts at its first guide."""

import hashlib
import json
import socket
import subprocess
import sys
import threading
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from ..inputs import InvalidOutput, RequestError
from . import worker
from .guide import Guide

_MOST_REMEMBERED = 4096
_MOST_FORKS = 4


class GuideChecker:
    def __init__(self, tokenizer: Path, vocab_size: int, end_ids: Sequence[int]) -> None:
        self._arguments = [str(tokenizer), str(vocab_size), json.dumps(end_ids)]
        self._lock = threading.RLock()
        self._worker: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._verdicts: OrderedDict[bytes, Future[str | None]] = OrderedDict()
        self._compiling = ThreadPoolExecutor(_MOST_FORKS)
        self._validating = threading.Semaphore(_MOST_FORKS)

    def compile(self, guide: Guide, what: str) -> None:
        """Waits for xgrammar's verdict. In the engine, a failure would end every active request."""
        if reason := self._verdict(guide).result():
            raise RequestError(f"{what} cannot be compiled as a {guide.kind}: {reason}")

    def is_known(self, guide: Guide) -> bool:
        """Whether `compile` would return at once. If not, the work on it begins."""
        return self._verdict(guide).done()

    def validate(self, guide: Guide, text: str, what: str) -> None:
        """A grammar is its own definition, and has no second judge."""
        if guide.kind == "ebnf_grammar":
            return
        kind, definition = ("json_schema", "{}") if guide.kind == "json" else guide
        with self._validating:
            reason = self._ask(worker.VALIDATE, kind, definition, text)
        if reason:
            raise InvalidOutput(f"{what} does not fit its {kind}: {reason}")

    def close(self) -> None:
        self._compiling.shutdown(wait=False, cancel_futures=True)
        if self._worker:
            process, control = self._worker
            control.close()
            process.kill()
            process.wait()

    def _verdict(self, guide: Guide) -> "Future[str | None]":
        if guide.kind == "json":
            built_in: Future[str | None] = Future()
            built_in.set_result(None)
            return built_in
        key = hashlib.sha256(json.dumps(guide).encode()).digest()
        with self._lock:
            verdict = self._verdicts.pop(key, None)
            # A worker that failed has said nothing about the guide.
            if verdict is None or (verdict.done() and verdict.exception()):
                verdict = self._compiling.submit(self._ask, worker.COMPILE, *guide)
            self._verdicts[key] = verdict
            if len(self._verdicts) > _MOST_REMEMBERED:
                self._verdicts.popitem(last=False)
        return verdict

    def _ask(self, task: bytes, *arguments: str) -> str | None:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                socket.send_fds(self._control(), [task], [theirs.fileno()])
            if ours.recv(1) != worker.STARTED:
                raise RuntimeError(
                    "the process that checks guides has failed: see the server's log"
                )
            with suppress(OSError, ValueError):
                ours.sendall(json.dumps(arguments).encode())
                ours.shutdown(socket.SHUT_WR)
                with ours.makefile("rb") as answer:
                    reason: str | None = json.load(answer)
                    return reason
        return f"checking it crashed, or took over {worker.PROCESSOR_SECONDS[task]} s"

    def _control(self) -> socket.socket:
        with self._lock:
            if not self._worker or self._worker[0].poll() is not None:
                control, theirs = socket.socketpair()
                with theirs:
                    command = [sys.executable, worker.__file__, str(theirs.fileno())]
                    process = subprocess.Popen(
                        command + self._arguments, pass_fds=[theirs.fileno()]
                    )
                self._worker = process, control
            return self._worker[1]
