"""The small files of a Hugging Face model, from a folder or the hub. Never its weights or code."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tritongen.documents import read_json
from tritongen.errors import InputError

# Tokenizer configs list every added token.
_MAX_JSON_BYTES = 32 * 2**20
_ESSENTIAL_FILES = ("generation_config.json", "tokenizer_config.json", "tokenizer.json")
_CHAT_FILES = (
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates/default.jinja",
)
_CONFIG_FILES = (*_ESSENTIAL_FILES, "special_tokens_map.json", *_CHAT_FILES)
_CACHED = re.compile(r"(?:^|/)models--([^/]+)/snapshots/[^/]+$")


@dataclass(frozen=True)
class HubModel:
    source: str
    """A hub id, or an absolute folder."""
    revision: str | None
    folder: Path

    @property
    def name(self) -> str:
        """What clients may be told: a hub id, or a folder's bare name."""
        return public_name(self.source) if Path(self.source).is_absolute() else self.source

    def json(self, name: str) -> Mapping[str, Any]:
        """Empty if the model has no such file."""
        path = self.folder / name
        return read_json(path, _MAX_JSON_BYTES) if path.is_file() else {}

    @cached_property
    def config(self) -> Mapping[str, Any]:
        """config.json, with the language model's keys of a multimodal model at the top level."""
        outer = self.json("config.json")
        inner = outer.get("text_config")
        if not isinstance(inner, dict):
            return outer
        own = {
            key: value
            for key, value in outer.items()
            if value is not None and key.endswith(("architectures", "model_type", "_token_id"))
        }
        return {**outer, **inner, **own}


def public_name(folder: str) -> str:
    """A folder of the Hugging Face cache is named after a commit, and its parents hold the id."""
    cached = _CACHED.search(Path(folder).as_posix())
    return cached[1].replace("--", "/") if cached else Path(folder).name


def find_model(name: str, files: Sequence[str] = _CONFIG_FILES) -> HubModel:
    """`name` is a folder, or a hub id with an optional `@revision`. Of a hub model, config.json
    is fetched, and those of `files` that it has."""
    path = Path(name)
    with suppress(RuntimeError, ValueError):  # There is no such ~user.
        path = path.expanduser()
    if path.is_dir():
        return HubModel(str(path.resolve()), None, path)
    if path.exists() or name.startswith((".", "/", "~")) or name.partition("@")[0].count("/") > 1:
        raise InputError(f"{name} is not a folder", "give the model's folder, or its hub id.")
    repository, _, revision = name.partition("@")
    folder = _download(repository, revision or None, files)
    return HubModel(repository, folder.name, folder)


def _download(repository: str, revision: str | None, files: Sequence[str]) -> Path:
    from huggingface_hub import constants, errors, hf_hub_download

    try:
        folder = Path(hf_hub_download(repository, "config.json", revision=revision)).parent
        for name in files:
            try:
                # The folder's name is the commit, so that all the files come from one.
                hf_hub_download(repository, name, revision=folder.name)
            except errors.EntryNotFoundError as error:
                # A file that could not be fetched is not an absent one: end tokens would be lost.
                # The others must not stop a cached model from working without a network.
                unreached = isinstance(error, errors.LocalEntryNotFoundError) and not (
                    constants.HF_HUB_OFFLINE or _is_404(error.__cause__)
                )
                if unreached and name in _ESSENTIAL_FILES:
                    raise
    except errors.GatedRepoError:
        raise InputError(
            f"{repository} is a gated model",
            f"accept its licence at https://huggingface.co/{repository}, then run `hf auth login` "
            "or set HF_TOKEN. A local folder works too.",
        ) from None
    except errors.LocalEntryNotFoundError as error:
        raise InputError(
            f"{repository} is not a folder, is not cached, and the Hugging Face hub did not give "
            f"it: {_first_line(error.__cause__ or error)}",
            "check the name, HF_TOKEN and the network, or give a local folder.",
        ) from None
    except Exception as error:
        # The hub's client raises its own errors, and those of whichever HTTP library it is on.
        raise InputError(
            f"{repository} is neither a folder nor a model on the Hugging Face hub: "
            f"{_first_line(error)}",
            "check the spelling. A private or gated model needs `hf auth login` or HF_TOKEN.",
        ) from None
    return folder


def _is_404(error: BaseException | None) -> bool:
    """Mirrors of the hub leave out the header by which its client knows an absent file."""
    return getattr(getattr(error, "response", None), "status_code", None) == 404


def _first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]
