"""Comparing the token counts of prompts with the truth. This evidence is exact, and cheap."""

import contextlib
import json
from collections.abc import Sequence

from tritongen.formats.baseline import Counted, Prompt
from tritongen.smoke.analysis import tokens
from tritongen.smoke.clients.exchanges import Exchange
from tritongen.smoke.prompts import ProbePrompt
from tritongen.smoke.servers import LLAMA_CPP, TRITON, VLLM, on
from tritongen.smoke.session import Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, passed, skipped

CHECK_TEMPLATE = (
    "Check the chat template: that it is this model's, that every message passes through it, and "
    "that it opens the assistant's turn."
    + on(TRITON, "`tritongen render --chat-template FILE` sets another.")
    + on(LLAMA_CPP, "look at --chat-template, --chat-template-file and the GGUF file's template.")
    + on(VLLM, "look at --chat-template.")
)
OTHER_TOKENIZER = (
    "The tokenizer differs: prompts of one shape are off by amounts that depend on their text. "
    "Check its vocabulary and its pre-tokenizer."
) + on(LLAMA_CPP, "look at tokenizer.ggml.pre in the GGUF file and in --override-kv.")
_BOS = (
    "Every prompt has one token too {}, whatever its text. That is how {} BOS token shows."
    + on(TRITON, "look at add_special_tokens in preprocessing.")
    + on(LLAMA_CPP, "look at tokenizer.ggml.add_bos_token in the GGUF file and in --override-kv.")
)
EXTRA_BOS, MISSING_BOS = _BOS.format("many", "an extra"), _BOS.format("few", "a missing")
_ADDED = "Every plain prompt is off by the same count, so the server adds or drops a fixed text."
OTHER_TEMPLATE = f"The chat template differs: the count is off whatever the text. {CHECK_TEMPLATE}"

# They start and end alike, so that a template adds the same count to each.
_TEXTS = [
    f"Read this: {text} Thank you."
    for text in (
        "the cat sat on the mat.",
        "it's 1234567890, and WE'LL pay $3.14159 in 2048.",
        "if (x_1 != y):\n\n\t\treturn  [a,b]...   \n  42 naïve 猫 🦊 (Größe)!\n\nThe end.",
    )
]
_SYSTEM = {"role": "system", "content": "Answer briefly."}
_HISTORY = [{"role": "user", "content": "Hello!"}, {"role": "assistant", "content": "Good day."}]
_ALONE = [[{"role": "user", "content": text}] for text in _TEXTS]
PROMPTS: Sequence[Prompt] = (
    *_TEXTS,
    *_ALONE,
    [_SYSTEM, *_ALONE[0]],
    [*_HISTORY, *_ALONE[0]],
    [_SYSTEM, *_HISTORY, *_HISTORY, *_ALONE[0]],
)


def count(session: Session, prompt: Prompt) -> tuple[int, Exchange] | None:
    """None if the model takes no such prompt, or does not show its count."""
    text, messages = (prompt, None) if isinstance(prompt, str) else ("", prompt)
    if not (session.model.takes("messages") if messages else not session.script.chats):
        return None
    # With an encoder, the backend counts the decoder's prompt instead.
    if "num_input_tokens" in session.model.outputs and not session.has_encoder:
        question = ProbePrompt(text, 1, as_typed=bool(messages))
        answer = session.try_ask(question, messages=messages, return_num_input_tokens=True)
        found = answer.exchange.value("num_input_tokens")
        return (found, answer.exchange) if isinstance(found, int) else None
    with contextlib.suppress(tokens.Refused):
        if pipeline := tokens.pipeline(session):
            encoded = pipeline.encode(text or None, messages=messages and json.dumps(messages))
            return len(encoded.tensors["input_ids"]), encoded.exchange
    return None


def compare(session: Session, truth: Sequence[Counted], source: str) -> ProbeVerdict:
    """`source` says where the `truth` is from."""
    answers = session.overlap(lambda known: count(session, known.prompt), truth)
    rows = [(known, *answer) for known, answer in zip(truth, answers, strict=True) if answer]
    if not rows:
        return skipped("the server does not show the token count of a prompt")
    wrong = [(known, found, exchange) for known, found, exchange in rows if found != known.tokens]
    if not wrong:
        return passed(f"{len(rows)} prompts have the token counts of {source}")
    known, found, exchange = wrong[0]
    message = (
        f"prompts have other token counts than {source}: {len(wrong)} of {len(rows)} differ, "
        f"the first with {found} in place of {known.tokens}"
    )
    return failed(message, _cause([(k.prompt, n - k.tokens) for k, n, _ in rows]), exchange)


def _cause(excess: Sequence[tuple[Prompt, int]]) -> str:
    plain = {extra for prompt, extra in excess if isinstance(prompt, str)}
    one_turn = {extra for prompt, extra in excess if prompt in _ALONE}
    if len(plain) > 1 or len(one_turn) > 1:
        return OTHER_TOKENIZER
    every = plain - {0} or {extra for prompt, extra in excess if not isinstance(prompt, str)}
    if every in ({1}, {-1}):
        return EXTRA_BOS if 1 in every else MISSING_BOS
    return _ADDED if any(plain) else OTHER_TEMPLATE
