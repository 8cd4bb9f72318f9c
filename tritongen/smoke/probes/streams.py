"""Whether a stream, joined, is the plain reply."""

import itertools
import re
from collections import Counter
from dataclasses import replace
from functools import partial

from tritongen.smoke import prompts
from tritongen.smoke.analysis import symptoms
from tritongen.smoke.analysis.symptoms import REPLACEMENT, without_spaces
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.servers import TRITON, on
from tritongen.smoke.session import Answer, Session, is_cumulative
from tritongen.smoke.verdicts import ProbeVerdict, failed, passed, skipped, warned

_ROUNDS = 3
_CAUSES = {
    "loses spaces": "Each token is decoded alone, which strips a SentencePiece token's space."
    + on(TRITON, "use `tritongen render`, or NVIDIA's tensorrt_llm_bls with accumulate_tokens."),
    "reorders chunks": "Chunks overtake each other after the engine."
    + on(TRITON, "use one postprocessing instance, or set preserve_ordering."),
    "repeats chunks": "Tokens are sent more than once.",
    "adds or repeats text": "Tokens are sent more than once, or text is added to each chunk.",
    "drops chunks": "Chunks are lost after the engine, in the server or in a proxy."
    + on(TRITON, "check that the last response is not flagged final too early."),
    "differs": "A stream takes another path through the server than a plain request, and one of "
    "them is wrong.",
}
# These can come of a near tie too, so they have to recur.
_NEEDS_CONFIRMING = {"drops chunks": 2, "adds or repeats text": 2, "differs": _ROUNDS}


def stream(session: Session) -> ProbeVerdict:
    """Fails on lost spaces, on dropped, repeated or reordered chunks, and on any other lasting
    difference from the plain reply."""
    plains = [answer for answer in session.built_in if not answer.is_blank][:3]
    streams = session.ask_all((plain.question for plain in plains), stream=True)
    faults = []
    for plain, streamed in zip(plains, streams, strict=True):
        if fault := _confirmed_fault(session, plain, streamed):
            faults.append(fault)
    has_ties = not session.script.continues
    for kind, plain, streamed in faults:
        # Replies that continue nothing hold near ties, which can mimic anything but lost spaces.
        doubtful = kind != "loses spaces" if has_ties else kind == "differs"
        if not doubtful or len(faults) > 1:
            message = f"the stream {kind}: {quoted(streamed.text)}, not {quoted(plain.text)}"
            return failed(message, _CAUSES[kind], streamed.exchange, plain.exchange)

    resent = next((answer for answer in streams if is_cumulative(answer.chunks)), None)
    if resent and not (session.model.accumulates or session.model.assumed):
        judge = failed if session.model.steps or session.engine else warned
        message = "the stream repeats chunks: each holds all the text so far"
        return judge(message, _CAUSES["repeats chunks"], resent.exchange)
    count = sum(len(answer.chunks) for answer in streams)
    return passed(f"{len(streams)} streams of {count} chunks in all join to their plain replies")


def modes(session: Session) -> list[dict[str, bool]]:
    """The fields of a plain request and, where the model streams, those of a streamed one."""
    return [{}, {"stream": True}] if is_available(session) else [{}]


def is_available(session: Session) -> bool:
    """A gateway may hide the route, and a model whose config is hidden may not be decoupled."""
    model = session.model
    if session.searches_beams or not (model.decoupled and model.takes("stream")):
        return False
    ask = partial(session.try_ask, replace(session.script.opening[0], max_tokens=1), stream=True)
    if (failure := session.memo.once("streams", ask).exchange.failure) is None:
        return True
    undecoupled = model.assumed and "decoupled" in failure.text
    hidden = failure.status in (403, 404, 405, 501)
    return not (undecoupled or hidden or "unsupported_parameter" in failure.text)


