"""The user's options behind an assertion's identifiers, a traceback's frames and a message."""

import re
from typing import NamedTuple

from tritongen.check.logs.occurrence import Occurrence


class Option(NamedTuple):
    pytorch: str
    engine: str

    def name_for(self, found: Occurrence) -> str:
        if found.runtime is None and self.engine.lstrip("-") != self.pytorch:
            return " or ".join(filter(None, self))
        return self.engine if found.runtime == "engine" else self.pytorch


# By identifier, in lower case and without underscores.
_OPTIONS = {
    "maxbatchsize": Option("max_batch_size", "--max_batch_size"),
    "maxnumtokens": Option("max_num_tokens", "--max_num_tokens"),
    "maxseqlen": Option("max_seq_len", "--max_seq_len"),
    "maxsequencelength": Option("max_seq_len", "--max_seq_len"),
    "maxinputlen": Option("max_input_len", "--max_input_len"),
    "maxbeamwidth": Option("max_beam_width", "--max_beam_width"),
    "maxdraftlen": Option("speculative_config.max_draft_len", "--max_draft_len"),
    "maxlorarank": Option("lora_config.max_lora_rank", "--max_lora_rank"),
    "tokensperblock": Option("kv_cache_config.tokens_per_block", "--tokens_per_block"),
    "maxattentionwindow": Option(
        "kv_cache_config.max_attention_window", "max_attention_window_size"
    ),
    "freegpumemoryfraction": Option(
        "kv_cache_config.free_gpu_memory_fraction", "kv_cache_free_gpu_mem_fraction"
    ),
    "tpsize": Option("tensor_parallel_size", "--tp_size"),
    "ppsize": Option("pipeline_parallel_size", "--pp_size"),
    "epsize": Option("moe_expert_parallel_size", "--moe_ep_size"),
    "moeepsize": Option("moe_expert_parallel_size", "--moe_ep_size"),
    "moetpsize": Option("moe_tensor_parallel_size", "--moe_tp_size"),
    "gpuspernode": Option("gpus_per_node", "--gpus_per_node"),
}
_RELATIONS = {
    "%": "a multiple of",
    "<=": "at most",
    "<": "less than",
    ">=": "at least",
    ">": "more than",
    "==": "equal to",
    "!=": "other than",
}
_OPERAND = r"\(?(?:\w+(?:\.|->))*?([\w.]+?)(?:\.value\(\)|\(\))?\)?"
_COMPARISON = re.compile(
    rf"(?:Assertion failed:|^assert) {_OPERAND} ({'|'.join(_RELATIONS)}) {_OPERAND}"
    r"(?: == 0)?(?:$|,| \()",
    re.MULTILINE,
)
_IDENTIFIER = re.compile(r"\w+")


class Feature(NamedTuple):
    name: str
    option: Option
    words: str
    """How a message in lower case names it."""
    files: str = "(?!)"
    """Source files that run only when it is used. The default matches none."""


