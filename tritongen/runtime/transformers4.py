"""A model that `transformers` 5 saved, made readable by version 4, which NVIDIA's images hold.

Version 4 ignores `rope_parameters`. The converters then lose the RoPE base and its scaling, and
`LLM()` loses the scaling, all without an error. Version 4 also fails to load the tokenizer.

`python3 -m tritongen.runtime.transformers4 MODEL COPY` writes a copy for a converter.
"""

import atexit
import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

Document = Mapping[str, Any]


def _config(saved: Document) -> Document:
    config = dict(saved)
    if isinstance(inner := config.get("text_config"), dict):
        config["text_config"] = _config(inner)
    rope = config.get("rope_parameters")
    if not isinstance(rope, dict):
        return config
    if isinstance(rope.get("full_attention"), dict):  # Gemma 3 has one for each kind of layer.
        del config["rope_parameters"]
        if isinstance(local := rope.get("sliding_attention"), dict) and "rope_theta" in local:
            config["rope_local_base_freq"] = local["rope_theta"]
        rope = rope["full_attention"]
    top_level = {key: rope[key] for key in ("rope_theta", "partial_rotary_factor") if key in rope}
    scaling = {key: value for key, value in rope.items() if key not in top_level}
    if scaling and scaling != {"rope_type": "default"}:
        config["rope_scaling"] = scaling
    if "dtype" in config:
        config.setdefault("torch_dtype", config["dtype"])
    return config | top_level


def _tokenizer_config(saved: Document) -> Document:
    config = dict(saved)
    if config.get("tokenizer_class") == "TokenizersBackend":
        config["tokenizer_class"] = "PreTrainedTokenizerFast"
    if isinstance(config.get("extra_special_tokens"), list):
        config["additional_special_tokens"] = config.pop("extra_special_tokens")
    return config


_REWRITERS: dict[str, Callable[[Document], Document]] = {
    "config.json": _config,
    "tokenizer_config.json": _tokenizer_config,
}
FILES = tuple(_REWRITERS)


def rewritten(read: Callable[[str], Document]) -> dict[str, Document]:
    """By name, the files that version 4 would misread, as it needs them. `read` gives a file."""
    saved = {name: read(name) for name in FILES}
    return {name: new for name in FILES if (new := _REWRITERS[name](saved[name])) != saved[name]}


def write_copy(model: Path, copy: Path) -> None:
    """Every file that needs no change is a link, so the weights take no more room."""
    changed = rewritten(lambda name: _read(model / name))
    if copy.resolve() == model.resolve():
        raise ValueError(f"the copy of {model} needs a folder of its own")
    copy.mkdir(parents=True, exist_ok=True)
    for source in model.iterdir():
        target = copy / source.name
        target.unlink(missing_ok=True)
        if source.name in changed:
            target.write_text(json.dumps(changed[source.name], indent=2))
        else:
            target.symlink_to(source.absolute())


def readable_model(model: str, revision: str | None = None) -> str:
    """The folder or hub id as it is, or a temporary copy if the installed version needs one."""
    if not any(
        each.version.startswith("4.") for each in metadata.distributions(name="transformers")
    ):
        return model
    folder = Path(model)
    if not folder.is_dir():
        from huggingface_hub import snapshot_download

        folder = Path(snapshot_download(model, revision=revision, allow_patterns=[*FILES]))
        if rewritten(lambda name: _read(folder / name)):
            snapshot_download(model, revision=folder.name, ignore_patterns=["original/*"])
    if not rewritten(lambda name: _read(folder / name)):
        return model
    copy = tempfile.mkdtemp(prefix="tritongen-model-")
    atexit.register(shutil.rmtree, copy, ignore_errors=True)
    write_copy(folder, Path(copy))
    return copy


def _read(path: Path) -> Document:
    with suppress(FileNotFoundError):
        return dict(json.loads(path.read_bytes()))
    return {}


if __name__ == "__main__":
    write_copy(*map(Path, sys.argv[1:]))
