"""Whether a model copies. Even a tiny one continues a repeated block, which gives known answers."""

from tritongen.smoke import prompts
from tritongen.smoke.analysis import counts, penalties, steps, symptoms
from tritongen.smoke.clients.exchanges import Exchange
from tritongen.smoke.servers import LLAMA_CPP, TRITON, on
from tritongen.smoke.session import Answer, Session

CANNOT_COPY = "the model does not continue a repeated block, so no answer is known"
_ENGINE = (
    "Suspect the RoPE settings, the quantisation or the weights, and compare with an FP16 build."
    + on(TRITON, "run `tritongen check` on the engine's checkpoint.")
    + on(LLAMA_CPP, "look at the --rope-* and --override-kv flags, and at the GGUF file.")
)
ONLY_CHAT = f"Completions on the same model are right. {counts.CHECK_TEMPLATE}"
_REPETITION = prompts.cycling(len(prompts.CYCLE))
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
    answer = _repetition(session)
    return answer if answer and _is_copy(answer) else None


def penalised(session: Session) -> Exchange | None:
    """The request that shows a default penalty, if one keeps the model from copying."""
    answer = _repetition(session)
    if answer is None or _is_copy(answer):
        return None
    is_shown = session.memo.once("penalised", lambda: penalties.spoil(session, answer, _is_copy))
    return answer.exchange if is_shown else None


def _repetition(session: Session) -> Answer | None:
    if not session.script.continues:
        return None
    return session.memo.once("repetition", lambda: session.ask(_REPETITION))


def _is_copy(answer: Answer) -> bool:
    return "".join(prompts.CYCLE[2:6]) in "".join(symptoms.words(answer.text))


def completions_are_right(session: Session) -> bool:
    """For a chat route: whether the same engine does well without the chat template."""
    other = session.completions()
    return bool(other and copied(other) and other.ask(prompts.counting(21, 8)).is_right)


def cause_of_nonsense(session: Session) -> str:
    """Copying tokens needs working attention, but not the right tokenizer."""
    if penalised(session.completions() or session):
        return penalties.CAUSE
    if completions_are_right(session):
        return ONLY_CHAT
    suspects: steps.Suspects = {
        _TWO_TOKENIZERS: lambda t: not set(prompts.CYCLE) & set(symptoms.words(t.decoded_prompt)),
        _NO_COPY: lambda trace: not trace.engine_copies,
    }
    found = not session.has_encoder and steps.faulty_step(session, _REPETITION, suspects, _COPIES)
    return (
        found
        or f"The cause cannot be told from here, and may be another model's tokenizer. {_ENGINE}"
    )
