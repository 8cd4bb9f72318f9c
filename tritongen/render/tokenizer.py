"""A model's tokenizer, rewritten so that the `tokenizers` of every supported image reads it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tritongen.documents import read_json
from tritongen.errors import InputError
from tritongen.hub import HubModel
from tritongen.render import sentencepiece
from tritongen.trtllm import features
from tritongen.trtllm.releases import Release

MAX_BYTES = 128 * 2**20
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
# The classes that transformers 4 gives a new post-processor, and whether that starts with BOS.
_ADDS_BOS = {"Llama": True, "CodeLlama": True, "Gemma": True, "Cohere": True, "GPTNeoX": False}
_VOCABULARY_FILES = (*sentencepiece.FILES, "vocab.json", "vocab.txt")


@dataclass(frozen=True)
class Tokenizer:
    file: bytes
    ids: Mapping[str, int]
    prefix_ids: list[int]
    suffix_ids: list[int]
    eos_id: int | None
    unlike_sentencepiece: str | None = None
    """For a converted tokenizer, a text that it splits otherwise than its SentencePiece file."""


def read_tokenizer(model: HubModel, release: Release) -> Tokenizer:
    import tokenizers

    path = model.folder / "tokenizer.json"
    document, defaults = (read_json(path, MAX_BYTES), {}) if path.is_file() else _convert(model)
    pieces = None if path.is_file() else sentencepiece.find(model.folder)
    config = {**defaults, **model.json("tokenizer_config.json")}
    try:
        if pieces:
            sentencepiece.align(document, pieces)
        _make_portable(document, config, release)
        text = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
        tokenizer = tokenizers.Tokenizer.from_str(text)
        ids = tokenizer.get_vocab()
        prefix, suffix = _frame(tokenizer)
        unlike = sentencepiece.first_difference(tokenizer, pieces) if pieces else None
    except InputError:
        raise
    except Exception as error:  # `tokenizers` raises nothing narrower.
        raise InputError(
            f"{path} is not a tokenizer that `tokenizers` can read: {error}",
            "save it again with `AutoTokenizer.save_pretrained`.",
        ) from error
    bos_id, eos_id = (ids.get(token_text(config.get(key))) for key in ("bos_token", "eos_token"))
    switches = _switches(config)
    if "add_bos_token" in switches:
        prefix = ([bos_id] if bos_id is not None else prefix) * switches["add_bos_token"]
    elif not prefix and config.get("add_bos_token") and bos_id is not None:
        prefix = [bos_id]
    if "add_eos_token" in switches:
        suffix = ([eos_id] if eos_id is not None else suffix) * switches["add_eos_token"]
    return Tokenizer(text.encode(), ids, prefix, suffix, eos_id, unlike)


def _switches(config: Mapping[str, Any]) -> dict[str, bool]:
    """Those of `add_bos_token` and `add_eos_token` that override the post-processor."""
    name = str(config.get("tokenizer_class") or "").removesuffix("TokenizerFast")
    name = name.removesuffix("Tokenizer")
    if name and name not in _ADDS_BOS:
        return {}
    defaults = {"add_bos_token": _ADDS_BOS[name], "add_eos_token": False} if name else {}
    stated = {key: config.get(key) for key in ("add_bos_token", "add_eos_token")}
    return defaults | {key: bool(value) for key, value in stated.items() if value is not None}


def token_text(token: Any) -> Any:
    """Tokenizer configs give a special token as its text, or as an object that holds it."""
    return token.get("content") if isinstance(token, dict) else token


def _frame(tokenizer: Any) -> tuple[list[int], list[int]]:
    """The special tokens that the tokenizer puts before and after a text."""
    encoding = tokenizer.encode("a")
    own = [index for index, added in enumerate(encoding.special_tokens_mask) if not added]
    return (encoding.ids[: own[0]], encoding.ids[own[-1] + 1 :]) if own else ([], [])


def _make_portable(document: dict[str, Any], config: Mapping[str, Any], release: Release) -> None:
    # Training leaves these behind, and they would cut, pad or vary every prompt.
    document["truncation"] = document["padding"] = None
    model = document["model"]
    if model.get("dropout"):
        model["dropout"] = None
    # Fine-tunes sometimes record their new tokens in tokenizer_config.json alone.
    added = {token["id"]: token for token in document.get("added_tokens", [])}
    for number, token in config.get("added_tokens_decoder", {}).items():
        flags = {flag: bool(token.get(flag)) for flag in _FLAGS}
        added.setdefault(int(number), {"id": int(number), "content": token["content"], **flags})
    document["added_tokens"] = [added[number] for number in sorted(added)]

    # tokenizers 0.20 writes merges as pairs, which earlier versions reject.
    merges = model.get("merges")
    if merges and not isinstance(merges[0], str):
        if not any(" " in left or " " in right for left, right in merges):
            model["merges"] = [f"{left} {right}" for left, right in merges]
        elif release.series not in features.MERGES_AS_PAIRS:
            raise InputError(
                "the tokenizer merges tokens that hold a space, which the `tokenizers` in the "
                f"image of TensorRT-LLM {release} cannot read",
                "use TensorRT-LLM 0.15 or later.",
            )


def _convert(model: HubModel) -> tuple[dict[str, Any], dict[str, Any]]:
    """The tokenizer.json and the config's defaults, from a SentencePiece file or a vocabulary."""
    fix = "give a folder with a tokenizer.json. tritongen never runs a model's own code."
    if "auto_map" in model.json("tokenizer_config.json"):
        raise InputError(f"the tokenizer of {model.source} needs custom code", fix)
    if model.revision is None and not any((model.folder / n).exists() for n in _VOCABULARY_FILES):
        raise InputError(f"{model.source} holds no tokenizer", fix)
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(
            model.source, revision=model.revision, trust_remote_code=False
        )
        document: dict[str, Any] = json.loads(tokenizer.backend_tokenizer.to_str())
    except Exception as error:
        raise InputError(
            f"`tokenizers` cannot express the tokenizer of {model.source}: {error!s:.300}", fix
        ) from error
    defaults = {key: getattr(tokenizer, key) for key in ("bos_token", "eos_token")}
    if model.config.get("model_type") in ("llama", "mistral", "mixtral"):
        # transformers 5 may give these a generic class, which adds no BOS.
        llama = {"tokenizer_class": "Llama", "bos_token": "<s>", "eos_token": "</s>"}
        defaults = llama | {key: token for key, token in defaults.items() if token}
    return document, defaults
