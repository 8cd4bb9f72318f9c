"""Gateways as users start them: processes, on a free port of the loopback."""

import io
import json
import os
import subprocess
import sys
import time
import wave
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import openai
import pytest
import requests

from tests.support.engines import write_engine
from tests.support.tokenizers import SMALL_VOCABULARY, write_model
from tests.support.triton import rendered
from tests.support.waiting import until

TIMEOUT = 120
SCRIPTED_BACKEND = Path(__file__).with_name("scripted_backend.py")
HELLO = [{"role": "user", "content": "Hello big world"}]
# The echo backend says this over and over, and leaves a mark for each token.
ENDLESS = {"prompt": "one two three ", "temperature": 0, "extra_body": {"ignore_eos": True}}
MAX_SEQ_LEN = 8192
MAX_BATCH_SIZE = 32
# An echo of the prompt is then the messages, each after the first letter of its role.
_TEMPLATE = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }};{% endfor %}"
WEATHER = {
    "name": "weather",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
}


def says(script):
    """In a prompt, this makes the scripted backend reply with the script."""
    return f"^{script}^"


def call_to(city):
    return f"<tool_call>{json.dumps({'name': 'weather', 'arguments': {'city': city}})}</tool_call>"


def echo_repository(root, name="", version="0.19.0", template=_TEMPLATE, max_beam_width=1, **more):
    """Adds a deployment, which without a name is listed as `tiny`."""
    model = write_model(root / "models" / (name or "tiny"))
    if template:
        (model / "chat_template.jinja").write_text(template)
    build = {"max_seq_len": MAX_SEQ_LEN, "max_batch_size": MAX_BATCH_SIZE}
    build["max_beam_width"] = max_beam_width
    engine = write_engine(root / f"engine-{name}", version, SMALL_VOCABULARY, build)
    return rendered(root / "repository", model, engine=engine, name=name, **more)


@dataclass(frozen=True)
class RunningGateway:
    url: str
    process: subprocess.Popen
    log: Path

    @property
    def root(self):
        return self.url.removesuffix("/v1")

    def client(self, kind=openai.OpenAI, api_key="unused"):
        return kind(base_url=self.url, api_key=api_key, max_retries=0, timeout=TIMEOUT)

    def health(self, **options):
        return requests.get(self.root + "/health", timeout=TIMEOUT, **options)

    def post(self, route, **options):
        return requests.post(f"{self.url}/{route}", timeout=TIMEOUT, **options)


@contextmanager
def gateway_process(folder, *arguments, command=("-m", "tritongen", "gateway"), **environment):
    log = folder / "gateway.log"
    with log.open("wb") as errors:
        process = subprocess.Popen(
            [sys.executable, *map(str, command), "--port", "0", *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=errors,
            env={**os.environ, "TRITONGEN_API_KEY": "", **environment},
            cwd=Path(__file__).parents[2],
            text=True,
        )
    with process:
        try:
            line = process.stdout.readline()
            assert line.startswith("listening: "), log.read_text()
            yield RunningGateway(line.split()[-1], process, log)
        finally:
            process.kill()
    assert "Traceback" not in log.read_text(), log.read_text()


def children_of(process):
    listings = Path(f"/proc/{process.pid}/task").glob("*/children")
    return [int(pid) for listing in listings for pid in listing.read_text().split()]


def refusal(create, status=400, **fields):
    """The error, which must have OpenAI's shape."""
    with pytest.raises(openai.APIStatusError) as caught:
        create(**fields)
    assert caught.value.status_code == status, caught.value.body
    assert set(caught.value.body) == {"message", "type", "param", "code"}
    return caught.value.body


def steps(server):
    """How many tokens the echo backend has made for endless requests."""
    return sum(marks.stat().st_size for marks in server.log.parent.rglob("steps"))


def until_the_engine_rests(server):
    def rests():
        before = steps(server)
        time.sleep(0.3)
        return steps(server) == before

    until(rests)


def silence():
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 16_000, 0, "NONE", ""))
        writer.writeframes(bytes(32_000))
    return file.getvalue()


def content_of(chunks, index=0):
    choices = (choice for chunk in chunks for choice in chunk.choices if choice.index == index)
    return "".join(choice.delta.content or "" for choice in choices)
