"""Beam search, which has been seen to stop at token 44 on two inputs in five."""

import math
from collections import Counter

from tritongen.smoke.analysis import symptoms
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.prompts import ProbePrompt
from tritongen.smoke.session import Answer, Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, passed

_WIDEST = 4
_NEARLY_ALL = 0.9
_CAUSE = (
    "Greedy search is fine, so the fault is in beam search or in how the KV cache follows the "
    "beams. Such a fault has been reported, with no known fix: use beam width 1, or try "
    "another release."
)


def beam_search(session: Session) -> ProbeVerdict:
    """Fails on searches of 60 tokens that end early or go bad late where greedy search does not."""
    assert session.engine
    configured = session.engine.max_beam_width
    width = min(configured, _WIDEST)
    full = math.inf  # The words in a count that runs to the token limit, once one is seen.
    early: list[Answer] = []
    astray: list[Answer] = []
    for prompt in session.script.beams:
        beam = session.try_ask(prompt, beam_width=width)
        if beam.exchange.failure and width != configured:
            width = configured  # Old releases take only their maximum.
            beam = session.try_ask(prompt, beam_width=width)
        if _length(beam.required()) >= full and prompt.continuation.strip().startswith(
            beam.text.strip()
        ):
            continue
        greedy = session.ask(prompt, beam_width=1)
        full = _length(greedy) if greedy.is_right else full
        where = f"at beam width {width}, the reply to {beam.label}"
        if (found := symptoms.garbage(beam.text)) and not symptoms.garbage(greedy.text):
            return failed(f"{where} holds {found}", _CAUSE, beam.exchange, greedy.exchange)
        if _length(beam) < _NEARLY_ALL * _length(greedy):
            early.append(beam)
            # Beam search favours short texts, so one early end may be the model's own choice.
            if _is_forced(session, prompt, width, greedy) or _recurs(early):
                message = f"{where} ends after {_length(beam)} words, not {_length(greedy)}"
                return failed(message, _CAUSE, beam.exchange, greedy.exchange)
        elif _strays(beam, greedy):
            astray.append(beam)
            if len(astray) > 1:
                return failed(f"{where} goes bad late: {quoted(beam.text)}", _CAUSE, beam.exchange)
    count, tokens = len(session.script.beams), session.script.beams[0].max_tokens
    return passed(f"{count} searches of width {width} and up to {tokens} tokens hold up")


def _length(answer: Answer) -> int:
    return len(symptoms.words(answer.text))


def _is_forced(session: Session, prompt: ProbePrompt, width: int, greedy: Answer) -> bool:
    if not session.model.takes("min_tokens"):
        return False
    forced = session.ask(prompt, beam_width=width, min_tokens=prompt.max_tokens)
    return _length(forced) < _NEARLY_ALL * _length(greedy)


def _recurs(early: list[Answer]) -> bool:
    """Several counts that break off at the same late place."""
    lengths = Counter(_length(beam) for beam in early if beam.is_right and _length(beam) > 5)
    return any(count > 1 for count in lengths.values())


def _strays(beam: Answer, greedy: Answer) -> bool:
    """The last words have nothing to do with greedy search's, though the first agree."""
    said, known = symptoms.words(beam.text), symptoms.words(greedy.text)
    tail = said[-max(3, len(said) // 5) : -1]
    return said[:3] == known[:3] and bool(tail) and not set(tail) & set(known)
