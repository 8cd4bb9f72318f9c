"""Long prompts, and prompts that come twice."""

import math
import re
import time
from dataclasses import replace

from tritongen.smoke import prompts
from tritongen.smoke.analysis import causes, penalties, symptoms
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.probes import liveness
from tritongen.smoke.prompts import ProbePrompt
from tritongen.smoke.servers import LLAMA_CPP, TRITON, VLLM, on
from tritongen.smoke.session import Answer, Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, passed, skipped, warned

# More than one KV block of 64 tokens, and less than the smallest engines take.
_MEDIUM_TOKENS = 90
_GENTLE_RETRY_TOKENS = 420
_OVERLONG_TOKENS = 140_000
_REPLY_TOKENS = 12
_LENGTHS = re.compile(r"length \((\d+)( characters)?\) exceeds \D*(\d+)")
_WRONG = "is wrong"
_SMALL_CONTEXT = 2048
CHECK_POSITIONS = (
    "Suspect what depends on position: the RoPE base or scaling, a sliding window, or a quantised "
    "KV cache."
    + on(TRITON, "look at max_attention_window_size and chunked context too.")
    + on(LLAMA_CPP, "look at --rope-freq-base, --rope-scale and --cache-type-k.")
)
LONG_CONTEXT = f"Short prompts are fine. {CHECK_POSITIONS}"
SHORT_CONTEXT = (
    "The server's context is small, so it refuses prompts that the model could take."
    + on(TRITON, "look at the engine's max_seq_len and max_input_len.")
    + on(LLAMA_CPP, "look at --ctx-size, which --parallel may divide among the slots.")
    + on(VLLM, "look at --max-model-len.")
)


def _padded(session: Session, tokens: int, ending: int = 1) -> ProbePrompt:
    """A prompt of about `tokens` tokens that ends in one of the opening's easy questions."""
    if session.script.has_encoder:
        # Its tokenizers take a few more tokens for the same words.
        return ProbePrompt(f"summarize: {prompts.filler(tokens * 5 // 6)}", _REPLY_TOKENS)
    easy = session.script.opening[ending]
    text = f"{prompts.filler(tokens - 20)}\n{easy.text}"
    if session.script.chats:
        return ProbePrompt(text, _REPLY_TOKENS)  # It may well talk about the filler instead.
    return replace(easy, text=text, max_tokens=_REPLY_TOKENS)


def fitting_size(size: int, refusal: Answer) -> int:
    """The size that should fit, by the two lengths in the error, or else half."""
    assert refusal.exchange.failure
    lengths = _LENGTHS.search(refusal.exchange.failure.text)
    if lengths and 0 < (limit := int(lengths[3])) < int(lengths[1]):
        fitting = limit if lengths[2] else size * limit // int(lengths[1])
        return min(fitting, size) - _REPLY_TOKENS - 4
    return size // 2


def cache_reuse(session: Session) -> ProbeVerdict:
    """Fails if a prompt of one KV block is answered rightly only the first time."""
    prompt = _padded(session, _MEDIUM_TOKENS)
    # Other probes' prompts must not have left blocks for the first request.
    prompt = replace(prompt, text=prompt.text.replace("The teacher", "The student", 1))
    first = session.try_ask(prompt)
    if first.refused_as_too_long:
        return skipped("the engine takes no prompt of a whole KV block")
    second = session.ask(first.required().question)
    if (problem := new_problem(second, first)) and new_problem(session.ask(prompt), first):
        cause = "KV cache reuse serves wrong blocks. Switch it off."
        cause += on(TRITON, "set enable_kv_cache_reuse to false.")
        return failed(
            f"sent a second time, the reply {problem}", cause, first.exchange, second.exchange
        )
    return passed(f"a prompt of about {_MEDIUM_TOKENS} tokens is answered as well the second time")


def new_problem(answer: Answer, control: Answer) -> str | None:
    """What is wrong with `answer` that is not wrong with `control`."""
    if answer.is_blank:
        return None if control.is_blank else "is blank"
    if (found := symptoms.garbage(answer.text)) and not symptoms.garbage(control.text):
        return f"holds {found}"
    return f"{_WRONG}: {quoted(answer.text)}" if control.is_right and not answer.is_right else None


