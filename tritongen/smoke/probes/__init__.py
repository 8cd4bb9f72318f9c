"""The probes, in the order in which they run. Each takes a session and returns a verdict.

A probe's docstring is its row in docs/smoke-probes.md.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from tritongen.runtime.description import Kind
from tritongen.smoke.probes import (
    accounting,
    adapters,
    beams,
    characters,
    chat,
    content,
    controls,
    drift,
    ending,
    lengths,
    load,
    needs,
    opening,
    speech,
    streams,
    timestamps,
    tools,
    whole_prompt,
    whole_reply,
)
from tritongen.smoke.probes.needs import GREEDY, Need, gives, takes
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
    exact_limits: bool = False
    """It counts tokens or needs no answer, so a reasoning model gets no room for its thoughts."""


GENTLE = (
    Probe("generate", opening.generate, turn="first"),
    Probe("blank", opening.blank, turn="first"),
    # Early, since the probes after it overlap their requests only if it passes.
    Probe("concurrency", load.concurrency, turn="first"),
    Probe("garbage", content.garbage, TEXT, exact_limits=True),
    Probe("garbage", speech.garbage, SPEECH),
    Probe("known-answers", content.known_answers, TEXT),
    Probe("transcript", speech.transcript, SPEECH, [needs.CLIPS]),
    Probe("cut-short", speech.cut_short, SPEECH, [needs.CLIPS]),
    Probe("timestamps", timestamps.timestamps, SPEECH, [takes("timestamps"), needs.CLIPS]),
    Probe("silence", speech.silence, SPEECH, [takes("timestamps")]),
    Probe("echo", opening.echo, TEXT),
    Probe("max-tokens", controls.max_tokens, TEXT, [takes("max_tokens")], exact_limits=True),
    Probe("end-token", ending.end_token, TEXT),
    Probe("stop-words", controls.stop_words, TEXT, [takes("stop_words"), GREEDY]),
    Probe("bad-words", controls.bad_words, TEXT, [takes("bad_words"), GREEDY]),
    Probe("sampling", controls.sampling, TEXT, [needs.SAMPLES, GREEDY], exact_limits=True),
    Probe("stream", streams.stream, TEXT, [GREEDY, needs.STREAMS]),
    Probe("stream-characters", streams.stream_characters, TEXT, [GREEDY, needs.STREAMS]),
    Probe(
        "stream-framing",
        accounting.stream_framing,
        TEXT,
        [needs.OPENAI, needs.STREAMS],
        exact_limits=True,
    ),
    Probe(
        "finish-reason",
        accounting.finish_reason,
        TEXT,
        [gives("finish_reason"), GREEDY],
        exact_limits=True,
    ),
    Probe("usage", accounting.usage, TEXT, [needs.OPENAI], exact_limits=True),
    Probe("characters", characters.characters, TEXT, [GREEDY, needs.COPIES]),
    Probe("whole-prompt", whole_prompt.whole_prompt, TEXT),
    Probe("whole-reply", whole_reply.whole_reply, TEXT, [GREEDY], exact_limits=True),
    Probe("messages", chat.messages, TEXT, [takes("messages")]),
    Probe("template", chat.template, TEXT, [needs.HF_MODEL]),
    Probe("tools", tools.tools, TEXT, [needs.CHAT_ROUTE]),
    Probe("adapters", adapters.adapters, TEXT, [needs.ADAPTERS], "alone"),
    Probe("naive-client", chat.naive_client, TEXT),
    Probe("cache-drift", drift.cache_drift, needs=[needs.DECODER_ROOM, GREEDY]),
    Probe("context", lengths.context, TEXT, [needs.STATES_CONTEXT]),
    Probe("cache-reuse", lengths.cache_reuse, TEXT, exact_limits=True),
)
# The likeliest to kill an engine go last, after the user's cases too.
HARSH = (
    Probe("long-prompt", lengths.long_prompt, TEXT, turn="alone", exact_limits=True),
    Probe("long-audio", speech.long_audio, SPEECH, [needs.STRESS, needs.CLIPS], turn="alone"),
    Probe("beam-search", beams.beam_search, TEXT, [needs.STRESS, needs.BEAMS], turn="alone"),
    Probe("bad-requests", load.bad_requests, needs=[needs.STRESS], turn="alone"),
)
IDS = {*ALWAYS, *(probe.id for probe in GENTLE + HARSH), "cases", "baseline"}
