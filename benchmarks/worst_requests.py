"""The processor time of the largest requests that the text entry models take.

    python -m benchmarks.worst_requests

It runs preprocessing's own code, without Triton, with SmolLM2's tokenizer.
"""

import json
import random
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks.prompts import PROMPTS
from benchmarks.text_path import ours
from tritongen.runtime import settings
from tritongen.runtime.inputs import PromptTooLong
from tritongen.runtime.text import limits, sources
from tritongen.runtime.text.prompts import PromptBuilder
from tritongen.runtime.text.settings import TextSettings
from tritongen.runtime.text.stop_words import StopWords
from tritongen.runtime.text.stream import TextStream
from tritongen.runtime.vocabulary import Vocabulary

RNG = random.Random(0)


def words(count, length):
    return [RNG.randbytes(length // 2).hex() for _ in range(count)]


def request(rows=1, **fields):
    def array(value):
        values = value if isinstance(value, list) else [value]
        if isinstance(values[0], str):
            return np.array([[text.encode() for text in values]] * rows, object)
        return np.array([values] * rows)

    prompt = {} if "messages" in fields else {"text_input": "Hello"}
    return {name: array(value) for name, value in {**prompt, "max_tokens": 9, **fields}.items()}


def cases():
    count, size = limits.MAX_DISTINCT_WORDS, limits.MAX_DISTINCT_BYTES
    longest = limits.MAX_WORD_BYTES
    chat = [{"role": "user", "content": "<|im_end|>" * 9}] * sources.MAX_MESSAGES
    return {
        "most text": request(text_input="".join(PROMPTS).encode()[: 2**19].decode(errors="ignore")),
        "most messages, of control tokens": request(messages=json.dumps(chat)),
        "most stop words": request(stop_words=words(count, size // count)),
        "longest stop words": request(stop_words=words(size // longest, longest)),
        "most entries": request(4, stop_words=words(count, size // count)),
        "most biased words": request(
            4,
            embedding_bias_words=words(count, size // count),
            embedding_bias_weights=[1.0] * count,
        ),
    }


def seconds(work, *arguments):
    start = time.process_time()
    with suppress(PromptTooLong):
        work(*arguments)
    return time.process_time() - start


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = ours(Path(scratch)) / "preprocessing" / "1"
        vocabulary, text = Vocabulary.load(folder), settings.load(TextSettings, folder)
        reader, builder = (
            sources.PromptSources(vocabulary, text, folder),
            PromptBuilder(vocabulary, text),
        )

        def prepare(tensors):
            limits.check_request(tensors, text)
            ids = reader.tokenize(reader.read(tensors))
            builder.tensors(builder.prompts(tensors, ids), tensors)

        for label, tensors in cases().items():
            print(f"{label:36}{1000 * seconds(prepare, tensors):8.1f} ms")
    ids = vocabulary.encode(" ".join(PROMPTS[:40]))
    for count in (1, limits.MAX_DISTINCT_WORDS):
        stream = TextStream(vocabulary, StopWords(words(count, 16), vocabulary.hidden_names))
        each = seconds(stream.feed, ids) / stream.tokens
        print(f"{f'a token, with {count} stop words':36}{1e6 * each:8.1f} us")


if __name__ == "__main__":
    main()