def long_prompt(session: Session) -> ProbeVerdict:
    """Fails on a blank, garbage or a wrong answer after about 1,000 tokens (450 with an encoder).
    With `--stress` it goes on to the engine's limit and past it. Warns of a prompt that is cut off,
    or refused by a server that states no limit."""
    size = session.script.long_prompt_tokens
    started = time.monotonic()
    answer = session.try_ask(_padded(session, size))
    # The engine's first time counts: for its next entry model, the prompt's blocks are reused.
    seconds = session.shared.memo.once("long-prompt", lambda: time.monotonic() - started)
    limited = answer.refused_as_too_long
    refusal = answer.exchange
    if limited:
        most = size if session.stress else _GENTLE_RETRY_TOKENS
        size, answer = _largest(session, min(fitting_size(size, answer), most))
    verdict = skipped("the engine takes only short prompts")
    if not answer.refused_as_too_long:
        verdict = _judge(session, size, answer)
    # The probe `context` speaks for a server that states its limit.
    is_news = limited and not (session.model.context_length or session.has_encoder)
    if is_news and verdict.status in ("pass", "skip"):
        message = f"a prompt of about {session.script.long_prompt_tokens} tokens is refused"
        return warned(message, SHORT_CONTEXT, refusal)
    if verdict.status != "pass" or not session.stress:
        return verdict

    overlong = session.try_ask(_padded(session, _OVERLONG_TOKENS), timeout_factor=2)
    if death := liveness.check(session, "after an over-long prompt"):
        return death
    limit = (
        fitting_size(_OVERLONG_TOKENS, overlong) if overlong.exchange.failure else _OVERLONG_TOKENS
    )
    # Attention takes quadratic time, and slowness must not read as a hang.
    affordable = int(size * math.sqrt(session.client.timeout / 4 / max(seconds, 1e-3)))
    if not limited and min(limit, affordable) > size:
        size, answer = _largest(session, min(limit, affordable))
        verdict = verdict if answer.refused_as_too_long else _judge(session, size, answer)
    if verdict.status != "pass":
        return verdict
    reach = "; a longer one might outlast --timeout" if not limited and affordable < limit else ""
    return passed(f"{verdict.message}, and it survives an over-long one{reach}")


def context(session: Session) -> ProbeVerdict:
    """Warns if the server takes under 2,048 tokens and less than half of what the model does, or
    under 1,024 where the model's limit is unknown. Otherwise it states the limits."""
    model, reference = session.model, session.reference
    trained = (reference and reference.context_length) or model.trained_length
    served = model.context_length
    assert served
    if not trained:
        message = f"the server takes {served:,} tokens; --hf-model would show the model's limit"
        is_small = served < _SMALL_CONTEXT // 2
    else:
        message = f"the server takes {served:,} tokens, and the model {trained:,}"
        is_small = served < _SMALL_CONTEXT and 2 * served < trained
    # Serving a fraction of a huge context is usual. T5's and BART's are small by nature.
    return (
        warned(message, SHORT_CONTEXT) if is_small and not session.has_encoder else passed(message)
    )


def _largest(session: Session, size: int) -> tuple[int, Answer]:
    while True:
        answer = session.try_ask(_padded(session, size))
        if not answer.refused_as_too_long or size < _MEDIUM_TOKENS // 2:
            return size, answer
        size = fitting_size(size, answer)


def _judge(session: Session, size: int, answer: Answer) -> ProbeVerdict:
    what = f"a prompt of about {size:,} tokens"
    if answer.exchange.failure:
        return causes.request_failed(answer.exchange, f"with {what}, ")
    suspect = answer.is_blank or symptoms.garbage(answer.text) or not answer.is_right
    # The same kind of prompt, only short, shows whether the model could have done better.
    problem = suspect and new_problem(answer, session.ask(_padded(session, 30)))
    if problem and problem.startswith(_WRONG):
        # One miss may be the model's own. A fault of length takes any question with it.
        other = session.try_ask(_padded(session, size, ending=0))
        problem = not other.is_right and problem
    if not problem:
        return passed(f"{what} is answered")
    if problem.startswith(_WRONG) and penalties.spoil(session, answer, lambda now: now.is_right):
        return failed(f"the reply to {what} {problem}", penalties.CAUSE, answer.exchange)
    heard = set(symptoms.words(answer.text)[:-1])
    if problem.startswith(_WRONG) and heard and heard <= set(symptoms.words(prompts.filler(100))):
        cause = "The prompt seems to be cut off without an error, or the model loses its end."
        return warned(f"the reply to {what} ignores its end", cause, answer.exchange)
    return failed(f"the reply to {what} {problem}", LONG_CONTEXT, answer.exchange)
