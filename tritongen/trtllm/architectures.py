"""Which model architectures each runtime registers, by release.

An architecture is the first entry of `architectures` in a Hugging Face model's config.json.
"""

from packaging.version import Version

from tritongen.trtllm.releases import Release


def _names(suffix: str, stems: str) -> frozenset[str]:
    return frozenset(stem + suffix for stem in stems.split())


ENCODER_DECODERS = _names("ForConditionalGeneration", "T5 Bart MBart Whisper")

# Those that generate text among `register_auto_model`'s in 1.3.0rc3, which stands in for 1.2.
_PYTORCH = _names(
    "ForCausalLM",
    """DeciLM DeepseekV3 DeepseekV32 Exaone4 ExaoneMoE Gemma3 Glm4Moe GptOss HCXVision
    HunYuanDenseV1 HunYuanMoEV1 Llama MiniMaxM2 Mistral MistralLarge3 Mixtral Nemotron NemotronH
    Phi3 Phi4MM Qwen2 Qwen2Moe Qwen3 Qwen3Moe Qwen3Next SeedOss Starcoder2""",
) | _names(
    "ForConditionalGeneration",
    "Gemma3 Llama4 LlavaNext Mistral3 Mllama Pixtral Qwen2VL Qwen2_5_VL Qwen3VL Qwen3VLMoe",
)
_PYTORCH |= {"LlavaLlamaModel", "NemotronH_Nano_VL_V2"}
# For later ones: the first version that can have it, and the first that is known to.
_LATER_ON_PYTORCH = {
    **dict.fromkeys(ENCODER_DECODERS, ("1.3.0rc19", "1.3.0rc19")),
    "WhisperForConditionalGeneration": ("1.3.0rc20", "1.3.0rc25"),
}
# The Hugging Face names that generate text in 1.3.0rc3's `MODEL_MAP`.
_ENGINE = (
    _names(
        "ForCausalLM",
        """Arctic BaiChuan Baichuan Bloom ChatGLM CogVLM Cohere Dbrx DeciLM Deepseek DeepseekV2
        Exaone Falcon Fuyu GPTBigCode GPTJ GPTNeoX Gemma Gemma2 Gemma3 Granite GraniteMoe Grok1Model
        InternLM InternLM2 InternLMXComposer2 Llama MPT Mamba Mistral Mixtral Mpt Nemotron OPT Phi
        Phi3 Phi3Small Phi3V Phi4MM PhiMoE Qwen2 Qwen2Moe Qwen3 Qwen3Moe RW RecurrentGemma Skywork
        Starcoder2""",
    )
    | _names("ForConditionalGeneration", "ChatGLM Kosmos2 LlavaNext Mllama Qwen2VL")
    | _names("Model", "ChatGLM GLM GPT2LMHead GPT2LMHeadCustom JAISLMHead LlavaLlama QWenLMHead")
    | ENCODER_DECODERS
)


def runs_on_pytorch(architecture: str, release: Release) -> bool | None:
    """None where the release is newer than the registry that was read, and may have gained it."""
    if architecture in _PYTORCH:
        return True
    if architecture in _LATER_ON_PYTORCH:
        possible, known = map(Version, _LATER_ON_PYTORCH[architecture])
        return None if possible <= release.version < known else release.version >= known
    return None if release.is_newer_than_read else False


def known_on_pytorch_from(architecture: str) -> str | None:
    """For an architecture that came after the newest image, a version that is known to have it."""
    return _LATER_ON_PYTORCH[architecture][1] if architecture in _LATER_ON_PYTORCH else None


def has_engine(architecture: str) -> bool:
    """Whether the last release with engines can build one."""
    return architecture in _ENGINE
