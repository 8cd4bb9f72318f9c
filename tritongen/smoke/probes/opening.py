"""The first requests, each sent alone, and what can be read from their answers."""

from dataclasses import replace
from typing import Any

from tritongen.runtime import error_codes
from tritongen.smoke import prompts
from tritongen.smoke.analysis import blanks, reasoning, symptoms, tokens
from tritongen.smoke.clips import WINDOW_SECONDS
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.models import ServedModel
from tritongen.smoke.prompts import Question
from tritongen.smoke.servers import TRITON, on
from tritongen.smoke.session import Answer, Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, passed, warned

_MOST_TOKENS_OF_A_LETTER = 4
_MAY_BE_REFUSED: dict[str, Any] = {
    "return_log_probs": True,
    "bad_words": ["zebra"],
    "min_tokens": 1,
    "seed": 1,
}


def generate(session: Session) -> ProbeVerdict:
    """Fails on an error (also under HTTP 200), a dropped connection or a hang. These fail any later
    probe too."""
    questions: list[Question] = [*session.clips]
    if session.model.kind == "text":
        session.script = _script_for(session)
        session.model = _without_refused_inputs(session)
        questions = [*session.script.opening]
        if not session.stress and _overfills_the_decoder(session):
            session.width = 1
    if session.model.kind == "text":
        reasoning.prepare(session)
    answers = [session.ask(question) for question in questions]
    session.echoes_after_template = session.model.kind == "text" and all(
        map(_holds_prompt, answers)
    )
    lines = []
    for question in session.own:
        answer = session.try_ask(question)
        if answer.is_overlong_clip:
            lines.append(f"{answer.label} is refused, being longer than {WINDOW_SECONDS} s")
        else:
            answers.append(answer.required())
    session.opening = [session.read(answer.question, answer.exchange) for answer in answers]
    shown = session.opening[len(questions) :] or session.opening[:1]
    lines += [f"{answer.label} -> {quoted(answer.text, 160)}" for answer in shown]
    return ProbeVerdict(
        "pass" if answers else "skip", "\n".join(lines) or "there is no clip for it"
    )


def _without_refused_inputs(session: Session) -> ServedModel:
    """A PyTorch deployment declares what its speculation cannot honour, to refuse it by name."""
    model = session.model
    if not (model.description and model.description.runtime == "pytorch"):
        return model
    prompt = replace(session.script.opening[0], max_tokens=1)
    inputs = dict(model.inputs)
    for name, value in _MAY_BE_REFUSED.items():
        failure = session.try_ask(prompt, **{name: value}).exchange.failure
        if failure and name in failure.text and error_codes.INVALID_REQUEST in failure.text:
            del inputs[name]
    return replace(model, inputs=inputs)


def _script_for(session: Session) -> prompts.Script:
    if session.model.chats:
        return prompts.CHATTING
    if session.engine and session.engine.has_encoder:
        return prompts.TRANSFORMING
    if session.engine and (session.model.description or not _adds_a_template(session)):
        return prompts.CONTINUING
    # Where no config tells, the model's answers do.
    if session.ask(prompts.counting(11, 8)).is_right:
        return prompts.CONTINUING
    if "Haus" in session.ask(prompts.TRANSFORMING.knowledge[0]).raw and not session.engine:
        return prompts.TRANSFORMING
    return prompts.CHATTING if session.ask(prompts.CAPITAL).is_right else prompts.CONTINUING


def _adds_a_template(session: Session) -> bool:
    pipeline = tokens.pipeline(session)
    try:
        return bool(pipeline and len(pipeline.ids_of("a")) > _MOST_TOKENS_OF_A_LETTER)
    except tokens.Refused:
        return False


def _overfills_the_decoder(session: Session) -> bool:
    """NVIDIA's BART engine has room for one decoder token a request, and BART starts with two.
    A few requests that start together then end every active one."""
    pipeline = tokens.pipeline(session)
    try:
        if not session.has_encoder or pipeline is None:
            return False
        return len(pipeline.encode("a").context) > (session.model.decoder_limit or 1)
    except tokens.Refused:
        return False


def _holds_prompt(answer: Answer) -> bool:
    return symptoms.after_echo(answer.raw, answer.prompt.text, anywhere=True) is not None


def blank(session: Session) -> ProbeVerdict:
    """Fails on a reply that is empty, whitespace, only special tokens or only the echoed prompt."""
    found = [answer for answer in session.opening if answer.is_blank]
    if not found:
        return passed(f"all {len(session.opening)} replies hold text")
    first = found[0]
    count = f"{len(found)} of {len(session.opening)} replies are blank"
    message = f"{count}, for example the reply to {first.label}, which is {blanks.shape(first)}"
    return failed(message, blanks.diagnose(session, first), first.exchange)


def echo(session: Session) -> ProbeVerdict:
    """Warns if replies start with the prompt, which is the default of NVIDIA's backend."""
    if not all(map(_holds_prompt, session.built_in)):
        return passed("the prompt is not repeated")
    return warned(
        "replies start with the prompt",
        "Most clients expect only the new text."
        + on(TRITON, "set exclude_input_in_output to true in the engine model's config."),
        session.opening[0].exchange,
    )
