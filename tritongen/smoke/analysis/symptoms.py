"""What can be seen in a text alone: blanks, echoes, loops and debris."""

import re
from dataclasses import dataclass

REPLACEMENT = "\ufffd"
SPECIAL_TOKEN = re.compile(
    r"<[|\uff5c][^<>\s]{1,40}[|\uff5c]>|</?s>|<(?:pad|unk|[be]os|mask|extra_id_\d+|0x[0-9A-F]{2})>"
    r"|<(?:start|end)_of_turn>|\[(?:PAD|UNK|CLS|SEP|MASK|/?INST)\]"
)
_CONTROL = re.compile("[\x00-\x08\x0b\x0e-\x1f\x7f]")
# The marks that tokenizers use for a space, left in when pieces are joined instead of decoded.
_RAW_PIECE = re.compile("[\u2581\u0120]\\w")
_INVISIBLE = re.compile("[\\s\x00\u200b-\u200d\u2060\ufeff]+")
_CHARACTER_RUN = re.compile(r"([^\s\d\-=_*#.~])\1{9,}")
_SHORT_LOOP = re.compile(r"(.{1,7}?)\1{5,}", re.DOTALL)
_LONG_LOOP = re.compile(r"(.{8,120}?)\1{2,}", re.DOTALL)
_JUDGED_CHARACTERS = 2000
_FUNCTION_WORD = re.compile(r"the|an?|of|and|or|in|on|to|is|was|were|it|that|with|by|for|as|from")
_TAIL_WORDS = 12


@dataclass(frozen=True)
class Loop:
    unit: str
    repeats: int

    @property
    def is_tight(self) -> bool:
        """Small healthy models repeat sentences. They seldom stick on a word or two."""
        return len(words(self.unit)) <= 2


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def without_spaces(text: str) -> str:
    return _INVISIBLE.sub("", text)


def is_blank(text: str) -> bool:
    return not without_spaces(SPECIAL_TOKEN.sub("", text))


def after_echo(reply: str, prompt: str, *, anywhere: bool = False) -> str | None:
    """What follows the prompt in `reply`, or None if it is not echoed.

    Decoding changes spacing and may add special tokens. With `anywhere`, a template that the
    server applied may come first.
    """
    if prompt and reply.startswith(prompt):
        return reply[len(prompt) :]
    wanted = without_spaces(SPECIAL_TOKEN.sub("", prompt)).lower()
    # Special tokens become spaces of the same length, so that positions still hold.
    masked = SPECIAL_TOKEN.sub(lambda token: " " * len(token[0]), reply)
    start = without_spaces(masked).lower().find(wanted)
    if not wanted or start < 0 or (start and not anywhere):
        return None
    remaining = start + len(wanted)
    for visible in re.finditer("[^\\s\x00\u200b-\u200d\u2060\ufeff]", masked):
        remaining -= len(visible[0].lower())
        if remaining <= 0:
            return reply[visible.end() :]
    return None


def corruption(text: str) -> str | None:
    """Something that no healthy model writes after a plain prompt."""
    if token := SPECIAL_TOKEN.search(text):
        return f"the control token {token[0]}"
    if run := _CHARACTER_RUN.search(text):
        return f"a run of {len(run[0])} times {run[1]!r}"
    # The token limit may cut the last character in two.
    if REPLACEMENT in text.removesuffix(REPLACEMENT):
        return "U+FFFD, the mark of bytes that are no text"
    if _CONTROL.search(text):
        return "control characters"
    if len(_RAW_PIECE.findall(text)) > 1:
        return "undecoded token pieces"
    return None


def loop(text: str) -> Loop | None:
    """A repetition that the text never leaves."""
    tail = text[-_JUDGED_CHARACTERS:].rstrip()
    for pattern in (_SHORT_LOOP, _LONG_LOOP):
        # Reversed, the loop is at the start, wherever in its unit the token limit cut it.
        match = pattern.match(tail[::-1]) or pattern.match(tail.rstrip(".!?")[::-1])
        if match and match[1].strip() and len(match[0]) >= 8:
            return Loop(match[1][::-1], len(match[0]) // len(match[1]))
    return None


def end_in_random_tokens(texts: list[str]) -> bool:
    """Whether all end in tokens drawn at random: no small words, and capitals inside words."""
    for tail in (words(text)[-_TAIL_WORDS:] for text in texts):
        small = sum(bool(_FUNCTION_WORD.fullmatch(word)) or word.isdigit() for word in tail)
        if len(tail) < _TAIL_WORDS or small > 1:
            return False
    return len(re.findall("[a-z][A-Z]", " ".join(texts))) > 1


def garbage(text: str) -> str | None:
    """Debris or a tight loop: what a probe may hold against a reply whose peer was clean."""
    stuck = loop(text)
    if stuck and stuck.is_tight:
        return corruption(text) or f"{stuck.unit.strip()!r} {stuck.repeats} times over"
    return corruption(text)
