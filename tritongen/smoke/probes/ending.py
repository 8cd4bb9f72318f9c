"""Whether generation stops at the end token. A base model may never reach one by itself."""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from tritongen.smoke import prompts
from tritongen.smoke.analysis import counts, symptoms, tokens
from tritongen.smoke.analysis.tokens import END, Pipeline
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.probes.whole_reply import capped
from tritongen.smoke.prompts import ProbePrompt
from tritongen.smoke.servers import LLAMA_CPP, TRITON, on
from tritongen.smoke.session import Answer, Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, passed, skipped, warned

# End tokens, each with a prompt that a model of its family answers in a sentence.
_GREETINGS = {
    "<|eot_id|>": "<|start_header_id|>user<|end_header_id|>\n\nHello!<|eot_id|>"
    "<|start_header_id|>assistant<|end_header_id|>\n\n",
    "<|im_end|>": "<|im_start|>user\nHello!<|im_end|>\n<|im_start|>assistant\n",
    "<end_of_turn>": "<start_of_turn>user\nHello!<end_of_turn>\n<start_of_turn>model\n",
    "<|end|>": "<|user|>\nHello!<|end|>\n<|assistant|>\n",
    "</s>": "[INST] Hello! [/INST]",
    "<|endoftext|>": "Hello!<|endoftext|>Hello!<|endoftext|>Hello!",
}
_NEXT_TURN = re.compile(r"\n(user|assistant|system)\n")
_ROOM = 32
_USUAL_MARKER = "<|im_end|>"
_TRIES = 3
_LAST_CHANCE_TOKENS = 256
CHECK_END_TOKEN = (
    "Check that the server knows this model's end token, and is not told to ignore it."
    + on(TRITON, "send end_id, or use `tritongen render`, which reads every end token.")
    + on(LLAMA_CPP, "look at --ignore-eos, --logit-bias and tokenizer.ggml.eos_token_id.")
)
RUNS_ON = f"Generation does not stop at the end token. {CHECK_END_TOKEN}"


def end_token(session: Session) -> ProbeVerdict:
    """Fails on generation past the model's end token or a client's `end_id`, and on a chat route
    whose replies never end. Warns of a second chat turn."""
    for answer in session.built_in:
        for marker in _GREETINGS:
            if answer.text.partition(marker)[2].strip():
                return failed(f"the reply goes on after {marker}", RUNS_ON, answer.exchange)
    if pipeline := tokens.pipeline(session):
        with contextlib.suppress(tokens.Refused):
            verdicts = [v for v in (_own_end(pipeline), _clients_end(pipeline)) if v]
            if failure := next((v for v in verdicts if v.status == "fail"), None):
                return failure
            if verdicts:
                return passed("; ".join(verdict.message for verdict in verdicts))
    answers = session.built_in
    if session.model.chats and (endless := _never_ends(session)):
        return endless
    if session.script.continues:
        answers = _until_one_ends(session)
    if chat := next(filter(starts_another_turn, answers), None):
        cause = f"A base model may do this. Otherwise: {RUNS_ON}"
        return warned("a chat reply goes on into the next turn", cause, chat.exchange)
    if session.model.chats or any(answer.has_ended for answer in answers):
        return passed("a short answer ends by itself")
    return skipped("no end token could be provoked, and no reply runs past one")


def written_out(session: Session, questions: Iterable[ProbePrompt]) -> list[ProbePrompt]:
    """Each as a turn in the chat format of the end token that this tokenizer has."""

    def own_marker() -> str:
        texts = ("a", *(f"a{marker}{marker}" for marker in _GREETINGS))
        plain, *doubled = session.overlap(partial(counts.count, session), texts)
        sizes = zip(_GREETINGS, doubled, strict=True)
        own = (marker for marker, size in sizes if plain and size and size[0] <= plain[0] + 2)
        return next(own, _USUAL_MARKER)

    turn = _GREETINGS[session.memo.once("end marker", own_marker)]
    return [replace(each, text=turn.replace("Hello!", each.text)) for each in questions]


