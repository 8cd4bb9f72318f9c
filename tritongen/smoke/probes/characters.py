"""Whether every class of character and layout survives, at the start, middle and end of a reply.

A model continues a repeated block exactly, so the reply is known. Where it is not as known, the
class is tried alone, and the engine's tokens say whether the model or the plumbing changed it.
"""

import itertools
import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import partial

from tritongen.smoke import prompts
from tritongen.smoke.analysis import copying, steps, symptoms
from tritongen.smoke.analysis.symptoms import REPLACEMENT
from tritongen.smoke.analysis.tokens import holds
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.probes import streams
from tritongen.smoke.prompts import ProbePrompt
from tritongen.smoke.servers import TRITON, on
from tritongen.smoke.session import Answer, Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, merged, passed, skipped, warned

Mode = Mapping[str, bool]

# Each block is short enough for the smallest engines. A sample stands between two plain words.
_BLOCKS = (
    {
        "a run of spaces": "  ",
        "a tab": "\t",
        "blank lines": "\n\n\n",
        "indentation": "\n    ",
        "a space before a line break": " \n",
        "a space before punctuation": " , ",
        "a space before an apostrophe": " 's ",
        "a carriage return": "\r\n",
        "a no-break space": "\u00a0",
    },
    {
        "quotes and capitals": ' "Q" ',
        "an escape sequence": "\\n ",
        "backslashes": "\\\\",
        "HTML": " <b>&amp; ",
        "template syntax": " {{$x}} ",
        "URL encoding": " %20+ ",
    },
    {
        "Markdown": " **_`",
        "a heading mark": " ### ",
        "a speaker's name": "\nUser: ",
        "an event's framing": "\ndata: [DONE] ",
        "digits": " 007 ",
        "an address": " a@b.co ",
    },
    {
        "accents and curly quotes": " \u00e9\u2019",
        "a combining mark": " e\u0301 ",
        "compatibility characters": " \ufb01\u00b2 ",
        "Chinese": " 猫",
        "an emoji": " 🦊",
        "a zero-width joiner": "\u200d",
        "a line separator": "\u2028",
    },
)
_BLOCK_TOKENS = 34
_EDGES = {
    "a space": " ",
    "a line break": "\n",
    "a tab": "\t",
    "a quote": '"',
    "a full stop": ".",
    "a backtick": "`",
    "an accent": "\u00e9",
    "an emoji": "🦊",
}
_EDGE_TOKENS = 3
_CONFIRMATIONS = 3
_LONGEST_EDGE = 7
_WORDS = (*prompts.CYCLE, "new", "car")
_ON_THE_WAY = (
    "Look for code that trims, escapes, normalises or filters text, or that adds stop words, in "
    "the server and in any gateway before it."
) + on(TRITON, "that code can be in the entry model, in preprocessing or in postprocessing.")
_PREPROCESSING = (
    "Preprocessing gives the same tokens for both texts, so the engine never sees the difference. "
    "Look at its own code, at the tokenizer's normaliser, and at any gateway before it."
)
_POSTPROCESSING = (
    "The engine copies the prompt's tokens, {trace.run.ids}, and they do not decode to its text. "
    "Look at postprocessing (clean_up_tokenization_spaces too), and at any gateway after it."
)
_ENTRY_MODEL = (
    "Called one by one, the steps keep it. So the entry model, or a gateway before it, changes the "
    "text or adds a stop word."
)
_STREAM_ONLY = "A plain reply keeps it, so look at how chunks are decoded, framed and passed on."
_UNJUDGED = skipped("the model does not copy it")


def characters(session: Session) -> ProbeVerdict:
    """Fails on whitespace, quotes, markup, digits or Unicode that is changed or ends the reply,
    plain or streamed. Warns of a lost first space, and of composed accents."""
    plainest = copying.copied(session)
    assert plainest
    known, said = plainest.prompt.continuation.strip(), plainest.text.strip()
    if said != known and "".join(symptoms.words(said)) == symptoms.without_spaces(known):
        message = f"plain words are changed: {quoted(said)}, not {quoted(known)}"
        return failed(message, _ON_THE_WAY, plainest.exchange)

    modes = streams.modes(session)
    trials = [partial(_block, session, block, modes) for block in _BLOCKS]
    trials += [partial(_edge, session, name, modes) for name in _EDGES]
    outcomes: dict[str, ProbeVerdict] = {}
    for found in session.overlap(lambda trial: trial(), trials):
        outcomes |= found
    for status in ("fail", "warn"):
        if bad := [verdict for verdict in outcomes.values() if verdict.status == status]:
            return merged(bad)
    unjudged = [name for name, verdict in outcomes.items() if verdict.status == "skip"]
    if len(unjudged) == len(outcomes):
        return skipped(copying.CANNOT_COPY)
    how = "plain and streamed" if len(modes) > 1 else "in plain replies"
    note = f"; the model does not copy {', '.join(unjudged)}" if unjudged else ""
    return passed(f"{len(outcomes) - len(unjudged)} kinds of text survive, {how}{note}")


def _splits(answer: Answer, sample: str) -> bool:
    """A stream's split characters have a probe of their own."""
    return answer.exchange.request.streamed and not sample.isascii() and REPLACEMENT in answer.text


def _block(
    session: Session, block: Mapping[str, str], modes: Sequence[Mode]
) -> dict[str, ProbeVerdict]:
    """In the middle of a reply. The first damage ends the block, as the rest may follow from it."""
    unit = "".join(map("".join, zip(_WORDS, block.values(), strict=False))) + _WORDS[len(block)]
    prompt = ProbePrompt("List:" + f" {unit}." * 3, _BLOCK_TOKENS)
    answers = session.overlap(lambda mode: session.try_ask(prompt, **mode), modes)
    outcomes = {}
    for (name, sample), (left, right) in zip(
        block.items(), itertools.pairwise(_WORDS), strict=False
    ):
        intact = all(left + sample + right in a.text or _splits(a, sample) for a in answers)
        outcomes[name] = passed("") if intact else _alone(session, name, sample, modes)
        if outcomes[name].status == "fail":
            break
    return outcomes


