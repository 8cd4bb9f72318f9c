"""What `--runtime pytorch` derives for guides, beams and encoder-decoders."""

import pytest

from tests.support.engines import write_encoder_decoder, write_whisper
from tests.support.tokenizers import BOS, EOS, write_model
from tests.support.triton import T5, WHISPER

PYTORCH = ("--runtime", "pytorch")
NEW = (*PYTORCH, "--trtllm", "1.3.0rc25")
GUIDES = {"guided_decoding_guide", "guided_decoding_guide_type"}


def engine_settings(shop):
    return shop.settings("LLM", "tensorrt_llm"), shop.settings("Contract", "tensorrt_llm")


def encoder_decoder(shop, kind="bart"):
    config = {"model_type": kind, "is_encoder_decoder": True, "decoder_start_token_id": EOS}
    config["architectures"] = [f"{kind.title()}ForConditionalGeneration"]
    return write_model(shop.root / kind, config=config, generation={"forced_bos_token_id": BOS})


@pytest.mark.parametrize(
    ("flags", "backend"),
    [
        ((), "xgrammar"),
        (("--set", "guided_decoding_backend=llguidance"), "llguidance"),
        (("--set", "guided_decoding_backend="), None),
        (("--set", "max_beam_width=2"), None),
    ],
)
def test_guides_are_refused_exactly_where_no_backend_is_set(shop, flags, backend):
    shop.render(*PYTORCH, *flags)
    arguments, contract = engine_settings(shop)
    assert arguments.get("guided_decoding_backend") == backend
    assert GUIDES & contract["refused"].keys() == (set() if backend else GUIDES)


@pytest.mark.parametrize("width", [1, 2])
def test_log_probs_are_refused_with_beams(shop, width):
    shop.render(*PYTORCH, "--set", f"max_beam_width={width}")
    assert ("return_log_probs" in engine_settings(shop)[1]["refused"]) == (width > 1)


@pytest.mark.parametrize(
    ("setting", "says"),
    [
        ("speculative_config.decoding_type=Medusa", "use one of NGram"),
        ("sink_token_length=4", "never honoured"),
        ("kv_cache_config.sink_token_length=4", "never honoured"),
        ("cross_kv_cache_fraction=0.5", "encoder-decoder models only"),
    ],
)
def test_settings_that_cannot_work_are_refused(shop, setting, says):
    assert says in shop.render(*NEW, "--set", setting, status=1)


@pytest.mark.parametrize(("cap", "status"), [(1499, 1), (3000, 0)])
def test_whispers_cache_must_hold_a_clip(shop, cap, status):
    shop.model = WHISPER
    printed = shop.render(*NEW, "--set", f"max_tokens_in_paged_kv_cache={cap}", status=status)
    assert ("the encoder's output takes 1500" in printed) == bool(status)


@pytest.mark.parametrize("from_engine", [False, True])
def test_whisper_takes_a_waveform_and_keeps_its_own_position_tables(shop, from_engine):
    shop.model = WHISPER
    engine = ("--engine", write_whisper(shop.root / "engine")) if from_engine else ()
    shop.render(*NEW, *engine, "--set", "cross_kv_cache_fraction=0.7")
    arguments, contract = engine_settings(shop)
    assert arguments["kv_cache_config"]["cross_kv_cache_fraction"] == 0.7
    assert arguments["enable_chunked_prefill"] is False
    assert arguments["max_batch_size"] == contract["max_batch_size"] == (8 if from_engine else 64)
    assert arguments["max_num_tokens"] >= arguments["max_input_len"] == 1500
    assert not {"max_seq_len", "guided_decoding_backend"} & arguments.keys()
    assert (contract["max_seq_len"], contract["decoder_prompt"]) == (448, [50258])
    names = contract["control_tokens"]
    assert (names[0], names[1], names[-1]) == ("<|startoftranscript|>", "<|en|>", "<|30.00|>")
    inputs = {tensor.name for tensor in shop.config("tensorrt_llm").input}
    assert "encoder_input_waveform" in inputs
    assert "encoder_input_features" not in inputs


def test_the_sequence_length_of_t5_covers_its_encoder(shop):
    shop.model = T5
    shop.render(*NEW, "--engine", write_encoder_decoder(shop.root / "engine"))
    arguments, contract = engine_settings(shop)
    assert (arguments["max_input_len"], arguments["max_seq_len"]) == (512, 512)
    assert (contract["longest_encoder_input"], contract["longest_prompt"]) == (512, 1)


@pytest.mark.parametrize(("kind", "prompt"), [("bart", [EOS, BOS]), ("t5", [EOS])])
def test_the_entry_models_send_the_decoder_prompt_that_llm_would_use(shop, kind, prompt):
    shop.model = encoder_decoder(shop, kind)
    shop.render(*NEW)
    assert engine_settings(shop)[1]["decoder_prompt"] == prompt
    assert shop.settings()["decoder_start_ids"] == prompt


@pytest.mark.parametrize(
    ("model", "flags", "says"),
    [
        (WHISPER, ("--trtllm", "1.2.1"), "[architecture-unsupported]"),
        (T5, ("--trtllm", "1.3.0rc3"), "needs --trtllm 1.3.0rc19"),
        (T5, ("--trtllm", "0.19"), "needs TensorRT-LLM 1.2"),
        (T5, ("--set", "pipeline_parallel_size=2"), "needs pipeline_parallel_size=1"),
        (T5, ("--set", "enable_chunked_context=true"), "needs enable_chunked_prefill=False"),
        (T5, ("--set", "tensor_parallel_size=3"), "8 attention heads"),
        (WHISPER, ("--set", "max_seq_len=448"), "at least 1500"),
        (WHISPER, ("--set", "max_input_len=1024"), "max_input_len to at least 1500"),
        (None, ("--trtllm", "1.2.1"), "PegasusForConditionalGeneration"),
    ],
)
def test_encoder_decoders_that_llm_would_not_run_are_refused(shop, model, flags, says):
    shop.model = model or encoder_decoder(shop, "pegasus")
    assert says in shop.render(*NEW, *flags, status=1)
