"""How a Hugging Face model's weights are stored, and what `LLM()` makes of that."""

from dataclasses import dataclass

from tritongen.hub import HubModel
from tritongen.trtllm.fields import Fields

QUANT_CONFIG = "hf_quant_config.json"
"""Where ModelOpt records the quantisation of the weights beside it."""

_REFUSED = "LLM() refuses it with `Unsupported quantization_config`"
_BLOCK = 128
# By the strategies of compressed-tensors for the weights and for the activations.
_COMPRESSED_FP8 = {
    ("channel", "token"): "FP8_PER_CHANNEL_PER_TOKEN",
    ("block", "group"): "FP8_BLOCK_SCALES",
}
_BY_TYPE_AND_BITS = {("float", 8): "FP8", ("float", 4): "NVFP4", ("int", 8): "W8A16"}
_BY_TYPE_AND_BITS["int", 4] = "W4A16_AWQ"
# ModelOpt writes these, and the PyTorch runtime's `get_quant_method` has no branch for them.
_ENGINE_ONLY = ("W8A8_SQ", "INT8")


@dataclass(frozen=True)
class StoredQuantization:
    weights: str | None = None
    """The nearest `quant_algo`. A method that TensorRT-LLM has no name for keeps its own."""
    cache: str | None = None
    described: str = ""
    """In the words of the model's own files."""
    pytorch_fault: str | None = None
    """Why `LLM()` cannot serve these weights, if it cannot. Read in 1.3.0rc3."""


def stored_quantization(model: HubModel) -> StoredQuantization:
    path = model.folder / "config.json"
    modelopt = Fields(path.with_name(QUANT_CONFIG), model.json(QUANT_CONFIG)).section(
        "quantization"
    )
    if modelopt.get("quant_algo", str):
        return _from_modelopt(modelopt, None)
    stated = Fields(path, model.config).section("quantization_config")
    for each in (stated.section("quantization"), stated):
        if each.get("quant_algo", str):
            return _from_modelopt(each, f"LLM() needs ModelOpt's {QUANT_CONFIG}, which is missing")
    if not stated.values:
        return StoredQuantization()
    method = stated.get("quant_method", str) or "unknown"
    if method == "compressed-tensors":
        return _from_compressed_tensors(stated.section("config_groups"))
    if method == "mxfp4":
        return StoredQuantization("MXFP4", None, method)
    if method == "fp8" and (block := stated.get("weight_block_size", list)):
        fault = None if block == [_BLOCK] * 2 else f"LLM() takes only blocks of {_BLOCK} x {_BLOCK}"
        return StoredQuantization("FP8_BLOCK_SCALES", None, "fp8 in blocks", fault)
    if "fp8" in method:
        return StoredQuantization("FP8", None, f"{method} without weight_block_size", _REFUSED)
    algo = _BY_TYPE_AND_BITS.get(("int", stated.get("bits", int) or 0), method)
    return StoredQuantization(algo, None, method, _REFUSED)


def _from_modelopt(fields: Fields, fault: str | None) -> StoredQuantization:
    algo, cache = fields.require("quant_algo", str), fields.get("kv_cache_quant_algo", str)
    if algo.startswith(_ENGINE_ONLY) or cache == "INT8":
        fault = "the PyTorch runtime has neither INT8 activations nor an INT8 KV cache"
    weights = "FP8_BLOCK_SCALES" if algo == "fp8_pb_wo" else algo
    return StoredQuantization(weights, cache, f"ModelOpt {algo}", fault)


def _from_compressed_tensors(groups: Fields) -> StoredQuantization:
    name = next(iter(groups.values), "")
    weights, inputs = (
        groups.section(name).section(key) for key in ("weights", "input_activations")
    )
    kind, bits = weights.get("type", str) or "int", weights.get("num_bits", int) or 0
    strategies = (str(weights.get("strategy", str)), str(inputs.get("strategy", str)))
    described = f"compressed-tensors {kind}{bits} by {strategies[0]}"
    loaded_as = _COMPRESSED_FP8.get(strategies) if bits == 8 and name == "group_0" else None
    if loaded_as == "FP8_BLOCK_SCALES" and inputs.get("group_size", int) != _BLOCK:
        loaded_as = None
    if loaded_as and kind == "float":
        return StoredQuantization(loaded_as, None, described)
    fault = (
        "LLM() takes these integers for FP8 without an error, so its answers would be wrong"
        if loaded_as
        else "of that format LLM() loads only FP8 by channel or by block, with FP8 activations"
    )
    return StoredQuantization(
        _BY_TYPE_AND_BITS.get((kind, bits), described), None, described, fault
    )
