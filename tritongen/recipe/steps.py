"""The commands from a model's name to a server that has been smoke-tested."""

from collections.abc import Iterator
from dataclasses import dataclass

from tritongen.recipe.flags import build_flags
from tritongen.recipe.setup import Setup
from tritongen.runtime import transformers4
from tritongen.trtllm import features
from tritongen.trtllm.fit import footprint_of
from tritongen.trtllm.releases import LAST_READ_WHOLE, Release

MODELOPT = "0.37.0"
"""The release that TensorRT-LLM 1.3.0rc3 requires. Its examples are not part of its package."""

_TRTLLM_SOURCE = "https://github.com/NVIDIA/TensorRT-LLM.git"
_MODELOPT_SOURCE = "https://github.com/NVIDIA/Model-Optimizer.git"
# Other copies of the weights. Clients before 1.0 honour only the last --exclude.
_NOT_DOWNLOADED = ("*.h5", "*.msgpack", "onnx/*", "metal/*", "consolidated*", "original/*")
# The converter takes only known names, and reads the sizes from the file.
_WHISPER_FILE = "large-v3"
# ModelOpt's format, and how many texts calibrate it.
_CALIBRATION = {
    "fp8": ("fp8", 512),
    "int4-awq": ("int4_awq", 32),
    "w4a8-awq": ("w4a8_awq", 32),
    "nvfp4": ("nvfp4", 512),
}
_INT8 = ("--use_weight_only", "--weight_only_precision", "int8")


@dataclass(frozen=True)
class RecipeStep:
    purpose: str
    """Our own words, with nothing of the user's in them."""
    arguments: tuple[str, ...]
    in_image: bool = False


def parsers_were_read(release: Release) -> bool:
    """Whether these commands were held against the argument parsers in the release's source."""
    return release.series in features.CONVERTERS_READ or str(release) == LAST_READ_WHOLE


def steps_of(setup: Setup) -> list[RecipeStep]:
    model, steps = setup.wanted.model, []
    source = served = setup.weights
    if model.revision:
        download = ("hf", "download", model.source, "--revision", model.revision)
        excluded = (word for pattern in _NOT_DOWNLOADED for word in ("--exclude", pattern))
        steps.append(
            RecipeStep("Download the model", (*download, "--local-dir", source, *excluded))
        )
    if (setup.runtime == "engine" or setup.calibrates) and transformers4.rewritten(model.json):
        source = f"models/{setup.model_name}-transformers4"
        rewrite = ("python3", "-m", transformers4.__name__, setup.weights, source)
        purpose = "Rewrite its configs, which transformers 5 saved, for the image's version 4"
        steps.append(RecipeStep(purpose, rewrite, in_image=True))
    if setup.runtime == "engine":
        steps += _convert(setup, source)
        for part in setup.footprint.parts:
            build = ("tritongen", "build", "--", *build_flags(setup, part))
            steps.append(RecipeStep(f"Build the {part or 'engine'}", build, in_image=True))
    elif setup.calibrates:
        served = f"quantized/{setup.name}"
        steps += _export(setup, source, served)
    return [*steps, *_serve(setup, served)]


def written_bytes(setup: Setup) -> dict[str, int]:
    """About how much the steps write, by folder. Sizes that are not known count as 0."""
    model, footprint = setup.wanted.model, setup.footprint
    made = (footprint.weight_bytes or 0) * setup.decoder.world_size
    sizes = {f"model_repos/{setup.name}": 0}
    if model.revision:
        # The PyTorch runtime holds the weights as they are stored.
        sizes[setup.weights] = (
            footprint.stored_bytes or footprint_of(model, "pytorch").weight_bytes or 0
        )
    if setup.runtime == "engine":
        sizes |= {f"checkpoints/{setup.name}": made, f"engines/{setup.name}": made}
    elif setup.calibrates:
        sizes[f"quantized/{setup.name}"] = made
    return sizes


def _clone(source: str, tag: str, folder: str) -> tuple[str, ...]:
    return ("git", "clone", "--depth", "1", "--branch", tag, source, folder)


def _calibration(setup: Setup) -> list[str]:
    """The flags that ModelOpt's two scripts share."""
    qformat, texts = _CALIBRATION[setup.wanted.quantization]
    groups = ["--awq_block_size", str(setup.decoder.group_size)] * qformat.endswith("awq")
    return ["--qformat", qformat, *groups, "--calib_size", str(texts)]


def _export(setup: Setup, weights: str, exported: str) -> Iterator[RecipeStep]:
    folder = f"Model-Optimizer-{MODELOPT}"
    yield RecipeStep("Fetch ModelOpt's export script", _clone(_MODELOPT_SOURCE, MODELOPT, folder))
    script = ("python3", f"{folder}/examples/llm_ptq/hf_ptq.py")
    folders = ("--pyt_ckpt_path", weights, "--export_path", exported)
    # Left to itself, the script makes the KV cache FP8.
    cache = ("--kv_cache_qformat", "fp8" if setup.decoder.kv_cache_quant_algo else "none")
    arguments = (*script, *folders, *_calibration(setup), *cache)
    yield RecipeStep("Quantise it to a Hugging Face folder", arguments, in_image=True)


