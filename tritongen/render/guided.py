"""What the `tensorrtllm` backend needs for guided decoding, from TensorRT-LLM 0.19."""

import json
from collections.abc import Iterator, Mapping, Sequence

from tritongen.render.tokenizer import Tokenizer
from tritongen.trtllm.engine import Engine

FILE_NAME = "xgrammar_tokenizer_info.json"
BACKEND, INFO_PATH = "guided_decoding_backend", "xgrammar_tokenizer_info_path"
_NOT_SPECULATIVE = 1


def info_path(model: str) -> str:
    """The backend opens it from Triton's working directory, so a repository can be moved."""
    return f"{model}/1/{FILE_NAME}"


def parameters(
    engine: Engine, model: str, settings: Mapping[str, str]
) -> Iterator[tuple[str, str, str]]:
    """The key, value and origin of each of the three parameters, all of which must exist."""
    # The backend's matcher follows one token in each step, where speculation can accept several.
    able = not engine.encoder and engine.decoder.speculative_decoding_mode <= _NOT_SPECULATIVE
    on = able and "" not in (settings.get(BACKEND), settings.get(INFO_PATH))
    off = "must exist; empty is off"
    yield "tokenizer_dir", "", "must exist; unused"
    yield (
        (INFO_PATH, info_path(model), "start Triton in the repository")
        if on
        else (INFO_PATH, "", off)
    )
    yield (BACKEND, "xgrammar", "for JSON output; empty is off") if on else (BACKEND, "", off)


def tokenizer_info(tokenizer: Tokenizer, end_ids: Sequence[int], vocab_size: int) -> bytes:
    """The three fields that the backend reads. xgrammar never allows a token that is empty."""
    names = {token: name for name, token in tokenizer.ids.items() if token < vocab_size}
    info = {
        "encoded_vocab": [names.get(token, "") for token in range(max(names) + 1)],
        "tokenizer_str": tokenizer.file.decode(),
        "stop_token_ids": list(end_ids),
    }
    return json.dumps(info, ensure_ascii=False).encode()
