"""Cache drift: the first generated token is right, and later ones are wrong.

A request's first token comes from the context phase, and the rest from the KV cache. So an
output that is fed back as input must be continued as it was generated.
"""

import contextlib
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from tritongen.smoke.analysis import divergence, symptoms, tokens
from tritongen.smoke.analysis.divergence import CLEAR, FAULT, tokens_differ
from tritongen.smoke.analysis.tokens import END, Encoded, GeneratedTokens, Pipeline, Refused, Token
from tritongen.smoke.clients.exchanges import Exchange
from tritongen.smoke.clips import Clip
from tritongen.smoke.models import ENGLISH_PREFIX
from tritongen.smoke.probes import speech
from tritongen.smoke.prompts import ProbePrompt
from tritongen.smoke.servers import TRITON, on
from tritongen.smoke.session import Answer, Session, label
from tritongen.smoke.verdicts import ProbeVerdict, failed, passed, skipped, warned

_MOST_DIVERGENCES = 4
_SINGLE_STEPS = 12
_SHORT_PREFIX = 6  # NVIDIA's Whisper recipe takes 14 decoder tokens, four of them the task's.
_CAUSE = (
    "The generation phase disagrees with the context phase, so the KV cache (with an encoder, the "
    "cross-attention cache) is written or read wrongly. Try it without KV cache quantisation."
) + on(TRITON, "TensorRT-LLM 0.6.0 had such a fault. Rebuild with a current release.")
_REUSE = "; KV cache reuse, where it is on, can hide drift from this comparison"


@dataclass(frozen=True)
class Divergence:
    weight: float
    story: str
    generated: Exchange
    fed_back: Exchange


@dataclass(frozen=True)
class Trial:
    compared: int
    divergences: list[Divergence]


def cache_drift(session: Session) -> ProbeVerdict:
    """Fails if output diverges from what the model says when a prefix of it is fed back. Warns of
    one clear divergence."""
    if session.model.kind == "speech":
        if not session.model.takes("TEXT_PREFIX"):
            return skipped("the model takes no TEXT_PREFIX, so nothing can be fed back")
        answers = [a for n, a in enumerate(session.built_in) if n < 2 or speech.is_wrong(a)]
        return _verdict([_by_speech(session, answer) for answer in answers], "words")
    if pipeline := tokens.pipeline(session):
        # One prefix too long for the decoder would end the other trials' requests too.
        width = 1 if session.has_encoder else 0
        trials = partial(
            session.overlap, partial(_by_tokens, pipeline), session.script.drift, width
        )
        verdict = _verdict(session.shared.memo.once("drift", trials), "tokens")
        if verdict.status != "skip":
            return verdict
    if not session.script.continues:
        return skipped("its own output cannot be fed back to the model through this URL")
    verdict = _verdict(session.overlap(partial(_by_text, session), session.script.drift), "words")
    return (
        replace(verdict, message=verdict.message + _REUSE) if verdict.status == "pass" else verdict
    )


def _verdict(trials: list[Trial], unit: str) -> ProbeVerdict:
    compared = sum(trial.compared for trial in trials)
    divergences = [each for trial in trials for each in trial.divergences]
    if not compared:
        return skipped("the model gave no output that it would take back as a prefix")
    worst = max(divergences, key=lambda each: each.weight, default=None)
    evidence = sum(each.weight for each in divergences)
    if worst is None or (evidence < FAULT and worst.weight < CLEAR):
        ties = f", but for {len(divergences)} near ties" if divergences else ""
        return passed(f"{compared} {unit} agree with their fed-back prefixes{ties}")
    judge = failed if evidence >= FAULT else warned
    others = f"; it diverges in {len(divergences) - 1} more places" if len(divergences) > 1 else ""
    return judge(worst.story + others, _CAUSE, worst.generated, worst.fed_back)


def _by_tokens(pipeline: Pipeline, prompt: ProbePrompt) -> Trial:
    try:
        encoded = pipeline.encode(prompt.text)
    except Refused:
        return Trial(0, [])
    # The prefixes go first. Reuse then has no block from a faulty generation to serve them from.
    fed_back = _fed_back(pipeline, encoded, prompt.max_tokens)
    reference = [token for generation in fed_back.values() for token in generation.tokens]
    ids = [token.id for token in reference]
    divergences: list[Divergence] = []
    start = 0
    with contextlib.suppress(Refused):
        while start < len(ids) - 1 and len(divergences) < _MOST_DIVERGENCES:
            run = pipeline.generate(encoded, len(ids) - start, ids[:start])
            index = divergence.first_difference(run.tokens, reference[start:], differ=tokens_differ)
            if index is None:
                break
            prefix = ids[: start + index]
            again = fed_back.get(len(prefix)) or pipeline.generate(encoded, 1, prefix)
            divergences.append(_weigh(pipeline, prompt, prefix, run, index, again))
            start += index + 1
    return Trial(max(len(ids) - 1, 0), divergences)


