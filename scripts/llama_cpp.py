"""Runs smoke against llama.cpp's server, healthy and with real misconfigurations.

    python -m scripts.llama_cpp SmolLM2-135M-Instruct-f16.gguf [--runs 20] [--match PATTERN]

`llama-server`, `llama-quantize` and `llama-perplexity` have to be on the PATH. The baseline is
recorded with 32-bit weights, and a candidate has 8-bit weights unless its row says otherwise.
The exit status is 1 if a fault is missed or gets another cause, or if a healthy run is not clean.
A fault in the logits may pass if it raises perplexity by less than 10%.
"""

import argparse
import functools
import itertools
import json
import re
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

from tritongen.smoke.options import SmokeOptions
from tritongen.smoke.run import run

HF_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Both are true of a healthy llama.cpp with this model.
KNOWN = ("whole-reply: with a stop word that never comes", "tools: tools are ignored in silence")


@dataclass(frozen=True)
class Fault:
    flags: str
    cause: str
    """A pattern that the cause of `probe` has to contain."""
    probe: str = "baseline"
    status: str = "fail"
    weights: str = "Q8_0"
    changes_logits: bool = False


POSITION, WEIGHTS, PENALTY = "depends on position", "Suspect the weights", "penalty on by default"
FAULTS = {
    "RoPE base 10,000": Fault("--rope-freq-base 10000", POSITION, changes_logits=True),
    "RoPE base 20,000": Fault("--rope-freq-base 20000", POSITION, changes_logits=True),
    "RoPE base 3,000,000": Fault("--rope-freq-base 3000000", POSITION, changes_logits=True),
    "RoPE scaled by 2": Fault("--rope-scale 2", POSITION, changes_logits=True),
    "RoPE with YaRN": Fault(
        "--rope-scaling yarn --rope-scale 4 --yarn-orig-ctx 2048", POSITION, changes_logits=True
    ),
    "4-bit KV cache": Fault("-ctk q4_0 -ctv q4_0", "KV cache", changes_logits=True),
    "4-bit weights": Fault("", WEIGHTS, weights="Q4_0", changes_logits=True),
    "5-bit weights": Fault("", WEIGHTS, weights="Q5_0", changes_logits=True),
    "end token ignored": Fault("--ignore-eos", "does not stop at the end token"),
    "bias against the end token": Fault("--logit-bias 2-5", "does not stop at the end token"),
    "bias towards the end token": Fault("--logit-bias 2+8", "bias towards the end token"),
    "a full stop as the end token": Fault(
        "--override-kv tokenizer.ggml.eos_token_id=int:30", 'after "\\.".*the end token'
    ),
    "a comma as a stop word": Fault("--reverse-prompt ,", 'before ",".*a stop word'),
    "repetition penalty": Fault("--repeat-penalty 1.3", PENALTY),
    "frequency penalty": Fault("--frequency-penalty 1", PENALTY),
    "presence penalty": Fault("--presence-penalty 1.5", PENALTY),
    "DRY penalty": Fault("--dry-multiplier 0.8", PENALTY),
    "wrong chat template": Fault("--no-jinja --chat-template zephyr", "chat template differs"),
    "no system prompt": Fault("--no-jinja --chat-template chatml", "chat template differs"),
    "extra BOS": Fault("--override-kv tokenizer.ggml.add_bos_token=bool:true", "an extra BOS"),
    "wrong pre-tokenizer": Fault("--override-kv tokenizer.ggml.pre=str:llama3", "pre-tokenizer"),
    "small context": Fault("--ctx-size 512", "context is small", "context", "warn"),
    "low default limit": Fault("--n-predict 64", "default limit", "naive-client", "warn"),
}
# Ways to round and to batch, which the healthy runs take in turn.
HEALTHY = (
    ("Q8_0", ""),
    ("Q8_0", "--flash-attn off"),
    ("Q8_0", "-ctk q8_0 -ctv q8_0"),
    ("Q8_0", "--parallel 1"),
    ("Q8_0", "--ubatch-size 48"),
    ("Q8_0", "--parallel 2 --ctx-size 8192"),
    ("BF16", ""),
)


def quantised(model, kind, folder):
    path = folder / f"{kind}.gguf"
    if not path.exists():
        subprocess.run(["llama-quantize", model, path, kind], check=True, capture_output=True)
    return path


