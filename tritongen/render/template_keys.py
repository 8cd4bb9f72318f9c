"""What becomes of each key of NVIDIA's templates: the `${...}` names, and the parameters."""

from dataclasses import dataclass
from typing import Literal

from tritongen.render.triton_settings import TRITON_SETTINGS
from tritongen.trtllm.llm_arguments import ARGUMENTS, FROM_BACKEND
from tritongen.trtllm.parameters import INERT_KEYS, KV_FRACTION, PARAMETERS
from tritongen.trtllm.releases import Runtime


@dataclass(frozen=True)
class Fate:
    status: Literal["kept", "translated", "not needed", "dropped"]
    reason: str = ""
    """A clause for a message or a report."""
    target: str = ""
    """The `--set` key that takes the value, or the flag, which starts with `--`."""


def _each(keys: str, fate: Fate) -> dict[str, Fate]:
    return dict.fromkeys(keys.split(), fate)


def _flag(keys: str, flag: str) -> dict[str, Fate]:
    return _each(keys, Fate("translated", "it has a flag of its own", flag))


def _renamed(key: str, target: str) -> dict[str, Fate]:
    return {key: Fate("translated", "it has a newer name", target)}


_TEXT_SETTINGS = ("add_special_tokens", "skip_special_tokens")
TEMPLATE_KEYS = {
    **_flag("engine_dir encoder_engine_dir gpt_model_path encoder_model_path", "--engine-path"),
    **_flag("tokenizer_dir", "--hf-model"),
    **_flag("decoupled_mode", "--streaming or --no-streaming"),
    **_flag("tensorrt_llm_model_name", "--model-name engine=NAME"),
    **_renamed("max_kv_cache_length", "max_attention_window_size"),
    **_each("triton_backend", Fate("not needed", "--runtime chooses the backend")),
    **_each("batching_strategy", Fate("not needed", "requests are always batched in flight")),
    **_each("tokenizer_type", Fate("not needed", "the tokenizer is read from --hf-model")),
    **_each(
        "logits_datatype encoder_input_features_data_type prompt_embedding_table_data_type n_mels",
        Fate("not needed", "it is read from the engine or the model"),
    ),
    **_each("zero_pad", Fate("not needed", "audio is padded as the encoder needs")),
    **_each(
        "accumulate_tokens",
        Fate("not needed", "streams keep spaces and whole characters, and send only new text"),
    ),
    **_each("max_num_sequences", Fate("not needed", "no supported release reads it")),
    **dict.fromkeys(INERT_KEYS, Fate("not needed", "the backend does not read it")),
    **_each(
        "max_num_images multimodal_encoders_name multimodal_model_path visual_model_path",
        Fate("dropped", "tritongen serves no images"),
    ),
    **_each(
        "tensorrt_llm_draft_model_name",
        Fate("dropped", "a draft model needs --runtime pytorch and --set speculative_config"),
    ),
}
"""Those that are not kept under their own name on either runtime."""
_ON_PYTORCH = {
    **{key: Fate("translated", "LLM() has another name", to) for key, to in FROM_BACKEND.items()},
    **_each(f"exclude_input_in_output {KV_FRACTION}", Fate("kept")),
    **_each(
        "engine_dir encoder_engine_dir gpt_model_path encoder_model_path",
        Fate("not needed", "the PyTorch runtime loads the weights of --hf-model"),
    ),
    **_each(
        "gpt_model_type decoding_mode executor_worker_path xgrammar_tokenizer_info_path "
        "multi_block_mode multiBlockMode cancellation_check_period_ms stats_check_period_ms "
        "recv_poll_period_ms participant_ids",
        Fate("not needed", "the PyTorch runtime decides this itself"),
    ),
    **_each(
        "cuda_graph_mode cuda_graph_cache_size",
        Fate("not needed", "CUDA graphs are on by default, and cuda_graph_config tunes them"),
    ),
    **_each("normalize_log_probs", Fate("not needed", "log-probs are never normalised")),
    **_each("enable_trt_overlap", Fate("not needed", "the overlap scheduler is on by default")),
    **_each("sink_token_length", Fate("dropped", "the PyTorch runtime has never honoured it")),
    **_each("gpu_device_ids", Fate("dropped", "LLM() takes the first GPUs that the server sees")),
    **{
        key: Fate("dropped", reason)
        for starts, reason in (
            ("lora_", "adapters are given with --adapter NAME=DIR"),
            (("medusa_", "eagle_", "lookahead_", "speculative_"), "use speculative_config"),
        )
        for key in PARAMETERS
        if key.startswith(starts)
    },
}


def fate_of(key: str, runtime: Runtime) -> Fate | None:
    """None for a key that NVIDIA's templates never had. Whether a release reads a key that is
    kept is for `PARAMETERS` to say."""
    if runtime == "pytorch" and key in _ON_PYTORCH:
        return _ON_PYTORCH[key]
    if key in TEMPLATE_KEYS:
        return TEMPLATE_KEYS[key]
    if key in TRITON_SETTINGS or key in _TEXT_SETTINGS:
        return Fate("kept")
    if key not in PARAMETERS:
        return None
    if runtime == "engine" or key in ARGUMENTS:
        return Fate("kept")
    return Fate("dropped", "the PyTorch runtime has nothing like it")
