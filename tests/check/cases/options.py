"""Arguments of `LLM()` at rest, adapters, and rendered PyTorch models."""

import json

import numpy as np
import yaml
from safetensors.numpy import save_file

from tests.check.support import Case, quantised
from tests.support.engines import write_engine
from tests.support.tokenizers import SMALL_VOCABULARY, write_model
from tests.support.triton import rendered

SIZES = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
}
LLMAPI = "from tensorrt_llm import LLM\n\nclass TritonPythonModel: ...\n"


def write_adapter(folder, rank=4, modules=None, layers=2, tensors=None, **config):
    """`modules` gives each one's input and output width."""
    weights = dict(tensors or {})
    for module, (reads, gives) in (modules or {"q_proj": (64, 64), "v_proj": (64, 16)}).items():
        for layer in range(layers):
            stem = f"base_model.model.model.layers.{layer}.self_attn.{module}"
            weights[f"{stem}.lora_A.weight"] = np.zeros((rank, reads), np.float16)
            weights[f"{stem}.lora_B.weight"] = np.zeros((gives, rank), np.float16)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": 8, **config}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return folder


def options_file(text, release="1.2.1", model=None):
    def make(folder):
        path = folder / "options.yaml"
        weights = f"model: {write_model(folder / 'hf', config=model)}\n" if model else ""
        path.write_text(weights + yaml.safe_dump(yaml.safe_load(text)))
        return [path, "--trtllm", release]

    return make


def options(name, expected, faulty, corrected, **how):
    return Case(name, expected, options_file(faulty, **how), options_file(corrected, **how))


def llmapi(text):
    def make(folder):
        version = folder / "repository/llm/1"
        version.mkdir(parents=True)
        (version.parent / "config.pbtxt").write_text('backend: "python"')
        (version / "model.py").write_text(LLMAPI)
        (version / "model.yaml").write_text(f"{text}\ntriton_config: {{decoupled: true}}")
        return [folder / "repository", "--trtllm", "1.2.1"]

    return make


def pytorch(folder, **options):
    model = write_model(folder / "hf", config=SIZES)
    return rendered(folder / "repository", model, runtime="pytorch", **options)


def adapted(**replacement):
    def make(folder):
        repository = pytorch(folder, adapters={"a": str(write_adapter(folder / "a"))})
        write_adapter(folder / "a", **replacement)
        return [repository]

    return make


def upgraded(**model):
    def make(folder):
        engine = write_engine(folder / "engine", "1.2.1", SMALL_VOCABULARY | model)
        return [pytorch(folder), "--engine", engine]

    return make


def requiring(text):
    def make(folder):
        (pytorch(folder) / "requirements.txt").write_text(text)
        return [folder / "repository"]

    return make


def edited(*models):
    def make(folder):
        repository = pytorch(folder)
        for path in (repository / model / "1/model.py" for model in models):
            path.write_text(path.read_text() + "import my_filter\n")
        return [repository]

    return make


UNKNOWN, CONFLICT, SPECULATION = "llm-argument-unknown", "llm-settings-conflict", "llm-speculation"
NGRAM = "speculative_config: {decoding_type: NGram, max_draft_len: 3, max_matching_ngram_size: 2}"
MTP = "speculative_config: {decoding_type: MTP}"
PAUSING = "scheduler_config: {capacity_scheduler_policy: MAX_UTILIZATION}"
CPP_SAMPLER = "sampler_type: TRTLLMSampler"
NO_REUSE = "kv_cache_config: {enable_block_reuse: false}"
WHISPER = {"model_type": "whisper", "is_encoder_decoder": True, "max_source_positions": 1500}
SOUND = "max_batch_size: 8"

