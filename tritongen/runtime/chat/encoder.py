"""A chat's token ids, in which only the template can write a control token.

A control token that is typed in a request gets a mark after its first character, so that the
rendered text shows which ones the template wrote. Those are replaced by secret aliases, the marks
are removed, and the text goes to a tokenizer that knows the aliases and not the tokens' names.
"""

import re
import secrets
from collections.abc import Collection, Mapping
from functools import cached_property, partial
from itertools import groupby
from operator import itemgetter
from typing import Any

from ..inputs import RequestError
from ..vocabulary import Vocabulary
from .json_values import map_strings
from .template import ChatTemplate

# Digits, which no filter of a template escapes or changes.
_MARK, _ALIAS = (str(10**24 + secrets.randbelow(10**24)) for _ in range(2))


class ChatEncoder:
    def __init__(self, vocabulary: Vocabulary, template: ChatTemplate) -> None:
        self._vocabulary = vocabulary
        self.template = template
        # Some models do not flag their turn markers as special, so the template's tokens count too.
        self._controls = vocabulary.hidden_names | {
            entry.content: token
            for token, entry in vocabulary.added.items()
            if entry.content in template.source and not entry.content.isspace()
        }
        self._written = re.compile(_any_of(self._controls))
        self._typed = _starts_of(self._controls)
        # The model's visible tokens, such as `</think>`, come back in its earlier turns.
        self._typed_by_assistant = _starts_of(vocabulary.hidden_names)

    def render(self, variables: Mapping[str, Any]) -> str:
        """The text for `encode`. Every string in the variables is a client's, at any depth."""
        marked = map_strings(variables, partial(_marked, self._typed), keys=True)
        for message, original in zip(marked["messages"], variables["messages"], strict=True):
            if original["role"] == "assistant" and original["content"]:
                message["content"] = _marked(self._typed_by_assistant, original["content"])
        try:
            return self.template.render(marked)
        except RequestError as error:
            raise RequestError(str(error).replace(_MARK, "")) from None

    def encode(self, text: str) -> list[int]:
        if _MARK not in text:
            return self._vocabulary.encode_batch([text])[0]
        text = self._written.sub(lambda name: _alias(self._controls[name[0]]), text)
        tokenizer, real_ids = self._aliased
        ids = tokenizer.encode(text.replace(_MARK, ""), add_special_tokens=False).ids
        return [real for token in ids for real in real_ids.get(token, (token,))]

    @cached_property
    def _aliased(self) -> tuple[Any, dict[int, list[int]]]:
        """The tokenizer with aliases, and the real ids for those of its ids that differ."""
        vocabulary, controls = self._vocabulary, set(self._controls.values())
        names = {t: _alias(t) if t in controls else e.content for t, e in vocabulary.added.items()}
        tokenizer = vocabulary.with_added_tokens_named(names)
        real_ids = {tokenizer.token_to_id(name): [token] for token, name in names.items()}
        # A Unigram model has its control tokens as ordinary pieces too. Those are spelt out.
        for name in self._controls:
            if (piece := tokenizer.token_to_id(name)) is not None:
                real_ids[piece] = [t for t in map(tokenizer.token_to_id, name) if t is not None]
        return tokenizer, real_ids


def _marked(typed: re.Pattern[str], text: str) -> str:
    return typed.sub(rf"\g<0>{_MARK}", text)


def _alias(token: int) -> str:
    return f"<{_ALIAS}:{token}>"


def _starts_of(names: Collection[str]) -> re.Pattern[str]:
    """Matches the first character of a name, or of a part that the next text could finish."""
    return re.compile("(?=" + _any_of(names, cut_short=r"|\s*\Z") + r")(?s:.)")


def _any_of(names: Collection[str], cut_short: str = "", nested: bool = False) -> str:
    """A pattern in the shape of a trie, whose speed does not depend on the number of names."""
    branches = [
        re.escape(first) + _any_of([name[1:] for name in group], cut_short, nested=True)
        for first, group in groupby(sorted(filter(None, names)), itemgetter(0))
    ]
    if not branches:
        return "" if nested else "(?!)"
    return f"(?:{'|'.join(branches)}{cut_short if nested else ''}){'?' if '' in names else ''}"