def _fed_back(pipeline: Pipeline, encoded: Encoded, count: int) -> dict[int, GeneratedTokens]:
    """Many short requests, each given all that came before, by the length of that prefix."""
    growing = itertools.chain((1, 1, 2, 4), itertools.repeat(8))
    strides = itertools.repeat(1) if count <= _SINGLE_STEPS else growing
    fed_back: dict[int, GeneratedTokens] = {}
    ids: list[int] = []
    while len(ids) < count and END not in ids:
        try:
            generation = pipeline.generate(encoded, min(next(strides), count - len(ids)), ids)
        except Refused:
            break  # An engine may take only a few tokens as its decoder's input.
        fed_back[len(ids)] = generation
        ids += [token.id for token in generation.tokens]
    return fed_back


def _weigh(
    pipeline: Pipeline,
    prompt: ProbePrompt,
    prefix: list[int],
    run: GeneratedTokens,
    index: int,
    again: GeneratedTokens,
) -> Divergence:
    generated, fed = run.tokens[index], again.tokens[0]
    if not index:
        weight = divergence.TIE  # Both came from the context phase.
    elif fed.id == generated.id:
        weight = divergence.weight_of_shift(divergence.shift(fed, generated))
    else:
        weight = divergence.weigh(pipeline, prompt, prefix, (fed, generated), run, index)
    story = (
        f"after {label(prompt)} it diverges at token {len(prefix) + 1}: "
        f"generated {_name(generated)}, "
        f"but {_name(fed)} once the {len(prefix)} before it are fed back"
    )
    return Divergence(weight, story, run.exchange, again.exchange)


def _name(token: Token) -> str:
    name = "the end token" if token.id == END else f"id {token.id}"
    return name if token.log_prob is None else f"{name} (log-prob {token.log_prob:.2f})"


def _by_text(session: Session, prompt: ProbePrompt) -> Trial:
    def feed(prefix: str) -> Answer:
        return session.try_ask(replace(prompt, text=prompt.text + prefix, max_tokens=12))

    return _by_words(session.ask(prompt), prompt.continuation, feed, CLEAR)


def _by_speech(session: Session, answer: Answer) -> Trial:
    clip = answer.clip

    def feed(prefix: str) -> Answer:
        fed = session.try_ask(clip, TEXT_PREFIX=ENGLISH_PREFIX + prefix)
        # Some models give the prefix back, and some ignore it.
        rest = symptoms.after_echo(fed.text, prefix)
        return fed if rest is None else replace(fed, text=rest)

    # Whisper is sure of these clips, so a transcript that falls apart is no near tie.
    weight = FAULT if speech.is_wrong(answer) else divergence.TIE
    return _by_words(answer, f" {clip.transcript}", feed, weight)


def _by_words(answer: Answer, right: str, feed: Callable[[str], Answer], weight: float) -> Trial:
    """Without tokens, only a known text is safe to judge: a server may wrap its input in a
    template. Drift then shows as a word that is wrong when generated and right when fed back."""
    pieces = re.findall(r"\W*\w+", right)
    expected = symptoms.words(right)
    divergences: list[Divergence] = []
    compared = start = 0
    while len(divergences) < 2:
        said = _whole_words(answer)
        index = divergence.first_difference(said, expected[start:])
        if index is None and not start and len(said) > 2:
            # All is right, so the same must hold from a prefix: that shows that one is taken.
            cut = min(len(said), len(expected), _SHORT_PREFIX) - 2
            if _whole_words(feed("".join(pieces[:cut])))[:1] == [expected[cut]]:
                compared = min(len(said), len(expected))
        if not index:
            break
        compared = start = start + index
        fed = feed("".join(pieces[:start]))
        if symptoms.words(fed.text)[:1] != [expected[start]]:
            break
        story = (
            f"after {answer.label} it diverges at word {start + 1}: generated {said[index]!r}, but "
            f"{expected[start]!r}, which is right, once the {start} before it are fed back"
        )
        divergences.append(Divergence(weight, story, answer.exchange, fed.exchange))
        answer = fed
    return Trial(compared, divergences)


def _whole_words(answer: Answer) -> list[str]:
    """A token limit may cut the last word. A short clip meets none, so its end counts as one."""
    said = symptoms.words(answer.text)
    if isinstance(answer.question, Clip) and not answer.question.is_long:
        return [*said, ""]
    return said[:-1]
