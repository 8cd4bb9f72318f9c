"""SmolLM2 and whisper-tiny, on a server each, behind one gateway."""

import asyncio
import json
from importlib.resources import files

import openai
import pydantic
import pysubs2
import pytest

from tests.gateway.support import HELLO, content_of, gateway_process, refusal, silence
from tests.support.engines import write_engine
from tests.support.triton import LLAMA, WHISPER, rendered, serving

pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

CHAT = {"model": "SmolLM2-135M-Instruct", "temperature": 0}
FRANCE = [{"role": "user", "content": "What is the capital of France?"}]
GARDEN = "The children like to play in the garden when the weather is warm."
# The model's own template knows no tools.
TEMPLATE = """\
{{ "<|im_start|>system\\nYou are a helpful assistant." }}
{%- for tool in tools or [] %} Tool: {{ tool | tojson }}{% endfor %}{{ "<|im_end|>\\n" }}
{%- for m in messages %}{{ "<|im_start|>" + m.role + "\\n" + m.content }}
{%- for call in m.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}
{{- "<|im_end|>\\n" }}
{%- endfor %}{{ "<|im_start|>assistant\\n" if add_generation_prompt else "" }}"""


def clip(name):
    path = files("tritongen.smoke.clips") / f"{name}.flac"
    return {"model": "whisper-tiny", "file": (path.name, path.read_bytes())}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    root = tmp_path_factory.mktemp("real")
    engine = write_engine(root / "engine", build={"max_batch_size": 128})
    (template := root / "tools.jinja").write_text(TEMPLATE)
    text = rendered(root / "llama", LLAMA, engine=engine, chat_template=template)
    with (
        serving(text, backend=None) as llama,
        serving(rendered(root / "whisper", WHISPER), backend=None) as whisper,
        gateway_process(root, "--url", llama.grpc, "--url", whisper.grpc) as gateway,
    ):
        yield gateway


def test_two_servers_share_one_base_url(gateway, client):
    assert [model.id for model in client.models.list()] == [CHAT["model"], "whisper-tiny"]
    assert client.models.retrieve(WHISPER).id == "whisper-tiny"
    assert gateway.health().ok
    error = refusal(client.chat.completions.create, model="whisper-tiny", messages=HELLO)
    assert "/v1/audio/transcriptions" in error["message"]


def test_a_chat_answers_the_same_whole_and_streamed(client):
    fields = {**CHAT, "messages": FRANCE, "stop": "."}
    reply = client.chat.completions.create(**fields)
    assert reply.choices[0].message.content == "The capital of France is Paris"
    assert reply.usage.prompt_tokens == 27
    streamed = content_of(client.chat.completions.create(**fields, stream=True))
    assert streamed == reply.choices[0].message.content


def test_the_sdk_parses_structured_output(client):
    class Capital(pydantic.BaseModel):
        city: str = pydantic.Field(max_length=20)

    reply = client.chat.completions.parse(**CHAT, messages=FRANCE, response_format=Capital)
    assert reply.choices[0].message.parsed.city


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "map"}}])
def test_a_forced_call_fits_its_schema_and_is_the_same_when_streamed(client, choice):
    city = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}}
    city |= {"required": ["city"], "additionalProperties": False}
    tools = [
        {"type": "function", "function": {"name": n, "parameters": city}} for n in ("go", "map")
    ]
    fields = {**CHAT, "messages": FRANCE, "tools": tools, "tool_choice": choice, "max_tokens": 60}
    [whole] = client.chat.completions.create(**fields, parallel_tool_calls=False).choices
    [call] = whole.message.tool_calls
    assert whole.finish_reason == "tool_calls" and (
        choice == "required" or call.function.name == "map"
    )
    assert json.loads(call.function.arguments) in ({"city": "Paris"}, {"city": "Rome"})
    chunks = client.chat.completions.create(**fields, parallel_tool_calls=False, stream=True)
    [streamed] = (each for chunk in chunks for each in chunk.choices[0].delta.tool_calls or ())
    assert streamed.function.to_dict() == call.function.to_dict()


