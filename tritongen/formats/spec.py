"""`tritongen.yaml`: the flags of several deployments, kept in a file."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from tritongen.documents import read_yaml
from tritongen.errors import InputError
from tritongen.formats.validation import (
    NULLS,
    FirstVersion,
    Invalid,
    PathText,
    Scalar,
    Strict,
    validated,
)
from tritongen.trtllm.releases import Runtime

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


def check_name(name: str, what: str) -> str:
    """A name becomes a folder and a URL segment."""
    if not _NAME.fullmatch(name) or ".." in name:
        raise InputError(
            f"{what} {name!r:.120} cannot name a folder and a URL",
            "use up to 100 letters, digits, '_', '-' and single dots, starting with a letter or "
            "digit.",
        )
    return name


def parse_assignments(
    assignments: Iterable[str], flag: str = "--set", form: str = "KEY=VALUE"
) -> dict[str, str]:
    settings: dict[str, str] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        key = key.strip()
        if not (key and equals):
            raise InputError(f"{flag} {assignment!r:.120} is not {form}")
        if settings.setdefault(key, value) != value:
            raise InputError(f"{flag} {key} is given twice, as {settings[key]!r} and {value!r}")
    return settings


def _texts(value: Any, key: str = "it") -> list[str]:
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise Invalid(f"{key} takes a value or a list of values")
    return items


def _flat_settings(value: Any) -> dict[str, str]:
    if not isinstance(value, dict):
        return parse_assignments(_texts(value))
    settings: dict[str, str] = {}
    for key, entry in value.items():
        # One level, as in `kv_cache_config: {dtype: fp8}` on the PyTorch runtime.
        inner = {f"{key}.{k}": v for k, v in entry.items()} if type(entry) is dict else {key: entry}
        settings |= {name: ",".join(_texts(each, name)) for name, each in inner.items()}
    return settings


def _mapping(value: Any) -> Any:
    """A mapping may also be written as the flag's values are."""
    return value if isinstance(value, dict) else parse_assignments(_texts(value), "the entry")


_Texts = Annotated[
    list[str], BeforeValidator(_texts), WithJsonSchema({"type": ["array", "string"]})
]
_MAPPING_SCHEMA = WithJsonSchema({"type": ["object", "array", "string"]})
# Where a flag's name differs from its key.
_FLAGS = {
    "tokenizer": "hf-model",
    "adapter": "adapters",
    "served-name": "served-names",
    "model-name": "model-names",
}


class SpecEntry(Strict):
    """One deployment. Its keys are the flags of `tritongen render`. Paths start at the spec."""

    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"))

    hf_model: PathText
    """The Hugging Face id or folder of the model that the engine was built from."""
    engine: PathText | None = None
    """The output folder of trtllm-build, or one that holds encoder/ and decoder/."""
    engine_path: Scalar | None = None
    """Where the server will see the engine."""
    output: PathText | None = None
    """The repository. By default model_repos/KEY."""
    name: Scalar = ""
    """Ends each model's name, so that several deployments fit one repository."""
    trtllm: Scalar | None = None
    """The TensorRT-LLM release that will serve."""
    runtime: Runtime = "engine"
    streaming: bool | None = None
    """Decoupled mode. By default on for text and off for speech."""
    templates: PathText | None = None
    """A folder of templates that override or extend tritongen's."""
    chat_template: PathText | None = None
    """A Jinja file to use in place of the model's chat template."""
    hooks: PathText | None = None
    """A Python file with the functions preprocess and postprocess, or one of them."""
    served_names: _Texts = Field(default_factory=list)
    """Further names for the model on the gateway."""
    model_names: Annotated[dict[str, Scalar], BeforeValidator(_mapping), _MAPPING_SCHEMA] = Field(
        default_factory=dict
    )
    """Triton's model names by role: ensemble, preprocessing, engine, postprocessing and bls."""
    adapters: Annotated[dict[str, PathText], BeforeValidator(_mapping), _MAPPING_SCHEMA] = Field(
        default_factory=dict
    )
    """PEFT folders of LoRA adapters, by the name that a request gives."""
    set: Annotated[dict[str, Scalar], BeforeValidator(_flat_settings), _MAPPING_SCHEMA] = Field(
        default_factory=dict
    )
    """Settings, as a mapping or as a list of KEY=VALUE."""
    allow: _Texts = Field(default_factory=list)
    """Rules whose errors do not stop the render."""

    @model_validator(mode="before")
    @classmethod
    def _respell(cls, entry: Any) -> Any:
        if not isinstance(entry, dict):
            return entry
        values = {}
        for written, value in entry.items():
            key = written.replace("_", "-")
            key = _FLAGS.get(key, key)
            if key in values:
                raise Invalid(f"{key} is given twice")
            if value not in NULLS or key.replace("-", "_") not in cls.model_fields:
                values[key] = value
        return values


class Spec(Strict):
    """Deployments for `tritongen render`."""

    version: FirstVersion = 1
    deployments: dict[str, SpecEntry]

    @model_validator(mode="before")
    @classmethod
    def _wrap(cls, document: Any) -> Any:
        if isinstance(document, dict) and "deployments" not in document:
            # Without the wrapper, the top level holds the deployments themselves.
            entries = dict(document)
            document = {"version": entries.pop("version", 1), "deployments": entries}
        if not (isinstance(document, dict) and document["deployments"]):
            raise Invalid(
                "expected a mapping of deployments",
                "write it like `deployments: {llama: {hf-model: ID, engine: DIR}}`.",
            )
        return document


def read_spec(path: Path) -> Spec:
    spec = validated(Spec, read_yaml(path), path)
    for key in spec.deployments:
        check_name(key, f"{path}: the key")
    return spec
