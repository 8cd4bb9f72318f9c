"""The fault matrix: what is planted, where, and the probe that has to catch it.

Triton's stubs import this file too. Each hook sits at one layer of the rehearsal backend.
"""

import html
import json
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace

from tests.smoke.hooks import (
    END,
    ILLEGAL_ACCESS,
    START,
    beams,
    beams_stop_at_44,
    crossed,
    crowded,
    default_penalty,
    die,
    die_soon,
    doubled_with_end_id,
    drift_with_reuse,
    editing_choices,
    editing_prompts,
    editing_replies,
    editing_segments,
    editing_usage,
    end,
    first_window_is_lost,
    hiding_steps,
    kill_triton,
    last_turn_only,
    longer_than,
    muffled,
    nan_log_probs,
    one_position_in,
    one_token_more,
    pace,
    random_past_position_24,
    refuse,
    say,
    seen_before,
    shifted_ids,
    stay_broken_after,
    streamed,
    swapped,
    with_a_system_turn,
    without,
)
from tritongen.smoke.prompts import VARIED


@dataclass(frozen=True)
class Fault:
    probe: str
    says: str = ""
    """A pattern that the probe's message or cause has to contain."""
    model: str = "ensemble"
    network: str = "scripted"
    status: str = "fail"
    stress: bool = False
    slow: bool = False
    """Left to the script and to `make test-slow`."""
    timeout: float = 120
    job: Callable = lambda job, planting: job
    """Changes a request, raises, or returns None to leave it unanswered."""
    token: Callable = lambda generated, job, planting: None
    """Forces the next token."""
    progress: Callable = lambda progress, job, planting: None
    """Edits the tokens on their way out, or returns what to send instead."""
    text: Callable | None = None
    """Decodes in postprocessing's place."""
    cache: tuple = ()
    """One of `networks.DAMAGES` and its arguments: done to a real model's cache between steps."""
    gateway: dict | None = None
    """The arguments of a `proxies.gateway` that stands in front."""


SPEECH = {"model": "whisper_bls_speech", "network": "float32"}
T5 = {"model": "ensemble_t5", "network": "float32"}
BLS = {"model": "tensorrt_llm_bls"}
BEAMS = {"model": "ensemble_beams", "stress": True}
OPENAI = "SmolLM2-135M-Instruct"

