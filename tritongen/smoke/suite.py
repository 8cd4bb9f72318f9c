"""Running the probes on each entry model, and stopping early on one that is dead."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from tritongen.smoke.analysis import causes
from tritongen.smoke.probes import Probe, liveness, opening
from tritongen.smoke.session import Session, Unanswered
from tritongen.smoke.verdicts import ProbeVerdict, Result, passed, skipped

Progress = Callable[[str], None]

# An engine may answer its last request, and only then go down.
_SETTLING_SECONDS = 0.3


def examine(
    sessions: Sequence[Session], probes: Sequence[Probe], progress: Progress
) -> list[Result]:
    results: list[Result] = []
    survivors: list[Session] = []
    for session in sessions:
        name = session.model.name
        # Its requests would only wait out the timeout again.
        if twin := _hung_twin(session, sessions):
            reason = f"its engine has hung behind {twin.model.name}"
            results.append(Result("generate", name, skipped(reason)))
            continue
        own = list(_examine(session, probes, progress))
        results += own
        if session.history and not any(result.probe == "alive" for result in own):
            survivors.append(session)

    # At the very end, since one model's probes can kill another's engine.
    time.sleep(_SETTLING_SECONDS if survivors else 0)
    history = [exchange for session in sessions for exchange in session.history]
    for session in survivors:
        twin = _hung_twin(session, sessions) or session
        everything = replace(session, history=history, hang=twin.hang)
        verdict = liveness.death(everything, "after the last probe")
        alive = passed("it still answers after the last probe")
        results.append(Result("alive", session.model.name, verdict or alive))
    names = [session.model.name for session in sessions]
    return sorted(results, key=lambda result: names.index(result.model or ""))


def _hung_twin(session: Session, sessions: Sequence[Session]) -> Session | None:
    twins = (other for other in sessions if session.engine and other.engine == session.engine)
    return next((twin for twin in twins if twin.hang), None)


def _examine(session: Session, probes: Sequence[Probe], progress: Progress) -> Iterator[Result]:
    name = session.model.name
    death: ProbeVerdict | None = None
    obstacle = ""
    for probe in (probe for probe in probes if session.model.kind in probe.kinds):
        if obstacle or (probe.stress and not session.stress):
            yield Result(probe.id, name, skipped(obstacle or "needs --stress"))
            continue
        progress(f"{name}: {probe.id}")
        started, before = time.monotonic(), len(session.history)
        # A mute model fails whichever probe comes first, so that --only cannot pass it.
        mute = bool(session.opening) and all(answer.is_blank for answer in session.opening)
        try:
            verdict = opening.blank(session) if mute else probe.run(session)
        except Unanswered as unanswered:
            verdict = causes.broken(unanswered.exchange)
        yield Result(probe.id, name, verdict, time.monotonic() - started)

        if any(exchange.failure for exchange in session.history[before:]):
            if all(exchange.failure for exchange in session.history):
                death = skipped("it never answered")
            else:
                death = liveness.death(session, f"during {probe.id}")
        if death or session.hang:
            obstacle = "the model does not answer"
        elif not session.opening:
            obstacle = "the first requests were not answered"
        elif mute:
            obstacle = "the replies are blank"
    if death:
        yield Result("alive", name, death)
