"""What pre- and postprocessing cost: repositories side by side on real Triton.

    python -m benchmarks.text_path [--rounds N] [--seconds S] [LABEL=REPOSITORY]...

Each repository is served over an engine that answers at once, beside tritongen's own and the limit.
Give repositories with SmolLM2's tokenizer, a decoupled `tensorrt_llm`, and the plain model names.
Ratios are against the ensemble of the first one given, or else of the limit.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks import load
from tritongen import pbtxt
from tritongen.render.options import Options
from tritongen.render.run import render
from tritongen.serve.server import Launch, running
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


def one_round(repository, seconds):
    start = time.perf_counter()
    with serving(repository) as server:
        figures = {"ready s": time.perf_counter() - start}
        for model in ENTRIES:
            if (repository / model).is_dir():
                load.request_rate(server.http, model, False, 0.5)
                plain, streamed = (
                    load.request_rate(server.http, model, stream, seconds)
                    for stream in (False, True)
                )
                figures[f"requests/s {model}"] = plain.per_second
                figures[f"tokens/s {model}"] = streamed.per_second * load.OUTPUT_TOKENS
                figures[f"chunks/reply {model}"] = streamed.chunks_each
        stubs = load.stubs(server)
        figures["pre+post MB"] = sum(
            load.megabytes(stubs[f"{s}processing"]) for s in ("pre", "post")
        )
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("others", nargs="*", metavar="LABEL=REPOSITORY")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=4)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        repositories = {
            label: Path(path) for label, path in (o.split("=", 1) for o in arguments.others)
        }
        repositories |= {
            "limit": limit(Path(scratch, "limit")),
            NEWEST_KNOWN: ours(Path(scratch, "newest")),
            "0.19.0": ours(Path(scratch, "older"), "0.19.0"),
        }
        samples = defaultdict(list)
        for _ in range(arguments.rounds):
            for label, repository in repositories.items():
                for measure, value in one_round(repository, arguments.seconds).items():
                    samples[measure, label].append(value)
    medians = {key: statistics.median(values) for key, values in samples.items()}
    first = next(iter(repositories))
    print(f"{'':30}{'':13}{'median':>9}{'range':>19}{'/ ' + first:>10}{'/ limit':>9}")
    for (measure, label), median in sorted(medians.items()):
        reference = medians[measure.replace(ENTRIES[1], ENTRIES[0]), first]
        spread = f"{min(samples[measure, label]):.1f}-{max(samples[measure, label]):.1f}"
        ratios = f"{median / reference:10.2f}{median / medians[measure, 'limit']:9.2f}"
        print(f"{measure:30}{label:13}{median:9.1f}{spread:>19}{ratios}")


if __name__ == "__main__":
    main()
