"""Whether a model copies. Even a tiny one continues a repeated block, which gives known answers."""

from tritongen.smoke import prompts
from tritongen.smoke.analysis import steps, symptoms
from tritongen.smoke.session import Answer, Session

CANNOT_COPY = "the model does not continue a repeated block, so no answer is known"
_ENGINE = (
    "The engine's numerics are broken: suspect its RoPE settings, its quantisation or its weights. "
    "Compare it with an FP16 build, and run `tritongen check` on its checkpoint."
)
_TWO_TOKENIZERS = (
    "A prompt's own tokens do not decode to its words, so preprocessing and postprocessing have "
    "different tokenizers, or one of them damages the text."
)
_NO_COPY = f"Given tokens directly, it does not even continue a repetition. {_ENGINE}"
_COPIES = (
    "Given tokens directly, the engine continues a repetition, so short-range attention works. "
    "Suspect its RoPE settings or its quantisation, or a vocabulary that is not the one that the "
    "engine was built from."
)


def copied(session: Session) -> Answer | None:
    """The reply to the plainest repetition, if it goes on with it. Damaged text still counts."""

    def ask() -> Answer | None:
        if not session.script.continues:
            return None
        answer = session.ask(prompts.cycling(len(prompts.CYCLE)))
        middle = "".join(prompts.CYCLE[2:6])
        return answer if middle in "".join(symptoms.words(answer.text)) else None

    return session.memo.once("copied", ask)


def cause_of_nonsense(session: Session) -> str:
    """Copying tokens needs working attention, but not the right tokenizer."""
    suspects: steps.Suspects = {
        _TWO_TOKENIZERS: lambda t: not set(prompts.CYCLE) & set(symptoms.words(t.decoded_prompt)),
        _NO_COPY: lambda trace: not trace.engine_copies,
    }
    prompt = prompts.cycling(len(prompts.CYCLE))
    found = not session.has_encoder and steps.faulty_step(session, prompt, suspects, _COPIES)
    return (
        found
        or f"{_ENGINE} No tokens could be judged, so the tokenizer may also be another model's."
    )
