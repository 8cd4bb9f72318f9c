"""Whether the fields of a request have their effect."""

import re
from dataclasses import replace

from tritongen.smoke import prompts
from tritongen.smoke.analysis import copying, penalties, steps, symptoms, tokens
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.prompts import ProbePrompt
from tritongen.smoke.servers import TRITON, on
from tritongen.smoke.session import Answer, Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, passed, skipped, warned

_FEW_TOKENS = 3
_TRIES = 3
_NOT_WIRED = "does not reach the engine." + on(TRITON, "check that every step passes it on.")
_OTHER_TOKENS = (
    "The word is tokenised differently in context, within {trace.run.ids}, than in preprocessing's "
    "list. List every spelling, as a repository from `tritongen render` does."
)


def max_tokens(session: Session) -> ProbeVerdict:
    """Fails on more words than the tokens asked for, or if no reply has more than one word."""
    longest = session.longest_reply
    if _length(longest) <= 1:
        return failed(
            "no reply is longer than one word",
            "Generation ends after its first token, or only the first response gets through. "
            "Check the end token, and the server's limits on length.",
            longest.exchange,
        )
    short = session.ask(replace(longest.prompt, max_tokens=_FEW_TOKENS))
    for answer in (short, *session.built_in):
        # A token is at most one word.
        if _length(answer) > answer.prompt.max_tokens:
            return failed(
                f"asked for {answer.prompt.max_tokens} tokens, it gave {_length(answer)} words",
                f"max_tokens {_NOT_WIRED}",
                answer.exchange,
            )
    return passed(f"asked for {_FEW_TOKENS} tokens, it gave {quoted(short.text)}")


def _length(answer: Answer) -> int:
    return len(symptoms.SPECIAL_TOKEN.sub(" ", answer.text).split())


def stop_words(session: Session) -> ProbeVerdict:
    """Fails on text after a stop word. Warns of a word that matches only with its leading space."""
    targets = target_words(session, "stop_words", followed_by=2)
    if isinstance(targets, ProbeVerdict):
        return targets
    for before, word in targets:
        # With and without its space: NVIDIA's preprocessing matches only the form it is given.
        answer = session.try_ask(before.prompt, stop_words=[f" {word}", word])
        if _is_unknown_input(session, answer):
            return skipped("the model has no stop_words")
        if not _runs_past(answer.required(), before, word):
            break
    else:
        cause = _cause(session, before.prompt, "stop_words", word)
        return failed(f"generation goes on after the stop word {word!r}", cause, answer.exchange)

    bare = session.ask(before.prompt, stop_words=[word])
    if _runs_past(bare, before, word):
        return warned(
            f"the stop word {word!r} works only with its leading space",
            "Only one encoding of each word is matched. Send both forms."
            + on(TRITON, "a repository from `tritongen render` adds them."),
            bare.exchange,
        )
    return passed(f"{word!r} ends the reply at {quoted(bare.text)}")


def _runs_past(answer: Answer, before: Answer, word: str) -> bool:
    """Also where the word was cut out of the text, and generation went on regardless."""
    without = [each for each in symptoms.words(before.text) if each != word.casefold()]
    return bool(re.search(rf" {word}\W+\w", answer.text)) or symptoms.words(answer.text) == without


def bad_words(session: Session) -> ProbeVerdict:
    """Fails if three banned words are all generated."""
    targets = target_words(session, "bad_words", followed_by=0)
    if isinstance(targets, ProbeVerdict):
        return targets
    # A healthy model may spell a banned word with other tokens, but hardly each of several.
    for before, word in targets:
        answer = session.try_ask(before.prompt, bad_words=[f" {word}", word])
        if _is_unknown_input(session, answer):
            return skipped("the model has no bad_words")
        if not re.search(rf"\b{word}\b", answer.required().text):
            return passed(f"with {word!r} banned, the reply is {quoted(answer.text)}")
    banned = ", ".join(repr(word) for _, word in targets)
    cause = _cause(session, before.prompt, "bad_words", word)
    return failed(f"banned words are still generated: {banned}", cause, answer.exchange)


def _cause(session: Session, prompt: ProbePrompt, field: str, word: str) -> str:
    """A word list works on tokens, so a word that is spelt with others escapes it."""
    name = f"{field}_list"
    wiring = f"{field} {_NOT_WIRED}"

    def generates_them(trace: steps.Trace) -> bool:
        return any(tokens.holds(trace.run.ids[:-1], ids) for ids in trace.encoded.words(name))

    suspects: steps.Suspects = {
        f"Preprocessing makes no {name} of it, so {wiring}": lambda t: not t.encoded.words(name),
        "The engine generates the listed tokens even when given the list.": generates_them,
        _OTHER_TOKENS: lambda trace: re.search(rf"\b{word}\W+\w", trace.reply),
    }
    obeys = f"Given preprocessing's list, the engine obeys it. So {wiring}"
    found = steps.faulty_step(
        session, prompt, suspects, obeys, stops=True, **{field: [f" {word}", word]}
    )
    return found or f"Either the word is tokenised differently in context, or {wiring}"


def target_words(
    session: Session, field: str, followed_by: int
) -> list[tuple[Answer, str]] | ProbeVerdict:
    """Words that the model is known to generate, each with its answer, or why there are none."""
    if not session.model.takes(field):
        return skipped(f"the model declares no {field}")
    targets = []
    for answer in session.built_in:
        for match in re.finditer(r"(?<=\S )[A-Za-z0-9]{2,}\b", answer.text):
            is_first = answer.text.index(match[0]) == match.start()
            if is_first and len(symptoms.words(answer.text[match.end() :])) >= followed_by:
                targets.append((answer, match[0]))
                break
    # Numbers last: some tokenizers split them, and join their space to neither part.
    targets.sort(key=lambda target: target[1].isdigit())
    return targets[:_TRIES] or skipped("no reply is long enough to pick a word from")


def _is_unknown_input(session: Session, answer: Answer) -> bool:
    """Triton refuses a list under an unknown key, which shows that a guessed input is none."""
    failure = answer.exchange.failure
    return bool(failure and session.model.assumed and "invalid type" in failure.text)


def open_ended(session: Session) -> ProbePrompt:
    if session.has_encoder:
        return replace(session.script.knowledge[0], max_tokens=prompts.OPEN_ENDED.max_tokens)
    return prompts.OPEN_ENDED


def sampling(session: Session) -> ProbeVerdict:
    """Warns if two seeds give one text at a high temperature, or if a default penalty keeps the
    model from repeating a text."""
    if shown := copying.penalised(session):
        message = "the model continues a repetition only when it is asked for no penalties"
        return warned(message, penalties.CAUSE, shown)
    prompt = open_ended(session)
    answers = session.overlap(
        lambda seed: session.try_ask(prompt, temperature=5.0, top_k=50, seed=seed), (1, 2)
    )
    if refuses_to_sample(answers[0]):
        return skipped("the server refuses to sample")
    if answers[0].required().text != answers[1].required().text:
        return passed("two seeds give two texts")
    message = f"two seeds at a high temperature both give {quoted(answers[0].text)}"
    cause = f"The temperature or the seed {_NOT_WIRED}"
    cause += on(TRITON, "top_k has to reach it too, and 0.20 renamed random_seed to seed.")
    return warned(message, cause, *(answer.exchange for answer in answers))


def refuses_to_sample(answer: Answer) -> bool:
    """As tritongen's gateway does for a model that serves beam search or speculates."""
    failure = answer.exchange.failure
    return bool(failure and re.search(r"\(unsupported_|speculation", failure.text))
