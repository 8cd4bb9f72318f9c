"""Whether the whole prompt reaches the engine, from its first character to its last.

Two prompts that differ must differ in something that comes back. If nothing does, the engine got
the same prompt twice.
"""

import contextlib
from typing import Any

from tritongen.smoke import prompts
from tritongen.smoke.analysis import copying, penalties, steps, symptoms, tokens
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.probes import lengths
from tritongen.smoke.prompts import ProbePrompt
from tritongen.smoke.servers import TRITON, on
from tritongen.smoke.session import Answer, Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, passed, skipped, warned, worst_of

_FIRST_WORDS = (("A cat", "X cat"), ("2 + 2 =", "5 + 2 ="), ("I am", "7 am"))
_LEAD_IN = "Well then, "
_LINES = "7\n" * 5 + "7"
_REPLY_TOKENS = 5
_LONG_TOKENS, _SHORT_TOKENS = 550, 20
# Each password leads on to the next, so that one reply can show that both have arrived.
_START = "Password: amber walrus violin cactus"
_MIDDLE = "Code: violin cactus mango pepper, violin cactus mango pepper."
_RECALLS = {
    "start": ("Password: amber walrus", "violin"),
    "middle": ("Code: violin cactus", "mango"),
}
_BEFORE_THE_ENGINE = (
    "Look for code that trims or cuts the prompt, in the server and in any gateway before it."
) + on(TRITON, "preprocessing may drop a first token that it takes for BOS.")
_ADDED = "Text is put before the prompt. Remove it, unless it is a chat template that you want."


def whole_prompt(session: Session) -> ProbeVerdict:
    """Fails on a lost first word, trimmed whitespace, or a prompt of 550 tokens that loses its
    start or middle. Warns of text or a second BOS before the prompt."""
    seen = worst_of([_by_tokens(session), _by_count(session)])
    if (seen and seen.status == "fail") or not copying.copied(session):
        return seen or skipped(copying.CANNOT_COPY)
    checks = (_long_prompt, _first_word, _outer_whitespace)
    verdict = worst_of([*session.overlap(lambda check: check(session), checks), seen])
    return verdict or passed("a short prompt arrives from its first word")


def _by_tokens(session: Session) -> ProbeVerdict | None:
    if (pipeline := tokens.pipeline(session)) is None:
        return None
    pairs = {"the first word": _FIRST_WORDS[0], "the last word": ("a red cat", "a red dog")}
    if session.script.continues:  # Chat templates and T5's tokenizer trim by design.
        pairs["leading whitespace"] = (_LINES, f"\n{_LINES}")
        pairs["trailing whitespace"] = (_LINES, f"{_LINES}\n")
    with contextlib.suppress(tokens.Refused):
        for name, (one, other) in pairs.items():
            if pipeline.ids_of(one) == (encoded := pipeline.encode(other)).tensors["input_ids"]:
                message = f"{name} is lost: {quoted(one)} and {quoted(other)} give the same tokens"
                return failed(message, _BEFORE_THE_ENGINE, encoded.exchange)
        encoded = pipeline.encode("a red cat")
        ids = encoded.tensors["input_ids"]
        if len(ids) > 1 and ids[0] == ids[1]:
            cause = "BOS is added twice, which costs quality. Look at add_special_tokens."
            return warned(f"the prompt starts with id {ids[0]} twice", cause, encoded.exchange)
        if session.script.continues and len(ids) > len("a red cat"):
            message = f'"a red cat" reaches the engine as {quoted(pipeline.decode(ids))}'
            return warned(message, _ADDED, encoded.exchange)
        return passed("preprocessing keeps both ends of a prompt")
    return None


def _by_count(session: Session) -> ProbeVerdict | None:
    """With an encoder, the backend counts the decoder's prompt instead."""
    if session.has_encoder or "num_input_tokens" not in session.model.outputs:
        return None
    texts = ("cat", "red cat", prompts.filler(_LONG_TOKENS))
    answers = session.overlap(
        lambda text: session.try_ask(ProbePrompt(text, 1), return_num_input_tokens=True),
        texts[: 2 if copying.copied(session) else 3],
    )
    counts = [answer.exchange.value("num_input_tokens") for answer in answers]
    if not all(isinstance(count, int) and count for count in counts[:2]):
        return None
    for answer, count in zip(answers[1:], counts[1:], strict=True):
        words = len(answer.prompt.text.split())
        if isinstance(count, int) and count < counts[0] + words - 1:
            message = f"a prompt of {words} words counts {count} tokens, and one of 1 {counts[0]}"
            cause = f"The count is wrong, or words are lost. {_BEFORE_THE_ENGINE}"
            return failed(message, cause, answer.exchange)
    if session.script.continues and counts[0] > 2 * len("cat"):
        return warned(
            f'"cat" reaches the engine as {counts[0]} tokens', _ADDED, answers[0].exchange
        )
    return passed("the count of tokens grows with the prompt")


