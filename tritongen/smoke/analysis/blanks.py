"""Which kind of blank a blank reply is. They look alike, and have quite different causes."""

from dataclasses import replace

from tritongen.smoke.analysis import copying, steps, symptoms
from tritongen.smoke.prompts import ProbePrompt
from tritongen.smoke.servers import TRITON, on
from tritongen.smoke.session import Answer, Session

_QUANTISATION = "If the model is quantised, try another quantisation." + on(
    TRITON, "blanks were reported with W4A8 AWQ and an FP8 KV cache, though that is unverified."
)
_SEE_THE_STEPS = on(TRITON, "to tell which, run smoke where the ensemble's steps can be reached.")
THIS_PROMPT = (
    "This prompt only: the model answers others. An instruct model may end at once on a bare "
    "question, so apply its chat template."
)
END_TOKEN_FIRST = (
    "The engine generates an end token first, on every prompt. Check that the end token and the "
    f"tokenizer belong to this model. {_QUANTISATION}"
)
SPECIAL_TOKENS = f"The engine generates only special tokens. {_QUANTISATION}"
WHITESPACE = f"The engine generates only whitespace. {_QUANTISATION}"
LOST = (
    "The engine generates tokens, but postprocessing loses them. Check its tokenizer, and that it "
    "gets output_ids and sequence_length."
)
SOMETIMES = (
    "The same request is answered at other times, so look at instances, caches and other traffic."
)
NO_TRANSCRIPT = (
    "The decoder ends at once, or its tokens are lost. Check the task tokens and the mel count "
    "against the model, and that the clip holds speech."
)
_IDS = " Its first ids were {trace.run.ids}."
_SAMPLE_TOKENS = 8


def shape(answer: Answer) -> str:
    if symptoms.SPECIAL_TOKEN.search(answer.text):
        return "only special tokens"
    if answer.raw != answer.text:
        return "only the echoed prompt"
    return "only whitespace" if answer.text else "empty"


def diagnose(session: Session, blank: Answer) -> str:
    if not session.ask(blank.question).is_blank:
        return SOMETIMES
    if not isinstance(blank.question, ProbePrompt):
        return NO_TRANSCRIPT
    if not all(answer.is_blank for answer in session.opening):
        return THIS_PROMPT
    if copying.completions_are_right(session):
        return copying.ONLY_CHAT
    if symptoms.SPECIAL_TOKEN.search(blank.text):
        return SPECIAL_TOKENS
    prompt = replace(blank.question, max_tokens=_SAMPLE_TOKENS)
    suspects: steps.Suspects = {
        LOST: _has_unreported_tokens,
        END_TOKEN_FIRST: lambda trace: not trace.run.ids,
        LOST + _IDS: lambda t: (
            not symptoms.is_blank(t.reply) or symptoms.is_blank(t.decoded_prompt)
        ),
        f"{END_TOKEN_FIRST} A stop word does it.{_IDS}": lambda trace: len(trace.run.ids) == 1,
        WHITESPACE + _IDS: lambda trace: trace.reply,
    }
    found = steps.faulty_step(session, prompt, suspects, SPECIAL_TOKENS + _IDS, stops=True)
    return found or _from_outside(session, blank)


def _has_unreported_tokens(trace: steps.Trace) -> bool:
    known = {-1, trace.encoded.end_id, *trace.encoded.context}
    return not trace.run.ids and not known >= set(trace.run.exchange.values("output_ids"))


def _from_outside(session: Session, blank: Answer) -> str:
    if blank.text:
        return WHITESPACE
    if session.model.takes("min_tokens"):
        forced = session.try_ask(blank.question, min_tokens=_SAMPLE_TOKENS)
        if not forced.is_blank:
            return END_TOKEN_FIRST
    if session.model.takes("return_log_probs"):
        exchange = session.try_ask(blank.question, return_log_probs=True).exchange
        if any("output_log_probs" in response for response in exchange.responses):
            if not exchange.values("output_log_probs"):
                return END_TOKEN_FIRST
            return (
                f"It generates tokens: either only special ones, or they are lost.{_SEE_THE_STEPS}"
            )
    causes = "An end token first, only special tokens, or tokens that are lost after the engine."
    return f"{causes} {_QUANTISATION}{_SEE_THE_STEPS}"
