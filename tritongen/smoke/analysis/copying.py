"""Whether a model copies. Even a tiny one continues a repeated block, which gives known answers."""

import contextlib

from tritongen.smoke import prompts
from tritongen.smoke.analysis import symptoms, tokens
from tritongen.smoke.session import Answer, Session
from tritongen.smoke.verdicts import skipped

CANNOT_COPY = skipped("the model does not continue a repeated block, so no answer is known")
_ENGINE = (
    "The engine's numerics are broken: suspect its RoPE settings, its quantisation or its weights. "
    "Compare it with an FP16 build, and run `tritongen check` on its checkpoint."
)


def copied(session: Session) -> Answer | None:
    """The reply to the plainest repetition, if it goes on with it. Damaged text still counts."""

    def ask() -> Answer | None:
        if session.script is not prompts.CONTINUING:
            return None
        answer = session.ask(prompts.cycling(len(prompts.CYCLE)))
        middle = "".join(prompts.CYCLE[2:6])
        return answer if middle in "".join(symptoms.words(answer.text)) else None

    return session.memo.once("copied", ask)


def engine_copies(pipeline: tokens.Pipeline, text: str, count: int) -> list[int] | None:
    """The `count` tokens that the engine generates, if they repeat some of the prompt's."""
    encoded = pipeline.encode(text)
    ids = pipeline.generate(encoded, count).ids
    return ids if len(ids) == count and tokens.holds(encoded.context, ids) else None


def cause_of_nonsense(session: Session) -> str:
    """Copying tokens needs working attention, but not the right tokenizer."""
    pipeline = tokens.pipeline(session)
    if pipeline and not session.has_encoder:
        prompt = prompts.cycling(len(prompts.CYCLE))
        with contextlib.suppress(tokens.Refused):
            back = pipeline.decode(pipeline.ids_of(prompt.text))
            if not set(prompts.CYCLE) & set(symptoms.words(back)):
                return (
                    "A prompt's own tokens do not decode to its words, so preprocessing and "
                    "postprocessing have different tokenizers, or one of them damages the text."
                )
            if not engine_copies(pipeline, prompt.text, prompt.max_tokens):
                return f"Given tokens directly, it does not even continue a repetition. {_ENGINE}"
            return (
                "Given tokens directly, the engine continues a repetition, so short-range "
                "attention works. Suspect its RoPE settings or its quantisation, or a vocabulary "
                "that is not the one that the engine was built from."
            )
    return f"{_ENGINE} No tokens could be judged, so the tokenizer may also be another model's."