def test_json_mode_gives_an_object(client):
    messages = [{"role": "user", "content": 'Reply with this JSON: {"city": "Paris"}'}]
    reply = client.chat.completions.create(
        **CHAT, messages=messages, response_format={"type": "json_object"}, max_tokens=60
    )
    assert isinstance(json.loads(reply.choices[0].message.content), dict)


@pytest.mark.slow
def test_a_hundred_streams_at_once_each_equal_their_plain_reply(gateway):
    async def replies(client, stream):
        async def one(number):
            messages = [
                {"role": "system", "content": "Repeat."},
                {"role": "user", "content": f"Room {number}"},
            ]
            fields = {**CHAT, "messages": messages, "max_tokens": 8, "timeout": 900}
            reply = await client.chat.completions.create(**fields, stream=stream)
            if stream:
                return content_of([chunk async for chunk in reply])
            return reply.choices[0].message.content

        return await asyncio.gather(*map(one, range(100)))

    async def both_ways():
        async with gateway.client(openai.AsyncOpenAI) as client:
            return await replies(client, True), await replies(client, False)

    streamed, plain = asyncio.run(both_ways())
    assert streamed == plain and all(plain) and len(set(plain)) > 10


def test_a_transcript_as_json_and_as_text(client):
    create = client.audio.transcriptions.create
    assert create(**clip("garden")).to_dict() == {"text": GARDEN}
    options = {"language": "en", "prompt": "A story.", "temperature": 0.01}
    assert create(**clip("garden"), **options, response_format="text") == f"{GARDEN}\n"


def test_a_translation_with_the_async_client(gateway):
    async def translate():
        async with gateway.client(openai.AsyncOpenAI) as client:
            create = client.audio.translations.create
            return await create(**clip("door"), response_format="verbose_json")

    reply = asyncio.run(translate())
    assert (reply.task, reply.language) == ("translate", "en") and "close the door" in reply.text


def test_subtitles_hold_the_segments_of_verbose_json(client):
    create = client.audio.transcriptions.create
    options = {"response_format": "verbose_json", "timestamp_granularities": ["segment"]}
    verbose = create(**clip("market"), **options)
    assert verbose.language == "en" and verbose.duration == pytest.approx(19.2, abs=0.1)
    assert len(verbose.segments) > 1 and verbose.text.endswith("his family.")
    cues = [(round(s.start * 1000), round(s.end * 1000), s.text) for s in verbose.segments]
    for kind in ("srt", "vtt"):
        parsed = pysubs2.SSAFile.from_string(create(**clip("market"), response_format=kind))
        assert parsed.format == kind and [(e.start, e.end, e.text) for e in parsed] == cues


def test_silence_has_no_cues(client):
    fields = {"model": "whisper-tiny", "file": silence(), "response_format": "vtt"}
    assert client.audio.transcriptions.create(**fields) == "WEBVTT\n\n"


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"timestamp_granularities": ["segment", "word"]}, "word timestamps"),
        ({"response_format": "diarized_json"}, "diarized_json"),
        ({"stream": True}, "stream"),
        ({"include": ["logprobs"]}, "include"),
        ({"temperature": 3}, "temperature"),
        ({"language": "klingon"}, "klingon"),
        ({"prompt": "word " * 500}, "exceeds"),
        ({"file": b""}, "empty"),
        ({"file": b"These are my notes."}, "audio"),
    ],
)
def test_audio_is_refused_by_name(client, fields, named):
    error = refusal(client.audio.transcriptions.create, **{**clip("door"), **fields})
    assert named in error["message"] and "base64" not in error["message"]


def test_an_upload_needs_a_form_with_a_file(gateway):
    broken = {"data": b"x", "headers": {"Content-Type": "multipart/form-data; boundary=a"}}
    for options in ({"json": {}}, {"files": {"model": (None, "whisper-tiny")}}, broken):
        response = gateway.post("audio/transcriptions", **options)
        assert response.status_code == 400 and response.json()["error"]["message"]
