"""What pre- and postprocessing cost: repositories side by side on real Triton.

    python -m benchmarks.text_path [--rounds N] [--turns N] [--seconds S] [--no-streams]
        [--no-bls] [LABEL=REPOSITORY]...

Each repository is served over an engine that answers at once, beside tritongen's own and the limit.
Give repositories with SmolLM2's tokenizer, a decoupled `tensorrt_llm`, and the plain model names.
Ratios are against the ensemble of the first one given, or else of the limit.

A round starts every server anew, and in each of its turns they take the same load one after
another. A shared machine changes speed by the minute, so ratios are taken within a turn.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from benchmarks import load
from tritongen.render.options import Options
from tritongen.render.run import render
from tritongen.serve.server import Launch, running
from tritongen.triton import pbtxt
from tritongen.trtllm.releases import NEWEST_KNOWN

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HERE = Path(__file__).parent
# The tensors without which no text could be served.
BARE = {"text_input", "max_tokens", "stream", "input_ids", "input_lengths", "request_output_len"}
BARE |= {"streaming", "output_ids", "sequence_length", "text_output"}
ENTRIES = ("ensemble", "tensorrt_llm_bls")


def ours(folder, trtllm=NEWEST_KNOWN):
    render([Options(MODEL, folder, trtllm=trtllm)])
    return folder


def limit(folder):
    ours(folder)
    for model in ("preprocessing", "postprocessing", "tensorrt_llm_bls"):
        shutil.copy(HERE / "constant_steps.py", folder / model / "1" / "model.py")
    keep_only(folder, lambda name: name in BARE)
    return folder


def keep_only(folder, wanted):
    for path in folder.glob("*/config.pbtxt"):
        config = pbtxt.parse(path.read_text())
        for tensors in (config.input, config.output):
            for tensor in [tensor for tensor in tensors if not wanted(tensor.name)]:
                tensors.remove(tensor)
        for step in config.ensemble_scheduling.step:
            for mapping in (step.input_map, step.output_map):
                for name in [name for name in mapping if not wanted(name)]:
                    del mapping[name]
        path.write_text(str(config))


def serving(repository, engine="instant_engine.py"):
    return running(Launch(repository, True, MODEL, backend=HERE / engine))


def one_round(repositories, models, turns, seconds, streams):
    """Yields a measure, a label and a value."""
    with ExitStack() as stack:
        servers = {}
        for label, repository in repositories.items():
            start = time.perf_counter()
            servers[label] = stack.enter_context(serving(repository))
            yield "ready s", label, time.perf_counter() - start
        entries = [
            (label, model)
            for label, repository in repositories.items()
            for model in models
            if (repository / model).is_dir()
        ]
        for label, model in entries:
            load.request_rate(servers[label].http, model, False, 0.5)
        for stream in ([False, True] if streams else [False]) * turns:
            for label, model in entries:
                rate = load.request_rate(servers[label].http, model, stream, seconds)
                if stream:
                    yield f"tokens/s {model}", label, rate.per_second * load.OUTPUT_TOKENS
                    yield f"chunks/reply {model}", label, rate.chunks_each
                else:
                    yield f"requests/s {model}", label, rate.per_second
        for label, server in servers.items():
            stubs = load.stubs(server)
            steps = (stubs["preprocessing"], stubs["postprocessing"])
            yield "pre+post MB", label, sum(map(load.megabytes, steps))


def ratio(values, references):
    """The median of the paired ratios, and their middle half."""
    ratios = sorted(value / reference for value, reference in zip(values, references, strict=True))
    quarter = len(ratios) // 4
    return f"{statistics.median(ratios):.2f} ({ratios[quarter]:.2f}-{ratios[-1 - quarter]:.2f})"


def report(samples, first):
    print(f"{'':43}{'median':>9}{'/ ' + first:>22}{'/ limit':>22}")
    for (measure, label), values in sorted(samples.items()):
        to_first = ratio(values, samples[measure.replace(ENTRIES[1], ENTRIES[0]), first])
        to_limit = ratio(values, samples[measure, "limit"])
        print(f"{measure:30}{label:13}{statistics.median(values):9.1f}{to_first:>22}{to_limit:>22}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("others", nargs="*", metavar="LABEL=REPOSITORY")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.5)
    parser.add_argument("--streams", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument(
        "--no-bls", dest="models", action="store_const", const=ENTRIES[:1], default=ENTRIES
    )
    arguments = parser.parse_args()
    samples = defaultdict(list)
    start, stolen = time.perf_counter(), load.stolen_seconds()
    with tempfile.TemporaryDirectory() as scratch:
        repositories = {
            label: Path(path) for label, path in (o.split("=", 1) for o in arguments.others)
        }
        repositories |= {
            "0.19.0": ours(Path(scratch, "older"), "0.19.0"),
            NEWEST_KNOWN: ours(Path(scratch, "newest")),
            "limit": limit(Path(scratch, "limit")),
        }
        for _ in range(arguments.rounds):
            figures = one_round(
                repositories,
                arguments.models,
                arguments.turns,
                arguments.seconds,
                arguments.streams,
            )
            for measure, label, value in figures:
                samples[measure, label].append(value)
    report(samples, next(iter(repositories)) if arguments.others else "limit")
    cores = (load.stolen_seconds() - stolen) / (time.perf_counter() - start)
    print(f"A hypervisor withheld {cores:.0%} of a core, on average.")


if __name__ == "__main__":
    main()
