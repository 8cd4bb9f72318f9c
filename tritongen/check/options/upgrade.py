"""The rule for a deployment that moves from an engine to the PyTorch runtime."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritongen.check.findings import Problem, rule
from tritongen.hub import HubModel
from tritongen.trtllm.engine import Build
from tritongen.trtllm.llm_arguments import value_at
from tritongen.trtllm.quantization import QUANT_CONFIG


@dataclass(frozen=True)
class Upgrade:
    path: Path
    """The engine's folder."""
    build: Build
    model: HubModel
    arguments: Mapping[str, Any]


@rule("pytorch-drops-engine-feature", "error", "the engine's config")
def pytorch_drops_engine_feature(upgrade: Upgrade) -> Iterator[Problem]:
    """The PyTorch runtime loads the Hugging Face weights, and so would serve without the engine's
    quantisation or LoRA. A warning for a feature whose loss only slows or refuses requests."""
    build, model, arguments = upgrade.build, upgrade.model, upgrade.arguments
    stated = model.json(QUANT_CONFIG).get("quantization") or model.config.get("quantization_config")
    quantisation = stated if isinstance(stated, dict) else {}
    if build.quant_algo and not quantisation:
        yield Problem(
            f"The engine is quantised to {build.quant_algo}, and {model.name} is not. The PyTorch "
            "runtime would load those larger weights, which may not fit on the same GPUs.",
            "give quantised weights as --hf-model. `tritongen recipe --runtime pytorch "
            "--quantization ...` prints how to export them.",
            "quant_algo",
        )
    cache = quantisation.get("kv_cache_quant_algo") or quantisation.get("kv_cache_scheme")
    if build.kv_cache_quant_algo and not (cache or value_at(arguments, "kv_cache_config.dtype")):
        yield Problem(
            f"The engine's KV cache is {build.kv_cache_quant_algo}. The PyTorch runtime would use "
            "16 bits, and hold half as many tokens.",
            "add --set kv_cache_config.dtype=fp8, or =auto to accept 16 bits.",
            "kv_cache_quant_algo",
        )
    if build.lora and "lora_config" not in arguments:
        yield Problem(
            "The engine was built with LoRA, and the PyTorch runtime takes no adapter's weights "
            "in a request.",
            "give each adapter's PEFT folder with --adapter NAME=DIR.",
            "lora_plugin",
        )
    lesser = {
        "beam search": build.max_beam_width > 1
        and "max_beam_width" not in arguments
        and f"add --set max_beam_width={build.max_beam_width} if every request searches beams.",
        "speculative decoding": build.speculative_decoding_mode > 1
        and "speculative_config" not in arguments
        and "choose one of this runtime's types with --set speculative_config.decoding_type.",
        "prompt tables or logits": (
            build.max_prompt_embedding_table_size
            or build.gather_context_logits
            or build.gather_generation_logits
        )
        and "keep the engine if clients use them.",
    }
    for feature, fix in lesser.items():
        if fix:
            message = f"The engine was built for {feature}, which this deployment does not have."
            yield Problem(message, fix, certain=False)


RULES = (pytorch_drops_engine_feature,)
