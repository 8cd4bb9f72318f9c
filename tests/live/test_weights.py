"""The rehearsal's networks against `transformers.generate`, on CUDA where there is one."""

import numpy as np
import pytest
import torch
import transformers

from tritongen.rehearsal.decoding import sample, search
from tritongen.rehearsal.weights import Weights
from tritongen.runtime.engine.producer import Job

SMALL = {"vocab_size": 99, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
LAYERS = {"encoder_layers": 1, "decoder_layers": 2, "d_model": 48, "init_std": 0.5}
MODELS = {
    "llama": lambda: transformers.LlamaForCausalLM(
        transformers.LlamaConfig(
            **SMALL,
            hidden_size=64,
            intermediate_size=64,
            num_hidden_layers=2,
            initializer_range=0.5,
        )
    ),
    "bart": lambda: transformers.BartForConditionalGeneration(
        transformers.BartConfig(**SMALL, **LAYERS)
    ),
    "whisper": lambda: transformers.WhisperForConditionalGeneration(
        transformers.WhisperConfig(**SMALL, **LAYERS, decoder_start_token_id=1)
    ),
}


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("kind", MODELS)
def test_tiny_random_models_give_the_tokens_of_transformers(tmp_path, kind, beams):
    torch.manual_seed(0)
    MODELS[kind]().save_pretrained(tmp_path)
    weights = Weights(str(tmp_path))
    model, prompt = weights.model, [1, 7, 8]
    assert model.device.type == ("cuda" if torch.cuda.is_available() else "cpu")

    features = np.random.default_rng(0).normal(size=(3000, 80)).astype(np.float32)
    source = {"llama": None, "bart": np.array([5, 6, 7, 2]), "whisper": features}[kind]
    job = Job(prompt, 8, encoder_input=source, beam_width=beams)
    context = weights.context(job)
    *_, last = search(job, context) if beams > 1 else sample(job, context, 0, normalize=False)

    ids = torch.tensor([prompt], device=model.device)
    inputs = {"inputs": ids}
    if source is not None:
        inputs = {
            "inputs": torch.tensor(source.T[None], device=model.device),
            "decoder_input_ids": ids,
        }
    model.generation_config = transformers.GenerationConfig(
        decoder_start_token_id=1, pad_token_id=0
    )
    # The mixin's own method: Whisper's adds rules about timestamps.
    expected = transformers.GenerationMixin.generate(
        model, **inputs, max_new_tokens=8, num_beams=beams
    )
    assert last.beams[0].tokens == expected[0, len(prompt) :].tolist()
