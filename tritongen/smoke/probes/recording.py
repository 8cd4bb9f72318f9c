"""Recording a trusted server's answers, for --save-baseline."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from tritongen.formats.baseline import Counted, Observed, Recorded
from tritongen.smoke import prompts
from tritongen.smoke.analysis import agreement, counts, tokens
from tritongen.smoke.clips import Clip
from tritongen.smoke.probes import baseline_endings
from tritongen.smoke.probes.cases import LoadedCase
from tritongen.smoke.prompts import ProbePrompt, Question
from tritongen.smoke.session import Session
from tritongen.smoke.verdicts import ProbeVerdict, passed

_FEWEST_PASSAGES = 6
T = TypeVar("T")
R = TypeVar("R")


@dataclass
class Recording:
    """By the name of the entry model."""

    models: dict[str, list[Recorded]] = field(default_factory=dict)
    observed: dict[str, Observed] = field(default_factory=dict)


def repeatable(every: Sequence[LoadedCase], session: Session) -> list[Question]:
    """The probes' questions and the user's. Text cases with request fields may sample."""
    questions = [answer.question for answer in session.opening]
    if session.model.kind == "text":
        questions += [*session.script.knowledge, *session.script.lengthy]
    for case in (case for case in every if case.is_for(session.model)):
        if isinstance(case.question, Clip) or not case.question.fields:
            with contextlib.suppress(ValueError):
                questions.append(case.question_for(session.model))
    return questions


def with_progress(
    session: Session, name: str, work: Callable[[T], R], items: Sequence[T], width: int = 0
) -> list[R]:
    done = itertools.count(1)

    def run(item: T) -> R:
        result = work(item)
        session.progress(f"{session.model.name}: {name}, {next(done)} of {len(items)}")
        return result

    return session.overlap(run, items, width)


def unwrapped(question: Question) -> Question:
    """A baseline holds continuations, which every protocol can be asked for."""
    return replace(question, as_typed=False) if isinstance(question, ProbePrompt) else question


def record(every: Sequence[LoadedCase], into: Recording, session: Session) -> ProbeVerdict:
    """Records the answers for --save-baseline."""
    work: list[Callable[[], Recorded | None]]
    work = [partial(_answered, session, question) for question in repeatable(every, session)]
    if session.model.kind == "text":
        texts = (session.script.task + text for text in prompts.VARIED)
        work += [partial(_varied, session, ProbePrompt(t, prompts.VARIED_TOKENS)) for t in texts]
    entries = list(filter(None, with_progress(session, "save-baseline", lambda job: job(), work)))
    if not session.has_encoder:
        entries += _after_a_long_text(session, entries[-len(prompts.VARIED) :])
    into.models[session.model.name] = entries
    into.observed[session.model.name] = _observed(session)
    count = sum(len(entry.tokens or ()) for entry in entries)
    return passed(
        f"recorded {len(entries)} answers" + f", with their {count:,} tokens" * bool(count)
    )


def _observed(session: Session) -> Observed:
    if session.model.kind == "speech":
        return Observed(protocol=session.client.protocol)
    found = session.overlap(partial(counts.count, session), counts.PROMPTS)
    counted = [
        Counted(prompt=p, tokens=n[0]) for p, n in zip(counts.PROMPTS, found, strict=True) if n
    ]
    return Observed(
        protocol=session.client.protocol,
        counts=counted,
        endings=baseline_endings.record(session, as_messages=True),
        plain_endings=baseline_endings.record(session, as_messages=False),
        first_log_probs=agreement.first_log_probs(session, prompts.TWO_WORDS),
    )


def _after_a_long_text(session: Session, varied: Sequence[Recorded]) -> list[Recorded]:
    """The text is the model's own, cut to fit. One at a time, so that its KV blocks are reused."""
    passages = [f"{entry.prompt}{entry.text}\n\n" for entry in varied]
    texts = (
        prompts.AFTER_A_LONG_TEXT if session.script.continues else prompts.ASKED_AFTER_A_LONG_TEXT
    )
    asked = [ProbePrompt(text, prompts.LONG_TOKENS) for text in texts]
    while len(passages) >= _FEWEST_PASSAGES:
        text = "".join(passages)
        fits = ProbePrompt(text, 2 * prompts.LONG_TOKENS)
        if not session.try_ask(fits, timeout_factor=2).refused_as_too_long:
            entries = [_varied(session, replace(p, text=text + p.text), "position") for p in asked]
            # Replies that start alike would share a near tie, and count it several times.
            return list({tuple(entry.text.split()[:2]): entry for entry in entries}.values())
        del passages[len(passages) // 2 :]
    return []


def _answered(session: Session, question: Question) -> Recorded | None:
    answer = session.cached_or_ask(unwrapped(question))
    if answer.is_overlong_clip:
        return None
    text = answer.required().text
    if isinstance(question, Clip):
        return Recorded(clip=question.name, text=text)
    # The probes' own prompts are too easy to count towards agreement.
    judged_by = ["divergence", *["agreement"] * question.as_typed]
    return _entry(session, question, _generated(session, question), text=text, judged_by=judged_by)


def _varied(session: Session, prompt: ProbePrompt, judged_by: str = "agreement") -> Recorded:
    pipeline, run = tokens.pipeline(session), _generated(session, prompt, stop_words=True)
    with contextlib.suppress(tokens.Refused):
        if pipeline and run and run.ids:
            return _entry(
                session, prompt, run, text=pipeline.decode(run.ids), judged_by=[judged_by]
            )
    answer = session.ask(prompt, return_log_probs=True)
    shown = answer.exchange.values("output_log_probs")
    log_probs = [token.log_prob for token in tokens.paired([0] * len(shown), shown)]
    fields = {"text": answer.text, "log_probs": log_probs, "judged_by": [judged_by]}
    if texts := answer.exchange.values("token_texts"):
        fields["token_texts"] = list(map(str, texts))
    return _entry(session, prompt, None, **fields)


def _generated(
    session: Session, prompt: ProbePrompt, stop_words: bool = False
) -> tokens.GeneratedTokens | None:
    def generate() -> tokens.GeneratedTokens | None:
        with contextlib.suppress(tokens.Refused):
            if pipeline := tokens.pipeline(session):
                encoded = pipeline.encode(prompt.text)
                return pipeline.generate(encoded, prompt.max_tokens, stop_words=stop_words)
        return None

    return session.shared.memo.once((prompt.text, prompt.max_tokens, stop_words), generate)


def _entry(
    session: Session, prompt: ProbePrompt, run: tokens.GeneratedTokens | None, **fields: Any
) -> Recorded:
    if run:
        fields["tokens"] = [token.id for token in run.tokens]
        fields["log_probs"] = [token.log_prob for token in run.tokens]
    if session.script.chats:
        fields["chat"] = True
    return Recorded(prompt=prompt.text, max_tokens=prompt.max_tokens, **fields)
