"""Running the probes on each entry model, and stopping early on one that is dead."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from tritongen.smoke import causes
from tritongen.smoke.probes import Probe, liveness
from tritongen.smoke.session import Session, Unanswered
from tritongen.smoke.verdicts import Result, Verdict, passed, skipped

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
        if twin := next(
            (s for s in sessions if s.hang and s.engine == session.engine and s.engine), None
        ):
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
        hang = next((s.hang for s in sessions if s.hang and s.engine == session.engine), None)
        everything = replace(session, history=history, hang=hang)
        verdict = liveness.death(everything, "after the last probe")
        alive = passed("it still answers after the last probe")
        results.append(Result("alive", session.model.name, verdict or alive))
    names = [session.model.name for session in sessions]
    return sorted(results, key=lambda result: names.index(result.model or ""))


def _examine(session: Session, probes: Sequence[Probe], progress: Progress) -> Iterator[Result]:
    name = session.model.name
    death: Verdict | None = None
    obstacle = ""
    for probe in (probe for probe in probes if session.model.kind in probe.kinds):
        if obstacle or (probe.stress and not session.stress):
            yield Result(probe.id, name, skipped(obstacle or "needs --stress"))
            continue
        progress(f"{name}: {probe.id}")
        started, before = time.monotonic(), len(session.history)
        try:
            verdict = probe.run(session)
        except Unanswered as unanswered:
            verdict = causes.broken(unanswered.exchange)
        yield Result(probe.id, name, verdict, time.monotonic() - started)

        if any(exchange.trouble for exchange in session.history[before:]):
            if all(exchange.trouble for exchange in session.history):
                death = skipped("it never answered")
            else:
                death = liveness.death(session, f"during {probe.id}")
        obstacle = _obstacle(session, death, probe)
    if death:
        yield Result("alive", name, death)


def _obstacle(session: Session, death: Verdict | None, last: Probe) -> str:
    """Why further probes would be pointless."""
    if death or session.hang:
        return "the model does not answer"
    if not session.opening:
        return "the first requests were not answered"
    if last.id != "generate" and all(answer.is_blank for answer in session.opening):
        return "the replies are blank"
    return ""
