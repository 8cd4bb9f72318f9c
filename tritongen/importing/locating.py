"""The engine, the Hugging Face model and the release behind an old pipeline."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from tritongen.check.against.pipelines import Pipeline, filled
from tritongen.check.findings import quoted
from tritongen.check.repositories.configs import Config
from tritongen.check.repositories.layout import local_listing
from tritongen.errors import InputError
from tritongen.hub import find_model, public_name
from tritongen.trtllm import features
from tritongen.trtllm.engine import read_engine
from tritongen.trtllm.folders import Kind, kind_of
from tritongen.trtllm.parameters import PARAMETERS
from tritongen.trtllm.releases import OLDEST, Release, Runtime, series_text
from tritongen.trtllm.tensors import INPUTS, OUTPUTS

_WEIGHTS = (".safetensors", ".bin")
_SPLIT = "its two engines are not in one folder, as encoder/ and decoder/"


@dataclass(frozen=True)
class Given:
    """What the user says of one pipeline."""

    runtime: Runtime
    hf_model: str | None
    engine: Path | None
    release: Release | None
    without_engine: bool
    flag_prefix: str
    """What a value of --hf-model or --engine starts with, to be for this pipeline."""


@dataclass(frozen=True)
class Located:
    hf_model: str
    engine: Path | None
    engine_path: str | None
    """Where the old server saw the engine, if a new one can be told the same."""
    old_release: Release
    origins: Mapping[str, str]
    """How each was found, for the report."""


def locate(pipeline: Pipeline, given: Given) -> Located:
    """One error asks for all that cannot be reached from here."""
    tokenizer, server_path = _tokenizer_dir(pipeline), _server_path(pipeline)
    hf_model = given.hf_model or _model(pipeline, tokenizer, given.runtime == "pytorch")
    engine = given.engine or (None if given.without_engine else _engine(pipeline, server_path))
    if engine and not given.engine and given.runtime == "pytorch":
        engine = None if kind_of(engine) is Kind.LEGACY_ENGINE else engine
    asks = {}
    if not hf_model:
        lacks = "weights" if given.runtime == "pytorch" else "tokenizer"
        asks[_not_here(lacks, tokenizer)] = f"--hf-model {given.flag_prefix}ID|DIR"
    if not (engine or given.without_engine or given.runtime == "pytorch"):
        is_split = not server_path and filled(pipeline.core, "encoder_model_path")
        asks[_SPLIT if is_split else _not_here("engine", server_path)] = (
            f"either --engine {given.flag_prefix}DIR or --no-engine"
        )
    if asks or not hf_model:
        message = f"{pipeline.core.name}: {', and '.join(asks)}"
        raise InputError(message, f"give {', and '.join(asks.values())}.")
    release, origin = _old_release(pipeline, engine, given)
    origins = {
        "model": f"{hf_model} (from {'--hf-model' if given.hf_model else 'tokenizer_dir'})",
        "engine": f"{engine} (from {'--engine' if given.engine else 'the config'})"
        if engine
        else "none was read, so the batch size, lengths and GPU count are defaults",
        "old release": f"{release} ({origin})",
    }
    engine_path = server_path if PurePosixPath(server_path).is_absolute() else None
    if given.runtime == "engine":
        unknown = "not known, so the spec is for rehearsals until it has an engine-path"
        origins["served from"] = engine_path or (str(engine.resolve()) if engine else unknown)
    return Located(hf_model, engine, engine_path, release, origins)


def _not_here(what: str, path: str) -> str:
    return (
        f"this machine has no {what} at {quoted(path)}" if path else f"no config names the {what}"
    )


def _tokenizer_dir(pipeline: Pipeline) -> str:
    roles = ("preprocessing", "postprocessing", "engine")
    return next(filter(None, (pipeline.parameter(role, "tokenizer_dir") for role in roles)), "")


def _server_path(pipeline: Pipeline) -> str:
    """Empty for an encoder and a decoder that do not lie in one folder under those names."""
    core = pipeline.core
    decoder = filled(core, "gpt_model_path") or filled(core, "engine_dir")
    if not (encoder := filled(core, "encoder_model_path")):
        return decoder
    folder = PurePosixPath(decoder).parent
    halves = (folder / "encoder", folder / "decoder")
    return str(folder) if halves == (PurePosixPath(encoder), PurePosixPath(decoder)) else ""


def _folder_here(config: Config, server_path: str) -> Path | None:
    """That very folder, or one in the model's own folder, which moves with the repository."""
    parts = PurePosixPath(server_path).parts
    places = [Path(server_path)]
    places += [
        config.folder.joinpath(*parts[i + 1 :]) for i, p in enumerate(parts) if p == config.name
    ]
    return next((place for place in places if local_listing(str(place))), None)


def _model(pipeline: Pipeline, tokenizer: str, needs_weights: bool) -> str | None:
    if not tokenizer:
        return None
    if folder := _folder_here(pipeline.models.get("preprocessing", pipeline.core), tokenizer):
        has_weights = any(name.endswith(_WEIGHTS) for name in local_listing(str(folder)))
        return str(folder) if has_weights or not needs_weights else None
    # A path in another machine's Hugging Face cache still names the model.
    name = public_name(tokenizer) if "/snapshots/" in tokenizer else tokenizer
    with suppress(InputError, OSError, ValueError):
        return find_model(name).source
    return None


def _engine(pipeline: Pipeline, server_path: str) -> Path | None:
    folder = _folder_here(pipeline.core, server_path)
    return folder if folder and {"config.json", "decoder"} & {*local_listing(str(folder))} else None


def _old_release(pipeline: Pipeline, engine: Path | None, given: Given) -> tuple[Release, str]:
    if engine:
        return read_engine(engine).release, "the engine's"
    if given.release and given.runtime == "engine":
        return given.release, "--trtllm"
    message = pipeline.core.message
    known = [INPUTS.get(tensor.name) for tensor in message.input]
    known += [OUTPUTS.get(tensor.name) for tensor in message.output]
    firsts = [OLDEST, *(tensor.since for tensor in known if tensor)]
    # NVIDIA's templates had some parameters before the backend read them.
    if "guided_decoding_backend" in pipeline.core.parameters:
        firsts.append(PARAMETERS["guided_decoding_backend"].since)
    if pipeline.is_speech:
        firsts.append(features.WHISPER_ON_TRITON.first)
    guess = "a guess: the oldest supported one that has all that the config declares"
    return Release.parse(f"{series_text(max(firsts))}.0"), guess
