"""Which model of a repository plays which role, whoever wrote it and whatever it is called."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from tritongen.check.repositories.configs import Config, read_config
from tritongen.check.repositories.layout import CONFIG
from tritongen.errors import InputError
from tritongen.runtime.description import Description
from tritongen.trtllm.parameters import PLACEHOLDER

# The names that NVIDIA's BLS models call unless they are told others.
_STOCK_ENGINE = "tensorrt_llm"
_STOCK_STEPS = ("preprocessing", "postprocessing")


@dataclass(frozen=True)
class Pipeline:
    """An engine and the models around it."""

    models: Mapping[str, Config]
    """By role. Any role may be missing, even the engine's where a Python model runs it."""
    is_rendered: bool = False

    @property
    def core(self) -> Config:
        """The model that runs the engine."""
        return self.models.get("engine") or self.models["bls"]

    @property
    def entries(self) -> list[Config]:
        """The models that clients call."""
        return [self.models[r] for r in ("ensemble", "bls") if r in self.models] or [self.core]

    @property
    def is_speech(self) -> bool:
        return any("WAV" in input_names(entry) for entry in self.entries)

    @property
    def further_steps(self) -> list[str]:
        """The models that the ensemble runs beside those with a role."""
        known = {config.name for config in self.models.values()}
        steps = step_names(self.models["ensemble"]) if "ensemble" in self.models else []
        return [name for name in steps if name not in known]

    def parameter(self, role: str, key: str) -> str:
        return filled(self.models[role], key) if role in self.models else ""


@dataclass(frozen=True)
class Repository:
    path: Path
    configs: Mapping[str, Config]
    pipelines: list[Pipeline]
    others: list[str]
    """The models that have no role in a pipeline."""

    def is_decoupled(self, model: Config) -> bool:
        """An ensemble is decoupled if one of its steps is."""
        steps = (self.configs[name] for name in step_names(model) if name in self.configs)
        return any(each.decoupled for each in (model, *steps))


def filled(config: Config, key: str) -> str:
    """A parameter's value. Empty where it is missing, or still a `${...}`."""
    value = config.parameters.get(key, "")
    return "" if PLACEHOLDER.fullmatch(value) else value


def input_names(config: Config) -> set[str]:
    return {tensor.name for tensor in config.message.input}


def output_names(config: Config) -> list[str]:
    """NVIDIA's template of 0.19 declares one output twice."""
    return list(dict.fromkeys(tensor.name for tensor in config.message.output))


def step_names(config: Config) -> list[str]:
    return [step.model_name for step in config.message.ensemble_scheduling.step]


def read_repository(root: Path) -> Repository:
    if not root.is_dir():
        raise InputError(f"{root} is not a folder", "give the folder that Triton serves.")
    configs = {path.parent.name: _read(path) for path in sorted(root.glob(f"*/{CONFIG}"))}
    if not configs:
        inner = next(root.glob(f"*/*/{CONFIG}"), None)
        fix = (
            f"did you mean {inner.parents[1]}?" if inner else "give the folder that Triton serves."
        )
        raise InputError(f"{root} is no model repository: none of its folders has a {CONFIG}", fix)
    pipelines = [*_rendered(configs)]
    free = _without(configs, pipelines)
    for engine in [config for config in free.values() if _is_engine(config)]:
        pipelines.append(_around(engine, _without(configs, pipelines)))
    pipelines += _whisper_in_python(_without(configs, pipelines))
    taken = configs.keys() - _without(configs, pipelines).keys()
    folders = (path.name for path in sorted(root.iterdir()) if path.is_dir())
    others = [name for name in folders if name not in taken and not name.startswith(".")]
    return Repository(root, configs, pipelines, others)


def _read(path: Path) -> Config:
    config = read_config(path)
    # An uncertain fault is a comment that may hide settings.
    hiding = [fault for fault in config.faults if not fault.certain]
    if config.message is None or hiding:
        fault = (hiding or config.faults or config.placeholders)[-1]
        raise InputError(f"{path}:{fault.line}: {fault.message}", fault.fix)
    return config


def _without(configs: Mapping[str, Config], pipelines: list[Pipeline]) -> dict[str, Config]:
    taken = {config.name for pipeline in pipelines for config in pipeline.models.values()}
    return {name: config for name, config in configs.items() if name not in taken}


def _rendered(configs: Mapping[str, Config]) -> Iterator[Pipeline]:
    for config in configs.values():
        if description := Description.from_parameters(config.parameters):
            names = description.models.items()
            models = {role: configs[name] for role, name in names if name in configs}
            yield Pipeline(models | {"bls": config}, is_rendered=True)


def _is_engine(config: Config) -> bool:
    """NVIDIA's template may also name the Python backend, with the same parameters."""
    return config.message.backend == "tensorrtllm" or "gpt_model_type" in config.parameters


def _around(engine: Config, free: Mapping[str, Config]) -> Pipeline:
    models = {"engine": engine}
    callers = (config for config in free.values() if _is_bls_of(engine, config))
    if bls := next(callers, None):
        models["bls"] = bls
        steps = () if "WAV" in input_names(bls) else _STOCK_STEPS
        models |= {name: free[name] for name in steps if name in free}
    ensembles = [config for config in free.values() if engine.name in step_names(config)]
    if ensembles:
        ensemble = models["ensemble"] = min(ensembles, key=lambda each: each.name != "ensemble")
        models |= {role: free[name] for role, name in _steps(ensemble, engine) if name in free}
    return Pipeline(models)


def _is_bls_of(engine: Config, config: Config) -> bool:
    inputs = input_names(config)
    is_stock = {"text_input", "max_tokens"} <= inputs or (
        "WAV" in inputs and filled(engine, "encoder_model_path")
    )
    called = filled(config, "tensorrt_llm_model_name") or _STOCK_ENGINE
    return bool(is_stock) and config.message.backend == "python" and called == engine.name


def _steps(ensemble: Config, engine: Config) -> Iterator[tuple[str, str]]:
    """The role and name of the step that makes the engine's tokens, and of the one that reads."""
    steps = ensemble.message.ensemble_scheduling.step
    own = next(step for step in steps if step.model_name == engine.name)
    for step in steps:
        if own.input_map.get("input_ids") in step.output_map.values():
            yield "preprocessing", step.model_name
        if own.output_map.get("output_ids") in step.input_map.values():
            yield "postprocessing", step.model_name


def _whisper_in_python(free: Mapping[str, Config]) -> Iterator[Pipeline]:
    """As sherpa serves it: one model that takes audio, alone or in front of one that decodes."""
    holders = [config for config in free.values() if "engine_dir" in config.parameters]
    entries = [config for config in holders if "TRANSCRIPTS" in output_names(config)]
    decoders = [config for config in holders if "n_mels" in config.parameters]
    decoders = [config for config in decoders if config not in entries]
    for entry in entries:
        yield Pipeline({"bls": entry} | ({"engine": decoders.pop(0)} if decoders else {}))
