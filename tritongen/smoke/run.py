"""One run of smoke, from the user's options to the records of its report."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tritongen.check import logs
from tritongen.errors import Fault, InputError, did_you_mean
from tritongen.formats.baseline import Recorded, read_baseline, write_baseline
from tritongen.smoke import clips, probes, suite
from tritongen.smoke.analysis import causes
from tritongen.smoke.clients import endpoint
from tritongen.smoke.clients.client import Client
from tritongen.smoke.clients.endpoint import Endpoint
from tritongen.smoke.clients.protocols import connect
from tritongen.smoke.clips import Clip
from tritongen.smoke.models import ServedModel
from tritongen.smoke.probes import Probe
from tritongen.smoke.probes.baseline import compare, record
from tritongen.smoke.probes.cases import LoadedCase, load
from tritongen.smoke.probes.cases import cases as run_cases
from tritongen.smoke.prompts import OWN_PROMPT_TOKENS, Question, TextPrompt
from tritongen.smoke.report import Record, as_record
from tritongen.smoke.session import Session
from tritongen.smoke.verdicts import ProbeVerdict, Result, failed, passed, skipped, warned
from tritongen.triton.logs import read_log

_OPENING_CLIPS = 4


@dataclass(frozen=True)
class SmokeOptions:
    url: str | None = None
    launch: Path | None = None
    rehearse: bool = False
    weights: str | None = None
    models: Sequence[str] = ()
    protocol: str | None = None
    wait: float = 0
    timeout: float = 60
    headers: Sequence[str] = ()
    cacert: Path | None = None
    stress: bool = False
    only: Sequence[str] = ()
    skip: Sequence[str] = ()
    prompts: Sequence[str] = ()
    audio: Sequence[Path] = ()
    bundled_clips: bool = True
    cases: Path | None = None
    save_baseline: Path | None = None
    baseline: Path | None = None
    server_log: Path | None = None


def run(options: SmokeOptions, progress: suite.Progress = lambda step: None) -> list[Record]:
    # Everything that the user gave is read before a server is started or a request is sent.
    _refuse_contradictions(options)
    own: list[Question] = [TextPrompt(text, OWN_PROMPT_TOKENS) for text in options.prompts]
    own += [Clip(path.name, clips.read(path)) for path in options.audio]
    cases = load(options.cases) if options.cases else []
    recording: dict[str, list[Recorded]] = {}
    selected = _select(options, cases, recording)
    refuse_unwritable(options.save_baseline)
    if options.server_log:
        next(read_log(options.server_log), None)

    with ExitStack() as stack:
        try:
            client, log = stack.enter_context(_connected(options, progress))
        except Fault as fault:
            return [as_record(Result("ready", None, failed(fault.message, fault.fix)), str)]
        results = _examine(client, options, own, cases, selected, progress)
        if log and _has_failure(results):
            results.append(_from_log(log, client.endpoint))
    if options.save_baseline:
        results.append(_save(options.save_baseline, recording, results))
    return [as_record(result, client.command) for result in results]


def refuse_unwritable(path: Path | None) -> None:
    """Before the run, so that its results are not lost after it."""
    if path is None:
        return
    place = next(place for place in (path, *path.absolute().parents) if place.exists())
    if not os.access(place, os.W_OK) or (place != path and not place.is_dir()):
        raise InputError(f"{path} cannot be written")


def _refuse_contradictions(options: SmokeOptions) -> None:
    if bool(options.url) == bool(options.launch):
        raise InputError("give either --url or --launch", "for example, --url localhost:8000.")
    if options.url and (options.rehearse or options.weights):
        raise InputError("--rehearse and --weights go with --launch, not with --url")
    if math.isnan(options.timeout + options.wait):
        raise InputError("--timeout and --wait must be numbers of seconds")
    if not options.bundled_clips and not (options.audio or options.cases):
        raise InputError("--no-bundled-clips leaves no audio", "add --audio or --cases.")
    if not all(text.strip() for text in options.prompts):
        raise InputError("a --prompt is empty")
    for text in (*options.prompts, *options.models):
        if text != text.encode(errors="replace").decode():
            raise InputError(f"{text!r} is not valid UTF-8")


def _select(
    options: SmokeOptions, cases: Sequence[LoadedCase], recording: dict[str, list[Recorded]]
) -> list[Probe]:
    for name in (*options.only, *options.skip):
        if name not in probes.IDS:
            raise InputError(f"there is no probe {name!r}", did_you_mean(name, probes.IDS))
        if name in options.skip and name in probes.ALWAYS:
            raise InputError(f"{name} cannot be skipped: the other probes depend on it")
        if name in options.only and name in ("cases", "baseline") and not getattr(options, name):
            raise InputError(f"--only {name} needs --{name} FILE")
    asked_for = [Probe("cases", partial(run_cases, cases))] if cases else []
    if options.baseline:
        baseline = read_baseline(options.baseline)
        asked_for.append(Probe("baseline", partial(compare, cases, baseline)))
    if options.save_baseline:
        asked_for.append(Probe("save-baseline", partial(record, cases, recording)))
    wanted = {*probes.ALWAYS, *(options.only or probes.IDS), *(probe.id for probe in asked_for)}
    ordered = (*probes.GENTLE, *asked_for, *probes.HARSH)
    return [probe for probe in ordered if probe.id in wanted - set(options.skip)]


@contextmanager
def _connected(
    options: SmokeOptions, progress: suite.Progress
) -> Iterator[tuple[Client, Path | None]]:
    """A client of the server, which is started first if it has to be, and the server's log."""
    at = partial(endpoint.parse, headers=options.headers, cacert=options.cacert)
    protocol = options.protocol or ("grpc" if str(options.url).startswith("grpc") else "http")
    # A mistyped header is refused before the wait for a server, not after it.
    where, http, log = at(options.url or "localhost"), None, options.server_log
    with ExitStack() as stack:
        if options.launch:
            from tritongen.serve.server import Launch, running

            launch = Launch(options.launch, rehearse=options.rehearse, weights=options.weights)
            server = stack.enter_context(running(launch, progress, timeout=options.wait or None))
            http, log = at(server.http), server.log
            where = at(server.grpc) if protocol == "grpc" else http
        yield stack.enter_context(closing(connect(where, protocol, options.timeout, http))), log


