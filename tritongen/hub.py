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
_CONFIG_FILES = (
    "generation_config.json",
    "hf_quant_config.json",
    "model.safetensors.index.json",
    "tokenizer_config.json",
    "tokenizer.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates/default.jinja",
)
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
    folder = _download_config(repository, revision).parent
    for name in files:
        # The folder's name is the commit, so that all the files come from one.
        _download_if_present(repository, name, folder.name)
    return folder


def _download_if_present(repository: str, name: str, commit: str) -> None:
    """A file that could not be fetched is not an absent one."""
    from huggingface_hub import constants, errors, hf_hub_download, try_to_load_from_cache

    # The cache also remembers the files that a commit lacks.
    if constants.HF_HUB_OFFLINE or try_to_load_from_cache(repository, name, revision=commit):
        return
    try:
        hf_hub_download(repository, name, revision=commit)
    except Exception as error:
        unreached = isinstance(error, errors.LocalEntryNotFoundError)
        cause = (error.__cause__ if unreached else None) or error
        if not (_is_404(cause) or (isinstance(error, errors.EntryNotFoundError) and not unreached)):
            raise InputError(
                f"could not download {name} of {repository}: {_first_line(cause)}",
                "check the network and HF_TOKEN, and try again. With HF_HUB_OFFLINE=1, the files "
                "in the cache are taken for the whole model.",
            ) from None


def _download_config(repository: str, revision: str | None) -> Path:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repository, "config.json", revision=revision))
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
            f"{repository} is not a folder, and could not be downloaded from the Hugging Face hub: "
            f"{_first_line(error)}",
            "check the spelling and the network. A private or gated model needs `hf auth login` "
            "or HF_TOKEN.",
        ) from None


def _is_404(error: BaseException | None) -> bool:
    """Mirrors of the hub leave out the header by which its client knows an absent file."""
    return getattr(getattr(error, "response", None), "status_code", None) == 404


def _first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]
