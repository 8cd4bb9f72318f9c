"""A program that compiles guides and validates replies, each in a fork with limited time.

A guide can crash xgrammar or keep it busy for hours, and a pattern can do the same to Python's
`re`, which holds the GIL meanwhile. xgrammar also imports torch. So none of that runs in a model.
It stands alone, and is started as `python worker.py SOCKET TOKENIZER VOCAB_SIZE END_IDS`.
"""

import json
import os
import re
import resource
import signal
import socket
import sys
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

COMPILE, VALIDATE = b"c", b"v"
# The engine compiles a guide again, on 8 threads, while all its requests wait.
PROCESSOR_SECONDS = {COMPILE: 10, VALIDATE: 2}
STARTED = b"."
_MOST_NEW_BYTES = 2 * 2**30


@cache
def _compiler() -> Any:
    import xgrammar
    from transformers import PreTrainedTokenizerFast

    tokenizer, vocab_size, end_ids = sys.argv[2:]
    info = xgrammar.TokenizerInfo.from_huggingface(
        PreTrainedTokenizerFast(tokenizer_file=tokenizer),
        vocab_size=int(vocab_size),
        stop_token_ids=json.loads(end_ids),
    )
    return xgrammar.GrammarCompiler(info, max_threads=1, cache_enabled=False)


def _not_json(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def _validator(text: str) -> Any:
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry

    if not isinstance(schema := json.loads(text, parse_constant=_not_json), dict):
        raise ValueError("it must be a JSON object")
    kind = validators.validator_for(schema, default=Draft202012Validator)
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"at {error.json_path}, {error.message}") from None
    # With a registry of its own, a reference to a URL fails and is never fetched.
    return kind(schema, registry=Registry())


def _pattern(text: str) -> "re.Pattern[str]":
    """In xgrammar's dialect, a named group has no P and a dot matches a line break."""
    return re.compile(re.sub(r"\(\?<(?=\w+>)", "(?P<", text), re.DOTALL | re.ASCII)


def compile_guide(kind: str, guide: str) -> None:
    """As the engine compiles it. A guide whose replies could not be validated fails too."""
    if kind == "json_schema":
        _validator(guide)
        _compiler().compile_json_schema(guide)
    elif kind == "regex":
        _pattern(guide)
        _compiler().compile_regex(guide)
    else:
        _compiler().compile_grammar(guide)


def validate_reply(kind: str, guide: str, reply: str) -> None:
    from jsonschema.exceptions import best_match

    if kind == "regex":
        if not _pattern(guide).fullmatch(reply):
            raise ValueError("it does not match the pattern")
        return
    try:
        value = json.loads(reply, parse_constant=_not_json)
    except ValueError as error:
        raise ValueError(f"it is not JSON: {error}") from None
    if error_found := best_match(_validator(guide).iter_errors(value)):
        raise ValueError(f"at {error_found.json_path}, {error_found.message}")


def _work(task: bytes, connection: socket.socket) -> None:
    """Answers with the reason for a failure, or with null."""
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + _MOST_NEW_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (PROCESSOR_SECONDS[task],) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # xgrammar's warnings quote the client's guide.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    connection.sendall(STARTED)
    arguments, reason = json.load(connection.makefile("rb")), None
    try:
        (compile_guide if task == COMPILE else validate_reply)(*arguments)
    except Exception as error:  # xgrammar raises anything, behind a time and a source line.
        reason = re.sub(r"^\[[\d:]+\] \S+:\d+: ", "", str(error)).strip() or type(error).__name__
    connection.sendall(json.dumps(reason and reason[:300]).encode())


def main() -> None:
    """Each message on the socket names a task, and carries a connection to do it on."""
    import jsonschema  # noqa: F401  (Once, for all forks.)

    control = socket.socket(fileno=int(sys.argv[1]))
    for number in (signal.SIGCHLD, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    while True:
        task, descriptors, _, _ = socket.recv_fds(control, 1, 1)
        if not task:
            return
        if task == COMPILE:
            _compiler()
        with socket.socket(fileno=descriptors[0]) as connection:
            if os.fork() == 0:
                try:
                    _work(task, connection)
                finally:
                    os._exit(0)


if __name__ == "__main__":
    main()
