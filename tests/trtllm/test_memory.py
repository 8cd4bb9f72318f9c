"""The memory model against the figures that upstream's model classes and logs give."""

from dataclasses import replace

import pytest

from tests.support.engines import write_engine, write_whisper
from tests.support.models import LLAMA_8B, LLAMA_70B, MIXTRAL, SMOL, WHISPER_LARGE, write_config
from tritongen.hub import find_model
from tritongen.trtllm import memory
from tritongen.trtllm.engine import read_engine
from tritongen.trtllm.hf_config import as_checkpoint
from tritongen.trtllm.planned import plan_engine
from tritongen.trtllm.releases import Release
from tritongen.trtllm.support import HOST_KV_OFFLOAD, conflicts

MIB = 2**20
ALGORITHMS = (None, "FP8", "W8A16", "W4A16_AWQ", "NVFP4")


@pytest.fixture
def model(tmp_path):
    return lambda config: find_model(str(write_config(tmp_path, config)))


@pytest.mark.parametrize(
    ("config", "tp", "pp", "mebibytes"),
    [
        (LLAMA_8B, 1, 1, (15317, 8661, 8663, 5437, 6165)),
        (LLAMA_70B, 2, 1, (68289, 35649, 35656, 19839, 23409)),
        (LLAMA_70B, 4, 1, (35148, 18828, 18833, 10923, 12708)),
        (LLAMA_70B, 4, 2, (18325, 10165, 10168, 6213, 7105)),
    ],
)
def test_llamas_weights_are_upstreams(model, config, tp, pp, mebibytes):
    split = replace(as_checkpoint(model(config)), tp_size=tp, pp_size=pp)
    ours = [memory.weight_bytes(replace(split, quant_algo=algo)) / MIB for algo in ALGORITHMS]
    assert ours == pytest.approx(mebibytes, rel=0.002)


@pytest.mark.parametrize(
    ("sizes", "mebibytes"), [({}, (1215, 1856)), ({"decoder_layers": 4}, (1215, 455))]
)
def test_whispers_weights_are_upstreams(model, sizes, mebibytes):
    halves = [as_checkpoint(model(WHISPER_LARGE | sizes), half) for half in ("encoder", "decoder")]
    assert [memory.weight_bytes(h) / MIB for h in halves] == pytest.approx(mebibytes, rel=0.01)


@pytest.mark.parametrize(("config", "parameters"), [(MIXTRAL, 46.70e9), (SMOL, 134.5e6)])
def test_experts_count_and_a_tied_embedding_counts_once(model, config, parameters):
    weights = memory.weight_bytes(as_checkpoint(model(config)))
    assert weights == pytest.approx(2 * parameters, rel=0.002)


def test_published_kv_figures_are_met_to_the_block(model):
    assert memory.kv_blocks(21.89 * memory.GIB, 524288, 64) in (630, 631)
    assert memory.kv_blocks(70.484 * memory.GIB, 262144, 64) in (4059, 4060)
    per_token = [memory.kv_bytes_per_token(as_checkpoint(model(c))) for c in (LLAMA_8B, LLAMA_70B)]
    assert [128000 * each / memory.GIB for each in per_token] == [15.625, 39.0625]


def test_kv_heads_are_copied_where_there_are_fewer_than_ranks(model):
    whole = as_checkpoint(model(LLAMA_70B))
    assert {memory.kv_bytes_per_token(replace(whole, tp_size=tp)) for tp in (8, 16)} == {40960}


def test_an_engines_need_is_a_full_batch_with_its_cross_cache(tmp_path):
    llama = read_engine(write_engine(tmp_path / "llama"))
    assert memory.kv_need(llama) == 8 * 2048 * (2 * 30 * 3 * 64 * 2)
    whisper = read_engine(write_whisper(tmp_path / "whisper"))
    assert memory.kv_bytes_per_request(whisper) == (114 + 1500) * (2 * 4 * 6 * 64 * 2)
    assert memory.kv_need(replace(llama, decoder=replace(llama.decoder, head_size=None))) is None


def test_sizes_under_text_config_are_planned_from(model):
    nested = {"model_type": "llama4", "text_config": LLAMA_8B, "eos_token_id": 7}
    engine = plan_engine(model(nested), Release.parse("1.2.1"))
    assert (engine.decoder.vocab_size, memory.kv_bytes_per_request(engine)) == (128256, 2**34)
    hybrid = nested | {"text_config": LLAMA_8B | {"layer_types": ["linear_attention"]}}
    assert memory.kv_need(plan_engine(model(hybrid), Release.parse("1.2.1"))) is None


@pytest.mark.parametrize(("version", "warns"), [("1.1.0", 0), ("1.2.0rc0", 1), ("1.2.0", 0)])
def test_host_offload_is_doubted_in_the_releases_that_mixed_prompts(version, warns):
    found = conflicts([HOST_KV_OFFLOAD], Release.parse(version), None)
    assert [each.certain for each in found] == [False] * warns
