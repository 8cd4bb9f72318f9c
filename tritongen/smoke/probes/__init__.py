"""The probes, in the order in which they run. Each takes a session and returns a verdict."""

from collections.abc import Callable
from dataclasses import dataclass

from tritongen.smoke.models import Kind
from tritongen.smoke.probes import (
    beams,
    content,
    controls,
    drift,
    ending,
    lengths,
    load,
    opening,
    speech,
    streams,
)
from tritongen.smoke.session import Session
from tritongen.smoke.verdicts import ProbeVerdict

TEXT: tuple[Kind, ...] = ("text",)
SPEECH: tuple[Kind, ...] = ("speech",)
ALWAYS = ("ready", "generate", "alive")
"""Every other probe depends on these, so --only and --skip leave them in."""


@dataclass(frozen=True)
class Probe:
    id: str
    run: Callable[[Session], ProbeVerdict]
    kinds: tuple[Kind, ...] = TEXT + SPEECH
    stress: bool = False
    """It could hurt a server, or disturb its other clients."""


GENTLE = (
    Probe("generate", opening.generate),
    Probe("blank", opening.blank),
    # Early, since the probes after it overlap their requests only if it passes.
    Probe("concurrency", load.concurrency),
    Probe("garbage", content.garbage, TEXT),
    Probe("garbage", speech.garbage, SPEECH),
    Probe("known-answers", content.known_answers, TEXT),
    Probe("transcript", speech.transcript, SPEECH),
    Probe("cut-short", speech.cut_short, SPEECH),
    Probe("echo", opening.echo, TEXT),
    Probe("max-tokens", controls.max_tokens, TEXT),
    Probe("end-token", ending.end_token, TEXT),
    Probe("stop-words", controls.stop_words, TEXT),
    Probe("bad-words", controls.bad_words, TEXT),
    Probe("sampling", controls.sampling, TEXT),
    Probe("stream", streams.stream, TEXT),
    Probe("stream-characters", streams.stream_characters, TEXT),
    Probe("cache-drift", drift.cache_drift),
    Probe("cache-reuse", lengths.cache_reuse, TEXT),
)
# The likeliest to kill an engine go last, after the user's cases too.
HARSH = (
    Probe("long-prompt", lengths.long_prompt, TEXT),
    Probe("long-audio", speech.long_audio, SPEECH, stress=True),
    Probe("beam-search", beams.beam_search, TEXT, stress=True),
    Probe("bad-requests", load.bad_requests, stress=True),
)
IDS = {*ALWAYS, *(probe.id for probe in GENTLE + HARSH), "cases", "baseline"}
