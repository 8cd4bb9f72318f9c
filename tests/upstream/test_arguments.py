"""What `render` writes, as the real `TorchLlmArgs` reads it."""

import peft
import pytest
import transformers

from tests.support.double.jobs import Submitted


def test_the_defaults(load):
    llm = load()
    assert llm.args.max_batch_size == llm.contract.max_batch_size
    assert llm.args.max_seq_len == llm.contract.max_seq_len
    assert (llm.args.sampler_type, llm.args.guided_decoding_backend) == (
        "TRTLLMSampler",
        "xgrammar",
    )
    assert llm.producer._llm.tokenizer.eos_token_id == 2


def test_ranks_with_a_quantised_cache_and_chunks(load):
    values = {
        "tensor_parallel_size": "3",
        "pipeline_parallel_size": "2",
        "kv_cache_config.dtype": "fp8",
        "enable_chunked_prefill": "true",
    }
    args = load(values).args
    assert (args.parallel_config.world_size, args.kv_cache_config.dtype) == (6, "fp8")
    assert args.enable_chunked_prefill


def test_beams_have_no_guides_and_load_no_tokenizer(load):
    args = load({"max_beam_width": "2"}).args
    assert args.max_beam_width == 2
    assert args.guided_decoding_backend is None
    assert args.skip_tokenizer_init


def test_adapters(load, model, tmp_path):
    adapters = {"sql": tmp_path / "sql", "chat": tmp_path / "chat"}
    for folder, rank, module in zip(adapters.values(), (4, 16), ("q_proj", "up_proj"), strict=True):
        config = transformers.AutoConfig.from_pretrained(model)
        base = transformers.AutoModelForCausalLM.from_config(config)
        lora = peft.LoraConfig(r=rank, target_modules=[module])
        peft.get_peft_model(base, lora).save_pretrained(folder)
    llm = load(adapters=adapters)
    lora = llm.args.lora_config
    assert (lora.max_lora_rank, lora.lora_dir) == (16, [])
    assert {"attn_q", "mlp_gate"} <= {*lora.lora_target_modules}

    sent = {}
    for name in ("sql", "chat", ""):
        Submitted(llm.producer, adapter=name)
        sent[name] = llm.worker.receive().lora_request
    assert sent[""] is None
    assert sent["sql"].adapter_id != sent["chat"].adapter_id
    assert sent["chat"].path == str(adapters["chat"])


@pytest.mark.parametrize(
    ("kind", "fields", "one_model"),
    [
        ("NGram", {"max_draft_len": 3, "max_matching_ngram_size": 2}, False),
        ("DraftTarget", {"max_draft_len": 3, "speculative_model_dir": None}, False),
        ("Eagle3", {"max_draft_len": 3, "speculative_model_dir": None}, True),
        ("MTP", {"num_nextn_predict_layers": 3}, True),
    ],
)
def test_each_kind_of_speculation(load, model, kind, fields, one_model):
    fields = {"decoding_type": kind, **fields}
    llm = load({f"speculative_config.{key}": str(value or model) for key, value in fields.items()})
    config = llm.args.speculative_config
    assert (type(config).__name__, config.max_draft_len) == (f"{kind}DecodingConfig", 3)
    assert llm.args.sampler_type == "auto"
    assert {"bad_words_list", "repetition_penalty", "seed"} <= {*llm.contract.refused}
    assert bool(llm.contract.greedy_only) == one_model
    assert ("return_log_probs" in llm.contract.refused) == one_model
