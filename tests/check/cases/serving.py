"""A Hugging Face model on a runtime, a release and a GPU."""

import json

from tests.check.cases.huggingface import write_download
from tests.check.support import Case
from tests.support.models import HYBRID, LLAMA_8B, LLAMA_70B, WHISPER_LARGE, write_index

ON_H100 = ("--gpu", "H100")


def model(config, *options, then=lambda folder: None):
    def make(folder):
        then(write_download(folder, config))
        return [folder, *(options or ON_H100)]

    return make


def named(architecture, *options):
    return model(LLAMA_8B | {"architectures": [architecture]}, *options)


def stored(method, *options, **fields):
    return model(LLAMA_8B | {"quantization_config": {"quant_method": method, **fields}}, *options)


def compressed(kind, bits, weights, inputs):
    group = {"weights": {"type": kind, "num_bits": bits, "strategy": weights}}
    group["input_activations"] = inputs and {"strategy": inputs, "group_size": 128}
    return stored("compressed-tensors", config_groups={"group_0": group})


def exported(algo, *options):
    text = json.dumps({"quantization": {"quant_algo": algo}})
    return model(LLAMA_8B, *options, then=lambda f: (f / "hf_quant_config.json").write_text(text))


def hybrid(gibibytes):
    return model(HYBRID, then=lambda folder: write_index(folder, gibibytes))


ROW_FP8 = compressed("float", 8, "channel", "token")
UNLOADABLE = {
    "AWQ": (stored("awq", bits=4), exported("W4A16_AWQ")),
    "GPTQ": (stored("gptq", bits=4), stored("gptq", *ON_H100, "--runtime", "engine", bits=4)),
    "FP8 without blocks": (stored("fp8"), stored("fp8", weight_block_size=[128, 128])),
    "FP8 in small blocks": (stored("fp8", weight_block_size=[64, 64]), exported("fp8_pb_wo")),
    "INT8 that would be taken for FP8": (compressed("int", 8, "channel", "token"), ROW_FP8),
    "W4A16": (compressed("int", 4, "group", None), compressed("float", 8, "block", "group")),
    "FP8 by tensor": (compressed("float", 8, "tensor", "tensor"), ROW_FP8),
    "SmoothQuant": (exported("W8A8_SQ_PER_CHANNEL"), exported("FP8")),
    "an export without its own file": (stored("modelopt", quant_algo="FP8"), exported("FP8")),
}
ON_PYTORCH = ("--runtime", "pytorch", "--trtllm")

CASES = [
    *(Case(f"{name} on PyTorch", "quantization-unsupported", *c) for name, c in UNLOADABLE.items()),
    Case(
        "an architecture that neither runtime has",
        "architecture-unsupported",
        named("Qwen3_5ForConditionalGeneration"),
        named("GraniteForCausalLM"),
    ),
    Case(
        "an architecture that a newer release may have",
        "architecture-unsupported?",
        named("Qwen3_5ForConditionalGeneration", "--trtllm", "1.3.0rc29"),
        named("Qwen3ForCausalLM", "--trtllm", "1.3.0rc29"),
    ),
    Case(
        "an architecture that never had an engine",
        "architecture-unsupported?",
        named("GptOssForCausalLM", "--runtime", "engine"),
        named("GptOssForCausalLM", "--runtime", "pytorch"),
    ),
    Case(
        "Whisper on PyTorch too early",
        "architecture-unsupported",
        model(WHISPER_LARGE, *ON_PYTORCH, "1.2.1"),
        model(WHISPER_LARGE, *ON_PYTORCH, "1.3.0rc25"),
    ),
    Case(
        "PyTorch on 1.1, where the default is an engine",
        "pytorch-release-too-old",
        model(LLAMA_8B, *ON_PYTORCH, "1.1.0"),
        model(LLAMA_8B, "--trtllm", "1.1.0"),
    ),
    Case(
        "a release that never came",
        "release-never-published?",
        model(LLAMA_8B, "--trtllm", "1.3.0"),
        model(LLAMA_8B, "--trtllm", "1.3.0rc29"),
    ),
    Case(
        "the builder's limit on AWQ, which PyTorch does not have",
        "gpu-unsupported",
        exported("W4A16_AWQ", "--gpu", "B200", "--runtime", "engine"),
        exported("W4A16_AWQ", "--gpu", "B200"),
    ),
    Case(
        "a gap in PyTorch's table of quantisations",
        "gpu-unsupported?",
        exported("NVFP4"),
        exported("NVFP4", "--gpu", "DGX Spark"),
    ),
    Case(
        "a 70B on one H100",
        "gpu-memory",
        model(LLAMA_70B),
        model(LLAMA_70B, *ON_H100, "--gpus", "2"),
    ),
    Case("a hybrid that is too large", "gpu-memory", hybrid(160), model(LLAMA_8B)),
    Case("a hybrid whose weights fit", "memory-unknown?", hybrid(40), model(HYBRID, "--gpu", "90")),
]
