"""Hold `tritongen check` against the real Triton, on mutated repositories.

    python -m scripts.referee [--seed N] [--random N] [--jobs N] [--no-listed]

check must give an error for exactly those that Triton does not load. The listed mutations are the
test suite's. The random ones are made to a rendered repository, with no thought for the outcome.
The tensorrtllm backend is an empty stand-in here, so the verdicts are Triton's alone.
"""

import argparse
import random
import re
import shutil
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from google.protobuf import text_format

from tests.check.cases.triton import EDITS
from tests.check.repository import MODEL_PY, write_repository
from tests.check.support import results
from tests.support.tokenizers import write_model
from tests.support.triton import rendered
from tritongen.errors import Fault
from tritongen.serve.server import Launch, running
from tritongen.triton import pbtxt

# Triton hangs over some faults, so not being ready by then is a refusal.
DEADLINE_S = 30
# These say that a model would load and then misbehave, or concern the backend's own load.
NOT_TRITONS = {"stream-ordering", "backend-tensor", "parameter-refused"}


def slip_of_the_hand(text, rng):
    """A character or a line is lost or doubled."""
    pieces = rng.choice([list(text), text.splitlines(keepends=True)])
    index = rng.randrange(len(pieces))
    count = rng.choice([0, 0, 2])
    what = f"{pieces[index].strip()[:50]!r} {'doubled' if count else 'lost'}"
    pieces[index] *= count
    return "".join(pieces), what


def other_value(text, rng):
    """One field gets another value, and the file still parses."""
    config = pbtxt.parse(text)
    tensor = rng.choice([*config.input, *config.output])
    field = rng.choice(["data_type", "dims", "rank", "name", "max_batch_size", "decoupled"])
    if field == "data_type":
        tensor.data_type = rng.randint(1, 13)
    elif field == "dims":
        tensor.dims[0] = rng.choice([-1, 1, 2])
    elif field == "rank":
        tensor.dims.append(rng.choice([-1, 1]))
    elif field == "name":
        tensor.name += "_2"
    elif field == "max_batch_size":
        config.max_batch_size = rng.choice([0, 1, 4096])
    else:
        config.model_transaction_policy.decoupled ^= True
    return text_format.MessageToString(config), f"{field} changed ({tensor.name})"


def random_edit(root, rng):
    path = rng.choice(sorted(root.glob("*/config.pbtxt")))
    text, what = rng.choice([slip_of_the_hand, other_value])(path.read_text(), rng)
    name = path.parent.name
    return f"{name}: {what}", lambda copy: (copy / name / "config.pbtxt").write_text(text)


def refusal(clean, edit, root):
    """None where Triton loads the edited repository, else the log rule that explains why not."""
    work = root.parent
    shutil.copytree(clean, root)
    pending = [edit]

    def progress(_):
        # First called between serve's own reading of the repository and Triton's.
        while pending:
            pending.pop()(root)

    launch = Launch(root, rehearse=True, weights=str(work / "hf"), backend=work / "backend.py")
    try:
        with running(launch, progress, timeout=DEADLINE_S):
            return None
    except Fault as fault:
        explained = re.search(r"\[(log-[\w-]+)\]", fault.message)
        return explained[1] if explained else "unexplained"


def mutations(work, options):
    if options.listed:
        synthetic = write_repository(work / "synthetic")
        for rule, edits in EDITS.items():
            for name, refused, harmless in edits:
                yield synthetic, f"{rule}: {name}", refused
                yield synthetic, f"{rule}: beside {name}", harmless
    ours = rendered(work / "rendered", work / "hf", engine_path="/engines/llama")
    for model in ours.glob("*/1/model.py"):
        model.write_text(MODEL_PY)
    rng = random.Random(options.seed)
    for _ in range(options.random):
        yield ours, *random_edit(ours, rng)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--random", type=int, default=60)
    parser.add_argument("--jobs", type=int, default=3, help="servers at a time")
    parser.add_argument("--listed", action=argparse.BooleanOptionalAction, default=True)
    options, tally = parser.parse_args(), Counter()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        work = Path(folder)
        write_model(work / "hf")
        (work / "backend.py").write_text(MODEL_PY)
        trials = [
            (name, work / str(number), pool.submit(refusal, clean, edit, work / str(number)))
            for number, (clean, name, edit) in enumerate(mutations(work, options))
        ]
        for name, root, trial in trials:
            refused = trial.result()
            failed = {each["id"] for each in results(root) if each["status"] == "fail"}
            errors = sorted(failed - NOT_TRITONS)
            outcome = {
                (True, True): "caught",
                (False, False): "harmless",
                (True, False): "MISSED",
                (False, True): "FALSE ERROR",
            }[bool(refused), bool(errors)]
            tally[outcome] += 1
            print(f"{outcome:11} {name} | {refused or 'loads'} | {' '.join(errors)}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in tally.items()))
    return int(bool(tally["MISSED"] or tally["FALSE ERROR"]))


if __name__ == "__main__":
    sys.exit(main())
