"""The built-in prompts. Most stop in mid-flow, so they need no chat template, and have one
obvious continuation, so that rounding cannot change the answer."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tritongen.smoke.clips import Clip

OWN_PROMPT_TOKENS = 32


@dataclass(frozen=True)
class ProbePrompt:
    text: str
    max_tokens: int
    answer: str = ""
    """A pattern that a right reply contains."""
    continuation: str = ""
    """The whole obvious reply, where there is one."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    as_typed: bool = False
    """Sent as an application would send it, so a server that wraps its prompts may wrap it."""
    is_exact: bool = False
    """`max_tokens` gets no room added for a reasoning model's thoughts."""

    def is_answered_by(self, reply: str) -> bool:
        return bool(self.answer and re.search(self.answer, reply, re.IGNORECASE))


Question = ProbePrompt | Clip


@dataclass(frozen=True)
class Script:
    """The prompts for one family of models."""

    opening: tuple[ProbePrompt, ...]
    """Asked first, one at a time. No two have the same answer."""
    knowledge: tuple[ProbePrompt, ...]
    lengthy: tuple[ProbePrompt, ...]
    drift: tuple[ProbePrompt, ...]
    """No other probe uses these, so that no reusable KV block holds their continuations."""
    beams: tuple[ProbePrompt, ...]
    long_prompt_tokens: int
    task: str = ""
    """What makes any sentence a prompt."""
    continues: bool = False
    """The model continues a text as it is, so a reply can be known, and can be fed back."""
    chats: bool = False
    has_encoder: bool = False


def counting(start: int, max_tokens: int) -> ProbePrompt:
    numbers = [f" {number}," for number in range(start, start + 4 + max_tokens)]
    answer = rf"\b{start + 4}\D{{1,3}}{start + 5}\b"
    return ProbePrompt("".join(numbers[:4]).strip(), max_tokens, answer, "".join(numbers[4:]))


def _copying(start: str, rest: str, max_tokens: int) -> ProbePrompt:
    answer = r"\s*".join(rest.split()[:4])
    return ProbePrompt(f"{start}{rest}. Again: {start}", max_tokens, answer, rest)


def _translating(language: str, text: str, max_tokens: int, answer: str = "") -> ProbePrompt:
    return ProbePrompt(f"translate English to {language}: {text}", max_tokens, answer)