@functools.cache
def perplexity(model, flags=""):
    """On 1,024 tokens of Python's manual. It shows a fault's damage without smoke."""
    text = " ".join(f"{topics['objects']} {topics['execmodel']}".split())
    sizes = ["-c", "1024", "-b", "1024", "--chunks", "1", "-t", "1", "--no-warmup"]
    command = ["llama-perplexity", "-m", model, "-p", text, *sizes, *flags.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return float(re.search(r"PPL = (\S+)", done.stdout + done.stderr)[1])


@contextmanager
def serving(model, flags=""):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    command = ["llama-server", "-m", model, "--host", "127.0.0.1", "--port", port, "-a", "smol"]
    command += ["-t", "1", "--poll", "0", "--cache-ram", "0", *flags.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            yield f"127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def findings(url, report, **options):
    """The failures and warnings of a run. The whole of it is kept in the file `report`."""
    records = run(SmokeOptions(url, wait=300, timeout=600, accept=KNOWN, **options)).records
    report.write_text(json.dumps(records, indent=1))
    return [record for record in records if record["status"] in ("fail", "warn")]


def show(found):
    for record in found:
        message, cause = (record[key].partition("\n")[0] for key in ("message", "cause"))
        print(f"    {record['status']} {record['model']} [{record['id']}] {message} <- {cause}")


def fault_row(name, model, folder, only):
    fault = FAULTS[name]
    candidate = quantised(model, fault.weights, folder)
    with serving(candidate, fault.flags) as url:
        options = {"baseline": folder / "baseline.json", "only": [fault.probe] if only else []}
        found = findings(url, folder / f"{name}.json", **options)
    own = [record for record in found if record["id"] == fault.probe]
    is_caught = any(record["status"] == fault.status for record in own)
    is_wrong = not all(re.search(fault.cause, record["cause"]) for record in own)
    outcome = "WRONG CAUSE" if is_wrong else "named" if is_caught else "MISSED"
    damage = ""
    if fault.changes_logits:
        rise = perplexity(candidate, fault.flags) / perplexity(quantised(model, "Q8_0", folder)) - 1
        outcome = "tolerated" if outcome == "MISSED" and rise < 0.1 else outcome
        damage = f", perplexity {rise:+.0%}"
    print(f"{name}: {outcome}{damage}")
    show(found)
    return outcome in ("named", "tolerated")


def healthy_row(name, weights, flags, model, folder):
    with serving(quantised(model, weights, folder), flags) as url:
        options = {"baseline": folder / "baseline.json", "hf_model": HF_MODEL}
        found = findings(url, folder / f"{name}.json", **options)
    print(f"{name} ({f'{weights} {flags}'.strip()}): {'FALSE ALARM' if found else 'clean'}")
    show(found)
    return not found


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", type=Path, help=f"{HF_MODEL} as a 16-bit GGUF file")
    parser.add_argument("--runs", type=int, default=20, help="healthy runs")
    parser.add_argument("--match", default="", help="only the rows whose names match")
    parser.add_argument(
        "--quick",
        action="store_true",
        help="run only a fault's own probe, and record without the suite",
    )
    parser.add_argument("--work", type=Path, help="a folder that keeps the baseline and reports")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        model, folder = arguments.model, arguments.work or Path(scratch)
        if not (baseline := folder / "baseline.json").exists():
            trusted = quantised(model, "F32", folder)
            with serving(trusted) as url:
                only = ["blank"] if arguments.quick else []
                show(findings(url, folder / "recording.json", save_baseline=baseline, only=only))
        names = [name for name in FAULTS if re.search(arguments.match, name)]
        named = sum(fault_row(name, model, folder, arguments.quick) for name in names)
        runs = zip(range(1, arguments.runs + 1), itertools.cycle(HEALTHY))
        rows = [(f"healthy {number}", *setup) for number, setup in runs]
        rows = [row for row in rows if re.search(arguments.match, row[0])]
        clean = sum(healthy_row(*row, model, folder) for row in rows)
    print(f"\n{named} of {len(names)} faults named or tolerated; {clean} of {len(rows)} runs clean")
    return named < len(names) or clean < len(rows)


if __name__ == "__main__":
    sys.exit(main())
