"""Check the flags, run `trtllm-build`, then check the engine."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO

from tritongen.check import logs
from tritongen.check.checkpoints import checkpoint_named_by
from tritongen.check.engines import check_engine, describe_engine
from tritongen.check.findings import Finding, Report
from tritongen.check.paths import check_paths
from tritongen.check.request import Request
from tritongen.check.verdict import Verdict, require_known
from tritongen.errors import Fault, InputError
from tritongen.triton.logs import read_stream
from tritongen.trtllm.build_command import PROGRAM, parse_command
from tritongen.trtllm.gpus import installed_gpu
from tritongen.trtllm.releases import NEWEST, Release, installed

_DEFAULT_OUTPUT = "engine_outputs"


def run_build(flags: Sequence[str], allow: Collection[str], say: Callable[[str], None]) -> int:
    """The builder's exit status, or that of the check which failed."""
    require_known(allow)
    program, release = _builder()
    flags = flags[1:] if flags[0] == PROGRAM else flags
    options = parse_command(flags, release.series).values
    if "help" in options:
        return _run([program, *flags])[0]
    if checkpoint_named_by(flags, release) is None:
        raise InputError("the flags name no checkpoint", "add --checkpoint_dir DIR.")

    def judge(reports: Sequence[Report]) -> int:
        verdict = Verdict(reports, allow)
        say(verdict.as_text())
        return verdict.exit_status

    gpu = installed_gpu()
    if gpu is None:
        say("nvidia-smi names no GPU, so the rules that need one are skipped.")
    if status := judge(check_paths([], Request(release, gpu, flags=flags))):
        way_round = " `tritongen build --allow RULE -- FLAGS` overrides an error."
        say("Nothing was built." + way_round * (status == Fault.exit_status))
        return status
    status, findings = _run([program, *flags])
    if status:
        judge([Report(PROGRAM, f"it ended with exit status {status}", findings)])
        return status
    if "dry_run" in options:
        return 0
    output = Path(options.get("output_dir", _DEFAULT_OUTPUT))
    if not (output / "config.json").is_file():
        raise Fault(f"{PROGRAM} succeeded, but {output} holds no config.json")
    return judge([Report(str(output), describe_engine(output), check_engine(output, None, gpu))])


def _builder() -> tuple[str, Release]:
    release = installed()
    # An environment that was not activated has its scripts beside the interpreter, not on PATH.
    program = shutil.which(PROGRAM, path=Path(sys.executable).parent) or shutil.which(PROGRAM)
    if release and program:
        return program, release
    if release and not release.has_engines:
        raise InputError(
            f"TensorRT-LLM {release} has no {PROGRAM}: 1.3 removed engines",
            f"build inside {NEWEST.image}, or use `tritongen render --runtime pytorch`.",
        )
    raise InputError(
        f"{PROGRAM} is not on PATH"
        if release
        else "tensorrt_llm is not installed beside tritongen",
        "build inside the Triton image that will serve the engine, such as "
        f"{NEWEST.image}: `tritongen recipe -o build.sh` writes a script that "
        "does. `tritongen check --build 'FLAGS'` needs no TensorRT-LLM.",
    )


def _run(arguments: Sequence[str]) -> tuple[int, list[Finding]]:
    """Passes both streams on as they come, and explains a failure from a copy of them."""
    with (
        tempfile.TemporaryFile("a+b") as copy,
        subprocess.Popen(
            arguments,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # Into a pipe, Python would hold its progress back.
            env={**os.environ, "PYTHONUNBUFFERED": "1"},
        ) as process,
    ):
        # A build that outlived its wrapper would hold the GPU for hours.
        handlers = {
            number: signal.signal(number, lambda received, _: process.send_signal(received))
            for number in (signal.SIGINT, signal.SIGTERM)
        }
        try:
            with ThreadPoolExecutor() as pool:
                for source, sink in ((process.stdout, sys.stdout), (process.stderr, sys.stderr)):
                    assert source is not None
                    pool.submit(_relay, source, sink.buffer, copy)
            status = process.wait()
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        if status == 0:
            return 0, []
        copy.seek(0)
        # As a shell reports a death by signal.
        return status if status > 0 else 128 - status, logs.explain(read_stream(copy, PROGRAM))


def _relay(source: IO[bytes], *sinks: IO[bytes]) -> None:
    while chunk := os.read(source.fileno(), 2**16):
        for sink in sinks:
            # A closed pipe or a full disk must not leave the builder blocked on its output.
            with suppress(OSError):
                sink.write(chunk)
                sink.flush()