CASES = [
    Case(
        "removed key in model.yaml",
        UNKNOWN,
        llmapi("pytorch_backend_config: {use_cuda_graph: true}"),
        llmapi("cuda_graph_config: {enable_padding: true}"),
    ),
    options(
        "field at the top level",
        UNKNOWN,
        "free_gpu_memory_fraction: 0.6",
        "kv_cache_config: {free_gpu_memory_fraction: 0.6}",
    ),
    options("engine's key", UNKNOWN, "build_config: {max_batch_size: 8}", SOUND),
    options("misspelt field", UNKNOWN, "moe_config: {backnd: X}", "moe_config: {backend: CUTLASS}"),
    options("unread release", f"{UNKNOWN}?", f"{SOUND}\nnovelty: 1", SOUND, release="1.3.0rc25"),
    options("other backend", "llm-options-unchecked?", "backend: tensorrt", "backend: pytorch"),
    options("value", "llm-argument-value", "max_batch_size: many", "max_batch_size: null"),
    options("section", "llm-argument-value", "cuda_graph_config: true", "cuda_graph_config:"),
    options("sink", "llm-argument-ignored", "kv_cache_config: {sink_token_length: 4}", NO_REUSE),
    options(
        "heads",
        "llm-parallelism",
        "tensor_parallel_size: 3",
        "{tensor_parallel_size: 3, enable_attention_dp: true}",
        model=SIZES,
    ),
    options(
        "experts",
        "llm-parallelism",
        "{tensor_parallel_size: 4, moe_expert_parallel_size: 8}",
        "moe_expert_parallel_size: 8",
    ),
    options(
        "stages", "llm-parallelism", "pp_partition: [1, 2]", "pp_partition: [1, 1]", model=SIZES
    ),
    options("no type", SPECULATION, "speculative_config: {max_draft_len: 3}", NGRAM),
    options("no field", SPECULATION, NGRAM.replace(", max_draft_len: 3", ""), NGRAM),
    options("speculating beams", SPECULATION, f"{NGRAM}\nmax_beam_width: 2", NGRAM),
    options("speculating sampler", SPECULATION, f"{MTP}\n{CPP_SAMPLER}", MTP),
    options("speculating stages", SPECULATION, f"{MTP}\npipeline_parallel_size: 2", MTP),
    options("no MTP layers", SPECULATION, MTP, NGRAM, model=SIZES),
    options("pausing", "llm-pausing-scheduler", f"{PAUSING}\n{CPP_SAMPLER}", PAUSING),
    options("hybrid", "llm-hybrid-model", SOUND, NO_REUSE, model={"model_type": "qwen3_next"}),
    options("whisper", "llm-encoder", SOUND, "max_input_len: 1500", model=WHISPER),
    options(
        "head without attention DP",
        CONFLICT,
        "enable_lm_head_tp_in_adp: true",
        "{enable_lm_head_tp_in_adp: true, enable_attention_dp: true}",
    ),
    options(
        "two sizes for graphs",
        CONFLICT,
        "cuda_graph_config: {batch_sizes: [1, 2], max_batch_size: 8}",
        "cuda_graph_config: {batch_sizes: [1, 2]}",
    ),
    options(
        "buffer of half a block",
        CONFLICT,
        "cache_transceiver_config: {max_tokens_in_buffer: 1000}",
        "cache_transceiver_config: {max_tokens_in_buffer: 1024}",
    ),
    Case("image's openai", "openai-not-raised?", requiring("numpy"), requiring("openai==1.109")),
    Case("DoRA", "adapter-unsupported", adapted(use_dora=True), adapted(use_rslora=True)),
    Case("deeper model's adapter", "adapter-mismatch", adapted(layers=3), adapted(layers=1)),
    Case(
        "FP8 engine",
        "pytorch-drops-engine-feature",
        upgraded(**quantised("FP8")),
        upgraded(),
    ),
    Case(
        "filter in one step",
        "model-code-bypassed",
        edited("preprocessing"),
        edited("preprocessing", "postprocessing", "tensorrt_llm_bls"),
    ),
]
