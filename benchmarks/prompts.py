"""Prompts of about 500 tokens, a quarter each of prose, code, Chinese and JSON with ids.

No two are alike, so that nothing is gained by remembering a whole prompt.
"""

import json
import random
import sysconfig
import uuid
from pathlib import Path
from pydoc_data.topics import topics

_EACH = 1000
# The commonest 3,755 characters, which are the first level of GB 2312.
_HANZI = bytes(b for row in range(0xB0, 0xD7) for cell in range(0xA1, 0xFF) for b in (row, cell))


def _excerpts(text, length):
    step = (len(text) - length) // _EACH
    return [text[at : at + length] for at in range(0, step * _EACH, step)]


def _chinese(rng):
    letters = _HANZI.decode("gb2312")
    return "\N{FULLWIDTH COMMA}".join("".join(rng.choices(letters, k=11)) for _ in range(16))


def _records(rng):
    def record():
        identifier = uuid.UUID(int=rng.getrandbits(128))
        return {"id": str(identifier), "sha": rng.randbytes(8).hex(), "size": rng.randrange(10**6)}

    return json.dumps([record() for _ in range(8)])


def _mixed():
    rng = random.Random(0)
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    kinds = (
        _excerpts(" ".join(" ".join(topics.values()).split()), 2000),
        _excerpts("".join(path.read_text("utf-8") for path in modules), 1900),
        [_chinese(rng) for _ in range(_EACH)],
        [_records(rng) for _ in range(_EACH)],
    )
    return [prompt for turn in zip(*kinds, strict=True) for prompt in turn]


PROMPTS = _mixed()
