"""Comparing a transcript with what was said."""

import re
import unicodedata

MAX_ERROR_RATE = 0.25

_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
_DIGITS = {word: str(number) for number, word in enumerate(_NUMBERS.split())}
# Chinese, Japanese and Thai have no spaces, so each of their characters counts as a word.
_UNSPACED = re.compile("([\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff])")


def normalised(text: str) -> list[str]:
    """The words, without case and punctuation, and with "seven" as "7", as Whisper may have it."""
    spaced = text.casefold().replace("-", " ")
    bare = "".join(char for char in spaced if not unicodedata.category(char).startswith("P"))
    return [_DIGITS.get(word, word) for word in _UNSPACED.sub(r" \1 ", bare).split()]


def error_rate(said: str, transcript: str) -> float:
    import jiwer

    reference, hypothesis = normalised(said), normalised(transcript)
    if not reference or not hypothesis:
        return float(reference != hypothesis)
    return jiwer.wer(" ".join(reference), " ".join(hypothesis))


def missing_tail(said: str, transcript: str) -> int:
    """How many words a transcript lacks at its end, if what it has is the start of `said`."""
    reference, count = normalised(said), len(normalised(transcript))
    start = " ".join(reference[:count])
    if count and error_rate(start, transcript) <= max(MAX_ERROR_RATE, 1 / max(count, 2)):
        # A word dropped in the middle shortens it too, but leaves the end in place.
        return (
            0 if normalised(transcript)[-2:] == reference[-2:] else max(0, len(reference) - count)
        )
    return 0
