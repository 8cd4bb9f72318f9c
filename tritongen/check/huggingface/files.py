"""Rules for a Hugging Face folder that was not downloaded whole."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tritongen.check.checkpoints.weights import read_weights, safetensors_truncated
from tritongen.check.engines import ranks
from tritongen.check.findings import Finding, Problem, apply, guarded, rule
from tritongen.documents import read_json
from tritongen.trtllm.fields import Fields

_SHARD = re.compile(r"(.*-)[0-9]{5}(-of-([0-9]{5})\.\w+)")
_TOKENIZERS = ("tokenizer.json", "tokenizer.model", "spiece.model")
_MAX_INDEX_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Download:
    path: Path
    weights: ranks.Ranks


def check_files(folder: Path) -> list[Finding]:
    weights = ranks.read_files(folder, _weight_names(folder))
    tokenizers = ranks.read_files(folder, _TOKENIZERS)
    findings = [*ranks.unread(weights), *apply(RULES, Download(folder, weights))]
    findings += ranks.git_lfs_pointer.check(weights) + ranks.git_lfs_pointer.check(tokenizers)
    for file in weights.present:
        if file.has_content and file.path.suffix == ".safetensors":
            findings += guarded(file.path, partial(_check_length, file.path))
    return findings


def _check_length(path: Path) -> list[Finding]:
    return safetensors_truncated.check(read_weights(path))


def _weight_names(folder: Path) -> list[str]:
    """Those of the format that `transformers` would load. The others may well be pointers."""
    for pattern in ("*.safetensors", "pytorch_model*.bin"):
        names = {path.name for path in folder.glob(pattern)}
        if not names:
            continue
        for shard in filter(None, map(_SHARD.fullmatch, [*names])):
            count = min(int(shard[3]), ranks.MAX_RANKS)
            # Most exporters count shards from 1, and some from 0.
            first = 0 if f"{shard[1]}00000{shard[2]}" in names else 1
            names |= {f"{shard[1]}{n:05}{shard[2]}" for n in range(first, count + first)}
        return sorted(names | _indexed(folder, pattern))
    return sorted(_indexed(folder, "*"))


def _indexed(folder: Path, pattern: str) -> set[str]:
    indexes = (
        Fields(p, read_json(p, _MAX_INDEX_BYTES)) for p in folder.glob(f"{pattern}.index.json")
    )
    return {str(name) for index in indexes for name in index.section("weight_map").values.values()}


@rule("model-shard-missing", "error", "the index and the shards' names")
def model_shard_missing(download: Download) -> Iterator[Problem]:
    """A file of a Hugging Face model's weights is missing or empty. A warning where the folder has
    no weights at all, which is enough for `render` and `recipe`."""
    weights = download.weights
    empty = tuple(file.path.name for file in weights.present if file.size == 0)
    if weights.count == 0:
        yield Problem(
            "The folder holds no weights, so they went unchecked.",
            "nothing for `render`. To convert the model, download all of it with `hf download`.",
            certain=False,
        )
    elif lacking := weights.missing + empty:
        yield Problem(
            f"Missing or empty: {ranks.listed(lacking)}, of {weights.count} files of weights.",
            "run `hf download` again, which fetches only what is missing.",
        )


RULES = (model_shard_missing,)
