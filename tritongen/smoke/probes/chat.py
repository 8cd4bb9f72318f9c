"""Asking as applications do: with messages, with a bare question, and with hardly any field."""

import contextlib
import json
from dataclasses import replace

from tritongen.smoke import prompts
from tritongen.smoke.analysis import blanks, causes, counts, symptoms, tokens
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.probes import controls, ending, lengths, streams, whole_reply
from tritongen.smoke.prompts import ProbePrompt
from tritongen.smoke.servers import LLAMA_CPP, TRITON, on
from tritongen.smoke.session import Answer, Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, merged, passed, skipped, warned, worst_of

Messages = list[dict[str, str]]

_NAMES = ("Marta", "Oliver")
_QUESTIONS = (prompts.CAPITAL.text, "What is machine learning?")
_ROOM = 16
_UNLIMITED_SECONDS = 20
_HOT = 1.9
_NO_TEMPLATE = (
    "Nothing applies the model's chat template, so clients such as LiteLLM and LangChain get "
    "nothing. Send messages to /v1/chat/completions."
) + on(TRITON, "send `messages`, or render with --set wrap_text_input=true.")
_COUNT = ProbePrompt(
    "Continue this count up to 99, and say nothing else: 1, 2, 3, 4, 5, 6,", whole_reply.LONG_TOKENS
)
_LOW_DEFAULT = (
    "The server's default limit is this low, and many clients send none. Raise it, or send "
    "max_tokens."
) + on(LLAMA_CPP, "look at --n-predict.")
_GREEDY = "a temperature alone does not sample"
_TOP_K = (
    "NVIDIA's models sample only with top_k or top_p. Those of `tritongen render` need neither."
)


def _turns(*texts: str) -> Messages:
    roles = ("user", "assistant")
    return [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]


def messages(session: Session) -> ProbeVerdict:
    """Fails on a blank, garbage, a stream that differs, or a control token in a message that ends
    the turn. Warns of a wrong answer, and of earlier turns that change nothing."""
    prompt, conversation = prompts.CAPITAL, _turns(prompts.CAPITAL.text)
    answer = session.try_ask(prompt, messages=conversation)
    if answer.exchange.failure and "has no chat template" in answer.exchange.failure.text:
        return skipped("the model has no chat template")
    if answer.required().is_blank:
        return failed(
            f"the reply to a message is {blanks.shape(answer)}",
            counts.CHECK_TEMPLATE,
            answer.exchange,
        )
    found = "another turn" if ending.starts_another_turn(answer) else symptoms.garbage(answer.text)
    # An echo holds the whole template, with its turns.
    if found and not session.echoes_after_template:
        cause = ending.RUNS_ON if found == "another turn" else counts.CHECK_TEMPLATE
        return failed(f"the reply to a message holds {found}", cause, answer.exchange)
    checks = (_streamed, _control_token, _earlier_turns)
    if fault := worst_of(session.overlap(lambda check: check(session, answer), checks)):
        return fault
    message = f"{answer.label} -> {quoted(answer.text)}"
    return (
        passed(message)
        if answer.is_right
        else warned(message, counts.CHECK_TEMPLATE, answer.exchange)
    )


def _streamed(session: Session, answer: Answer) -> ProbeVerdict | None:
    if not streams.is_available(session):
        return None
    conversation = _turns(answer.prompt.text)
    for _ in range(3):
        streamed = session.ask(answer.prompt, messages=conversation, stream=True)
        said, known = streamed.text.strip(), answer.text.strip()
        # An echo leaves the end of the template before the plain reply.
        is_same = said and known.endswith(said) if session.echoes_after_template else said == known
        if is_same or not known.isascii():
            return None
        if session.ask(answer.prompt, messages=conversation).text != answer.text:
            return None
    message = f"the stream is {quoted(streamed.text)}, not {quoted(answer.text)}"
    cause = "Streamed messages take another path than plain ones, and one of them is wrong."
    return failed(message, cause, streamed.exchange, answer.exchange)


def _control_token(session: Session, _: Answer) -> ProbeVerdict | None:
    if (pipeline := tokens.pipeline(session)) is None:
        return None
    with contextlib.suppress(tokens.Refused):
        marker, token = ending.end_marker(pipeline)
        plain, typed = (
            pipeline.encode(None, messages=json.dumps(_turns(f"a{text}b"))) for text in ("", marker)
        )
        if token is not None and typed.context.count(token) > plain.context.count(token):
            cause = "A user can end the turn, and write the next. Encode a message's text as text."
            return failed(f"{marker} in a message becomes a control token", cause, typed.exchange)
    return None


def _earlier_turns(session: Session, _: Answer) -> ProbeVerdict | None:
    def ask(name: str) -> Answer:
        question = ProbePrompt("What is my name?", _ROOM, name)
        turns = _turns(f"My name is {name}.", f"Your name is {name}.", question.text)
        return session.ask(question, messages=turns)

    if (one := ask(_NAMES[0])).is_right or (other := ask(_NAMES[1])).text != one.text:
        return None
    message = f"earlier turns change nothing: for any name, the reply is {quoted(one.text)}"
    cause = f"A weak model may do this. Otherwise they are dropped. {counts.CHECK_TEMPLATE}"
    return warned(message, cause, one.exchange, other.exchange)


def template(session: Session) -> ProbeVerdict:
    """Fails if three texts and six conversations have other token counts than the model's own
    tokenizer and chat template give them."""
    assert session.reference
    return counts.compare(session, session.reference.counts, "--hf-model")


