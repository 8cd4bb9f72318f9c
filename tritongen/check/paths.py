"""Telling by its content what a path is, and checking it as that."""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tritongen.check import logs, options
from tritongen.check.checkpoints import check_checkpoint, checkpoint_named_by
from tritongen.check.engines import check_engine, describe_engine
from tritongen.check.findings import Report, guarded, unreadable
from tritongen.check.huggingface import check_tokenizer, compare, serving
from tritongen.check.huggingface.files import check_files
from tritongen.check.qserve import check_qserve
from tritongen.check.repositories import check_model, check_repository, is_repository
from tritongen.check.repositories.layout import CONFIG
from tritongen.check.request import Request
from tritongen.documents import LFS_POINTER, read_json
from tritongen.errors import InputError
from tritongen.hub import HubModel, find_model
from tritongen.triton.logs import is_json_log
from tritongen.trtllm.folders import Kind, kind_of, kind_of_config
from tritongen.trtllm.hf_config import SIZING_FILES
from tritongen.trtllm.qserve import is_qserve

STDIN = "-"

_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+(@[\w.-]+)?")
_HALVES = ("encoder", "decoder")
_WHAT_IT_READS = (
    "give an engine, a checkpoint, a Hugging Face or QServe folder, a model repository, a YAML "
    "file of LLM() options or a log."
)


def check_paths(paths: Sequence[str], request: Request) -> list[Report]:
    if (
        not paths
        and request.flags
        and (named := checkpoint_named_by(request.flags, request.builder))
    ):
        paths = [str(named)]
    if not paths:
        raise InputError("there is nothing to check", _WHAT_IT_READS)
    if request.engine is not None and not request.engine.is_dir():
        raise InputError(f"--engine {request.engine} is not a folder")
    reports = [_report(path, request) for path in dict.fromkeys(paths)]
    models = [Path(each.path) for each in reports if each.subject == Kind.HUGGING_FACE.value]
    if models and request.engine and not any(each.uses == "--engine" for each in reports):
        return check_paths([*paths, str(request.engine)], replace(request, engine=None))
    if models and any(each.converted for each in reports):
        reports = [_compared(each, models) if each.converted else each for each in reports]
    elif request.names_a_target:
        reports = [
            _as_served(each, request) if Path(each.path) in models else each for each in reports
        ]
    _refuse_unused_options(reports, request)
    return reports


def _refuse_unused_options(reports: Sequence[Report], request: Request) -> None:
    alone = "a Hugging Face model that is given alone"
    for option, value, uses, wanted in (
        ("--build", request.flags, "--build", "a checkpoint"),
        ("--engine", request.engine, "--engine", "a model repository"),
        ("--runtime", request.runtime, "--runtime", alone),
        ("--gpus", request.gpus, "--runtime", alone),
    ):
        if value is not None and not any(report.uses in (uses, None) for report in reports):
            first = reports[0]
            raise InputError(f"{option} is for {wanted}, and {first.path} is {first.subject}")


def _as_served(report: Report, request: Request) -> Report:
    """A Hugging Face folder's report, with whether it runs on the release and the GPU."""
    folder = Path(report.path)
    try:
        served = serving.check_alone(HubModel(report.path, None, folder), request)
    except InputError as error:
        served = replace(report, findings=unreadable(folder, error), uses=None)
    return replace(served, findings=[*report.findings, *served.findings])


def _compared(report: Report, models: Sequence[Path]) -> Report:
    """An engine's or a checkpoint's report, with what the Hugging Face model beside it shows."""
    if len(models) > 1:
        return replace(report, subject=f"{report.subject}; not compared: give one model at a time")
    path, model = Path(report.path), HubModel(str(models[0]), None, models[0])
    if path.is_dir() and kind_of(path) is Kind.LEGACY_ENGINE:
        return replace(report, subject=f"{report.subject}; not compared: its config is too old")
    found = guarded(path, lambda: compare(path, model))
    found += guarded(model.folder, lambda: check_tokenizer(path, model))
    subject = f"{report.subject}; compared with {model.source}"
    return replace(report, subject=subject, findings=[*dict.fromkeys([*report.findings, *found])])


