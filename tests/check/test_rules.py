import subprocess
import sys
from pathlib import Path

import pytest

from tests.check.cases import (
    backend,
    checkpoints,
    engines,
    huggingface,
    logs,
    options,
    qserve,
    serving,
    triton,
)
from tests.check.support import found, results
from tritongen.check import against
from tritongen.check.logs import signatures
from tritongen.check.reference import reference
from tritongen.check.rules import RULES, SECTIONS

CASES = [
    case
    for each in (engines, checkpoints, huggingface, serving, qserve, triton, backend, options, logs)
    for case in each.CASES
]
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


@every_case
def test_a_fault_gets_its_findings_with_a_place_and_a_fix(case, tmp_path):
    findings = results(*case.faulty(tmp_path))
    ids = sorted(each["id"] + "?" * (each["status"] == "warn") for each in findings)
    assert ids == case.expected.split()
    for finding in findings:
        assert finding["path"].startswith(str(tmp_path))
        assert finding["fix"].endswith((".", "?"))


@every_case
def test_its_corrected_form_gets_none(case, tmp_path):
    assert found(*case.corrected(tmp_path)) == []


def test_every_rule_has_a_case_in_which_it_fires_and_then_stays_quiet():
    covered = {each.rstrip("?") for case in CASES for each in case.expected.split()}
    # Only render converts a tokenizer: tests/render/test_tokenizer.py has that rule's case.
    # The rules that compare two repositories have theirs in test_against.py.
    covered |= {"tokenizer-unlike-sentencepiece", *(rule.id for rule in against.RULES)}
    assert covered == {*RULES, *signatures()}


def test_no_two_rules_share_an_id():
    assert sum(map(len, SECTIONS.values())) == len(RULES)


def test_the_rule_reference_is_current():
    page = Path(__file__).parents[2] / "docs" / "check-rules.md"
    assert page.read_text() == reference(), "run: python -m tritongen.check.reference > " + str(
        page
    )


def test_the_rules_import_nothing_heavy_and_load_no_log_signatures():
    script = (
        "import sys, tritongen.check.verdict, tritongen.check.paths, tritongen.check.logs as logs;"
        "assert logs.signatures.cache_info().currsize == 0; print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "torch", "transformers", "rich", "google.protobuf"} & set(modules)
