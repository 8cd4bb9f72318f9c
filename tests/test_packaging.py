"""tritongen installed outside its checkout."""

import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.support.triton import LLAMA, WHISPER, serving

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_templates_and_clips_and_nothing_foreign(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    templates = (path for path in (ROOT / "templates").rglob("*") if path.is_file())
    assert {f"tritongen/{path.relative_to(ROOT)}" for path in templates} <= names
    assert "tritongen/smoke/clips/door.flac" in names
    assert all(name.startswith("tritongen") for name in names)


def test_the_wheel_renders_from_its_own_files(wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    # -S keeps the editable install of the checkout out of reach.
    path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    command = [sys.executable, "-S", "-m", "tritongen", "render", "--hf-model", LLAMA, "-o", "out"]
    run(*command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": path})
    assert (tmp_path / "out/preprocessing/1/runtime/text/preprocessing.py").is_file()


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_base_install_renders_and_smoke_tests_without_torch(wheel, tmp_path, source):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    tools = tmp_path / "venv/bin"
    run(tools / "pip", "install", wheel if source == "wheel" else f"git+{ROOT.as_uri()}")
    assert "torch==" not in run(tools / "pip", "freeze")
    run(tools / "tritongen", "render", "--hf-model", WHISPER, "-o", "out", cwd=tmp_path)
    run(tools / "tritongen", "check", "out", cwd=tmp_path)
    with serving(tmp_path / "out", backend=None) as server:
        assert "PASS" in run(tools / "tritongen", "smoke", "--url", server.http, cwd=tmp_path)
