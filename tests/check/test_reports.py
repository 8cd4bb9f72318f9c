"""Public bug reports, each with the exit status and the words of a right answer."""

import json
import re
import shutil

import pytest
from click.testing import CliRunner

from tests.support.engines import SHARED, needs_shared
from tritongen.cli import main

REPORTS = sorted(SHARED.glob("cases/reports/*/case.json"))


@needs_shared
@pytest.mark.parametrize("path", REPORTS or [None], ids=lambda path: path and path.parent.name)
def test_a_public_report_gets_its_cause(path, tmp_path, monkeypatch):
    case = json.loads(path.read_text())
    folder = shutil.copytree(path.parent, tmp_path / "case")
    folder.chmod(0o755)
    monkeypatch.chdir(folder)
    result = CliRunner().invoke(main, case["args"], catch_exceptions=False)
    assert result.exit_code == case["exit"], f"{case['right']}\n{result.output}"
    missing = [each for each in case["words"] if not re.search(each, result.output, re.IGNORECASE)]
    assert missing == [], f"{case['right']}\n{result.output}"