def naive_client(session: Session) -> ProbeVerdict:
    """Fails on an error for a request with no optional field. Warns of a blank after a bare
    question, and of trouble with only `temperature` or with no `max_tokens`, such as a chat reply
    that is then cut below 132 tokens."""
    # T5 and BART are no models to put a question to.
    texts = [session.script.knowledge[0].text] if session.has_encoder else _QUESTIONS
    asked = [ProbePrompt(text, _ROOM, as_typed=True) for text in texts]
    # A temperature of None keeps the client from adding whatever makes a request greedy.
    session.ask(asked[0], temperature=None)
    answers = session.ask_all(asked)
    surprises = (
        _bare_question(session, answers),
        _without_a_limit(session, answers[0]) or _default_limit(session),
        _temperature_alone(session),
    )

    found = [verdict for verdict in surprises if verdict]
    worst = worst_of(found) or passed("")
    if worst.status == "pass":
        notes = [f"note: {verdict.message}. {verdict.cause}" for verdict in found]
        return passed("\n".join([f"{answers[0].label} -> {quoted(answers[0].text)}", *notes]))
    return merged(found)


def _bare_question(session: Session, answers: list[Answer]) -> ProbeVerdict | None:
    if (blank := next((answer for answer in answers if answer.is_blank), None)) is None:
        return None
    message = f"the reply to the bare question {blank.label} is {blanks.shape(blank)}"
    if session.model.chats:
        return warned(message, counts.CHECK_TEMPLATE, blank.exchange)
    if any(other.same_as == session.model.name for other in session.models.values()):
        cause = "Completions apply no chat template. Put questions to /v1/chat/completions."
        return ProbeVerdict("pass", message, cause)
    return warned(message, _NO_TEMPLATE, blank.exchange)


def _without_a_limit(session: Session, limited: Answer) -> ProbeVerdict | None:
    """Only after a prompt that the model ends by itself: another could run for minutes."""
    limit = session.model.tensor("max_tokens")
    if not limit or not limit.optional or session.model.assumed:
        return None
    if session.ask(replace(limited.prompt, max_tokens=2 * _ROOM)).text != limited.text:
        return None
    # Where the API samples by default, the reply could take another course, and no end.
    for temperature in (0, None) if session.model.chats else (0,):
        given = temperature if session.model.samples_by_default else None
        request = session.request(limited.prompt, max_tokens=None, temperature=given)
        exchange = session.client.exchange(request, min(session.client.timeout, _UNLIMITED_SECONDS))
        if exchange.failure and exchange.failure.kind == "hung" and temperature is None:
            continue
        answer = session.read(limited.prompt, exchange)
        if exchange.failure:
            verdict = causes.request_failed(exchange, "without max_tokens, ")
            cause = "The field is declared as optional. Send it, or give it a default."
            is_refusal = exchange.failure.kind == "refused"
            return replace(verdict, status="warn", cause=cause) if is_refusal else verdict
        if (
            temperature == 0
            and answer.text != limited.text
            and limited.text.startswith(answer.text)
        ):
            message = f"without max_tokens, the reply is cut to {quoted(answer.text)}"
            return warned(message, _LOW_DEFAULT, exchange)
    return None


def _default_limit(session: Session) -> ProbeVerdict | None:
    """A count is long and has no near ties, so its last words can be the stop word that ends it.

    Only on chat: for completions, OpenAI's own default is 16 tokens.
    """
    if not session.model.chats or not (known := session.try_ask(_COUNT, timeout_factor=2)).text:
        return None
    stop = None if known.has_ended else [known.text[-8:]]
    request = session.request(_COUNT, max_tokens=None, stop_words=stop)
    exchange = session.client.exchange(request, session.client.timeout)
    count, known_count = (each.value("num_output_tokens") for each in (exchange, known.exchange))
    if exchange.value("finish_reason") == "length" and 0 < (count or 0) < (known_count or 0):
        return warned(f"without max_tokens, a reply is cut: {count} tokens", _LOW_DEFAULT, exchange)
    return None


def _temperature_alone(session: Session) -> ProbeVerdict | None:
    """That NVIDIA's backend then stays greedy is its documented meaning, so it is only noted."""
    if not session.model.can_sample or session.searches_beams:
        return None
    prompt = controls.open_ended(session)
    greedy, cold, hot = session.overlap(
        lambda fields: session.try_ask(prompt, **fields),
        ({}, {"temperature": 0.0}, {"temperature": _HOT}),
    )
    if controls.refuses_to_sample(hot):
        return None
    for answer, value in ((cold, 0), (hot, _HOT)):
        if answer.exchange.failure:
            verdict = causes.request_failed(answer.exchange, f"with only temperature {value}, ")
            cause = "Many clients send just that. Accept it, or have them send top_k 1 instead."
            return replace(verdict, status="warn", cause=cause)
    if problem := lengths.new_problem(cold, greedy.required()):
        cause = "A division by zero, probably. Send top_k 1 for a greedy reply."
        return warned(f"with temperature 0, the reply {problem}", cause, cold.exchange)
    # A fresh seed may draw the greedy reply by chance, but not three times.
    hot_again = (session.ask(prompt, temperature=_HOT) for _ in range(2))
    if hot.text != greedy.text or any(answer.text != greedy.text for answer in hot_again):
        return None
    if session.model.samples_by_default or session.model.description:
        cause = "Clients expect that it does. Turn sampling on in the server's generation settings."
        return warned(_GREEDY, cause, hot.exchange)
    return ProbeVerdict("pass", _GREEDY, _TOP_K)