def _examine(
    client: Client,
    options: SmokeOptions,
    own: Sequence[Question],
    cases: Sequence[LoadedCase],
    selected: Sequence[Probe],
    progress: suite.Progress,
) -> list[Result]:
    progress(f"looking for models at {client.endpoint.address}")
    found = client.discover(options.models, options.wait)
    speech = any(model.kind == "speech" for model in found.entries)
    bundled = clips.bundled() if speech and options.bundled_clips else []
    stress = options.stress or options.launch is not None
    shown: dict[str, ProbeVerdict] = {}
    sessions = [
        Session(client, m, found.models, stress, _own_for(m, own, cases, bundled), bundled, shown)
        for m in found.entries
    ]
    results = found.results + suite.examine(sessions, selected, progress)
    return results + (list(_unused(options, cases, sessions, results)) if sessions else [])


def _own_for(
    model: ServedModel,
    own: Sequence[Question],
    cases: Sequence[LoadedCase],
    bundled: Sequence[Clip],
) -> list[Question]:
    speech = model.kind == "speech"
    mine = [question for question in own if isinstance(question, Clip) == speech]
    if mine or bundled or not speech:
        return mine
    # The first requests need some audio.
    borrowed = [replace(case.question, fields={}) for case in cases if case.is_for(model)]
    return borrowed[:_OPENING_CLIPS]


def _unused(
    options: SmokeOptions,
    cases: Sequence[LoadedCase],
    sessions: Sequence[Session],
    results: Sequence[Result],
) -> Iterator[Result]:
    """What the user asked for and no model took must not pass in silence."""
    cause = "No entry model of that kind, or of that name, was tested."
    kinds = {session.model.kind for session in sessions}
    for flag, given, kind in (
        ("--prompt", options.prompts, "text"),
        ("--audio", options.audio, "speech"),
    ):
        if given and kind not in kinds:
            yield Result("generate", None, failed(f"no model takes {flag}", cause))
    idle = [case.name for case in cases if not any(case.is_for(s.model) for s in sessions)]
    if idle and "cases" not in options.skip:
        judge = failed if len(idle) == len(cases) else warned
        yield Result("cases", None, judge(f"no model takes {', '.join(idle)}", cause))
    if _has_failure(results):
        return
    for probe in ("generate", "baseline"):
        statuses = {result.verdict.status for result in results if result.probe == probe}
        if statuses == {"skip"}:
            yield Result(probe, None, failed(f"nothing to test: {probe} ran on no model", cause))


def _save(path: Path, recording: dict[str, list[Recorded]], results: Sequence[Result]) -> Result:
    if _has_failure(results):
        return Result("save-baseline", None, skipped(f"{path} is not written: the run failed"))
    write_baseline(path, recording)
    return Result("save-baseline", None, passed(f"wrote {path}"))


def _has_failure(results: Sequence[Result]) -> bool:
    return any(result.verdict.status == "fail" for result in results)


def _from_log(path: Path, where: Endpoint) -> Result:
    """The log only explains a failure. Its lines may be older than this run, so it makes none."""
    findings = logs.explain(map(where.hide, read_log(path)))
    if not findings:
        return Result("server-log", None, skipped("the server's log holds no known error"))
    message = f"the server's log points to {', '.join(found.rule for found in findings)}"
    return Result("server-log", None, warned(message, causes.in_words(findings)))
