"""Prints smoke's fault matrix, its healthy controls and its baselines, run on real Triton.

    python -m scripts.smoke_matrix [--runs 20] [--match PATTERN] [--work DIR]

Each row is a whole run of the suite, given only the URL and the model's name. The exit status is
1 if a fault is missed, a healthy control fails or a baseline gets the wrong verdict.
"""

import argparse
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.smoke.fault_server import CONTROLS, failures, serving_faults, told
from tests.smoke.faults import FAULTS

SHOULD_AGREE = {"bfloat16": True, "int8": True, "int4/64": False}


def fault_rows(fault_server, names):
    print(f"{'fault':44}{'probe':19}{'outcome':9}also failed")
    for name in names:
        fault = FAULTS[name]
        records = fault_server.with_fault(name)
        record = records[fault.probe]
        caught = record["status"] == fault.status and bool(re.search(fault.says, told(record)))
        others = ", ".join(probe for probe in failures(records) if probe != fault.probe)
        print(f"{name:44}{fault.probe:19}{fault.status if caught else 'MISSED':9}{others}")
        if not caught:
            print(f"    {record['status']}: {told(record)}")
        yield caught


def control_rows(fault_server, names, runs):
    print(f"\n{'healthy control':38}{'passed':9}{'tokens in':11}{'out':6}warnings")
    for name in names:
        passes, warnings, costs = 0, Counter(), []
        for _ in range(runs):
            records = fault_server.with_control(name)
            passes += not failures(records)
            warnings.update(probe for probe, r in records.items() if r["status"] == "warn")
            costs.append(fault_server.ledger())
            for probe, message in failures(records).items():
                print(f"    {probe}: {message}")
        most_in, most_out, _ = map(max, zip(*costs, strict=True))
        warned = ", ".join(f"{probe} {count}" for probe, count in warnings.items())
        tokens_in = "-" if "Whisper" in name else most_in
        print(f"{name:38}{f'{passes}/{runs}':9}{tokens_in:<11}{most_out:<6}{warned}")
        yield passes


def baseline_rows(fault_server, path):
    fault_server.plant(network="float32")
    fault_server.smoke("ensemble", only=["generate"], save_baseline=path)
    print(f"\n{'against float32':18}{'outcome':9}message")
    for network, should_agree in SHOULD_AGREE.items():
        fault_server.plant(network=network)
        record = fault_server.smoke("ensemble", only=["generate"], baseline=path)["baseline"]
        print(f"{network:18}{record['status']:9}{told(record)}")
        passed = record["status"] == "pass"
        yield passed and record["agreement"] >= 0.94 if should_agree else not passed


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=20, help="of each healthy control")
    parser.add_argument("--match", default="", help="only the rows whose names match this pattern")
    parser.add_argument("--work", type=Path, help="a folder that keeps logits between calls")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    faults = [name for name in FAULTS if re.search(arguments.match, name)]
    controls = [name for name in CONTROLS if arguments.runs and re.search(arguments.match, name)]
    with (
        tempfile.TemporaryDirectory() as folder,
        serving_faults(arguments.work or Path(folder)) as fault_server,
    ):
        caught = sum(fault_rows(fault_server, faults))
        passes = sum(control_rows(fault_server, controls, arguments.runs))
        verdicts = []
        if re.search(arguments.match, "baselines"):
            verdicts = list(baseline_rows(fault_server, Path(folder, "baseline.json")))
    runs = len(controls) * arguments.runs
    print(f"\n{caught} of {len(faults)} faults caught; {passes} of {runs} healthy runs passed")
    return caught < len(faults) or passes < runs or not all(verdicts)


if __name__ == "__main__":
    sys.exit(main())