CONTINUING = Script(
    opening=(
        ProbePrompt(
            "January, February, March, April, May,",
            12,
            r"June\W+July",
            " June, July, August, September, October, November,",
        ),
        counting(21, 16),
        _copying("Ben found an", " old key under the big red chair today", 8),
        ProbePrompt(
            "one, two, three, four, five,", 10, r"six\W+seven", " six, seven, eight, nine, ten,"
        ),
    ),
    knowledge=(ProbePrompt("The capital of France is", 6, "Paris"),),
    lengthy=(counting(41, 56), ProbePrompt("The history of bread begins", 40)),
    drift=(
        _copying("My aunt sells", " warm bread to every tired sailor in town", 12),
        ProbePrompt("a, b, c, d, e, f,", 10, continuation=" g, h, i, j, k,"),
        counting(61, 56),
    ),
    beams=tuple(counting(start, 60) for start in (12, 17, 23, 32, 44, 51)),
    long_prompt_tokens=960,
    continues=True,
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
        ProbePrompt("Anna and Peter live in Berlin with three children and a dog.", 14, "Berlin"),
        ProbePrompt("summarize: The library in Oslo closed after a storm.", 14, "Oslo"),
    ),
    knowledge=(_translating("German", "The house is wonderful.", 10, "Haus|house"),),
    lengthy=(_translating("French", _STORIES[0], 56), _translating("German", _STORIES[1], 40)),
    drift=(
        # Plain text too: T5's task prefixes have been seen to hide this fault.
        ProbePrompt("Today the government published a new report about water and energy.", 12),
        _translating("German", "My father works in Berlin and my mother works in Paris.", 12),
        _translating(
            "German",
            "In winter the children drink milk, eat bread and read books "
            "in the kitchen with their mother and their father.",
            32,
        ),
        # The answer lies past the length of a small decoder, where a mixed-up cache would end.
        ProbePrompt(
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
    task="translate English to German: ",
    has_encoder=True,
)

CAPITAL = ProbePrompt("What is the capital of France?", 12, "Paris")
_ESSAYS = tuple(
    ProbePrompt(f"Tell me about the history of {topic}.", 40)
    for topic in ("bread", "maps", "glass")
)
# For a model that puts every prompt into its chat template, and so continues none.
CHATTING = Script(
    opening=(
        CAPITAL,
        ProbePrompt("What is the opposite of hot?", 12, "cold"),
        ProbePrompt("Name the days of the week.", 20, "Monday"),
        ProbePrompt("What is the capital of Japan?", 12, "Tokyo"),
    ),
    knowledge=(ProbePrompt("Which planet is the largest?", 12, "Jupiter"),),
    lengthy=_ESSAYS[:2],
    drift=_ESSAYS[2:],
    beams=_ESSAYS,
    long_prompt_tokens=960,
    chats=True,
)

# Each is one token in most vocabularies.
CYCLE = ("red", "cat", "big", "dog", "old", "man", "hot", "tea")


def cycling(max_tokens: int) -> ProbePrompt:
    """The same eight words, which a model that can copy goes on repeating."""
    words = itertools.islice(itertools.cycle(CYCLE), 1, 1 + max_tokens)
    text = " ".join([*CYCLE * 4, CYCLE[0]])
    return ProbePrompt(text, max_tokens, continuation="".join(f" {word}" for word in words))


def is_conversation(messages: Any) -> bool:
    return isinstance(messages, list) and all(isinstance(each, dict) for each in messages)


MULTI_BYTE = ProbePrompt("x🦊猫x🦊猫x🦊猫x", 8)
OPEN_ENDED = ProbePrompt("My favourite thing is", 8)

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


VARIED_TOKENS = 32
# Open-ended, so that near ties are as common as in real use. Baselines measure agreement on them.
VARIED = (
    "The old lighthouse keeper climbed the stairs one last time, and",
    "Photosynthesis is the process by which",
    "In 1848, revolutions broke out across Europe because",
    "To make a good tomato sauce, first",
    "def merge_sorted(left, right):\n    result = []\n    while",
    "Dear Ms Alvarez,\n\nThank you for your letter about",
    "The main difference between a virus and a bacterium is",
    "Shares fell sharply on Tuesday after the central bank",
    "SELECT customers.name, SUM(orders.total) FROM",
    "A train travels 120 km in two hours. To find its speed, we",
    "The best way to see Lisbon in a weekend is",
    '"I never wanted the job," she said, "but',
    "The tenant shall notify the landlord in writing if",
    "Patients with high blood pressure are usually advised to",
    "A hash table stores its keys by",
    "With ten minutes left in the match, the home side",
    "Many philosophers have argued that free will",
    "Die Stadt liegt am Fluss und ist bekannt für",
    "Le matin, avant de partir au travail, il",
    '{"title": "A Short Guide to Gardening", "chapters": [',
    "This laptop is light and fast, although the battery",
    "Glaciers shape a landscape over thousands of years by",
    "When a child learns to play the piano, the hardest part",
    "If the printer does not respond, check that",
)


LONG_TOKENS = 16
# A baseline puts each after the varied prompts and their replies, about 1,000 tokens in all.
AFTER_A_LONG_TEXT = (
    "Looking back over all of these passages, the",
    "The harbour was quiet that evening, except for",
    "Bees find their way home by",
    "The committee rejected the proposal on the grounds that",
    "for line in open(path):\n    if",
    "Before the invention of printing, most books",
    "A good night's sleep depends on",
    "The first paragraph above tells of",
)
# A chat model answers each in a sentence, and ends. Baselines record that.
BRIEF = tuple(
    ProbePrompt(f"{question} Answer in one short sentence.", 48)
    for question in (
        "What is the capital of Italy?",
        "What colour is grass?",
        "How many legs does a dog have?",
        "What is the capital of Spain?",
        "Which month comes after March?",
        "What do cows drink?",
        "Who wrote Hamlet?",
        "What is two plus two?",
        "Where do fish live?",
        "What do bees make?",
        "Which language is spoken in Brazil?",
        "What is ice made of?",
        "Is the sun a star?",
        "Which day comes after Friday?",
        "What does a baker sell?",
        "Can penguins fly?",
    )
)
ASKED_AFTER_A_LONG_TEXT = tuple(f"Question: {prompt.text}" for prompt in BRIEF)
# So short that position plays next to no part in what follows them.
TWO_WORDS = tuple(" ".join(text.split()[:2]) for text in VARIED)