def _alone(session: Session, name: str, sample: str, modes: Sequence[Mode]) -> ProbeVerdict:
    unit = f"red{sample}cat"
    prompt = ProbePrompt("List:" + f" {unit}" * 6, len(sample.encode()) + 4)
    for mode in modes:
        answer = session.ask(prompt, **mode)
        if unit in answer.text or _splits(answer, sample):
            continue
        between = re.search("red.*?cat", answer.text, re.DOTALL | re.IGNORECASE)
        is_cut = unit.startswith(answer.text.strip())
        if not (mode or between or is_cut) or not _recurs(session, answer, mode, sample):
            return _UNJUDGED
        arrived = between[0] if between else answer.text
        cause = _STREAM_ONLY if mode else _place(session, prompt, unit, arrived)
        if not cause:
            return _UNJUDGED
        what = "ends the reply" if is_cut else "is changed"
        message = f"{name} {what}{' in a stream' * bool(mode)}: {arrived!a}, not {unit!a}"
        if not mode and arrived == unicodedata.normalize("NFC", unit):
            return _composed(message, cause, answer)
        return failed(message, cause, answer.exchange)
    return passed("")


def _recurs(session: Session, answer: Answer, mode: Mode, sample: str) -> bool:
    """A near tie would not fall the same way between digits, and every time it is tried."""
    between_digits = ProbePrompt(f"7{sample}" * 8 + "7", 2 * len(sample.encode()) + 3)
    return f"7{sample}7" not in session.ask(between_digits, **mode).text and all(
        session.ask(answer.prompt, **mode).text == answer.text
        and (not mode or sample in session.ask(answer.prompt).text)
        for _ in range(_CONFIRMATIONS)
    )


def _composed(message: str, cause: str, answer: Answer) -> ProbeVerdict:
    """Some tokenizers, such as Qwen's, compose accents, and their models were trained so."""
    if cause == _PREPROCESSING:
        return _UNJUDGED
    if cause == _ON_THE_WAY:
        return warned(message, f"Some tokenizers do this. Otherwise: {cause}", answer.exchange)
    return failed(message, cause, answer.exchange)


def _place(session: Session, prompt: ProbePrompt, unit: str, arrived: str) -> str:
    """Where the text is changed. It is empty if the engine's tokens show that the model did it."""

    def model_does_it(trace: steps.Trace) -> bool:
        given, ids = trace.encoded.context, trace.run.ids
        period = max(len(trace.pipeline.ids_of(f"{prompt.text} {unit}")) - len(given), 2)
        copies = len(ids) >= period and holds(given, ids[:period])
        repeats = (trace.pipeline.repeats(trace.run, period) for _ in range(_CONFIRMATIONS))
        return not (copies and all(repeats))

    as_arrived = prompt.text.replace(unit, arrived)
    suspects: steps.Suspects = {
        "": model_does_it,
        _PREPROCESSING: lambda trace: trace.encoded.context == trace.pipeline.ids_of(as_arrived),
        _POSTPROCESSING: lambda trace: unit not in trace.reply,
    }
    found = steps.faulty_step(session, prompt, suspects, _ENTRY_MODEL)
    return _ON_THE_WAY if found is None else found


def _edge(session: Session, name: str, modes: Sequence[Mode]) -> dict[str, ProbeVerdict]:
    """At both ends of a reply. Tokenizers keep a digit apart from its neighbours."""
    sample = _EDGES[name]
    verdict = _UNJUDGED
    for mode in modes:
        verdict = _at_the_ends(session, name, sample, mode)
        if verdict.status != "pass":
            break
    return {f"{name} at the ends": verdict}


def _at_the_ends(session: Session, name: str, sample: str, mode: Mode) -> ProbeVerdict:
    known = f"{sample}7" * _LONGEST_EDGE

    def ask(max_tokens: int) -> Answer:
        return session.ask(ProbePrompt(f"7{known[: 6 * (len(sample) + 1)]}", max_tokens), **mode)

    def is_whole(answer: Answer) -> bool:
        return known.startswith(answer.text) and answer.text.endswith(sample)

    answer = ask(_EDGE_TOKENS)
    if is_whole(answer) or _splits(answer, sample):
        return passed("")
    if answer.text.strip(f"7{sample}{REPLACEMENT}"):
        return _UNJUDGED
    # The sample may be more or less than one token, so every limit is tried.
    answers = []
    for max_tokens in range(1, _LONGEST_EDGE + 1):
        answers.append(ask(max_tokens))
        if is_whole(answers[-1]):
            return passed("")
    texts = [answer.text for answer in answers]
    where = f"{'stream' if mode else 'reply'}: {quoted(texts[-1])}"
    cause = _STREAM_ONLY if mode else _ON_THE_WAY
    if not texts[0].strip(REPLACEMENT) and texts[-1].startswith(f"7{sample}"):
        message = f"{name} is lost at the start of a {where}"
        if sample == " ":
            cause = "SentencePiece decoders strip it. A client that appends the reply must add it."
        return (warned if sample == " " else failed)(message, cause, answers[-1].exchange)
    stalls = any(one == other for one, other in itertools.pairwise(texts))
    if stalls and texts[-1].startswith(f"{sample}7"):
        return failed(f"{name} is lost at the end of a {where}", cause, answers[-1].exchange)
    return _UNJUDGED
