"""A scripted network without torch. It continues what it has read, or what the prompt holds.

Like a real model's, its next token depends on the context alone, so it agrees with itself when
its output is fed back. It knows nothing of smoke, beyond having read similar texts.
"""

import numpy as np

END = "<|im_end|>"
LIBRARY = (
    "January, February, March, April, May, June, July, August, September, October, November, "
    "December. Then the year begins again.",
    "one, two, three, four, five, six, seven, eight, nine, ten, eleven, twelve, and so on.",
    ", ".join("abcdefghijklmnopqrstuvwxyz") + ".",
    "Counting: " + ", ".join(map(str, range(1, 130))) + ".",
    "The capital of France is Paris. It lies on the Seine, and has been a seat of kings.",
    "The history of bread begins with wild grain, ground between stones and baked on embers. "
    "Egyptian bakers learnt to leaven it, Roman mills made fine flour cheap, and railways "
    "later carried wheat across whole continents to feed growing towns.",
    f"<|im_start|>user\nHello!{END}\n<|im_start|>assistant\nGood day to you.{END}\n"
    f"<|im_start|>user\nThanks.{END}",
    *(
        f"{question}{END}\n<|im_start|>assistant\n{answer}{END}"
        for question, answer in (
            ("capital of France?", "The capital of France is Paris."),
            ("opposite of hot?", "Surely the opposite would be cold weather."),
            ("days of the week.", "They start on Monday and finish with Sunday."),
            ("capital of Japan?", "That would be Tokyo."),
            ("is the largest?", "It is Jupiter."),
            ("What is my name?", "You said Marta."),
        )
    ),
    *(
        f"{lead_in}{line}"
        for lead_in in ("", "Well then, ")
        for line in ("A cat sat down.", "X cat means nothing.", "2 + 2 = four", "5 + 2 = seven")
    ),
    # As instruct models do, it ends at once on a bare question.
    f"What is machine learning?{END}",
)
_LONGEST_MATCH = 12
_SURE = 20.0


class NgramNetwork:
    def __init__(self, tokenizer, vocab_size):
        self.vocab_size = vocab_size
        self.follower = {}
        for text in LIBRARY:
            ids = tokenizer.encode(text).ids
            for end in range(1, len(ids)):
                for start in range(max(0, end - _LONGEST_MATCH), end):
                    self.follower.setdefault(tuple(ids[start:end]), ids[end])
        self.fallback = tokenizer.encode(" The").ids[0]
        self.background = np.zeros(vocab_size, np.float32)
        self.background[300:400] = np.linspace(4, 8, 100)

    def context(self, job):
        return _Context(self, job.prompt)

    def logits(self, history):
        logits = self.background.copy()
        logits[self._next(history)] = _SURE
        return logits

    def _next(self, history):
        # As text, since `rfind` searches a long prompt quickly.
        context = "".join(map(chr, history))
        for size in range(min(_LONGEST_MATCH, len(history)), 0, -1):
            if (tail := tuple(history[-size:])) in self.follower:
                return self.follower[tail]
            if (start := context.rfind(context[-size:], 0, -1)) >= 0:
                return history[start + size]
        return self.fallback


class _Context:
    def __init__(self, ngrams, prompt):
        self.ngrams, self.beams = ngrams, [list(prompt)]

    def prefill(self):
        return np.stack([self.ngrams.logits(beam) for beam in self.beams])

    def step(self, tokens, parents):
        self.beams = [[*self.beams[p], token] for token, p in zip(tokens, parents, strict=True)]
        return self.prefill()