def _confirmed_fault(
    session: Session, plain: Answer, streamed: Answer
) -> tuple[str, Answer, Answer] | None:
    seen: Counter[str] = Counter()
    for round_ in range(_ROUNDS):
        if round_:
            if session.ask(plain.question).text != plain.text:
                return None
            streamed = session.ask(plain.question, stream=True)
        # A hidden model may accumulate, which a few chunks show only beside the plain reply.
        if session.model.assumed and streamed.grows_into(plain):
            return None
        if kind := _fault(plain.text, streamed):
            seen[kind] += 1
            # A tie can end a continuation early, but cannot take a token out of its middle.
            holed = kind == "drops chunks" and not plain.text.startswith(streamed.text)
            needed = _NEEDS_CONFIRMING.get(kind, 1)
            if holed and session.script.continues:
                needed = 1
            if seen[kind] >= needed or seen.total() == _ROUNDS:
                return kind, plain, streamed
        elif "drops chunks" not in seen:
            return None
    return None


def _fault(plain: str, streamed: Answer) -> str | None:
    # Split characters have a probe of their own.
    if REPLACEMENT in streamed.text:
        plain, joined = _ascii(plain), _ascii(streamed.text)
    else:
        joined = streamed.text
    whole, got = without_spaces(plain), without_spaces(joined)
    if got == whole:
        if len(joined.split()) < len(plain.split()):
            return "loses spaces"
        # Decoders tidy the spaces before punctuation in a whole text only.
        return None if symptoms.words(joined) == symptoms.words(plain) else "differs"
    if sorted(got) == sorted(whole):
        return "reorders chunks"
    if without_spaces("".join(chunk for chunk, _ in itertools.groupby(streamed.chunks))) == whole:
        return "repeats chunks"
    if _is_subsequence(got, whole):
        return "drops chunks"
    return "adds or repeats text" if _is_subsequence(whole, got) else "differs"


def _is_subsequence(part: str, whole: str) -> bool:
    remaining = iter(whole)
    return all(character in remaining for character in part)


def stream_characters(session: Session) -> ProbeVerdict:
    """Fails if a stream splits a character of several tokens into U+FFFD."""
    model = session.model
    prompt = prompts.MULTI_BYTE
    if session.script.chats:
        prompt = replace(prompt, text=f"Repeat this: {prompt.text}")
    plain, streamed = session.overlap(lambda mode: session.ask(prompt, **mode), modes(session))
    # The token limit may cut the last character, in either.
    wide = re.sub("[\x00-\x7f]", "", plain.text.rstrip(REPLACEMENT))
    if not wide or REPLACEMENT in wide or session.script.has_encoder:
        return skipped("the model did not repeat the multi-byte characters of the prompt")
    joined = streamed.text
    # Streamed alone, each half of a cut character is a U+FFFD of its own.
    if wide[0] in joined and not re.search(f"{REPLACEMENT}[^{REPLACEMENT}]", joined):
        return passed(f"{quoted(joined.rstrip(REPLACEMENT))} arrives whole")
    uncut = joined.rstrip(REPLACEMENT)
    is_same = symptoms.words(uncut) == symptoms.words(_ascii(plain.text))
    # A stream that holds other characters, and holds them whole, splits none.
    if REPLACEMENT not in uncut and not (uncut.isascii() and (is_same or uncut != joined)):
        return skipped("the stream took another turn than the plain reply")

    message = f"the stream splits characters: {quoted(joined)}, not {quoted(plain.text)}"
    if model.steps or model.assumed:
        cause = "This ensemble decodes each token alone. That of `tritongen render` does not."
    elif "accumulate_tokens" in model.parameters and not model.accumulates:
        cause = "Set accumulate_tokens, or use the tensorrt_llm_bls of `tritongen render`."
    else:
        cause = "Each token is decoded alone. Bytes have to be held back until they are whole."
    return failed(message, cause, streamed.exchange)


def _ascii(text: str) -> str:
    return text.encode("ascii", errors="ignore").decode()
