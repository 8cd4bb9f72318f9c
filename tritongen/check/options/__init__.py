"""Checking the arguments of `LLM()` at rest: a model.yaml, trtllm-serve's file, or `render`'s."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tritongen.check.findings import Finding, Problem, apply, rule
from tritongen.check.huggingface.serving import check_deployed
from tritongen.check.options import adapters, conflicts, keys, upgrade
from tritongen.check.options.subject import UPSTREAM, LlmOptions
from tritongen.check.request import Request
from tritongen.documents import read_text, read_yaml
from tritongen.errors import InputError
from tritongen.hub import HubModel
from tritongen.trtllm import features, llm_keys
from tritongen.trtllm.gpus import Gpu

MODEL_YAML = "model.yaml"
"""The options of Triton's llmapi model, in its version folder."""

_TRITONS_SECTION = "triton_config"
_TOP_LEVEL_KEY = re.compile(r"""^["']?(\w+)["']? *:""", re.MULTILINE)
_KNOWN = llm_keys.TOP_LEVEL.union(llm_keys.FORMER_KEYS, *llm_keys.SECTIONS.values())


@rule("llm-options-unchecked", "warning", UPSTREAM)
def llm_options_unchecked(options: LlmOptions) -> Iterator[Problem]:
    """The options are for a release before 1.0, or for another backend than PyTorch. tritongen
    has no table of those arguments."""
    backend = options.get("backend", "pytorch")
    if options.release.series not in features.PYTORCH_BY_DEFAULT or backend != "pytorch":
        yield options.problem(
            "backend",
            f"These options are for the {backend!s:.40} backend of TensorRT-LLM {options.release}, "
            "and were not checked.",
            "start the server, and give its log to `tritongen check`.",
        )


def is_options_file(path: Path) -> bool:
    """By its keys, so that one with a syntax error is still reported as YAML."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        return False
    with suppress(InputError):
        found = set(_TOP_LEVEL_KEY.findall(read_text(path)))
        # A spec, and the config of disaggregated serving, can share a key with it.
        return bool(found & _KNOWN) and not found & {"deployments", "generation_servers"}
    return False


def read_options_file(path: Path, request: Request) -> LlmOptions:
    import yaml

    read_yaml(path)  # For its limits and messages. `LLM()` gets the values with YAML's types.
    text = read_text(path)
    try:
        document: Any = yaml.safe_load(text) or {}
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path}: not valid YAML: {error}") from error
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold a mapping of LLM() arguments")
    complete = path.name == MODEL_YAML or _TRITONS_SECTION in document
    document.pop(_TRITONS_SECTION, None)
    folder = Path(str(document.get("model")))
    config = HubModel(str(folder), None, folder).config if folder.is_absolute() else {}
    return LlmOptions(path, document, request.builder, config, text, complete=complete)


def check_options(options: LlmOptions) -> list[Finding]:
    return llm_options_unchecked.check(options) or apply((*keys.RULES, *conflicts.RULES), options)


def check_options_file(path: Path, request: Request) -> list[Finding]:
    options = read_options_file(path, request)
    return check_options(options) + check_on_gpu(options, request.gpu)


def check_on_gpu(options: LlmOptions, gpu: Gpu | None) -> list[Finding]:
    if gpu is None:
        return []
    if not (model := options.get("model")):
        raise InputError(f"--gpu needs a model, and {options.path} names none", "add `model:`.")
    revision = options.get("revision")
    return check_deployed(
        f"{model}@{revision}" if revision else str(model),
        options.release,
        gpu,
        options.number("tensor_parallel_size"),
        options.number("pipeline_parallel_size"),
        options.number("max_seq_len", 0) or None,
    )


RULES = (llm_options_unchecked, *keys.RULES, *conflicts.RULES, *adapters.RULES, *upgrade.RULES)
