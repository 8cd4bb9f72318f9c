"""The probes, in the order in which they run. Each takes a session and returns a verdict."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from tritongen.smoke.models import Kind
from tritongen.smoke.probes import (
    accounting,
    beams,
    characters,
    chat,
    content,
    controls,
    drift,
    ending,
    lengths,
    load,
    opening,
    speech,
    streams,
    timestamps,
    whole_prompt,
    whole_reply,
)
from tritongen.smoke.session import Session
from tritongen.smoke.verdicts import ProbeVerdict

Turn = Literal["first", "together", "alone"]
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
    feeds_decoder: bool = False
    """With an encoder it runs alone, and needs --stress unless the decoder's limit is known."""
    turn: Turn = "together"
    """When it runs on a server that smoke launched."""
    lists_skip: bool = True
    """False for what only one protocol offers."""


GENTLE = (
    Probe("generate", opening.generate, turn="first"),
    Probe("blank", opening.blank, turn="first"),
    # Early, since the probes after it overlap their requests only if it passes.
    Probe("concurrency", load.concurrency, turn="first"),
    Probe("garbage", content.garbage, TEXT),
    Probe("garbage", speech.garbage, SPEECH),
    Probe("known-answers", content.known_answers, TEXT),
    Probe("transcript", speech.transcript, SPEECH),
    Probe("cut-short", speech.cut_short, SPEECH),
    Probe("timestamps", timestamps.timestamps, SPEECH),
    Probe("silence", speech.silence, SPEECH),
    Probe("echo", opening.echo, TEXT),
    Probe("max-tokens", controls.max_tokens, TEXT),
    Probe("end-token", ending.end_token, TEXT),
    Probe("stop-words", controls.stop_words, TEXT),
    Probe("bad-words", controls.bad_words, TEXT),
    Probe("sampling", controls.sampling, TEXT),
    Probe("stream", streams.stream, TEXT),
    Probe("stream-characters", streams.stream_characters, TEXT),
    Probe("stream-framing", accounting.stream_framing, TEXT, lists_skip=False),
    Probe("finish-reason", accounting.finish_reason, TEXT),
    Probe("usage", accounting.usage, TEXT, lists_skip=False),
    Probe("characters", characters.characters, TEXT),
    Probe("whole-prompt", whole_prompt.whole_prompt, TEXT),
    Probe("whole-reply", whole_reply.whole_reply, TEXT),
    Probe("messages", chat.messages, TEXT),
    Probe("naive-client", chat.naive_client, TEXT),
    Probe("cache-drift", drift.cache_drift, feeds_decoder=True),
    Probe("cache-reuse", lengths.cache_reuse, TEXT),
)
# The likeliest to kill an engine go last, after the user's cases too.
HARSH = (
    Probe("long-prompt", lengths.long_prompt, TEXT, turn="alone"),
    Probe("long-audio", speech.long_audio, SPEECH, stress=True, turn="alone"),
    Probe("beam-search", beams.beam_search, TEXT, stress=True, turn="alone"),
    Probe("bad-requests", load.bad_requests, stress=True, turn="alone"),
)
IDS = {*ALWAYS, *(probe.id for probe in GENTLE + HARSH), "cases", "baseline"}
