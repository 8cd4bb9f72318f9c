"""What `render` writes for guided decoding and for prompt tables."""

import json

import pytest

from tests.support.engines import write_engine
from tests.support.tokenizers import EOS, EOT, KINDS, SMALL_VOCABULARY, write_model
from tests.support.triton import rendered
from tritongen.triton import pbtxt


def render(tmp_path, version="0.19.0", build=None, **options):
    engine = write_engine(tmp_path / "engine", version, SMALL_VOCABULARY, build)
    return rendered(tmp_path / "r", write_model(tmp_path / "model"), engine=engine, **options)


def config(repository, model):
    return pbtxt.parse((repository / model / "config.pbtxt").read_text())


def parameter(repository, model, key):
    return config(repository, model).parameters[key].string_value


def test_the_backend_finds_the_tokenizer_info_from_the_repository(tmp_path):
    repository = render(tmp_path, name="a")
    assert parameter(repository, "tensorrt_llm_a", "guided_decoding_backend") == "xgrammar"
    assert parameter(repository, "tensorrt_llm_bls_a", "guided_decoding") == "true"
    path = parameter(repository, "tensorrt_llm_a", "xgrammar_tokenizer_info_path")
    info = json.loads((repository / path).read_bytes())
    assert {name: n for n, name in enumerate(info["encoded_vocab"])} == KINDS[
        "byte_level"
    ]().get_vocab()
    assert json.loads(info["tokenizer_str"])["decoder"]["type"] == "ByteLevel"
    assert info["stop_token_ids"] == [EOS, EOT]


@pytest.mark.parametrize(
    "options",
    [
        {"version": "0.18.2"},
        {"settings": {"guided_decoding_backend": ""}},
        {"build": {"speculative_decoding_mode": 4, "max_draft_len": 3}},
    ],
    ids=["old release", "turned off", "speculative"],
)
def test_a_deployment_that_cannot_enforce_a_guide_says_so(tmp_path, options):
    repository = render(tmp_path, **options)
    assert parameter(repository, "tensorrt_llm_bls", "guided_decoding") == "false"
    assert not list(repository.rglob("xgrammar*"))


@pytest.mark.parametrize("size", [0, 16])
def test_only_an_engine_with_a_prompt_table_is_sent_its_extra_ids(tmp_path, size):
    repository = render(tmp_path, build={"max_prompt_embedding_table_size": size})
    engine_step = config(repository, "ensemble").ensemble_scheduling.step[1]
    assert ("prompt_table_extra_ids" in engine_step.input_map) == bool(size)
