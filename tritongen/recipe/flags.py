"""The flags of `trtllm-build` for each engine of a setup."""

from tritongen.recipe.setup import Setup
from tritongen.trtllm.build_flags import FLAGS


def build_flags(setup: Setup, part: str) -> list[str]:
    """`part` is a key of `Footprint.parts`."""
    flags = {
        "checkpoint_dir": f"checkpoints/{setup.name}/{part}".rstrip("/"),
        "output_dir": f"engines/{setup.name}/{part}".rstrip("/"),
        "max_batch_size": setup.max_batch_size,
        **(_of_half(setup, part) if part else _of_decoder_only(setup)),
    }
    return [word for name, value in flags.items() for word in (f"--{name}", str(value))]


def _of_decoder_only(setup: Setup) -> dict[str, object]:
    flags: dict[str, object] = {
        "max_seq_len": setup.max_seq_len,
        "max_num_tokens": setup.max_num_tokens,
    }
    if setup.decoder.quant_algo not in ("FP8", "NVFP4"):
        flags["gemm_plugin"] = "auto"
    if setup.chunks_context:
        flags["use_paged_context_fmha"] = "enable"
    return flags


def _of_half(setup: Setup, half: str) -> dict[str, object]:
    whisper, dtype = setup.wanted.converter == "whisper", setup.decoder.dtype
    # Whisper's encoder takes two frames for each position.
    encoder_input = setup.encoder_positions * (2 if whisper else 1)
    known = {flag.name for flag in FLAGS if flag.exists_in(setup.release.series)}
    flags: dict[str, object]
    if half == "encoder":
        flags = {"max_input_len": encoder_input, "max_seq_len": encoder_input}
    else:
        # So the decoder's profile takes every prompt that the executor admits.
        flags = {"max_input_len": setup.max_seq_len - 1, "max_seq_len": setup.max_seq_len}
        flags |= {"max_encoder_input_len": encoder_input, "max_beam_width": 1}
    flags |= {"moe_plugin": "disable", "bert_attention_plugin": dtype}
    if whisper and half == "encoder":
        flags["gemm_plugin"] = "disable"
    else:
        flags |= {"gemm_plugin": dtype, "gpt_attention_plugin": dtype}
    if half == "encoder" and not whisper:
        new = "kv_cache_type" in known
        flags |= {"kv_cache_type": "disabled"} if new else {"paged_kv_cache": "disable"}
    if setup.wanted.model_type == "t5":  # The fused kernels lack its relative attention.
        flags["context_fmha"] = "disable"
    if "enable_xqa" in known:
        flags["enable_xqa"] = "disable"
    return flags
