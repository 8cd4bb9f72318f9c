"""Which kind of blank a blank reply is. They look alike, and have quite different causes."""

from tritongen.smoke.analysis import symptoms, tokens
from tritongen.smoke.prompts import ProbePrompt
from tritongen.smoke.session import Answer, Session

_QUANTISATION = (
    "If the engine is quantised, try another quantisation: blank replies were reported with "
    "W4A8 AWQ and an FP8 KV cache, though that cause is unverified."
)
THIS_PROMPT = (
    "This prompt only: the model answers others. An instruct model may end at once on a bare "
    "question, so apply its chat template."
)
END_TOKEN_FIRST = (
    "The engine generates an end token first, on every prompt. Check that end_id and the "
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
    if symptoms.SPECIAL_TOKEN.search(blank.text):
        return SPECIAL_TOKENS
    if pipeline := tokens.pipeline(session):
        try:
            return _from_tokens(pipeline, blank.question)
        except tokens.Refused:
            pass
    return _from_outside(session, blank)


def _from_tokens(pipeline: tokens.Pipeline, prompt: ProbePrompt) -> str:
    encoded = pipeline.encode(prompt.text)
    generation = pipeline.generate(encoded, _SAMPLE_TOKENS, stop_words=True)
    ids = generation.ids
    if not ids:
        unreported = set(generation.exchange.values("output_ids")) - {-1, encoded.end_id}
        return LOST if unreported - set(encoded.context) else END_TOKEN_FIRST
    text = pipeline.decode(ids)
    # The prompt's own tokens show whether postprocessing can decode anything at all.
    if not symptoms.is_blank(text) or symptoms.is_blank(
        pipeline.decode(encoded.tensors["input_ids"])
    ):
        return f"{LOST} Its first ids were {ids}."
    if len(ids) == 1:
        return f"{END_TOKEN_FIRST} It was id {ids[0]}, which is among the stop words."
    return f"{WHITESPACE if text else SPECIAL_TOKENS} Its first ids were {ids}."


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
                "The engine generates tokens: either only special ones, or postprocessing loses "
                "them. To tell which, run smoke where the ensemble's steps can be reached."
            )
    return (
        "An end token first, only special tokens, or tokens lost in postprocessing. To tell "
        f"which, run smoke where the ensemble's steps can be reached. {_QUANTISATION}"
    )
