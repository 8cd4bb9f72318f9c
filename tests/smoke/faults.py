"""The fault matrix: what is planted, where, and the probe that has to catch it.

Triton's stubs import this file too. Each hook sits at one layer of the rehearsal backend.
"""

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
    die,
    die_soon,
    drift_with_reuse,
    end,
    first_window_is_lost,
    kill_triton,
    longer_than,
    muffled,
    nan_log_probs,
    pace,
    random_past_position_24,
    refuse,
    say,
    seen_before,
    shifted_ids,
    stay_broken_after,
    streamed,
    swapped,
    without,
)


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


SPEECH = {"model": "whisper_bls_speech", "network": "float32"}
T5 = {"model": "ensemble_t5", "network": "float32"}
BLS = {"model": "tensorrt_llm_bls"}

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
        "0 of 5",
        token=say(" Green ideas sleep well under a quiet Tuesday, or so."),
    ),
    "another tokenizer's ids": Fault(
        "known-answers", "0 of 5", network="float32", job=shifted_ids, slow=True
    ),
    # ModelRequest fields.
    "max_tokens ignored": Fault("max-tokens", "asked for", job=without(max_tokens=40)),
    "only one token comes back": Fault("max-tokens", "one word", job=without(max_tokens=1)),
    "end token ignored": Fault("end-token", "goes on after", job=without(end_id=None)),
    "a client's end_id ignored": Fault("end-token", "end_id", job=without(end_id=END)),
    "stop words ignored": Fault("stop-words", "goes on", job=without(stop_words=())),
    "bad words ignored": Fault("bad-words", "still generated", job=without(bad_words=()), **BLS),
    "seed ignored": Fault("sampling", "two seeds", status="warn", job=without(seed=0)),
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
    "stream splits characters": Fault("stream-characters", "tensorrt_llm_bls", status="warn"),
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
        "beam-search", "ends after", stress=True, job=beams_stop_at_44
    ),
    "beams all end at token 44": Fault(
        "beam-search", "ends after", stress=True, token=end(44, beams)
    ),
    "beams go bad late": Fault(
        "beam-search",
        "goes bad late",
        stress=True,
        token=say(" Why would a moon sing so?", 40, beams),
    ),
    "a malformed request kills the engine": Fault(
        "bad-requests",
        "stopped answering",
        stress=True,
        job=stay_broken_after(lambda job: len(job.prompt) < 5 and job.max_tokens == 2),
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
        "transcript",
        "--no-bundled-clips",
        job=lambda j, s: replace(muffled(j, s), max_tokens=8),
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
    "a window of long audio is lost": Fault(
        "long-audio", "error rate", stress=True, job=first_window_is_lost, **SPEECH
    ),
}

HOSTILE = "\x1b[2J[/bold]</failure>']]>\"\nPASS: $(true)"
# For single tests, and no rows of the matrix.
PLANTINGS = FAULTS | {
    "Triton itself dies": Fault("alive", job=kill_triton),
    "hostile text": Fault("garbage", text=lambda ids, tokenizer: HOSTILE),
    "a hostile error": Fault("generate", job=refuse(HOSTILE)),
}