FAULTS = {
    # Loud ones.
    "error on every request": Fault("generate", "no kernel", job=refuse("no kernel")),
    "error on the third request": Fault(
        "generate", "lost a block", job=refuse("lost a block", lambda j, s: len(s.jobs) == 3)
    ),
    "hang": Fault("generate", "no complete reply", timeout=1, job=lambda job, planting: None),
    "process dies on bad words": Fault(
        "alive",
        "bad_words",
        "ensemble_mortal1",
        job=die(lambda job, planting: job.bad_words),
        timeout=5,
    ),
    "process dies after its last answer": Fault(
        "alive", "after the last probe", "ensemble_mortal2", job=die_soon, timeout=5
    ),
    "CUDA error once a request samples": Fault(
        "alive", "top_k.*illegal-memory", job=stay_broken_after(lambda job: job.top_k > 1)
    ),
    # Blanks.
    "known fault 2: end token first": Fault("blank", "end token first", token=end(0)),
    "only special tokens": Fault("blank", "only special tokens", token=lambda *_: START),
    "only whitespace": Fault("blank", "only whitespace", token=say("\n")),
    "only the echoed prompt": Fault("blank", "only the echoed", "ensemble_echo", token=end(0)),
    "postprocessing loses the tokens": Fault("blank", "loses them", text=lambda ids, _: ""),
    "blank for one prompt": Fault(
        "blank", "This prompt only", token=end(0, lambda j, s: j.prompt[0] == s.ids("one")[0])
    ),
    "blank once": Fault("blank", "at other times", token=end(0, lambda j, s: len(s.jobs) == 2)),
    # Garbage and nonsense.
    "one token over and over": Fault("garbage", "stuck on", token=say(" the", 1)),
    "a loop that starts late": Fault("garbage", "stuck on", token=say(" of it", 24)),
    "a run of one character": Fault("garbage", "a run of", token=say("!", 3)),
    "bytes that are no text": Fault(
        "garbage", "U\\+FFFD", token=lambda g, j, s: s.ids("🦊")[0] if len(g) % 7 == 6 else None
    ),
    "control tokens in the text": Fault(
        "garbage", "control token", text=lambda ids, tokenizer: f"<s>{tokenizer.decode(ids)}"
    ),
    "token pieces joined, not decoded": Fault(
        "garbage", "pieces", text=lambda ids, tokenizer: "".join(map(tokenizer.id_to_token, ids))
    ),
    "random tokens past a position": Fault(
        "garbage", "random tokens", token=random_past_position_24
    ),
    "NaN log-probs": Fault("garbage", "NaN", progress=nan_log_probs),
    "fluent nonsense": Fault(
        "known-answers",
        "0 of 5.*does not even continue a repetition.*RoPE",
        token=say(" Green ideas sleep well under a quiet Tuesday, or so."),
    ),
    "another tokenizer's ids": Fault(
        "known-answers", "0 of 5", network="float32", job=shifted_ids, slow=True
    ),
    # A request's fields.
    "max_tokens ignored": Fault("max-tokens", "asked for", job=without(max_tokens=40)),
    "only one token comes back": Fault("max-tokens", "one word", job=without(max_tokens=1)),
    "end token ignored": Fault("end-token", "goes on after", job=without(end_id=None)),
    "a client's end_id ignored": Fault("end-token", "end_id", job=without(end_id=END)),
    "stop words ignored": Fault(
        "stop-words", "goes on.*even when given the list", job=without(stop_words=())
    ),
    "bad words ignored": Fault("bad-words", "still generated", job=without(bad_words=()), **BLS),
    "a stop word is listed in another spelling": Fault(
        "stop-words",
        "tokenised differently",
        gateway={"request": lambda body: "stop_words" in body and body.update(stop_words=["JULY"])},
    ),
    "seed ignored": Fault("sampling", "two seeds", status="warn", job=without(seed=0)),
    "a default penalty": Fault(
        "sampling", "penalty on by default", status="warn", gateway={"request": default_penalty}
    ),
    "prompt echoed": Fault("echo", "exclude_input", "ensemble_echo", status="warn"),
    # Streams.
    "stream loses spaces": Fault(
        "stream", "loses spaces", text=lambda ids, tokenizer: tokenizer.decode(ids).strip()
    ),
    "stream drops a chunk": Fault("stream", "drops", progress=streamed(lambda t, _: t[:3] + t[4:])),
    "stream drops its end": Fault("stream", "drops", progress=streamed(lambda t, _: t[:-1]), **BLS),
    "stream repeats a chunk": Fault(
        "stream", "repeats", progress=streamed(lambda t, _: t[:3] + t[2:])
    ),
    "stream reorders chunks": Fault("stream", "reorders", progress=streamed(swapped)),
    "stream ends in an error under HTTP 200": Fault(
        "stream",
        "HTTP 200.*broke off",
        progress=lambda p, job, _: job.streaming and p.done and RuntimeError("broke off"),
    ),
    "stream splits characters": Fault(
        "stream-characters",
        "decodes each token alone",
        gateway=editing_replies(
            lambda text: text.encode().decode("ascii", "replace"), lambda body: "stream" in body
        ),
    ),
    # Fluent text that is damaged on its way.
    "postprocessing tidies spaces": Fault(
        "characters",
        "before punctuation.*do not decode",
        text=lambda ids, tokenizer: tokenizer.decode(ids).replace(" ,", ","),
    ),
    "a gateway escapes HTML": Fault(
        "characters",
        "HTML is changed.*gateway",
        gateway=editing_replies(lambda text: html.escape(text, quote=False)),
    ),
    "a gateway drops all but ASCII": Fault(
        "characters",
        "accents",
        gateway=hiding_steps(editing_replies(lambda text: text.encode("ascii", "ignore").decode())),
        **BLS,
    ),
    "a gateway composes accents": Fault(
        "characters",
        "combining mark",
        status="warn",
        gateway=hiding_steps(editing_replies(lambda text: unicodedata.normalize("NFC", text))),
        **BLS,
    ),
    "a gateway changes case": Fault(
        "characters", "plain words", gateway=editing_replies(str.title)
    ),
    "replies are trimmed at the start": Fault(
        "characters",
        "line break is lost at the start",
        gateway=editing_replies(lambda text: text.lstrip("\n")),
    ),
    "replies are trimmed at the end": Fault(
        "characters",
        "lost at the end",
        gateway=editing_replies(str.rstrip, lambda body: "stream" not in body),
    ),
    "a stream loses tabs": Fault(
        "characters",
        "tab is changed in a stream",
        gateway=editing_replies(lambda text: text.replace("\t", ""), lambda body: "stream" in body),
        **BLS,
    ),
    "a hidden stop word": Fault(
        "characters",
        "speaker's name ends the reply",
        gateway={
            "request": lambda body: (
                "text_input" in body and body.setdefault("stop_words", ["\nUser:"])
            )
        },
        **BLS,
    ),
    "a prompt's spaces are collapsed": Fault(
        "characters", "run of spaces", gateway=editing_prompts(lambda text: re.sub(" +", " ", text))
    ),
    "the first token is dropped": Fault(
        "whole-prompt",
        "first word is lost",
        job=lambda j, s: replace(j, prompt=j.prompt[1:] or j.prompt),
    ),
    "prompts are trimmed": Fault(
        "whole-prompt", "trailing whitespace", gateway=editing_prompts(str.rstrip)
    ),
    "prompts are trimmed at the start": Fault(
        "whole-prompt", "leading whitespace", gateway=editing_prompts(str.lstrip), **BLS
    ),
    "a prompt loses its start": Fault(
        "whole-prompt",
        "start of a prompt.*gateway cuts",
        gateway=editing_prompts(lambda text: text[-2000:]),
    ),
    "a prompt loses its middle": Fault(
        "whole-prompt",
        "middle of a prompt.*misses it too",
        job=lambda j, s: replace(j, prompt=j.prompt[:256] + j.prompt[256:][-256:]),
    ),
    "text is put before the prompt": Fault(
        "whole-prompt",
        "reaches the engine as",
        status="warn",
        gateway=editing_prompts(lambda text: f"You are a kind and helpful assistant. {text}"),
        **BLS,
    ),
    "max_tokens is capped": Fault(
        "whole-reply",
        "(ends after|stops at) 100.*caps the length",
        job=lambda j, s: replace(j, max_tokens=min(j.max_tokens, 100)),
    ),
    "replies are cut at 256 characters": Fault(
        "whole-reply", "ends after 6", gateway=editing_replies(lambda text: text[:256])
    ),
    "the last token is lost": Fault(
        "whole-reply",
        "words of one token",
        job=lambda j, s: replace(j, max_tokens=max(j.max_tokens - 1, 1)),
    ),
    "end_id doubles the last token": Fault(
        "whole-reply", "with end_id", progress=doubled_with_end_id
    ),
    "a stop word costs the text before it": Fault(
        "whole-reply",
        "the stop word",
        gateway=editing_replies(lambda text: text[:-8], lambda body: "stop_words" in body),
        **BLS,
    ),
    # Asking as applications do.
    "a bare question gets nothing": Fault("naive-client", "wrap_text_input", status="warn"),
    "temperature 0 is refused": Fault(
        "naive-client",
        "only temperature 0",
        status="warn",
        job=refuse("bad temperature", lambda j, s: j.temperature == 0),
    ),
    "messages get nothing": Fault(
        "messages", "chat template", token=end(0, lambda j, s: j.prompt[0] == START)
    ),
    "earlier turns are dropped": Fault(
        "messages",
        "earlier turns",
        network="float32",
        status="warn",
        gateway={"request": last_turn_only},
        slow=True,
    ),
    "an extra BOS": Fault("template", "an extra BOS", gateway={"reply": one_token_more}, **BLS),
    "another chat template": Fault(
        "template", "chat template differs", gateway={"request": with_a_system_turn}, **BLS
    ),
    "another pre-tokenizer": Fault(
        "template",
        "tokenizer differs",
        gateway=editing_prompts(lambda text: text.replace("1234567890", "1")),
        **BLS,
    ),
    # The OpenAI API.
    "truncation is reported as stop": Fault(
        "finish-reason", "cut by max_tokens", OPENAI, gateway=editing_choices(finish_reason="stop")
    ),
    "a stop word is reported as length": Fault(
        "finish-reason",
        "ended by a stop word",
        OPENAI,
        gateway=editing_choices(finish_reason="length"),
    ),
    "usage counts one token too few": Fault(
        "usage",
        "counts 2 tokens",
        OPENAI,
        gateway=editing_usage(lambda u, _: u.update(completion_tokens=u["completion_tokens"] - 1)),
    ),
    "a stream's usage differs": Fault(
        "usage",
        "a stream's usage",
        OPENAI,
        gateway=editing_usage(lambda u, body: body.get("stream") and u.update(prompt_tokens=0)),
    ),
    "a stream has no finish_reason": Fault(
        "stream-framing", "0 chunks", OPENAI, gateway=editing_choices(finish_reason=None)
    ),
    "events are not closed": Fault(
        "stream-framing",
        "blank line",
        OPENAI,
        gateway={
            "reply": lambda d, body: (
                body.get("stream") and f'{json.dumps(d)}\ndata: {{"choices": []}}'
            )
        },
    ),
    # Caches, damaged in the real models.
    "known fault 3 in T5": Fault(
        "cache-drift", r"diverges at token \d+", cache=("cut_cross_attention", 8), **T5
    ),
    "known fault 3 in T5, at 114 tokens": Fault(
        "cache-drift", "Who won", cache=("cut_cross_attention", 114), **T5
    ),
    "known fault 3 in Whisper": Fault(
        "cache-drift", r"diverges at word \d+", cache=("cut_cross_attention", 114), **SPEECH
    ),
    "part of Llama's KV cache is lost": Fault(
        "cache-drift", "diverges at token", network="float32", cache=("zero_values", 2, 10, 0)
    ),
    "Llama's lost cache, no usable log-probs": Fault(
        "cache-drift",
        "diverges at token",
        "ensemble_echo",
        network="float32",
        cache=("zero_values", 2, 10, 0),
    ),
    "Llama's keys have a wrong scale": Fault(
        "cache-drift", "diverges at token", network="float32", cache=("scale_keys", 0.25), slow=True
    ),
    "Llama's KV cache is lost after 20 steps": Fault(
        "cache-drift",
        "diverges at token",
        network="float32",
        cache=("zero_values", 1, 99, 20),
        slow=True,
    ),
    "drift, with KV reuse of the faulty blocks": Fault(
        "cache-drift", "diverges at token 3", token=drift_with_reuse
    ),
    "reused blocks are wrong": Fault(
        "cache-reuse", "second time", token=say(" so be", 0, seen_before)
    ),
    # Load and length.
    "answers cross": Fault("concurrency", "belongs to", job=crossed, token=pace),
    "blank in a batch": Fault("concurrency", "is blank", token=end(0, crowded(2))),
    "error in a batch": Fault(
        "concurrency", "no slot", job=refuse("no slot", lambda j, s: s.active), token=pace
    ),
    "hang in a batch": Fault(
        "concurrency",
        "no complete",
        timeout=2,
        job=lambda j, s: None if s.active else j,
        token=pace,
    ),
    "garbage from 18 at once": Fault(
        "concurrency", "20 at once", stress=True, token=say("!", 0, crowded(18))
    ),
    "garbage after a long prompt": Fault(
        "long-prompt", "holds", token=say("ed", 0, longer_than(700))
    ),
    "nonsense after a long prompt": Fault(
        "long-prompt",
        "is wrong",
        token=say(" Why would a moon sing like that?", 0, longer_than(512)),
    ),
    "crash on a long prompt": Fault(
        "long-prompt", "illegal", job=refuse(ILLEGAL_ACCESS, longer_than(800))
    ),
    "garbage near the limit": Fault(
        "long-prompt", "about [12],", stress=True, token=say("ed", 0, longer_than(1900))
    ),
    "known fault 3: beams stop at token 44": Fault(
        "beam-search", "ends after", job=beams_stop_at_44, **BEAMS
    ),
    "beams all end at token 44": Fault("beam-search", "ends after", token=end(44, beams), **BEAMS),
    "beams go bad late": Fault(
        "beam-search",
        "goes bad late",
        token=say(" Why would a moon sing so?", 40, beams),
        **BEAMS,
    ),
    "a malformed request kills the engine": Fault(
        "bad-requests",
        "stopped answering",
        stress=True,
        job=stay_broken_after(lambda job: 1 < len(job.prompt) < 5 and job.max_tokens == 2),
    ),
    # Speech.
    "known fault 1: Whisper crashes at once": Fault(
        "generate", "quantised KV", job=refuse(ILLEGAL_ACCESS), **SPEECH
    ),
    "Whisper crashes on a later request": Fault(
        "alive", "garden|WAV", job=refuse(ILLEGAL_ACCESS, lambda j, s: len(s.jobs) > 2), **SPEECH
    ),
    "blank transcripts": Fault("blank", "task tokens", token=end(0), **SPEECH),
    "wrong mel bins": Fault(
        "blank",
        "mel count",
        job=lambda j, s: replace(muffled(j, s), max_tokens=8),
        slow=True,
        **SPEECH,
    ),
    "other words are heard": Fault(
        "transcript",
        "--no-bundled-clips",
        gateway={"reply": lambda d, _: d.update(TRANSCRIPTS="Open a window.")},
        **SPEECH,
    ),
    "a looping tail": Fault(
        "garbage",
        "ends in",
        job=without(max_tokens=24),
        progress=lambda p, j, s: p.beams[0].tokens.extend(s.ids(" thank you") * 5 * p.done),
        **SPEECH,
    ),
    "transcripts cut at 50 tokens": Fault(
        "cut-short", "market.flac", "ensemble_speech", "float32", job=without(max_tokens=50)
    ),
    "each window's clock starts at zero": Fault(
        "timestamps",
        "after a segment that ends",
        gateway=editing_segments(
            lambda all_: [{**s, "start": s["start"] % 25, "end": s["end"] % 25} for s in all_]
        ),
        **SPEECH,
    ),
    "timestamps run at half speed": Fault(
        "timestamps",
        "is said at",
        gateway=editing_segments(
            lambda all_: [{**s, "start": s["start"] / 2, "end": s["end"] / 2} for s in all_]
        ),
        **SPEECH,
    ),
    "segments lose words": Fault(
        "timestamps", "the segments hold", gateway=editing_segments(lambda all_: all_[1:]), **SPEECH
    ),
    "noise is transcribed": Fault(
        "silence",
        "is heard in hiss",
        gateway={"reply": lambda d, _: d.get("TRANSCRIPTS") == "" and d.update(TRANSCRIPTS=" you")},
        **SPEECH,
    ),
    "a window of long audio is lost": Fault(
        "long-audio", "error rate", stress=True, job=first_window_is_lost, **SPEECH
    ),
}

HOSTILE = "\x1b[2J[/bold]</failure>']]>\"\nPASS: $(true)"
# For single tests, and no rows of the matrix.
PLANTINGS = FAULTS | {
    "Triton itself dies": Fault("alive", job=kill_triton),
    **{
        f"one position in {n} differs": Fault("baseline", token=one_position_in(n))
        for n in (1, 3, 5, 16)
    },
    "the model writes no tab": Fault(
        "characters",
        job=lambda j, s: replace(
            j, prompt=[s.ids("-")[0] if t == s.ids("\t")[0] else t for t in j.prompt]
        ),
    ),
    "wrong after 500 tokens": Fault("baseline", token=say(" zoo", 0, longer_than(500))),
    "replies end after 20 tokens": Fault(
        "baseline", token=end(20, lambda j, s: s.tokenizer.decode(j.prompt).startswith(VARIED))
    ),
    "hostile text": Fault("garbage", text=lambda ids, tokenizer: HOSTILE),
    "a hostile error": Fault("generate", job=refuse(HOSTILE)),
}
