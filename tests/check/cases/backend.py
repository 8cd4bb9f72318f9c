"""Repositories that Triton takes, but that the tensorrtllm backend refuses or serves badly."""

from tests.check.repository import (
    LLM,
    MODEL_PY,
    POST,
    PRE,
    add,
    both,
    clone,
    parameter,
    remove,
    setting,
    swap,
    write_repository,
)
from tests.check.support import Case, quantised, split, write_checkpoint
from tests.support.engines import write_engine, write_whisper
from tests.support.triton import WHISPER, rendered


def repository(*edits, release=None, engine=None, write=write_engine):
    """With `engine`, the keywords of `write`, the folder is given as --engine."""

    def make(folder):
        arguments = [write_repository(folder / "models", *edits)]
        if engine is not None:
            arguments += ["--engine", write(folder / "engine", **engine)]
        return arguments + (["--trtllm", release] if release else [])

    return make


def pointing(key, write, inside=""):
    """At a folder on this machine."""
    return lambda root: setting(key, write(root.parent / "local") / inside)(root)


def python(source):
    return lambda root: (root / PRE / "1" / "model.py").write_text(source)


def values(name, expected, key, faulty, corrected, **how):
    wrong, right = (repository(setting(key, value), **how) for value in (faulty, corrected))
    return Case(name, expected, wrong, right)


def engines(name, expected, edit, faulty, corrected):
    return Case(name, expected, repository(edit, engine=faulty), repository(edit, engine=corrected))


FRACTION, CAP = "kv_cache_free_gpu_mem_fraction", "max_tokens_in_paged_kv_cache"
PAGED = {"plugins": {"use_paged_context_fmha": True}}
LONG = {"build": {"max_seq_len": 32768}, **PAGED}
NO_GUIDED_KEY = swap(LLM, parameter("tokenizer_dir", "${tokenizer_dir}"), "")
ENCODER, CROSS = setting("encoder_model_path", "/e"), setting("cross_kv_cache_fraction", "0.5")
TWO_ENGINES = clone(LLM, "second")
TWO_POSTS = swap(POST, "count: 1", "count: 2")
BLS = both(clone(POST, "bls"), setting("tensorrt_llm_model_name", "${name}", "bls"))
STREAMING_BLS = both(BLS, add("bls", "model_transaction_policy { decoupled: true }"))
OLD_SEED = add(LLM, 'input { name: "random_seed" data_type: TYPE_UINT64 dims: 1 optional: true }')
POLICY, SHARED_GPU = "batch_scheduler_policy", setting(FRACTION, "0.4")
TWO_INSTANCES, THREE_RANKS = swap(LLM, "count: 1", "count: 2"), {"model": split(tp=3)}
BEAMS, FOR_BEAMS = setting("max_beam_width", "2"), {"build": {"max_beam_width": 2}}
UNPACKED = {"plugins": {"remove_input_padding": False}}
HALF_LORA = add(LLM, 'input { name: "lora_weights" data_type: TYPE_FP16 dims: 1 optional: true }')
LORA = {
    "plugins": {"lora_plugin": "auto"},
    "build": {"lora_config": {"lora_target_modules": ["q"]}},
}
WINDOW = setting("max_attention_window_size", "512")
IN_VERSION_FOLDER = setting("gpt_model_path", f"/models/{LLM}/1")


def kept_inside(**engine):
    return repository(IN_VERSION_FOLDER, lambda root: write_engine(root / LLM / "1", **engine))


def whisper(name, expected, key, faulty, corrected):
    wrong, right = (
        repository(ENCODER, CROSS, setting(key, value), engine={}, write=write_whisper)
        for value in (faulty, corrected)
    )
    return Case(name, expected, wrong, right)


def rebuilt(**decoder_build):
    def make(folder):
        rendered(folder / "models", WHISPER, engine=write_whisper(folder / "first"))
        again = write_whisper(folder / "engine", decoder_build=decoder_build)
        return [folder / "models", "--engine", again]

    return make


def unread(folder):
    rendered(folder / "models", WHISPER, engine_path="/engines/whisper")
    return [folder / "models"]


def beside_three_ranks(gpu):
    return repository(
        setting(FRACTION, "0.8"),
        TWO_ENGINES,
        setting("gpu_device_ids", gpu, "second"),
        pointing("gpt_model_path", lambda folder: write_engine(folder, model=split(tp=3))),
    )


