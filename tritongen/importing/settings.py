"""What becomes of each setting in an old pipeline's configs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from tritongen.check.against.defaults import accumulates_tokens, defaults_of
from tritongen.check.against.pipelines import Pipeline, filled, output_names
from tritongen.check.repositories.configs import Config
from tritongen.render import guided
from tritongen.render.template_keys import Fate, fate_of
from tritongen.trtllm.llm_arguments import FIRST_TO_PAUSE_SAFELY
from tritongen.trtllm.parameters import PARAMETERS
from tritongen.trtllm.releases import Release, Runtime
from tritongen.trtllm.tensors import PERF_METRICS

# `check --against` compares the tensors, and parameters have a line each.
_REPORTED_ELSEWHERE = ("input", "output", "parameters", "ensemble_scheduling")
_DECOUPLED = "model_transaction_policy.decoupled"
_QUEUE = {
    "dynamic_batching.max_queue_delay_microseconds": "max_queue_delay_microseconds",
    "dynamic_batching.default_queue_policy.max_queue_size": "max_queue_size",
}
_RENDERED = Fate("not needed", "render writes it")
_FIELDS = {
    "name": Fate("kept"),
    **dict.fromkeys(("backend", "platform", "dynamic_batching"), _RENDERED),
    **dict.fromkeys(("instance_group", "instance_group.kind"), _RENDERED),
    "dynamic_batching.default_queue_policy": Fate("not needed", "it sets no limit"),
    "dynamic_batching.preferred_batch_size": Fate("not needed", "the engine batches in flight"),
    "instance_group.gpus": Fate("dropped", "choose an engine's GPUs with gpu_device_ids"),
}
_NO_SUCH_FIELD = Fate("dropped", "render has no setting for it, but --templates can add it")
_NO_SUCH_KEY = Fate("dropped", "NVIDIA's templates have no such parameter")
_UNSET = Fate("not needed", "it is unfilled or unreadable, so the default applied")
_TOKENS = ("output_ids", "sequence_length")
_LOGITS = ("context_logits", "generation_logits")
_ONLY_FOR_TEXT = ("exclude_input_in_output", "normalize_log_probs")
ABSENT = "(not set)"


@dataclass(frozen=True)
class Setting:
    model: str
    key: str
    value: str
    """As the old config has it."""
    fate: Fate
    new_value: str | None = None
    """For the spec's `set`, under `new_key`."""

    @property
    def new_key(self) -> str:
        return self.fate.target or self.key

    def dropped(self, reason: str) -> "Setting":
        return replace(self, fate=Fate("dropped", reason), new_value=None)


