"""Checking a Hugging Face model: its files, and an engine or a checkpoint against it."""

from collections.abc import Mapping
from pathlib import Path

from tritongen.check.findings import Finding, apply
from tritongen.check.huggingface import comparison, tokens
from tritongen.documents import read_json
from tritongen.errors import InputError
from tritongen.hub import HubModel
from tritongen.trtllm.engine import read_engine
from tritongen.trtllm.fields import Fields
from tritongen.trtllm.folders import Kind, kind_of, kind_of_config


def compare(converted: Path, model: HubModel) -> list[Finding]:
    """`converted` is the folder or the config of an engine or a checkpoint, or holds two halves."""
    if converted.is_dir() and kind_of(converted) is Kind.ENCODER_DECODER:
        halves = (converted / "encoder", converted / "decoder")
        return [finding for half in halves if half.is_dir() for finding in compare(half, model)]
    path = converted / "config.json" if converted.is_dir() else converted
    fields = Fields(path, read_json(path))
    kind = kind_of_config(fields.values)
    built = fields.section("pretrained_config") if kind is Kind.ENGINE else fields
    noun = "engine" if kind is Kind.ENGINE else "checkpoint"
    return apply(comparison.RULES, comparison.Comparison(path, noun, built, model.config))


def check_tokenizer(folder: Path, model: HubModel) -> list[Finding]:
    """The model's tokenizer.json against the engine in `folder`, where there are both."""
    ids = _ids(model.folder / "tokenizer.json")
    try:
        engine = read_engine(folder)
    except InputError:  # A checkpoint, or what the engine's own rules report.
        return []
    if not ids or engine.is_one_half:
        return []
    return apply(tokens.RULES, tokens.Tokens(folder, engine, model.config, ids))


def _ids(path: Path) -> Mapping[str, int]:
    if not path.is_file():
        return {}
    from tokenizers import Tokenizer

    try:
        ids: dict[str, int] = Tokenizer.from_file(str(path)).get_vocab()
    except Exception as error:  # `tokenizers` raises nothing narrower.
        raise InputError(
            f"{path} is not a tokenizer that `tokenizers` can read: {error}"
        ) from error
    return ids
