"""The probes, in the order in which they run. Each takes a session and returns a verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from tritongen.runtime.description import Kind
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
from tritongen.smoke.probes.needs import (
    BEAMS,
    CLIPS,
    COPIES,
    DECODER_ROOM,
    GREEDY,
    SAMPLES,
    STREAMS,
    STRESS,
    Need,
    gives,
    takes,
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
    needs: Sequence[Need] = ()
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
    Probe("transcript", speech.transcript, SPEECH, [CLIPS]),
    Probe("cut-short", speech.cut_short, SPEECH, [CLIPS]),
    Probe("timestamps", timestamps.timestamps, SPEECH, [takes("timestamps"), CLIPS]),
    Probe("silence", speech.silence, SPEECH, [takes("timestamps")]),
    Probe("echo", opening.echo, TEXT),
    Probe("max-tokens", controls.max_tokens, TEXT, [takes("max_tokens")]),
    Probe("end-token", ending.end_token, TEXT),
    Probe("stop-words", controls.stop_words, TEXT, [takes("stop_words"), GREEDY]),
    Probe("bad-words", controls.bad_words, TEXT, [takes("bad_words"), GREEDY]),
    Probe("sampling", controls.sampling, TEXT, [SAMPLES, GREEDY]),
    Probe("stream", streams.stream, TEXT, [STREAMS, GREEDY]),
    Probe("stream-characters", streams.stream_characters, TEXT, [STREAMS, GREEDY]),
    Probe("stream-framing", accounting.stream_framing, TEXT, [gives("framing")], lists_skip=False),
    Probe("finish-reason", accounting.finish_reason, TEXT, [gives("finish_reason"), GREEDY]),
    Probe("usage", accounting.usage, TEXT, [gives("total_tokens")], lists_skip=False),
    Probe("characters", characters.characters, TEXT, [GREEDY, COPIES]),
    Probe("whole-prompt", whole_prompt.whole_prompt, TEXT),
    Probe("whole-reply", whole_reply.whole_reply, TEXT, [GREEDY]),
    Probe("messages", chat.messages, TEXT, [takes("messages")]),
    Probe("naive-client", chat.naive_client, TEXT),
    Probe("cache-drift", drift.cache_drift, needs=[DECODER_ROOM, GREEDY]),
    Probe("cache-reuse", lengths.cache_reuse, TEXT),
)
# The likeliest to kill an engine go last, after the user's cases too.
HARSH = (
    Probe("long-prompt", lengths.long_prompt, TEXT, turn="alone"),
    Probe("long-audio", speech.long_audio, SPEECH, [STRESS, CLIPS], turn="alone"),
    Probe("beam-search", beams.beam_search, TEXT, [STRESS, BEAMS], turn="alone"),
    Probe("bad-requests", load.bad_requests, needs=[STRESS], turn="alone"),
)
IDS = {*ALWAYS, *(probe.id for probe in GENTLE + HARSH), "cases", "baseline"}
