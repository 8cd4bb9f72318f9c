"""The commands from a model's name to a server that has been smoke-tested."""

from collections.abc import Iterator
from dataclasses import dataclass

from tritongen.recipe.flags import build_flags
from tritongen.recipe.setup import Setup
from tritongen.trtllm.releases import Release

_FIRST_IMAGE_WITH_EXAMPLES = (0, 17)
_FIRST_WITH_CORE_FOLDER = (0, 20)
_SOURCE = "https://github.com/NVIDIA/TensorRT-LLM.git"
# The converter takes only known names, and reads the sizes from the file.
_WHISPER_FILE = "large-v3"
_CALIBRATION = {
    "fp8": "--qformat fp8 --kv_cache_dtype fp8 --calib_size 512",
    "int4-awq": "--qformat int4_awq --awq_block_size {} --calib_size 32",
    "w4a8-awq": "--qformat w4a8_awq --awq_block_size {} --calib_size 32",
    "nvfp4": "--qformat nvfp4 --kv_cache_dtype fp8",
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
    return (0, 12) <= release.series <= (0, 16) or str(release) == "1.3.0rc3"


def calibrates(setup: Setup) -> bool:
    return setup.runtime == "engine" and setup.wanted.quantization in _CALIBRATION


def steps_of(setup: Setup) -> list[RecipeStep]:
    model, steps = setup.wanted.model, []
    weights = model.source
    if model.revision:
        weights = f"models/{setup.model_name}"
        download = ("hf", "download", model.source, "--revision", model.revision)
        options = ("--local-dir", weights, "--exclude", "original/*")
        steps.append(RecipeStep("Download the model", (*download, *options)))
    if setup.runtime == "engine":
        steps += _convert(setup, weights)
        for part in setup.parts:
            build = ("tritongen", "build", "--", *build_flags(setup, part))
            steps.append(RecipeStep(f"Build the {part or 'engine'}", build, in_image=True))
    return [*steps, *_serve(setup, weights)]


def _convert(setup: Setup, weights: str) -> Iterator[RecipeStep]:
    wanted, model, series = setup.wanted, setup.decoder, setup.release.series
    examples = "/app/examples"
    if series < _FIRST_IMAGE_WITH_EXAMPLES:
        tag = f"v{series[0]}.{series[1]}.0"
        clone = ("git", "clone", "--depth", "1", "--branch", tag, _SOURCE, f"TensorRT-LLM-{tag}")
        yield RecipeStep("Fetch the converters, which this release's image may lack", clone)
        examples = f"{clone[-1]}/examples"
    folder = f"{examples}{'/models/core' * (series >= _FIRST_WITH_CORE_FOLDER)}/{wanted.converter}"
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
        if calibrates(setup):
            script, purpose = f"{examples}/quantization/quantize.py", "Quantise it to a checkpoint"
            options += _CALIBRATION[wanted.quantization].format(model.group_size).split()
        elif model.tied_embedding and model.pp_size == 1 and (0, 13) <= series <= (0, 15):
            # Their loader looks for a head that tied weights lack, unless it is told.
            options.append("--use_embedding_sharing")
            options += ["--use_parallel_embedding"] * (model.tp_size > 1)
    folders = ("--model_dir", weights, "--output_dir", f"checkpoints/{setup.name}")
    arguments = ("python3", script, *folders, "--dtype", model.dtype, *options)
    yield RecipeStep(purpose, arguments, in_image=True)


def _serve(setup: Setup, weights: str) -> Iterator[RecipeStep]:
    repository, compose = f"model_repos/{setup.name}", f"compose-{setup.name}.yml"
    render = ("tritongen", "render", "--hf-model", weights, *_render_options(setup))
    yield RecipeStep("Write the model repository", (*render, "-o", repository))
    smoke = ["tritongen", "smoke", "--url", "localhost:8000", "--wait", "3600"]
    purpose = "Prove that it answers"
    if setup.runtime == "engine" and setup.wanted.quantization != "none":
        baseline = f"baseline-{setup.name}.json"
        rehearse = (
            "tritongen",
            "smoke",
            "--launch",
            repository,
            "--rehearse",
            "--only",
            "generate",
        )
        # A large model loads and answers slowly in a rehearsal, most of all on a CPU.
        save = (*rehearse, "--wait", "3600", "--timeout", "3600", "--save-baseline", baseline)
        yield RecipeStep("Save the answers of the unquantised weights as a baseline", save)
        smoke += ["--baseline", baseline]
        purpose += ", and compare with the baseline"
    image = () if setup.release.image else ("--image", setup.image)
    stack = ("tritongen", "stack", "compose", repository, *image, "--openai-port", "8080")
    yield RecipeStep(
        "Write the compose file, with the OpenAI API on port 8080", (*stack, "-o", compose)
    )
    yield RecipeStep("Start the server", ("docker", "compose", "-f", compose, "up", "--detach"))
    yield RecipeStep(purpose, tuple(smoke))


def _render_options(setup: Setup) -> list[str]:
    chunked = setup.encoder is None and setup.max_seq_len > setup.max_num_tokens
    if setup.runtime == "engine":
        options = ["--engine", f"engines/{setup.name}"]
        return options + ["--set", "enable_chunked_context=true"] * chunked
    settings = {"max_seq_len": setup.max_seq_len, "max_batch_size": setup.max_batch_size}
    if setup.wanted.converter == "whisper":  # There the limit covers the encoder's positions too.
        del settings["max_seq_len"]
    stages = {"tensor": setup.decoder.tp_size, "pipeline": setup.decoder.pp_size}
    settings |= {f"{kind}_parallel_size": size for kind, size in stages.items() if size > 1}
    assignments = [f"{key}={value}" for key, value in settings.items()]
    assignments += ["enable_chunked_prefill=true"] * chunked
    options = ["--runtime", "pytorch", "--trtllm", str(setup.release)]
    return options + [word for each in assignments for word in ("--set", each)]
