"""One run of smoke, from the user's options to the records of its report."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

from tritongen.check import logs
from tritongen.errors import Fault, InputError, did_you_mean
from tritongen.formats.baseline import Baseline, read_baseline, write_baseline
from tritongen.smoke import acceptance, clips, cross_checks, probes, servers, suite
from tritongen.smoke.analysis import causes, counts
from tritongen.smoke.clients import endpoint, protocols
from tritongen.smoke.clients.client import Client, Discovery
from tritongen.smoke.clients.endpoint import Endpoint
from tritongen.smoke.clips import Clip
from tritongen.smoke.models import ServedModel
from tritongen.smoke.options import SmokeOptions, describe, refuse_contradictions
from tritongen.smoke.probes import Probe
from tritongen.smoke.probes.baseline import compare
from tritongen.smoke.probes.cases import LoadedCase, load
from tritongen.smoke.probes.cases import cases as run_cases
from tritongen.smoke.probes.recording import Recording, record
from tritongen.smoke.prompts import OWN_PROMPT_TOKENS, ProbePrompt, Question
from tritongen.smoke.reference import Reference, read_reference
from tritongen.smoke.report import SmokeReport, as_record
from tritongen.smoke.session import GENTLE_WIDTH, STRESS_WIDTH, EngineShare, Session
from tritongen.smoke.verdicts import Result, failed, passed, skipped, warned
from tritongen.triton.logs import read_log

_OPENING_CLIPS = 4
_UNKNOWN_BEAM_WIDTH = (
    "not tested: its engine allows beam search, and no config says which width its clients use",
    "A request of another width can end all that are running. Give their width with "
    "--beam-width N, or add --stress if nobody else is using the server.",
)


def run(options: SmokeOptions, progress: suite.Progress = lambda step: None) -> SmokeReport:
    started = datetime.now(timezone.utc)
    # Everything that the user gave is read before a server is started or a request is sent.
    refuse_contradictions(options)
    own: list[Question] = [
        ProbePrompt(t, OWN_PROMPT_TOKENS, as_typed=True) for t in options.prompts
    ]
    own += [Clip(path.name, clips.read(path)) for path in options.audio]
    cases = load(options.cases) if options.cases else []
    recording, baseline = Recording(), read_baseline(options.baseline) if options.baseline else None
    selected = _select(options, cases, baseline, recording)
    acceptance.refuse_unknown(options.accept)
    refuse_unwritable(options.save_baseline)
    if options.server_log:
        next(read_log(options.server_log), None)
    reference = read_reference(options.hf_model, counts.PROMPTS) if options.hf_model else None

    with ExitStack() as stack:
        try:
            candidates, log = stack.enter_context(_connected(options, progress))
        except Fault as fault:
            verdict = failed(fault.message, fault.fix)
            records = [as_record(Result("ready", None, verdict), str)]
            return SmokeReport(records, describe(options, started))
        progress(f"looking for models at {candidates[0].endpoint.address}")
        client, found = protocols.discover(candidates, options.models, options.wait)
        about = describe(options, started, client, [model.name for model in found.entries])
        sessions = _sessions(client, found, options, own, cases, reference, progress)
        results = found.results + suite.run_probes(sessions, selected, options.launch is not None)
        results = list(acceptance.applied(results, options.accept))
        if baseline:
            results = [cross_checks.against(baseline, client.protocol, each) for each in results]
        results = cross_checks.with_shown_causes(results)
        results += list(_unused(options, cases, sessions, results)) if sessions else []
        if log and _has_failure(results):
            results.append(_from_log(log, client.endpoint))
    if options.save_baseline:
        results.append(_save(options.save_baseline, recording, results))
    listed = (result for result in results if result.is_listed or result.probe in options.only)
    named = {model.name: model.server for model in found.entries}
    usual = servers.TRITON if client.protocol != "openai" else next(iter(named.values()), "")
    advised = (_advised(result, named.get(result.model or "", usual)) for result in listed)
    return SmokeReport([as_record(result, client.command) for result in advised], about)


def _advised(result: Result, server: str) -> Result:
    cause = servers.cause_for(server, result.verdict.cause)
    return replace(result, verdict=replace(result.verdict, cause=cause))


def refuse_unwritable(path: Path | None) -> None:
    """Before the run, so that its results are not lost after it."""
    if path is None:
        return
    place = next(place for place in (path, *path.absolute().parents) if place.exists())
    if not os.access(place, os.W_OK) or (place != path and not place.is_dir()):
        raise InputError(f"{path} cannot be written")


def _select(
    options: SmokeOptions,
    cases: Sequence[LoadedCase],
    baseline: Baseline | None,
    recording: Recording,
) -> list[Probe]:
    for name in (*options.only, *options.skip):
        if name not in probes.IDS:
            raise InputError(f"there is no probe {name!r}", did_you_mean(name, probes.IDS))
        if name in options.skip and name in probes.ALWAYS:
            raise InputError(f"{name} cannot be skipped: the other probes depend on it")
        if name in options.only and name in ("cases", "baseline") and not getattr(options, name):
            raise InputError(f"--only {name} needs --{name} FILE")
    if "template" in options.only and not options.hf_model:
        raise InputError("--only template needs --hf-model")
    asked_for = [Probe("cases", partial(run_cases, cases), turn="alone")] if cases else []
    if baseline:
        if baseline.version == 1 and options.min_agreement is not None:
            message = f"{options.baseline} is of version 1, on which no agreement is measured"
            raise InputError(message, "record it again with --save-baseline.")
        judge = partial(compare, cases, baseline, options.min_agreement)
        asked_for.append(Probe("baseline", judge, turn="alone", exact_limits=True))
    if options.save_baseline:
        recorder = partial(record, cases, recording)
        asked_for.append(Probe("save-baseline", recorder, turn="alone", exact_limits=True))
    wanted = {*probes.ALWAYS, *(options.only or probes.IDS), *(probe.id for probe in asked_for)}
    ordered = (*probes.GENTLE, *asked_for, *probes.HARSH)
    return [probe for probe in ordered if probe.id in wanted - set(options.skip)]


@contextmanager
def _connected(
    options: SmokeOptions, progress: suite.Progress
) -> Iterator[tuple[list[Client], Path | None]]:
    """The clients to try on the server, which is started first if need be, and its log."""
    at = partial(endpoint.parse, headers=options.headers, cacert=options.cacert)
    protocol = options.protocol or ("grpc" if str(options.url).startswith("grpc") else None)
    # A mistyped header is refused before the wait for a server, not after it.
    where, http, log = at(options.url or "localhost"), None, options.server_log
    with ExitStack() as stack:
        if options.launch:
            from tritongen.serve.server import Launch, running

            launch = Launch(options.launch, rehearse=options.rehearse, weights=options.weights)
            server = stack.enter_context(running(launch, progress, timeout=options.wait or None))
            http, log = at(server.http), server.log
            where = at(server.grpc) if protocol == "grpc" else http
            if protocol == "openai":
                from tritongen.serve.gateway import gateway

                front = stack.enter_context(gateway("127.0.0.1", 0))
                where = at(stack.enter_context(front.serving(server.grpc)))
        clients = protocols.candidates(where, protocol, options.timeout, http)
        yield [stack.enter_context(closing(client)) for client in clients], log


def _sessions(
    client: Client,
    found: Discovery,
    options: SmokeOptions,
    own: Sequence[Question],
    cases: Sequence[LoadedCase],
    reference: Reference | None,
    progress: suite.Progress,
) -> list[Session]:
    speech = any(model.kind == "speech" for model in found.entries)
    bundled = clips.bundled() if speech and options.bundled_clips else []
    launched = options.launch is not None
    width = STRESS_WIDTH if launched else GENTLE_WIDTH
    shares: dict[str, EngineShare] = {}
    sessions = []
    for model in found.entries:
        shared = shares.setdefault(model.engine or model.same_as or model.name, EngineShare(width))
        mine = _own_for(model, own, cases, bundled)
        stress = options.stress or launched
        session = Session(client, model, found.models, stress, mine, bundled, shared, progress)
        session.reference = reference
        session.width, session.beam_width = width, options.beam_width or _served_beam_width(session)
        if session.beam_width or not session.engine or session.engine.max_beam_width == 1:
            sessions.append(session)
        else:
            found.note(model.name, failed(*_UNKNOWN_BEAM_WIDTH))
    return sessions


def _served_beam_width(session: Session) -> int | None:
    """None where there is nothing to choose, or no config tells."""
    description = session.model.description
    if session.stress and session.engine and session.engine.max_beam_width > 1:
        return 1  # Nobody else is searching, and greedy replies show the most.
    return description.beam_width if description and description.beam_width > 1 else None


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
        ("--hf-model", options.hf_model, "text"),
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


def _save(path: Path, recording: Recording, results: Sequence[Result]) -> Result:
    if _has_failure(results):
        reason = f"{path} is not written: the run failed. A known finding can be given to --accept"
        return Result("save-baseline", None, skipped(reason))
    passes = [r for r in results if r.verdict.status == "pass" and r.probe in probes.IDS]
    observed = {
        name: seen.model_copy(update={"passed": [r.probe for r in passes if r.model == name]})
        for name, seen in recording.observed.items()
    }
    write_baseline(path, recording.models, observed)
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
