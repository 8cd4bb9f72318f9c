"""What a result means in the light of the run's other results, and of the baseline's."""

from collections.abc import Sequence
from dataclasses import replace

from tritongen.formats.baseline import Baseline
from tritongen.smoke.analysis import counts, penalties
from tritongen.smoke.probes import baseline_endings, ending
from tritongen.smoke.verdicts import Result, warned

_LOST = "The server or the model has lost something that this probe needs."
# Faults that a probe shows by exact evidence, and that can spoil any reply. By their causes' start.
_SHOWN = {
    counts.OTHER_TEMPLATE: "another chat template",
    counts.OTHER_TOKENIZER: "another tokenizer",
    counts.EXTRA_BOS: "an extra BOS token",
    counts.MISSING_BOS: "a missing BOS token",
    penalties.CAUSE: "a default penalty",
    ending.RUNS_ON: "an end token that is ignored",
    baseline_endings.ENDS_EARLY: "replies that end early",
}
# These judge what the model says, and can only guess at why it is wrong.
_GUESSING = {
    "blank",
    "garbage",
    "known-answers",
    "max-tokens",
    "end-token",
    "characters",
    "whole-prompt",
    "messages",
    "naive-client",
    "long-prompt",
    "cases",
}


def against(baseline: Baseline, protocol: str, result: Result) -> Result:
    """Damage can turn a probe into a skip, as when a model no longer copies."""
    then = baseline.observed.get(result.model or "")
    is_lost = then and then.protocol == protocol and result.probe in then.passed
    if not is_lost or result.verdict.status != "skip" or result.is_withheld:
        return result
    message = f"it passed for the baseline, and now skips: {result.verdict.message}"
    return replace(result, verdict=warned(message, _LOST), is_listed=True)


def with_shown_causes(results: Sequence[Result]) -> list[Result]:
    """A guess at a cause gives way to a fault that another probe has shown in the same model."""
    shown = {result.model: result for result in results if _fault_shown_by(result)}
    return [_after(shown[r.model], r) if r.model in shown and _is_guess(r) else r for r in results]


def _fault_shown_by(result: Result) -> str:
    cause = result.verdict.cause
    return next((fault for start, fault in _SHOWN.items() if cause.startswith(start)), "")


def _is_guess(result: Result) -> bool:
    verdict = result.verdict
    return (
        verdict.status in ("fail", "warn")
        and (result.probe in _GUESSING or verdict.cause == _LOST)
        and not _fault_shown_by(result)
        and not any(exchange.failure for exchange in verdict.evidence)
    )


def _after(shown: Result, result: Result) -> Result:
    cause = f"The probe {shown.probe} shows {_fault_shown_by(shown)}, which can cause this. "
    cause += f"Fix that first. If this finding remains: {result.verdict.cause}"
    return replace(result, verdict=replace(result.verdict, cause=cause))
