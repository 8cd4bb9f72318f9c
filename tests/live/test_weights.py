"""The rehearsal's networks against `transformers.generate`, on CUDA where there is one."""

from dataclasses import replace

import numpy as np
import peft
import pytest
import torch
import transformers

from tritongen.rehearsal.batching import PackedNetwork, can_pack
from tritongen.rehearsal.decoding import BeamSearch, Sampling
from tritongen.rehearsal.network import Feed
from tritongen.rehearsal.weights import Weights
from tritongen.runtime.engine.producer import Job

SMALL = {"vocab_size": 99, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
LAYERS = {"encoder_layers": 1, "decoder_layers": 2, "d_model": 48, "init_std": 0.5}
DECODER = {
    **SMALL,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.5,
}
CONFIGS = {
    "llama": DECODER,
    "mistral": {**DECODER, "sliding_window": 6},
    "qwen2": {**DECODER, "use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1},
    "qwen3": {**DECODER, "head_dim": 8},
    "whisper": {**SMALL, **LAYERS, "decoder_start_token_id": 1, "max_source_positions": 50},
    "bart": {**SMALL, **LAYERS},
}
LOADERS = {
    "whisper": transformers.AutoModelForSpeechSeq2Seq,
    "bart": transformers.AutoModelForSeq2SeqLM,
}


def random_weights(folder, kind, **changes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **CONFIGS[kind] | changes)
    LOADERS.get(kind, transformers.AutoModelForCausalLM).from_config(config).save_pretrained(folder)
    return Weights(str(folder))


def jobs_for(kind, beams):
    """Short and long prompts, two of which begin alike, and one that outgrows its first cache."""
    random = np.random.default_rng(0)
    long = random.integers(3, 99, 120).tolist()
    prompts = [[1, 7, 8], long, [1], [*long[:100], 5, 6, 7], long]
    clips = random.normal(size=(2, 100, 80)).astype(np.float32)
    sources = {"bart": [np.array([5, 6, 7, 2])] * 2, "whisper": clips}.get(kind, [None] * 2)
    return [
        Job(prompt, 8 if index else 70, encoder_input=sources[index % 2], beam_width=beams)
        for index, prompt in enumerate(prompts)
    ]


def generated_by_transformers(model, job):
    ids = torch.tensor([job.prompt], device=model.device)
    inputs = {"inputs": ids}
    if job.encoder_input is not None:
        source = torch.tensor(job.encoder_input.T[None], device=model.device)
        inputs = {"inputs": source, "decoder_input_ids": ids}
    model.generation_config = transformers.GenerationConfig(
        decoder_start_token_id=job.prompt[0], pad_token_id=0
    )
    # The mixin's own method: Whisper's adds rules about timestamps.
    output = transformers.GenerationMixin.generate(
        model, **inputs, max_new_tokens=job.max_tokens, num_beams=job.beam_width
    )
    return output[0, len(job.prompt) :].tolist()


def generated_in_flight(network, jobs, run):
    """A job joins the batch at each iteration."""
    waiting, active, results = list(enumerate(jobs)), {}, {}
    while waiting or active:
        if waiting:
            index, job = waiting.pop(0)
            kind = BeamSearch if job.beam_width > 1 else Sampling
            active[index] = kind(job, network.context(job))
        outputs = run([decoding.feed for decoding in active.values()])
        for (index, decoding), logits in zip([*active.items()], outputs, strict=True):
            if (progress := decoding.advance(logits)).done:
                results[index] = progress.beams[0].tokens
                del active[index]
    return [results[index] for index in range(len(jobs))]


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("kind", CONFIGS)
def test_tiny_random_models_give_the_tokens_of_transformers(tmp_path, kind, beams):
    weights, jobs = random_weights(tmp_path, kind), jobs_for(kind, beams)
    assert weights.model.device.type == ("cuda" if torch.cuda.is_available() else "cpu")
    expected = [generated_by_transformers(weights.model, job) for job in jobs]

    alone = generated_in_flight(weights, jobs[1:3], lambda feeds: [*map(Feed.run_alone, feeds)])
    assert alone == expected[1:3]
    assert can_pack(weights.model) == (kind != "bart")
    if kind != "bart":
        network = PackedNetwork(weights)
        assert generated_in_flight(network, jobs, network.run_together) == expected


def test_a_known_prompt_is_not_computed_again_unless_its_logits_are_wanted(tmp_path):
    weights = random_weights(tmp_path, "llama")
    network, counts = PackedNetwork(weights), []
    weights.model.get_input_embeddings().register_forward_hook(
        lambda _, ids, out: counts.append(out.shape[1])
    )
    prompt = list(range(3, 43))
    first, again, every = (
        network.context(Job(prompt, 1, wants_context_logits=wanted)).prefill()
        for wanted in (False, False, True)
    )
    assert counts == [40, 1, 40]
    assert every.shape == (40, 99)
    np.testing.assert_allclose(again, first, atol=1e-3)
    np.testing.assert_allclose(every[-1:], first, atol=1e-3)


def test_a_rope_that_depends_on_the_longest_sequence_is_not_packed(tmp_path):
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 10000.0}
    assert not can_pack(random_weights(tmp_path, "llama", rope_parameters=rope).model)


def write_adapter(folder, base, seed, **options):
    """A random LoRA adapter that is strong enough to change the answers."""
    torch.manual_seed(seed)
    config = peft.LoraConfig(init_lora_weights=False, lora_alpha=64, **options)
    model = transformers.AutoModelForCausalLM.from_pretrained(base)
    peft.get_peft_model(model, config).save_pretrained(folder)
    return str(folder)


def generated_by_peft(base, adapter, job):
    model = Weights(str(base)).model
    if adapter:
        model = peft.PeftModel.from_pretrained(model, adapter).merge_and_unload()
    return generated_by_transformers(model, job)


@pytest.mark.parametrize("packed", [False, True])
def test_adapters_in_one_batch_give_the_tokens_of_peft_and_share_no_cache(tmp_path, packed):
    base = tmp_path / "base"
    random_weights(base, "llama")
    adapters = {
        "v1.5": write_adapter(tmp_path / "a", base, 1, r=4, target_modules=["k_proj", "v_proj"]),
        "all": write_adapter(tmp_path / "b", base, 2, target_modules="all-linear", use_rslora=True),
    }
    job = Job(list(range(3, 43)), 8)
    expected = {name: generated_by_peft(base, adapters.get(name), job) for name in ["", *adapters]}
    assert len(set(map(tuple, expected.values()))) == 3

    network = Weights(str(base), adapters=adapters)
    network = PackedNetwork(network) if packed else network
    run = network.run_together if packed else lambda feeds: [*map(Feed.run_alone, feeds)]
    names = ["v1.5", "", "all", "", "v1.5", "all"]
    generated = generated_in_flight(network, [replace(job, adapter=name) for name in names], run)
    assert generated == [expected[name] for name in names]
