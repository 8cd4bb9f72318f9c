"""The built-in prompts. Each stops in mid-flow, so it needs no chat template, and most have one
obvious continuation, so that rounding cannot change the answer."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tritongen.smoke.clips import Clip

OWN_PROMPT_TOKENS = 32


@dataclass(frozen=True)
class TextPrompt:
    text: str
    max_tokens: int
    answer: str = ""
    """A pattern that a right reply contains."""
    continuation: str = ""
    """The whole obvious reply, where there is one."""
    fields: Mapping[str, Any] = field(default_factory=dict)

    def is_answered_by(self, reply: str) -> bool:
        return bool(self.answer and re.search(self.answer, reply, re.IGNORECASE))


Question = TextPrompt | Clip


@dataclass(frozen=True)
class Script:
    """The prompts for one family of models."""

    opening: tuple[TextPrompt, ...]
    """Asked first, one at a time. No two have the same answer."""
    knowledge: tuple[TextPrompt, ...]
    lengthy: tuple[TextPrompt, ...]
    drift: tuple[TextPrompt, ...]
    """No other probe uses these, so that no reusable KV block holds their continuations."""
    beams: tuple[TextPrompt, ...]
    long_prompt_tokens: int


def counting(start: int, max_tokens: int) -> TextPrompt:
    numbers = [f" {number}," for number in range(start, start + 4 + max_tokens)]
    answer = rf"\b{start + 4}\D{{1,3}}{start + 5}\b"
    return TextPrompt("".join(numbers[:4]).strip(), max_tokens, answer, "".join(numbers[4:]))


def _copying(start: str, rest: str, max_tokens: int) -> TextPrompt:
    answer = r"\s*".join(rest.split()[:4])
    return TextPrompt(f"{start}{rest}. Again: {start}", max_tokens, answer, rest)


def _translating(language: str, text: str, max_tokens: int, answer: str = "") -> TextPrompt:
    return TextPrompt(f"translate English to {language}: {text}", max_tokens, answer)


CONTINUING = Script(
    opening=(
        TextPrompt(
            "January, February, March, April, May,",
            12,
            r"June\W+July",
            " June, July, August, September, October, November,",
        ),
        counting(21, 16),
        _copying("Ben found an", " old key under the big red chair today", 8),
        TextPrompt(
            "one, two, three, four, five,", 10, r"six\W+seven", " six, seven, eight, nine, ten,"
        ),
    ),
    knowledge=(TextPrompt("The capital of France is", 6, "Paris"),),
    lengthy=(counting(41, 56), TextPrompt("The history of bread begins", 40)),
    drift=(
        _copying("My aunt sells", " warm bread to every tired sailor in town", 12),
        TextPrompt("a, b, c, d, e, f,", 10, continuation=" g, h, i, j, k,"),
        counting(61, 56),
    ),
    beams=tuple(counting(start, 60) for start in (12, 17, 23, 32, 44, 51)),
    long_prompt_tokens=960,
)

_STORIES = (
    "The president thanked the members of the committee for their work. The report on water "
    "and energy will be published in June, and the vote will take place in September, when the "
    "new members have arrived.",
    "The city has a new school, a large park and an old church, and many people come here in "
    "summer, because the weather is good, the hotels are not expensive and the sea is only ten "
    "minutes from the station.",
)
# An encoder-decoder does not continue a text. T5 translates, and a summariser repeats the facts.
TRANSFORMING = Script(
    opening=(
        _translating("German", "We have two cats and three dogs.", 12, "zwei|two cats"),
        _translating("French", "The water is very cold today.", 12, "froid|very cold"),
        TextPrompt("Anna and Peter live in Berlin with three children and a dog.", 14, "Berlin"),
        TextPrompt("summarize: The library in Oslo closed after a storm.", 14, "Oslo"),
    ),
    knowledge=(_translating("German", "The house is wonderful.", 10, "Haus|house"),),
    lengthy=(_translating("French", _STORIES[0], 56), _translating("German", _STORIES[1], 40)),
    drift=(
        # Plain text too: T5's task prefixes have been seen to hide this fault.
        TextPrompt("Today the government published a new report about water and energy.", 12),
        _translating("German", "My father works in Berlin and my mother works in Paris.", 12),
        _translating(
            "German",
            "In winter the children drink milk, eat bread and read books "
            "in the kitchen with their mother and their father.",
            32,
        ),
        # The answer lies past the length of a small decoder, where a mixed-up cache would end.
        TextPrompt(
            f"question: Who won the prize? context: {' '.join(_STORIES)} It rained all day, the "
            "hall was cold, and the music began late. At the very end of the long evening, the "
            "prize was won by Margaret Wilson of Toronto.",
            4,
        ),
    ),
    beams=tuple(
        _translating(language, story, 60)
        for language in ("French", "German", "Romanian")
        for story in _STORIES
    ),
    long_prompt_tokens=450,
)

MULTI_BYTE = TextPrompt("x🦊猫x🦊猫x🦊猫x", 8)
OPEN_ENDED = TextPrompt("My favourite thing is", 8)

_PEOPLE = ("The teacher", "A farmer", "My friend", "The doctor", "Her brother", "Our guide", "He")
_DEEDS = ("found", "painted", "sold", "carried", "opened")
_THINGS = ("a small box", "the blue door", "an old book", "a heavy bag")
_PLACES = ("near the river", "in the morning", "after the rain")
_TOKENS_A_SENTENCE = 10


def filler(tokens: int) -> str:
    """About `tokens` tokens of words so common that each is one token in most vocabularies."""
    sentences = zip(*map(itertools.cycle, (_PEOPLE, _DEEDS, _THINGS, _PLACES)), strict=True)
    count = tokens // _TOKENS_A_SENTENCE
    return " ".join(f"{' '.join(parts)}." for parts in itertools.islice(sentences, count))