@dataclass(frozen=True)
class Translator:
    pipeline: Pipeline
    runtime: Runtime
    release: Release
    """The old server's."""
    new_release: Release

    @property
    def streaming(self) -> bool | None:
        """None where the old config leaves it unfilled."""
        pipeline = self.pipeline
        model = pipeline.entries[0] if pipeline.is_speech else pipeline.core
        unfilled = any(each.key == "decoupled" for each in model.placeholders)
        return None if unfilled else model.decoupled

    @property
    def _has_guides(self) -> bool:
        return all(filled(self.pipeline.core, key) for key in (guided.BACKEND, guided.INFO_PATH))

    def settings(self) -> Iterator[Setting]:
        for role, config in self.pipeline.models.items():
            for path, value in _fields(config.message):
                yield Setting(config.name, path, value, *self._field(role, config, path, value))
            for unfilled in config.placeholders:
                key = unfilled.key or f"line {unfilled.line}"
                yield Setting(config.name, key, "${...}", Fate("not needed", "it is unfilled"))
            for key, value in sorted(config.parameters.items()):
                yield Setting(config.name, key, value, *self._parameter(role, config, key))
        yield from self._implied()
        yield from self._outputs()

    def _field(self, role: str, config: Config, path: str, value: str) -> tuple[Fate, str | None]:
        if path == "max_batch_size":
            largest = max(entry.message.max_batch_size for entry in self.pipeline.entries)
            if not largest:
                return _RENDERED, None
            reason = "all five models take that of the largest entry model"
            return Fate("translated", reason, "triton_max_batch_size"), str(largest)
        if path == "instance_group.count":
            return Fate("kept", target=f"{role}_instance_count"), str(config.instances)
        if path in (_DECOUPLED, "model_transaction_policy"):
            if self.streaming not in (None, config.decoupled):
                return Fate("dropped", "the engine and the BLS model stream alike"), None
            return Fate(
                "kept", target="--streaming" if config.decoupled else "--no-streaming"
            ), None
        if path in _QUEUE and config is self.pipeline.core:
            return Fate("kept", target=_QUEUE[path]), value
        return _FIELDS.get(path, _NO_SUCH_FIELD), None

    def _parameter(self, role: str, config: Config, key: str) -> tuple[Fate, str | None]:
        fate, defaults = fate_of(key, self.runtime) or _NO_SUCH_KEY, defaults_of(self.pipeline)
        if self.pipeline.is_speech and key in _ONLY_FOR_TEXT:
            return Fate("not needed", "it has no effect on a transcript"), None
        if key in defaults and role == _reader_of(key):
            return self._default(key, defaults[key])
        if not filled(config, key):
            return _UNSET, None
        if key == "accumulate_tokens" and accumulates_tokens(self.pipeline):
            return Fate("dropped", "each response of a stream holds only the new text"), None
        if key == guided.BACKEND and self.runtime == "engine" and not self._has_guides:
            return Fate("dropped", f"it needs {guided.INFO_PATH} too"), None
        if fate.target.startswith("--") or fate is _NO_SUCH_KEY:
            return fate, None
        if key not in PARAMETERS and fate.target in PARAMETERS:
            return fate, config.parameters[key]
        if key not in PARAMETERS or role != "engine":
            unread = Fate("not needed", "this model does not read it")
            return unread if fate.status in ("kept", "translated") else fate, None
        if not PARAMETERS[key].exists_in(self.release.series):
            return Fate("not needed", f"TensorRT-LLM {self.release} does not read it"), None
        if (value := PARAMETERS[key].as_backend_reads(config.parameters[key])) is None:
            return _UNSET, None
        return fate, _text(value) if fate.status in ("kept", "translated") else None

    def _default(self, key: str, value: bool) -> tuple[Fate, str | None]:
        if key == "normalize_log_probs" and self.runtime == "pytorch":
            reason = "the PyTorch runtime never normalises log-probs"
            return Fate("dropped" if value else "not needed", reason), None
        return Fate("kept"), _text(value)

    def _implied(self) -> Iterator[Setting]:
        """What the old pipeline did without being told, where render's default is another."""
        pipeline, core = self.pipeline, self.pipeline.core
        for key, value in defaults_of(pipeline).items():
            reader = pipeline.models.get(_reader_of(key), core)
            if key not in reader.parameters:
                yield Setting(reader.name, key, ABSENT, *self._default(key, value))
        if self.runtime == "pytorch":
            pauses = filled(core, "batch_scheduler_policy") == "max_utilization"
            if pauses and self.new_release.version < FIRST_TO_PAUSE_SAFELY:
                reason = f"on {self.new_release}, max_utilization needs it. It costs some speed"
                yield Setting(
                    core.name, "disable_overlap_scheduler", ABSENT, Fate("kept", reason), "true"
                )
            return
        if pipeline.is_speech:
            return
        if PARAMETERS["max_beam_width"].as_backend_reads(filled(core, "max_beam_width")) is None:
            yield Setting(core.name, "max_beam_width", ABSENT, Fate("kept"), "1")
        if PARAMETERS[guided.BACKEND].exists_in(self.new_release.series) and not self._has_guides:
            reason = "guides stay off, so Triton may start in any folder"
            yield Setting(core.name, guided.BACKEND, ABSENT, Fate("kept", reason), "")

    def _outputs(self) -> Iterator[Setting]:
        """Those that a rendered model has only on request."""
        if self.pipeline.is_speech:
            return
        entries = self.pipeline.entries
        ensemble = self.pipeline.models.get("ensemble")
        on_ensemble = output_names(ensemble) if ensemble else []
        on_any = {name for entry in entries for name in output_names(entry)}
        reason = "remove it if no client reads them, since each slows every streamed token"
        names = [name for name in _TOKENS if name in on_ensemble]
        if names := names + [name for name in _LOGITS if name in on_any]:
            fate = Fate("kept", reason, "ensemble_outputs")
            yield Setting(entries[0].name, "output", ", ".join(names), fate, ",".join(names))
        metrics = [t.name for t in PERF_METRICS if t.name in on_ensemble]
        if metrics and self.runtime == "engine":
            fate = Fate("kept", reason, "ensemble_perf_metrics")
            yield Setting(entries[0].name, "output", f"{len(metrics)} metrics", fate, "true")


def _reader_of(key: str) -> str:
    """The role that reads one of the defaults."""
    roles = {"add_special_tokens": "preprocessing", "skip_special_tokens": "postprocessing"}
    return roles.get(key, "engine")


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _fields(message: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    """The dotted path and the value of each field that is set, known to tritongen or not."""
    for field, value in message.ListFields():
        path = prefix + field.name
        if path in _REPORTED_ELSEWHERE:
            continue
        is_single = isinstance(value, str | bytes | int | float) or hasattr(value, "ListFields")
        items = [value] if is_single else list(value)
        if not hasattr(items[0], "ListFields"):
            names = field.enum_type.values_by_number if field.enum_type else {}
            yield path, ",".join(names[i].name if i in names else _text(i) for i in items)
            continue
        for item in items:
            yield from [*_fields(item, f"{path}.")] or [(path, "{}")]
