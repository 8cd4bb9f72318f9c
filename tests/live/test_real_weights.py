"""Real models through the whole repository on real Triton, held against `transformers` itself."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import transformers

from tests.support.engines import write_encoder_decoder, write_engine
from tests.support.triton import LLAMA, T5, WHISPER, generate, joined, rendered, serving, stream
from tritongen.smoke import clips

both = pytest.mark.parametrize("model", ["ensemble", "tensorrt_llm_bls"])


@pytest.fixture(scope="module")
def bart(tmp_path_factory):
    """A tiny BART with random weights, whose start token is not its padding token."""
    from tests.support.tokenizers import BOS, EOS, UNK, VOCAB_SIZE, byte_level

    folder = tmp_path_factory.mktemp("bart") / "modèle"
    ids = {
        "bos_token_id": BOS,
        "eos_token_id": EOS,
        "pad_token_id": UNK,
        "decoder_start_token_id": EOS,
    }
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "init_std": 0.5}
    config = transformers.BartConfig(vocab_size=VOCAB_SIZE, **ids, **sizes)
    torch.manual_seed(0)
    model = transformers.BartForConditionalGeneration(config)
    model.generation_config = transformers.GenerationConfig(**ids, forced_bos_token_id=BOS)
    model.save_pretrained(folder)
    byte_level().save(str(folder / "tokenizer.json"))
    return folder


@pytest.fixture(scope="module")
def server(tmp_path_factory, bart):
    root = tmp_path_factory.mktemp("real")
    repository = root / "repository"
    # Without an engine the repository is for rehearsals only, and so may hold all three.
    rendered(repository, bart, name="bart", streaming=False)
    rendered(repository, LLAMA, engine=write_engine(root / "llama", build={"max_beam_width": 3}))
    rendered(repository, T5, engine=write_encoder_decoder(root / "t5"), name="t5")
    with serving(repository, backend=None) as server:
        yield server


@pytest.fixture(scope="module")
def on_pytorch(tmp_path_factory, bart):
    repository, options = tmp_path_factory.mktemp("torch"), {"runtime": "pytorch", "trtllm": "1.3"}
    rendered(repository, WHISPER, **options)
    rendered(repository, bart, name="bart", streaming=False, **options)
    with serving(repository, backend=None) as server:
        yield server


def reference(loader, name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = loader.from_pretrained(name, dtype=torch.float32)

    def complete(prompt, max_tokens, **options):
        ids = tokenizer(prompt, return_tensors="pt").input_ids
        output = model.generate(ids, max_new_tokens=max_tokens, do_sample=False, **options)[0]
        new = output[1:] if model.config.is_encoder_decoder else output[ids.shape[1] :]
        return ids[0].tolist(), new.tolist(), tokenizer.decode(new, skip_special_tokens=True)

    return complete


@pytest.fixture(scope="module")
def llama():
    return reference(transformers.AutoModelForCausalLM, LLAMA)


@pytest.mark.parametrize(
    "prompt",
    [
        "The capital of France is",
        "你好，世界 🙂 means",  # noqa: RUF001
        "<|im_start|>user\nWhat is 2+2? Answer briefly.<|im_end|>\n<|im_start|>assistant\n",
    ],
)
def test_greedy_output_equals_transformers_token_for_token(server, llama, prompt):
    ids, tokens, text = llama(prompt, 14)
    fields = {"text_input": prompt, "max_tokens": 14}
    assert generate(server, "ensemble", **fields)["text_output"] == text
    assert joined(stream(server, "tensorrt_llm_bls", **fields)) == text
    raw = {"input_ids": ids, "input_lengths": len(ids), "request_output_len": len(tokens)}
    assert generate(server, "tensorrt_llm", **raw)["output_ids"] == tokens


def test_replies_that_share_a_batch_equal_transformers_alone(server, llama):
    prompts = ["Once upon a time", "1, 2, 3,", "Once upon a time there was a fox who " * 3]

    def ask(prompt):
        return generate(server, "ensemble", text_input=prompt, max_tokens=6)["text_output"]

    with ThreadPoolExecutor() as pool:
        assert [*pool.map(ask, prompts * 2)] == [llama(prompt, 6)[-1] for prompt in prompts] * 2


@both
def test_a_json_schema_holds_on_real_weights(server, model):
    city = {"enum": ["Paris", "Rome"]}
    schema = {"properties": {"city": city}, "required": ["city"], "additionalProperties": False}
    answer = generate(
        server,
        model,
        text_input="The capital of France, as JSON: ",
        max_tokens=30,
        guided_decoding_guide_type="json_schema",
        guided_decoding_guide=json.dumps({"type": "object", **schema}),
    )
    assert json.loads(answer["text_output"]) == {"city": "Paris"}


def test_the_best_beam_equals_transformers(server, llama):
    prompt = "Once upon a time"
    *_, text = llama(prompt, 8, num_beams=3, length_penalty=0.0, early_stopping=True)
    answer = generate(server, "ensemble", text_input=prompt, max_tokens=8, beam_width=3)
    assert answer["text_output"][0] == text
    assert len(set(answer["text_output"])) == 3


def test_t5_equals_transformers_and_continues_a_decoder_prompt(server):
    prompt = "translate English to German: The house is wonderful."
    *_, text = reference(transformers.AutoModelForSeq2SeqLM, T5)(prompt, 20)
    fields = {"text_input": prompt, "max_tokens": 20}
    assert text == "Das Haus ist wunderbar."
    assert generate(server, "tensorrt_llm_bls_t5", **fields)["text_output"] == text
    assert joined(stream(server, "tensorrt_llm_bls_t5", **fields)) == text
    assert generate(server, "ensemble_t5", **fields)["text_output"] == text
    assert joined(stream(server, "ensemble_t5", **fields)) == text
    rest = generate(server, "tensorrt_llm_bls_t5", **fields, decoder_text_input="Das Haus")
    assert rest["text_output"] == " ist wunderbar."


@both
@pytest.mark.parametrize("runtime", ["server", pytest.param("on_pytorch", marks=pytest.mark.slow)])
def test_bart_starts_from_its_own_start_tokens(request, bart, model, runtime):
    from tokenizers import Tokenizer

    server = request.getfixturevalue(runtime)
    tokenizer = Tokenizer.from_file(str(bart / "tokenizer.json"))
    weights = transformers.AutoModelForSeq2SeqLM.from_pretrained(bart)
    output = weights.generate(torch.tensor([tokenizer.encode("Hello big").ids]), max_new_tokens=9)
    answer = generate(server, f"{model}_bart", text_input="Hello big", max_tokens=8)
    assert answer["text_output"] == tokenizer.decode(output[0].tolist()) != ""


@pytest.mark.slow
@pytest.mark.parametrize("model", ["ensemble", "whisper_bls"])
def test_whisper_transcribes_on_the_pytorch_runtime(on_pytorch, model):
    audio = base64.b64encode(Path(clips.__file__).with_name("garden.flac").read_bytes()).decode()
    assert "play in the garden" in generate(on_pytorch, model, audio=audio)["text_output"]
