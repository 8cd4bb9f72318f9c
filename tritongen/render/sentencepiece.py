"""Making a converted tokenizer split text as its SentencePiece file does.

transformers 5 ranks merges by token id, where SentencePiece goes by score, and it leaves out the
space before a text that starts with one. Both show in indented code.
"""

import base64
from pathlib import Path
from typing import Any

FILES = ("tokenizer.model", "spiece.model")

_SPACE = "\u2581"
_NORMAL_PIECE = 1
_SAMPLES = (
    "The quick brown fox, 3.14159!",
    "a  b   c",
    " a",
    "a ",
    *(f"if x:\n{' ' * width}return  y" for width in (2, 4, 7, 8, 12, 17, 33)),
    "\tone\r\n\ntwo",
    "na\xefve \ufb01 \u4f60\u597d \U0001f642",
)


def find(folder: Path) -> bytes | None:
    """The model's SentencePiece file, unless the name holds another format, as Llama 3's does."""
    from sentencepiece import SentencePieceProcessor  # type: ignore[import-untyped]

    for path in filter(Path.is_file, (folder / name for name in FILES)):
        try:
            pieces: bytes = SentencePieceProcessor(model_file=str(path)).serialized_model_proto()
        except (RuntimeError, OSError):
            continue
        return pieces
    return None


def align(document: dict[str, Any], pieces: bytes) -> None:
    """Gives a tokenizer.json the file's own normalisation, and for BPE its order of merges."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[import-untyped]

    proto = ModelProto.FromString(pieces)
    spec = proto.normalizer_spec
    steps: list[dict[str, Any]] = []
    if spec.precompiled_charsmap:
        table = base64.b64encode(spec.precompiled_charsmap).decode()
        steps.append({"type": "Precompiled", "precompiled_charsmap": table})
    replacements = [(r"\A +| +\z", ""), (" {2,}", " ")] * spec.remove_extra_whitespaces
    steps += [
        {"type": "Replace", "pattern": {"Regex": old}, "content": new} for old, new in replacements
    ]
    steps += [{"type": "Prepend", "prepend": _SPACE}] * spec.add_dummy_prefix
    steps.append({"type": "Replace", "pattern": {"String": " "}, "content": _SPACE})
    document["normalizer"] = {"type": "Sequence", "normalizers": steps}
    document["pre_tokenizer"] = None
    if document["model"]["type"] == "BPE":
        scores = {each.piece: each.score for each in proto.pieces if each.type == _NORMAL_PIECE}
        document["model"]["merges"] = _merges(scores, document["model"]["vocab"])


def _merges(scores: dict[str, float], vocabulary: dict[str, int]) -> list[list[str]]:
    pairs = [
        [piece[:cut], piece[cut:]]
        for piece in scores.keys() & vocabulary.keys()
        for cut in range(1, len(piece))
        if piece[:cut] in vocabulary and piece[cut:] in vocabulary
    ]
    # Among equal scores SentencePiece merges leftmost first, so runs of spaces grow from the left.
    return sorted(pairs, key=lambda pair: (-scores["".join(pair)], -len(pair[0]), pair))


def first_difference(tokenizer: Any, pieces: bytes) -> str | None:
    from sentencepiece import SentencePieceProcessor

    reference = SentencePieceProcessor(model_proto=pieces)
    for text in _SAMPLES:
        # By piece, since some tokenizers renumber the vocabulary.
        ours = map(tokenizer.id_to_token, tokenizer.encode(text, add_special_tokens=False).ids)
        if [*ours] != reference.id_to_piece(reference.encode(text)):
            return text
    return None
