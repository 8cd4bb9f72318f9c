"""Whatever a command's standard streams and paths are, it ends with its own status."""

import os
import subprocess
import sys

import pytest

from tests.support.cli import tritongen
from tests.support.engines import write_engine

COMMAND = [sys.executable, "-m", "tritongen"]


@pytest.mark.parametrize(("batches", "status"), [(True, 0), (False, 1)])
def test_a_reader_that_has_left_does_not_change_the_status(tmp_path, batches, status):
    write_engine(tmp_path, plugins={"remove_input_padding": batches})
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "check", tmp_path], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (status, b"")


def test_a_narrow_terminal_gets_escapes(tmp_path):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    arguments = [*COMMAND, "check", write_engine(tmp_path / "模型")]
    assert b"\\u6a21\\u578b" in subprocess.check_output(arguments, env=environment)


def test_a_closed_standard_input_is_an_empty_one():
    done = subprocess.run(
        ["sh", "-c", '"$@" <&-', "sh", *COMMAND, "check", "-"], capture_output=True
    )
    assert (done.returncode, b"is empty" in done.stdout) == (2, True)


def test_a_loop_of_links_is_named(tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path / "loop")
    assert "symbolic links" in tritongen("render", "--hf-model", tmp_path / "loop", status=2)
