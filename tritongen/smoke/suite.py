"""Running the probes on each entry model, and stopping early on one that is dead."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from tritongen.smoke.analysis import causes
from tritongen.smoke.clients.exchanges import in_background
from tritongen.smoke.probes import Probe, Turn, liveness, needs, opening
from tritongen.smoke.session import Session, Unanswered
from tritongen.smoke.verdicts import ProbeVerdict, Result, passed, skipped

Progress = Callable[[str], None]
R = TypeVar("R")

# An engine may answer its last request, and only then go down.
_SETTLING_SECONDS = 0.3


_OVERLAP_TIMEOUT_FACTOR = 3


@dataclass
class _ModelRun:
    """One entry model's way through the probes."""

    session: Session
    probes: Sequence[Probe]
    results: list[Result] = field(default_factory=list)
    obstacle: str = ""
    alive: ProbeVerdict | None = None
    """The verdict of `alive`. Before the last probe has run, only a death sets it."""

    def run_in_turn(self, probes: Sequence[Probe]) -> None:
        for probe in probes:
            self.run_at_once([probe])

    def run_at_once(self, probes: Sequence[Probe]) -> None:
        session = self.session
        before, was_open = len(session.history), not self.obstacle
        # A mute model fails whichever probe comes first, so that --only cannot pass it.
        mute = bool(session.opening) and all(answer.is_blank for answer in session.opening)
        if len(probes) > 1 and (mute or session.width == 1):
            return self.run_in_turn(probes)
        session.timeout_factor = _OVERLAP_TIMEOUT_FACTOR if len(probes) > 1 else 1
        results = _side_by_side(partial(self._run, probe, mute) for probe in probes)
        self.results += results
        if not was_open or not results:
            return None

        if any(exchange.failure for exchange in session.history[before:]):
            failing = [result for result in results if result.verdict.status == "fail"] or results
            if all(e.failure for e in session.history if e.request.model == session.model):
                self.alive = skipped("it never answered")
            else:
                self.alive = liveness.check(
                    session, f"during {', '.join(r.probe for r in failing)}"
                )
        if self.alive or session.hang:
            self.obstacle = "the model does not answer"
        elif not session.opening:
            self.obstacle = "the first requests were not answered"
        elif mute and results[0].verdict.status == "fail":
            self.obstacle = "the replies are blank"
        return None

    def _run(self, probe: Probe, mute: bool) -> Result:
        session, name = self.session, self.session.model.name
        if self.obstacle:
            return Result(probe.id, name, skipped(self.obstacle), is_withheld=True)
        session.progress(f"{name}: {probe.id}")
        started = time.monotonic()
        try:
            if not mute and (need := next((n for n in probe.needs if not n.is_met(session)), None)):
                return Result(
                    probe.id,
                    name,
                    skipped(need.otherwise),
                    is_withheld=need.is_option,
                    is_listed=need.is_listed,
                )
            asked = session.with_exact_limits() if probe.exact_limits else session
            verdict = opening.blank(session) if mute else probe.run(asked)
        except Unanswered as unanswered:
            verdict = causes.request_failed(unanswered.exchange)
        return Result(probe.id, name, verdict, time.monotonic() - started)

    def probes_of(self, turn: Turn) -> list[Probe]:
        def turn_of(probe: Probe) -> Turn:
            feeds_decoder = needs.DECODER_ROOM in probe.needs and self.session.has_encoder
            return "alone" if feeds_decoder else probe.turn

        return [probe for probe in self.probes if turn_of(probe) == turn]

    def in_order(self) -> list[Result]:
        order = [probe.id for probe in self.probes]
        results = sorted(self.results, key=lambda result: order.index(result.probe))
        return results + [Result("alive", self.session.model.name, v) for v in [self.alive] if v]


def run_probes(sessions: Sequence[Session], probes: Sequence[Probe], overlap: bool) -> list[Result]:
    """With `overlap`, for a server that nobody else uses, all that safely can runs at once."""
    every = [_ModelRun(s, [p for p in probes if s.model.kind in p.kinds]) for s in sessions]
    if overlap:
        engines = dict.fromkeys(session.model.engine for session in sessions)
        groups = [[each for each in every if each.session.model.engine == e] for e in engines]
        _side_by_side(partial(_overlap, group) for group in groups)
    else:
        for each in every:
            if not _is_behind_a_hang(each, sessions):
                each.run_in_turn(each.probes)

    # At the very end, since one model's probes can kill another's engine.
    survivors = [each for each in every if each.session.history and not each.alive]
    time.sleep(_SETTLING_SECONDS if survivors else 0)
    history = [exchange for session in sessions for exchange in session.history]
    for each in survivors:
        sibling = _hung_sibling(each.session, sessions) or each.session
        everything = replace(each.session, history=history, hang=sibling.hang)
        verdict = liveness.check(everything, "after the last probe")
        each.alive = verdict or passed("it still answers after the last probe")
    return [result for each in every for result in each.in_order()]


def _overlap(group: Sequence[_ModelRun]) -> None:
    """The entry models of one engine."""
    _side_by_side(partial(each.run_in_turn, each.probes_of("first")) for each in group)
    # An engine that mixes up a batch would have its fault blamed on any probe.
    if all(each.session.width > 1 for each in group):
        _side_by_side(partial(each.run_at_once, each.probes_of("together")) for each in group)
    else:
        for each in group:
            each.run_in_turn(each.probes_of("together"))
    for each in group:
        if sibling := _hung_sibling(each.session, [other.session for other in group]):
            each.obstacle = each.obstacle or f"its engine has hung behind {sibling.model.name}"
        each.run_in_turn(each.probes_of("alone"))


def _side_by_side(work: Iterable[Callable[[], R]]) -> list[R]:
    return [future.result() for future in [in_background(each) for each in work]]


def _is_behind_a_hang(model_run: _ModelRun, sessions: Sequence[Session]) -> bool:
    """Its requests would only wait out the timeout again."""
    if sibling := _hung_sibling(model_run.session, sessions):
        reason = skipped(f"its engine has hung behind {sibling.model.name}")
        model_run.results.append(Result("generate", model_run.session.model.name, reason))
    return sibling is not None


def _hung_sibling(session: Session, sessions: Sequence[Session]) -> Session | None:
    return next((each for each in sessions if each.shared is session.shared and each.hang), None)