def _convert(setup: Setup, weights: str) -> Iterator[RecipeStep]:
    wanted, model, series = setup.wanted, setup.decoder, setup.release.series
    examples = "/app/examples"
    if series not in features.EXAMPLES_IN_IMAGE:
        tag = f"v{series[0]}.{series[1]}.0"
        clone = _clone(_TRTLLM_SOURCE, tag, f"TensorRT-LLM-{tag}")
        yield RecipeStep("Fetch the converters, which this release's image may lack", clone)
        examples = f"{clone[-1]}/examples"
    core = "/models/core" if series in features.CONVERTERS_IN_CORE_FOLDER else ""
    folder = f"{examples}{core}/{wanted.converter}"
    script, purpose = f"{folder}/convert_checkpoint.py", "Convert it to a checkpoint"
    options = [*_INT8] if wanted.quantization == "int8" else []
    if wanted.converter == "whisper":
        assets = f"assets/{setup.model_name}"
        rewriter = ("python3", f"{folder}/distil_whisper/convert_from_distil_whisper.py")
        names = ("--model_name", weights, "--output_dir", assets, "--output_name", _WHISPER_FILE)
        rewrite = "Rewrite it in OpenAI's format, under a name that the converter takes at any size"
        yield RecipeStep(rewrite, (*rewriter, *names), in_image=True)
        weights, options = assets, ["--model_name", _WHISPER_FILE, *options]
    elif wanted.converter == "enc_dec":
        options += ["--model_type", wanted.model_type, "--tp_size", str(model.tp_size)]
    else:
        options += ["--tp_size", str(model.tp_size), "--pp_size", str(model.pp_size)]
        if setup.calibrates:
            script, purpose = f"{examples}/quantization/quantize.py", "Quantise it to a checkpoint"
            options += _calibration(setup)
            options += ["--kv_cache_dtype", "fp8"] if model.kv_cache_quant_algo else []
        elif (
            model.tied_embedding and model.pp_size == 1 and series in features.TIED_HEAD_NEEDS_FLAG
        ):
            # Their loader looks for a head that tied weights lack, unless it is told.
            options.append("--use_embedding_sharing")
            options += ["--use_parallel_embedding"] * (model.tp_size > 1)
    folders = ("--model_dir", weights, "--output_dir", f"checkpoints/{setup.name}")
    arguments = ("python3", script, *folders, "--dtype", model.dtype, *options)
    yield RecipeStep(purpose, arguments, in_image=True)


def _serve(setup: Setup, weights: str) -> Iterator[RecipeStep]:
    repository, compose = f"model_repos/{setup.name}", f"compose-{setup.name}.yml"
    options = pytorch_options(setup) if setup.runtime == "pytorch" else _engine_options(setup)
    render = ("tritongen", "render", "--hf-model", weights, *options)
    yield RecipeStep("Write the model repository", (*render, "-o", repository))
    image = () if setup.release.image else ("--image", setup.image)
    stack = ("tritongen", "stack", "compose", repository, *image, "--openai-port", "8080")
    yield RecipeStep(
        "Write the compose file, with the OpenAI API on port 8080", (*stack, "-o", compose)
    )
    yield RecipeStep("Start the server", ("docker", "compose", "-f", compose, "up", "--detach"))
    smoke = ("tritongen", "smoke", "--url", "localhost:8000", "--wait", "3600")
    yield RecipeStep("Check that it gives right answers", smoke)


def _engine_options(setup: Setup) -> list[str]:
    chunks = ["--set", "enable_chunked_context=true"] if setup.needs_chunks else []
    return ["--engine", f"engines/{setup.name}", *chunks]


def pytorch_options(setup: Setup) -> list[str]:
    """For `tritongen render`."""
    settings = {"max_seq_len": setup.max_seq_len, "max_batch_size": setup.max_batch_size}
    if setup.wanted.converter == "whisper":  # There the limit covers the encoder's positions too.
        del settings["max_seq_len"]
    stages = {"tensor": setup.decoder.tp_size, "pipeline": setup.decoder.pp_size}
    settings |= {f"{kind}_parallel_size": size for kind, size in stages.items() if size > 1}
    assignments = [f"{key}={value}" for key, value in settings.items()]
    assignments += ["enable_chunked_prefill=true"] * setup.needs_chunks
    options = ["--runtime", "pytorch", "--trtllm", str(setup.release)]
    return options + [word for each in assignments for word in ("--set", each)]