def _report(name: str, request: Request) -> Report:
    path = Path(name)
    try:
        if name == STDIN:
            return logs.check_log(sys.stdin.buffer, "<stdin>")
        if request.names_a_target and _HUB_ID.fullmatch(name) and not path.parent.exists():
            return serving.check_alone(find_model(name, SIZING_FILES), request)
        if not path.exists():
            raise InputError(f"{path} does not exist", _WHAT_IT_READS)
        return _check_folder(path, request) if path.is_dir() else _check_file(path, request)
    except (InputError, OSError) as error:
        return Report(name, "unreadable", unreadable(path, error), uses=None)


def _check_folder(folder: Path, request: Request) -> Report:
    name = str(folder)
    if (folder / CONFIG).is_file():
        return Report(name, "one model", check_model(folder, request), "--engine")
    if is_repository(folder):
        return Report(name, "a model repository", check_repository(folder, request), "--engine")
    if is_qserve(folder):
        return check_qserve(folder, request.builder)
    kind = kind_of(folder)
    if kind is Kind.CHECKPOINT:
        return _check_checkpoints(name, [folder / "config.json"], request)
    if kind is Kind.ENCODER_DECODER and (halves := _checkpoint_halves(folder)):
        if request.flags is not None:
            raise InputError(f"{folder} holds two checkpoints", "give the one that --build builds.")
        return _check_checkpoints(name, halves, request)
    if kind is Kind.HUGGING_FACE:
        return Report(name, kind.value, check_files(folder))
    if kind is Kind.UNKNOWN:
        inner = next((each for each in sorted(folder.glob("*/")) if is_repository(each)), None)
        fix = f"did you mean {inner}?" if inner else _WHAT_IT_READS
        raise InputError(f"{folder} holds nothing that check reads", fix)
    findings = check_engine(folder, request.release, request.gpu)
    return Report(name, describe_engine(folder), findings, converted=True)


def _checkpoint_halves(folder: Path) -> list[Path]:
    halves = [folder / half for half in _HALVES]
    try:
        is_pair = all(kind_of(half) is Kind.CHECKPOINT for half in halves)
    except InputError:
        return []
    return [half / "config.json" for half in halves] if is_pair else []


def _check_checkpoints(name: str, configs: Sequence[Path], request: Request) -> Report:
    release = request.builder
    findings = [
        finding
        for config in configs
        for finding in check_checkpoint(config, release, request.gpu, request.flags)
    ]
    what = "a checkpoint" if request.flags is None else "a checkpoint and its flags"
    return Report(name, f"{what}, for TensorRT-LLM {release}", findings, "--build", converted=True)


def _check_file(path: Path, request: Request) -> Report:
    if not path.is_file():  # A pipe, which can be read only once.
        return logs.check_log(path, str(path))
    if ".pbtxt" in path.suffixes:
        return Report(str(path), "one model's config", check_model(path, request), "--engine")
    if path.name == "config.json":
        return _check_folder(path.parent, request)
    with path.open("rb") as file:
        is_pointer = file.read(len(LFS_POINTER)) == LFS_POINTER
    if is_pointer or path.suffix in (".engine", ".safetensors", ".pt"):
        raise InputError(f"{path} is no log or config", f"give its folder, {path.parent}.")
    if options.is_options_file(path):
        subject = f"options of LLM(), for TensorRT-LLM {request.builder}"
        return Report(str(path), subject, options.check_options_file(path, request))
    kind = _kind_of_json(path)
    if kind is Kind.CHECKPOINT:
        return _check_checkpoints(str(path), [path], request)
    if kind is not Kind.UNKNOWN:
        raise InputError(
            f"{path} is the config of {kind.value}", "name it config.json, and give its folder."
        )
    return logs.check_log(path, str(path))


def _kind_of_json(path: Path) -> Kind:
    """A .json file may also be a container's log, with one object a line, or an error reply."""
    try:
        return kind_of_config(read_json(path))
    except InputError:
        if path.suffix == ".json" and not is_json_log(path):
            raise
        return Kind.UNKNOWN
