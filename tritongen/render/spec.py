"""`tritongen.yaml`: the flags of several deployments, kept in a file."""

from pathlib import Path
from typing import Any

from tritongen.documents import read_yaml
from tritongen.errors import InputError, did_you_mean
from tritongen.render.options import Options, check_name, parse_assignments

FORMAT_VERSION = 1

_TEXT_KEYS = ("hf-model", "engine", "engine-path", "output", "name", "trtllm", "templates")
_KEYS = (*_TEXT_KEYS, "runtime", "streaming", "set", "allow")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NULLS = ("", "~", "null")


def read_spec(path: Path) -> list[Options]:
    # As text, so that `trtllm: 0.20` is not read as the number 0.2.
    document = read_yaml(path, scalars_as_text=True)
    try:
        return _deployments(document, path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error.message}", error.fix) from None


def _deployments(document: Any, base: Path) -> list[Options]:
    if not isinstance(document, dict):
        document = {}
    # Without the wrapper, the top level holds the deployments themselves.
    if "deployments" in document:
        for key in document.keys() - {"version", "deployments"}:
            raise InputError(f"unknown key {key!r}", did_you_mean(key, ("version", "deployments")))
        entries = document["deployments"]
    else:
        entries = {key: entry for key, entry in document.items() if key != "version"}
    if (version := document.get("version", str(FORMAT_VERSION))) != str(FORMAT_VERSION):
        raise InputError(f"format version {version!r:.20} is unknown", "upgrade tritongen.")
    if not (entries and isinstance(entries, dict)) or not all(
        isinstance(entry, dict) for entry in entries.values()
    ):
        raise InputError(
            "expected a mapping of deployments",
            "write it like `deployments: {llama: {hf-model: ID, engine: DIR}}`.",
        )
    options = []
    for key, entry in entries.items():
        try:
            options.append(_options(check_name(key, "the key"), entry, base))
        except InputError as error:
            raise InputError(f"{key}: {error.message}", error.fix) from None
    return options


def _options(key: str, entry: dict[str, Any], base: Path) -> Options:
    values = _known_values(entry)
    if "hf-model" not in values:
        raise InputError("hf-model is missing", "give the model that the engine was built from.")
    if values.setdefault("runtime", "engine") not in ("engine", "pytorch"):
        raise InputError(f"runtime must be engine or pytorch, not {values['runtime']!r:.40}")
    streaming = values.get("streaming")
    if streaming is not None and streaming.lower() not in _BOOLEANS:
        raise InputError(f"streaming must be true or false, not {streaming!r:.40}")

    def path(name: str) -> Path | None:
        return base / Path(values[name]).expanduser() if name in values else None

    model = base / Path(values["hf-model"]).expanduser()
    is_folder = model.exists() or values["hf-model"].startswith(".")
    return Options(
        hf_model=str(model.absolute()) if is_folder else values["hf-model"],
        output=path("output") or base / "model_repos" / key,
        name=values.get("name", ""),
        engine=path("engine"),
        engine_path=values.get("engine-path"),
        trtllm=values.get("trtllm"),
        streaming=None if streaming is None else _BOOLEANS[streaming.lower()],
        settings=_settings(values.get("set", {})),
        templates=path("templates"),
        runtime=values["runtime"],
        allow=tuple(_texts(values.get("allow", []), "allow")),
    )


def _known_values(entry: dict[str, Any]) -> dict[str, Any]:
    values = {}
    for written, value in entry.items():
        key = "hf-model" if written == "tokenizer" else written.replace("_", "-")
        if key not in _KEYS:
            raise InputError(f"unknown key {written!r}", did_you_mean(key, _KEYS))
        if key in values:
            raise InputError(f"{key} is given twice")
        if key not in ("set", "allow") and not isinstance(value, str):
            raise InputError(f"{written} takes one value, not a {type(value).__name__}")
        if value not in _NULLS:
            values[key] = value
    return values


def _settings(value: Any) -> dict[str, str]:
    if not isinstance(value, dict):
        return parse_assignments(tuple(_texts(value, "set")))
    settings: dict[str, str] = {}
    for key, entry in value.items():
        if isinstance(entry, dict):
            # One level, as in `kv_cache_config: {dtype: fp8}` on the PyTorch runtime.
            settings |= {f"{key}.{k}": ",".join(_texts(v, f"set: {key}")) for k, v in entry.items()}
        else:
            settings[key] = ",".join(_texts(entry, f"set: {key}"))
    return settings


def _texts(value: Any, key: str) -> list[str]:
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise InputError(f"{key} takes a value or a list of values")
    return items