def _ask(session: Session, *texts: str) -> list[Answer]:
    asked = [ProbePrompt(text, _REPLY_TOKENS) for text in texts]
    return session.ask_all(asked, return_num_input_tokens=True, return_log_probs=True)


def _first_word(session: Session) -> ProbeVerdict | None:
    def differ(pair: tuple[str, str], lead_in: str = "") -> bool:
        one, other = _ask(session, *(lead_in + text for text in pair))
        return one.text != other.text

    if any(map(differ, _FIRST_WORDS)) or sum(differ(p, _LEAD_IN) for p in _FIRST_WORDS) < 2:
        return None
    one, other = _ask(session, *_FIRST_WORDS[0])
    message = f"the first word is lost: {one.label} and {other.label} both give {quoted(one.text)}"
    return failed(message, _BEFORE_THE_ENGINE, one.exchange, other.exchange)


def _outer_whitespace(session: Session) -> ProbeVerdict | None:
    bare, trailing, leading = _ask(session, _LINES, f"{_LINES}\n", f"\n\t{_LINES}")
    if bare.text == trailing.text and bare.text.startswith("\n7"):
        lost, sibling = "trailing", trailing
    # Leading whitespace seldom changes the reply, but it changes the count and the log-probs.
    elif any(figures := _figures(bare)) and figures == _figures(leading):
        lost, sibling = "leading", leading
    else:
        return None
    message = f"{lost} whitespace is lost: {sibling.label} is answered exactly as {bare.label} is"
    return failed(message, _BEFORE_THE_ENGINE, sibling.exchange, bare.exchange)


def _figures(answer: Answer) -> list[Any]:
    log_probs = answer.exchange.values("output_log_probs")
    # Those of a model that is sure, or of a scripted one, are too near zero to tell prompts apart.
    telling = [p for p in log_probs if isinstance(p, float) and p < -0.01]
    return [answer.exchange.value("num_input_tokens"), *telling]


def _with_passwords(size: int, place: str) -> ProbePrompt:
    ending, answer = _RECALLS[place]
    filler = prompts.filler(size // 2)
    return ProbePrompt(f"{_START} {filler} {_MIDDLE} {filler} {ending}", _REPLY_TOKENS + 3, answer)


def _long_prompt(session: Session) -> ProbeVerdict | None:
    size = _LONG_TOKENS
    while (first := session.try_ask(_with_passwords(size, "start"))).refused_as_too_long:
        if (size := lengths.fitting_size(size, first) - 2 * _SHORT_TOKENS) < _SHORT_TOKENS:
            return None
    for place, (_, word) in _RECALLS.items():
        if word in symptoms.words(first.required().text):
            continue
        if (answer := session.ask(_with_passwords(size, place))).is_right:
            continue
        if not session.ask(_with_passwords(_SHORT_TOKENS, place)).is_right:
            return skipped("the model does not recall a word even from a short prompt")
        message = f"the {place} of a prompt of about {size} tokens is not recalled"
        cause = _where_it_is_lost(session, answer)
        return failed(f"{message}: {quoted(answer.text)}", cause, answer.exchange)
    return passed(f"a prompt of about {size} tokens arrives from its first word to its last")


def _where_it_is_lost(session: Session, answer: Answer) -> str:
    if penalties.spoil(session, answer, lambda now: now.is_right):
        return penalties.CAUSE
    prompt = answer.prompt
    words = len(prompt.text.split())
    cut = f"{words} words become fewer tokens, so preprocessing or a gateway cuts them."
    missed = f"Given all its tokens, the engine misses it too. {lengths.LONG_CONTEXT}"
    suspects: steps.Suspects = {
        cut: lambda trace: len(trace.encoded.context) < words,
        missed: lambda trace: not prompt.is_answered_by(trace.reply),
    }
    entry = "The steps alone recall it, so the entry model or a gateway cuts the prompt."
    found = steps.faulty_step(session, prompt, suspects, entry)
    return found or f"The prompt may be truncated in silence. Otherwise: {lengths.LONG_CONTEXT}"