CASES = [
    values("no batching type", "parameter-refused", "gpt_model_type", "${type}", "V1"),
    values("no engine path", "parameter-refused", "gpt_model_path", "${engine_dir}", "/elsewhere"),
    values("a percentage", "parameter-refused", FRACTION, "90", "0.9"),
    values("no sink", "parameter-refused", "sink_token_length", "0", "${sink_token_length}"),
    values("beams", "parameter-refused", "max_beam_width", "2", "1", engine={}),
    engines("chunks", "parameter-refused", setting("enable_chunked_context", "true"), {}, PAGED),
    Case(
        "a key that 0.19 needs",
        "parameter-refused",
        repository(NO_GUIDED_KEY, release="0.19.0"),
        repository(NO_GUIDED_KEY, release="0.18.2"),
    ),
    Case(
        "the same, release unknown", "parameter-refused?", repository(NO_GUIDED_KEY), repository()
    ),
    Case(
        "Whisper without a cross cache",
        "parameter-refused",
        repository(ENCODER, engine={}, write=write_whisper),
        repository(ENCODER, CROSS, engine={}, write=write_whisper),
    ),
    Case(
        "an engine that only static batching can run",
        "parameter-refused",
        repository(engine={"plugins": {"remove_input_padding": False}}),
        repository(
            setting("gpt_model_type", "V1"), engine={"plugins": {"remove_input_padding": False}}
        ),
    ),
    Case(
        "a misspelt key",
        "parameter-ignored?",
        repository(setting("kv_cache_free_gpu_memory_fraction", "0.5")),
        repository(setting(FRACTION, "0.5")),
    ),
    values("too new", "parameter-ignored?", "multi_block_mode", "true", "${x}", release="0.14.0"),
    values("a unit", "parameter-misread?", "kv_cache_host_memory_bytes", "8GB", "8000000000"),
    values("no boolean", "parameter-misread?", "enable_chunked_context", "yes", "False"),
    engines(
        "reuse", "kv-cache-reuse-unavailable?", setting("enable_kv_cache_reuse", "1"), {}, PAGED
    ),
    values("less than a sequence", "kv-cache-too-small?", CAP, "2000", "16384", engine={}),
    values("the guide's cap", "kv-cache-too-small?", CAP, "2560", "${cap}", engine={}),
    values("long", "prompt-limit?", "enable_chunked_context", "false", "true", engine=LONG),
    values("echo", "prompt-echo?", "exclude_input_in_output", "${exclude}", "false"),
    Case(
        "the path of a checkpoint",
        "engine-path",
        repository(pointing("gpt_model_path", write_checkpoint)),
        repository(pointing("gpt_model_path", write_engine)),
    ),
    Case(
        "a decoder without its encoder",
        "engine-path",
        repository(CROSS, pointing("gpt_model_path", write_whisper, "decoder")),
        repository(
            CROSS,
            pointing("gpt_model_path", write_whisper, "decoder"),
            pointing("encoder_model_path", write_whisper, "encoder"),
        ),
    ),
    Case(
        "an engine in the version folder is checked too",
        "w4a8-awq-fp8-kv-cache?",
        kept_inside(model=quantised("W4A8_AWQ", "FP8")),
        kept_inside(),
    ),
    Case(
        "bytes of another width",
        "backend-tensor",
        repository(swap(LLM, '"end_id" data_type: TYPE_INT32', '"end_id" data_type: TYPE_INT64')),
        repository(swap(LLM, '"end_id" data_type: TYPE_INT32', '"end_id" data_type: TYPE_UINT32')),
    ),
    Case(
        "a renamed input",
        "backend-tensor?",
        repository(OLD_SEED, release="0.20.0"),
        repository(OLD_SEED, release="0.19.0"),
    ),
    Case(
        "two engines at the default fraction",
        "kv-cache-overcommitted?",
        repository(TWO_ENGINES),
        repository(setting(FRACTION, "0.45"), TWO_ENGINES),
    ),
    Case(
        "two instances on one GPU",
        "kv-cache-overcommitted?",
        repository(swap(LLM, "count: 1", "count: 2"), setting("gpu_device_ids", "0,1;1,2")),
        repository(swap(LLM, "count: 1", "count: 2"), setting("gpu_device_ids", "0,1;2,3")),
    ),
    Case(
        "an engine of three ranks, and another on its second GPU",
        "kv-cache-overcommitted?",
        beside_three_ranks("1"),
        beside_three_ranks("3"),
    ),
    Case(
        "Whisper beside another engine",
        "server-conflict",
        repository(SHARED_GPU, TWO_ENGINES, ENCODER, CROSS),
        repository(SHARED_GPU, ENCODER, CROSS),
    ),
    Case(
        "an encoder-decoder in two instances",
        "server-conflict",
        repository(SHARED_GPU, TWO_INSTANCES, ENCODER, CROSS),
        repository(SHARED_GPU, TWO_INSTANCES),
    ),
    Case(
        "an engine beside a PyTorch model",
        "server-conflict",
        repository(python("from tensorrt_llm import LLM, SamplingParams\n" + MODEL_PY)),
        repository(python("from tensorrt_llm import SamplingParams  # No LLM.\n" + MODEL_PY)),
    ),
    whisper("eviction", "max-utilization", POLICY, "max_utilization", "guaranteed_no_evict"),
    whisper("less than a clip", "kv-cache-too-small", CAP, "1499", "3000"),
    whisper("less than a clip's share", "kv-cache-too-small?", CAP, "2999", "3000"),
    Case(
        "less than a window",
        "kv-cache-too-small?",
        *(repository(WINDOW, setting(CAP, cap), engine={}) for cap in ("511", "4096")),
    ),
    Case(
        "a decoder that was built again for shorter prompts",
        "rendered-for-larger-engine",
        rebuilt(max_input_len=4),
        rebuilt(),
    ),
    Case("or shorter replies", "rendered-for-larger-engine?", rebuilt(max_seq_len=50), rebuilt()),
    Case("a Whisper engine unread", "rendered-for-larger-engine?", unread, rebuilt()),
    engines(
        "eviction of long streams",
        "max-utilization?",
        setting(POLICY, "max_utilization"),
        {"build": {"max_num_tokens": 1500}},
        {},
    ),
    Case(
        "a window with beams",
        "parameter-refused",
        repository(BEAMS, setting("max_attention_window_size", "2047"), engine=FOR_BEAMS),
        repository(BEAMS, setting("max_attention_window_size", "2048"), engine=FOR_BEAMS),
    ),
    engines(
        "streamed beams",
        "beams-with-streaming?",
        BEAMS,
        FOR_BEAMS | {"version": "0.12.0"},
        FOR_BEAMS | {"version": "0.13.0"},
    ),
    engines("batch", "batch-size-above-engine?", both(), {"build": {"max_batch_size": 7}}, {}),
    engines("every GPU", "engine-instances?", swap(LLM, "KIND_CPU", "KIND_GPU"), THREE_RANKS, {}),
    engines("no group", "engine-instances?", swap(LLM, "instance_group", "#"), THREE_RANKS, {}),
    engines("copies", "engine-instances?", both(SHARED_GPU, TWO_INSTANCES), THREE_RANKS, {}),
    Case(
        "an engine that no model gives to the backend",
        "parameter-refused",
        repository(engine=UNPACKED),
        repository(remove(LLM), remove("ensemble"), engine=UNPACKED),
    ),
    values(
        "offload", "host-kv-offload?", "kv_cache_host_memory_bytes", "9", "0", release="1.2.0rc0"
    ),
    values(
        "no tokenizer info",
        "guided-decoding-file?",
        "xgrammar_tokenizer_info_path",
        f"{LLM}/1/info.json",
        f"{LLM}/config.pbtxt",
    ),
    engines(
        "half LoRA", "backend-tensor?", HALF_LORA, {"model": {"dtype": "bfloat16"}} | LORA, LORA
    ),
    values("no beams", "parameter-misfit?", "decoding_mode", "beam_search", "top_p", engine={}),
    Case(
        "a private config",
        "repository-private?",
        repository(lambda root: (root / LLM / "config.pbtxt").chmod(0o600)),
        repository(lambda root: (root / LLM / "config.pbtxt").chmod(0o604)),
    ),
    Case(
        "two postprocessors",
        "stream-ordering",
        repository(TWO_POSTS),
        repository(TWO_POSTS, add(POST, "dynamic_batching { preserve_ordering: true }")),
    ),
    Case(
        "two postprocessors are fine without streaming",
        "stream-ordering",
        repository(add(POST, "instance_group { kind: KIND_CPU }")),
        repository(TWO_POSTS, swap(LLM, "decoupled: true", "")),
    ),
    Case("a BLS that cannot stream", "bls-mismatch?", repository(BLS), repository(STREAMING_BLS)),
    Case(
        "no tokenizer",
        "tokenizer-dir",
        repository(setting("tokenizer_dir", "${tokenizer_dir}", PRE)),
        repository(setting("tokenizer_dir", "meta-llama/Llama-3.1-8B", PRE)),
    ),
    Case(
        "a model that has to complete its own config",
        "stray-folder?",
        repository(
            remove(f"{PRE}/config.pbtxt"), python("auto_complete_config = TritonPythonModel")
        ),
        repository(),
    ),
    Case(
        "a model.py that is cut off",
        "model-file-invalid?",
        repository(python("class TritonPythonModel(")),
        repository(python("from .shared import *")),
    ),
    Case(
        "a model.py without its class",
        "model-file-invalid?",
        repository(python("class Model: pass")),
        repository(python("from .shared import TritonPythonModel")),
    ),
]