_FEATURES = (
    Feature(
        "speculative decoding",
        Option("speculative_config", "--speculative_decoding_mode"),
        r"speculat|spec.dec|draft|eagle|\bmtp\b|medusa|ngram|lookahead",
        r"/speculative/|decodingConfig\.cpp|(?:[Ee]agle|[Mm]edusa|[Ll]ookahead)\w*\.cpp",
    ),
    Feature(
        "LoRA",
        Option("lora_config", "--lora_plugin"),
        r"\blora",
        r"/peft/|lora_manager|(?:lora|peft)\w*\.cpp",
    ),
    Feature(
        "guided decoding",
        Option("guided_decoding_backend", "guided_decoding_backend"),
        r"guided.dec",
        r"guided_decoder|grammar_matcher|guidedDecoder",
    ),
    Feature(
        "disaggregated serving",
        Option("cache_transceiver_config", "cache_transceiver_config"),
        r"disagg|context.only|transceiver",
        r"[Tt]ransceiver|disaggregation/|cacheTransBuffer|[cC]acheFormatter|cache_transmission",
    ),
    Feature(
        "the KV cache connector",
        Option("kv_connector_config", ""),
        r"connector",
        r"kv_cache_connector",
    ),
    Feature(
        "sparse attention",
        Option("sparse_attention_config", ""),
        r"sparse attention|rocketkv",
        r"attention_backend/sparse/",
    ),
    Feature("CUDA graphs", Option("cuda_graph_config", ""), r"cuda.?graph", r"cuda_graph_runner"),
    Feature(
        "torch.compile", Option("torch_compile_config", ""), r"torch.compile", r"/compilation/"
    ),
    Feature("the autotuner", Option("enable_autotuner", ""), r"autotun", r"/autotuner\.py"),
    Feature(
        "the mixture of experts",
        Option("moe_config.backend", ""),
        r"fusedmoe|wideep|deepep|moe backend",
        r"/fused_moe/|moe_gemm|[Mm]oe\w*\.(?:cpp|cu|h)",
    ),
    Feature(
        "the attention backend",
        Option("attn_backend", ""),
        r"attention backend|flashinfer",
        r"attention_backend/(?:flashinfer|vanilla|star)",
    ),
    Feature(
        "block reuse",
        Option("kv_cache_config.enable_block_reuse", "enable_kv_cache_reuse"),
        r"(?:block|cache).reuse",
    ),
    Feature(
        "the KV cache", Option("kv_cache_config", ""), "(?!)", r"kvCacheManager\.|blockManager"
    ),
    Feature("the overlap scheduler", Option("disable_overlap_scheduler", ""), r"\boverlap"),
    Feature("the sampler", Option("sampler_type", ""), r"(?:trtllm|torch)_?sampler"),
    Feature("beam search", Option("max_beam_width", "--max_beam_width"), r"beam.?(?:search|width)"),
    Feature(
        "chunked prefill",
        Option("enable_chunked_prefill", "enable_chunked_context"),
        r"chunk(?:ed)?.(?:prefill|context)",
    ),
    Feature("pipeline stages", _OPTIONS["ppsize"], r"pipeline.parallel"),
    Feature(
        "context parallelism",
        Option("context_parallel_size", "--cp_size"),
        r"context.parallel|helix|\bcp\b",
    ),
    Feature("attention DP", Option("enable_attention_dp", ""), r"attention.dp|\badp\b"),
    Feature(
        "the KV cache's dtype", Option("kv_cache_config.dtype", ""), r"(?:fp[48]|quantized) kv"
    ),
    Feature(
        "KV cache manager V2", Option("kv_cache_config.use_kv_cache_manager_v2", ""), "managerv2"
    ),
)
_NATIVE_FILE = re.compile(r"[\w/]{1,200}\.(?:cpp|cu|h):\d")

_REJECTED_KEY = re.compile(
    r"got invalid argument: (\w{1,80})|([\w.]{1,120}) Extra inputs are not permitted"
)
_VALIDATED_SECTION = re.compile(r"validation errors? for (\w{1,40}Config)\b")


def rejected_key(found: Occurrence) -> str:
    """The first key that LLM() did not know, as an argument or as `section.field`."""
    key = _REJECTED_KEY.search(found.words)
    if not key:
        return ""
    section = _VALIDATED_SECTION.search(found.words)
    prefix = re.sub(r"\B(?=[A-Z])", "_", section[1]).lower() + "." if section else ""
    return prefix + (key[1] or key[2])


def broken_rule(found: Occurrence) -> str:
    """A failed comparison in the user's words, if it holds nothing but options and numbers."""
    code = found.frames[-1].code if found.frames else ""
    comparison = _COMPARISON.search(f"{found.words}\n{code}")
    if not comparison:
        return ""
    left, relation, right = comparison.groups()
    first = _option_named(left, found)
    second = right if right[0].isdigit() else _option_named(right, found)
    return f"{first} must be {_RELATIONS[relation]} {second}" if first and second else ""


def features_named(found: Occurrence) -> str:
    """The features that the message names, each with its option."""
    words = re.sub(r"\S*/\S*/\S*", "", found.words.lower())
    named = (_with_option(each, found) for each in _FEATURES if re.search(each.words, words))
    return ", ".join(filter(None, named))


def feature_that_raised(found: Occurrence) -> str:
    """By the source file that an assertion names, or by TensorRT-LLM's innermost frame."""
    own_frames = [each.path for each in found.frames if "tensorrt_llm/" in each.path]
    place = " ".join(_NATIVE_FILE.findall(found.words) + own_frames[-1:])
    return next((_with_option(f, found) for f in _FEATURES if re.search(f.files, place)), "")


def options_in_assertion(found: Occurrence) -> str:
    code = found.frames[-1].code if found.frames else ""
    text = code if code.startswith("assert ") else found.words.partition("Assertion failed:")[2]
    names = (_option_named(each, found) for each in _IDENTIFIER.findall(text))
    return ", ".join(dict.fromkeys(filter(None, names)))


def _option_named(identifier: str, found: Occurrence) -> str:
    name = re.sub(r"^m(?=[A-Z])|_", "", identifier.rpartition(".")[2]).lower()
    return _OPTIONS[name].name_for(found) if name in _OPTIONS else ""


def _with_option(feature: Feature, found: Occurrence) -> str:
    option = feature.option.name_for(found)
    return f"{feature.name} ({option})" if option else ""
