"""Repositories that tritongen 0.1.0 rendered get what they can do, and a refusal for the rest."""

import tarfile
from pathlib import Path

import pytest

from tests.gateway.support import HELLO, gateway_process, refusal, silence
from tests.support.triton import serving

pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    root = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).parents[1] / "released/repositories-0.1.0.tar.xz") as archive:
        archive.extractall(root, filter="data")
    with (
        serving(root / "engine") as text,
        serving(root / "whisper") as speech,
        gateway_process(root, "--url", text.grpc, speech.grpc) as gateway,
    ):
        yield gateway


def test_it_completes(client):
    assert [model.id for model in client.models.list()] == ["llm", "whisper"]
    reply = client.completions.create(model="llm", prompt="the cat", temperature=0)
    assert (reply.choices[0].text, reply.usage.completion_tokens) == ("the cat", 2)
    error = refusal(client.completions.create, model="llm", prompt=" one" * 3000)
    assert error["code"] == "context_length_exceeded"


def test_it_transcribes(client):
    create = client.audio.transcriptions.create
    assert create(model="whisper", file=silence(), language="en", prompt="cat").text == ""
    error = refusal(create, model="whisper", file=silence(), language="de")
    assert "English-only" in error["message"]


def test_it_refuses_what_it_lacks(client):
    complete, transcribe = client.completions.create, client.audio.transcriptions.create
    errors = [
        refusal(client.chat.completions.create, model="llm", messages=HELLO),
        refusal(complete, model="llm", prompt="one", logprobs=0),
        refusal(complete, model="llm", prompt="one", logit_bias={5: 1}),
        refusal(transcribe, model="whisper", file=silence(), response_format="srt"),
        refusal(transcribe, model="whisper", file=silence(), temperature=0.5),
        refusal(transcribe, model="whisper", file=b"ID3\xff"),
    ]
    params = ["messages", "logprobs", "logit_bias", "response_format", "temperature", "file"]
    assert [error["param"] for error in errors] == params
    assert all("render it again" in error["message"] for error in errors)
