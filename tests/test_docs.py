"""The manual's links lead somewhere, and its commands run as far as a rehearsal can take them."""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from scripts import commands
from tests.support.engines import write_engine, write_whisper

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
CANNOT_RUN_HERE = "# needs "
# This suite is one of them, and the others make the environment that it runs in.
NOT_REPEATED = ("make test", "python3 scripts/install.py")
BUILDS = {
    "bash llama.sh": lambda: write_engine(Path("engines/SmolLM2-135M-Instruct"), "1.2.1"),
    "bash whisper.sh": lambda: write_whisper(Path("engines/whisper-tiny"), "1.2.1"),
}
PORT_FLAGS = "--http-port 8000 --grpc-port 0 --metrics-port 0"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_curl_with_a_body_says_that_it_is_json(page):
    for _, block in BLOCK.findall(page.read_text().replace("\\\n", "")):
        for command in re.findall(r"curl .* -d .*", block):
            assert "Content-Type: application/json" in command


def test_the_reference_of_commands_is_current():
    assert (ROOT / "docs/commands.md").read_text() == commands.page(), "run: make docs"


class Reader:
    """Types a page's commands into a shell, on free ports."""

    def __init__(self, stack):
        self.stack = stack
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.options = {"env": os.environ | {"PATH": path}, "text": True}
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            self.ports = {"8000": a.getsockname()[1], "8080": b.getsockname()[1]}

    def local(self, text):
        return re.sub(r"\b80[08]0\b", lambda port: str(self.ports[port[0]]), text)

    def run(self, *command):
        done = subprocess.run(command, capture_output=True, **self.options)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout

    def serve(self, line):
        words = shlex.split(self.local(f"{line} {PORT_FLAGS}"))
        server = subprocess.Popen(words, stdout=subprocess.PIPE, **self.options)
        self.stack.enter_context(server)
        self.stack.callback(server.terminate)
        assert server.stdout.readline().startswith("ready")

    def type(self, line):
        command = line.partition(" #")[0].strip()
        if command == "make demo":
            recipe = self.run(
                "make", "--dry-run", "--old-file=.venv/.installed", "-sC", ROOT, "demo"
            )
            return self.run("bash", "-ec", recipe.replace(".venv/bin/", ""))
        if command in BUILDS:
            BUILDS[command]()
        elif command.startswith("tritongen serve"):
            self.serve(command)
        elif not (CANNOT_RUN_HERE in line or command.startswith(NOT_REPEATED)):
            return self.run("bash", "-c", self.local(command))
        return ""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "answer"),
    [("README.md", "Paris"), ("docs/llama.md", "Paris"), ("docs/whisper.md", "garden")],
)
def test_a_reader_who_follows_the_page_gets_an_answer(page, answer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "tritongen.yaml", tmp_path)
    shutil.copy(ROOT / "tritongen/smoke/clips/garden.flac", "speech.flac")
    blocks = BLOCK.findall((ROOT / page).read_text().replace("\\\n", ""))
    with ExitStack() as stack:
        reader = Reader(stack)
        for line in "".join(text for kind, text in blocks if kind == "sh").splitlines():
            printed = reader.type(line)
            assert answer in printed or not line.startswith("curl")
        [program] = [text for kind, text in blocks if kind == "python"]
        assert answer in reader.run(sys.executable, "-c", reader.local(program))