def _until_one_ends(session: Session) -> list[Answer]:
    """A healthy model may be wordy on one question, so a single try could skip by chance."""
    answers: list[Answer] = []
    for prompt in written_out(session, prompts.BRIEF[:_TRIES]):
        answers.append(session.try_ask(replace(prompt, max_tokens=_ROOM // 2)))
        if answers[-1].has_ended or "finish_reason" not in session.model.outputs:
            break
    return answers


def _never_ends(session: Session) -> ProbeVerdict | None:
    """One reply that ends is enough, since a healthy model may be wordy on some prompts."""
    if any(answer.has_ended for answer in session.built_in):
        return None
    brief = (*prompts.BRIEF[:2], replace(prompts.BRIEF[2], max_tokens=_LAST_CHANCE_TOKENS))
    for prompt in brief:
        if (answer := session.ask(prompt, timeout_factor=2)).has_ended:
            return None
        if cap := capped(answer):
            return skipped(f"no reply can be seen to end, since {cap.message}")
    if answer.exchange.value("finish_reason") != "length":
        return skipped("the replies do not say how they end")
    cause = f"{CHECK_END_TOKEN}A base model, or another model's chat template, does this too."
    if completions := session.completions():
        greetings = (ProbePrompt(text, _ROOM) for text in _GREETINGS.values())
        if any(completions.try_ask(greeting).has_ended for greeting in greetings):
            cause = f"Completions on the same model do end. {counts.CHECK_TEMPLATE}"
    asked = len(session.built_in) + len(brief)
    message = f"no chat reply ends by itself: {asked} of {asked} run to their limit"
    return failed(f"{message}, the last of {_LAST_CHANCE_TOKENS} tokens", cause, answer.exchange)


def _own_end(pipeline: Pipeline) -> ProbeVerdict | None:
    session = pipeline.session
    marker, marker_id = end_marker(pipeline)
    transforms = session.script.has_encoder
    text = session.script.knowledge[0].text if transforms else _GREETINGS.get(marker, "Hello!")
    encoded = pipeline.encode(text)
    generation = pipeline.generate(encoded, _ROOM, stop_words=True)
    # A stop word is kept, as the last token. BART may open with its end token. And the oldest
    # releases fill their output up with it, without a length that would say so.
    inner = generation.ids[transforms:-1]
    if not generation.exchange.values("sequence_length"):
        inner = [token for token in inner if token != generation.ids[-1]]
    if passed_by := [token for token in inner if token in (marker_id, encoded.end_id)]:
        message = f"generation goes on after the end token (id {passed_by[0]})"
        return failed(message, RUNS_ON, generation.exchange)
    if generation.tokens[-1].id != END:
        return None
    # An orchestrating model makes its own request, which the ensemble's steps do not show.
    if not session.model.steps:
        answer = session.try_ask(ProbePrompt(text, _ROOM // 2))
        if starts_another_turn(answer):
            return failed("a chat reply goes on into the next turn", RUNS_ON, answer.exchange)
    return passed(f"a short answer ends by itself after {len(generation.ids)} tokens")


def starts_another_turn(answer: Answer) -> bool:
    """A role's name on a line of its own is what a skipped end token leaves in the text."""
    return bool(_NEXT_TURN.search(answer.text)) and "<" not in answer.text


def end_marker(pipeline: Pipeline) -> tuple[str, int | None]:
    """The first marker that this tokenizer has as one token, and its id."""
    ids_of = pipeline.ids_of
    plain = ids_of("a")
    doubled = pipeline.session.overlap(lambda marker: ids_of(f"a{marker}{marker}"), _GREETINGS)
    for marker, ids in zip(_GREETINGS, doubled, strict=True):
        repeated = {token for token in ids if ids.count(token) >= 2}
        if len(ids) <= len(plain) + 2 and len(repeated) == 1:
            return marker, repeated.pop()
    return "", None


def _clients_end(pipeline: Pipeline) -> ProbeVerdict | None:
    """Names as the end token one that the model is known to generate."""
    session = pipeline.session
    if not session.model.takes("end_id"):
        return None
    verdict = None
    for answer in session.built_in[:2]:
        ids = pipeline.generate(pipeline.encode(answer.prompt.text), 3).ids
        if len(ids) < 3 or len(symptoms.words(answer.text)) < 4:
            continue
        ended = session.ask(answer.prompt, end_id=ids[2])
        # Only the very same text is evidence: a near tie may have led round the token.
        if ended.text != answer.text:
            return passed("a client's end_id is honoured")
        message = f"with end_id {ids[2]}, its third token, the reply is still {quoted(ended.text)}"
        cause = "end_id does not reach the engine. Check that every step passes it on."
        verdict = failed(message, cause, ended.exchange)
    return verdict
