"""A conversation with one entry model: asking, overlapping requests, and keeping the record."""

import itertools
import re
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from tritongen.smoke import prompts
from tritongen.smoke.analysis import symptoms
from tritongen.smoke.clients import exchanges
from tritongen.smoke.clients.client import Client
from tritongen.smoke.clients.exchanges import Exchange, ModelRequest
from tritongen.smoke.clips import WINDOW_SECONDS, Clip
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.models import ServedModel
from tritongen.smoke.prompts import ProbePrompt, Question, Script
from tritongen.smoke.reference import Reference

GENTLE_WIDTH = 4
# One reported fault appears only in batches of 18 or more.
STRESS_WIDTH = 20
_TOO_LONG = re.compile(
    r"(?i)exceed|too (long|large|big|many)|(longer|larger|more) than"
    r"|max\w*[ _](input|seq|len|num)|at most|(prompt|input|context) (length|limit)"
)
_ABOUT_LENGTH = re.compile(r"(?i)exceed|long|length|limit|shape|frames|samples|\b30\b|3000")
THINKING_TOKENS = 1024
_THINKING_TIMEOUT_FACTOR = 3
T = TypeVar("T")
R = TypeVar("R")


class Unanswered(Exception):
    """A request that deserved an answer got none. It ends the probe, as a failure."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange


@dataclass(frozen=True)
class Answer:
    question: Question
    exchange: Exchange
    chunks: list[str]
    """The first beam's text in each response."""
    raw: str
    text: str
    """`raw` without an echoed prompt, and without thoughts that the server left in it."""

    @property
    def prompt(self) -> ProbePrompt:
        assert isinstance(self.question, ProbePrompt)
        return self.question

    @property
    def clip(self) -> Clip:
        assert isinstance(self.question, Clip)
        return self.question

    @property
    def is_blank(self) -> bool:
        return symptoms.is_blank(self.text)

    @property
    def has_thoughts(self) -> bool:
        apart = (text for r in self.exchange.responses for text in r.get("reasoning_output", ()))
        return any(apart) or "<think>" in self.raw

    @property
    def has_ended(self) -> bool:
        return bool(self.exchange.value("finish_reason") == "stop")

    @property
    def is_right(self) -> bool:
        return isinstance(self.question, ProbePrompt) and self.question.is_answered_by(self.text)

    @property
    def refused_as_too_long(self) -> bool:
        """A clip counts only if it is too long for a model that hears one window."""
        failure, question = self.exchange.failure, self.question
        if failure is None:
            return False
        if isinstance(question, Clip):
            return question.seconds > WINDOW_SECONDS and bool(_ABOUT_LENGTH.search(failure.text))
        return failure.status == 413 or bool(_TOO_LONG.search(failure.text))

    @property
    def is_overlong_clip(self) -> bool:
        """Whether this is a clip that the model may refuse for its length, and did."""
        return isinstance(self.question, Clip) and self.refused_as_too_long

    @property
    def label(self) -> str:
        return label(self.question)

    def grows_into(self, plain: "Answer") -> bool:
        """Whether each chunk holds all the text so far, and the last is the `plain` reply."""
        last = next(filter(None, reversed(self.chunks)), "")
        return last == plain.raw and is_cumulative(self.chunks, expected=True)

    def required(self) -> "Answer":
        """Itself, unless the request was refused."""
        if self.exchange.failure:
            raise Unanswered(self.exchange)
        return self


def label(question: Question) -> str:
    return question.name if isinstance(question, Clip) else quoted(question.text, 50)


def is_cumulative(chunks: list[str], expected: bool = False) -> bool:
    """Whether each chunk holds all the text so far, as some of NVIDIA's models send it.

    One or two texts can look so by chance: they count only where that is `expected`.
    """
    texts = [
        symptoms.without_spaces(chunk).rstrip(symptoms.REPLACEMENT) for chunk in chunks if chunk
    ]
    enough = expected or len(set(texts)) > 2
    return enough and all(b.startswith(a) for a, b in itertools.pairwise(texts))


@dataclass
class Memo:
    """Results that are worked out once, however many threads ask for them."""

    _results: dict[Hashable, Any] = field(default_factory=dict)
    _locks: dict[Hashable, threading.Lock] = field(default_factory=dict)

    def once(self, key: Hashable, work: Callable[[], R]) -> R:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._results:
                self._results[key] = work()
            result: R = self._results[key]
            return result


@dataclass
class EngineShare:
    """What the sessions of one engine's entry models have in common."""

    most_in_flight: int = GENTLE_WIDTH
    memo: Memo = field(default_factory=Memo)
    """What has been shown of the engine need not be shown again."""
    completions_cause: str | None = None
    """Why its completions differ from the baseline. Empty if they agree, None if not compared."""


@dataclass
class _Slots:
    _in_flight: int = 0
    _freed: threading.Condition = field(default_factory=threading.Condition)

    @contextmanager
    def one_of(self, most: int) -> Iterator[None]:
        """Waits until fewer than `most` requests are in flight."""
        with self._freed:
            self._freed.wait_for(lambda: self._in_flight < most)
            self._in_flight += 1
        try:
            yield
        finally:
            with self._freed:
                self._in_flight -= 1
                self._freed.notify_all()


@dataclass
class Session:
    client: Client
    model: ServedModel
    models: Mapping[str, ServedModel]
    stress: bool = False
    own: list[Question] = field(default_factory=list)
    """The user's prompts or clips."""
    clips: list[Clip] = field(default_factory=list)
    shared: EngineShare = field(default_factory=EngineShare)
    progress: Callable[[str], None] = lambda step: None
    memo: Memo = field(default_factory=Memo)
    reference: Reference | None = None
    reasons: bool = False
    thinking_off: Mapping[str, Any] = field(default_factory=dict)
    """The fields that switch its reasoning off, if any do."""
    has_exact_limits: bool = False
    """Thoughts get no room of their own, and count as the reply's text."""
    script: Script = prompts.CONTINUING
    opening: list[Answer] = field(default_factory=list)
    """The answers to the first requests, each sent alone. Other probes compare with them."""
    echoes_after_template: bool = False
    width: int = GENTLE_WIDTH
    beam_width: int | None = None
    """Sent with every request. An engine that is given two widths can end all its requests."""
    timeout_factor: float = 1
    """Multiplies the timeout while probes share the engine: queueing is no hang."""
    history: list[Exchange] = field(default_factory=list)
    """In the order of their ending."""
    hang: Exchange | None = None
    _slots: _Slots = field(default_factory=_Slots)

    @property
    def engine(self) -> ServedModel | None:
        return self.models.get(self.model.engine)

    @property
    def has_encoder(self) -> bool:
        return self.model.kind == "speech" or self.script.has_encoder

    @property
    def searches_beams(self) -> bool:
        return (self.beam_width or 1) > 1

    @property
    def may_feed_decoder(self) -> bool:
        """With an encoder, a decoder prompt past the limit can end every active request."""
        return self.stress or not self.has_encoder or self.model.decoder_limit is not None

    @property
    def built_in(self) -> list[Answer]:
        return [answer for answer in self.opening if answer.question not in self.own]

    @property
    def longest_reply(self) -> Answer:
        return max(
            self.built_in, key=lambda a: len(symptoms.SPECIAL_TOKEN.sub(" ", a.text).split())
        )

    def send(self, request: ModelRequest, timeout_factor: float = 1) -> Exchange:
        """Returns a refusal, which may be in order, but raises for any other failure."""
        # The wait for a slot is no part of the timeout, as a wait in the server's queue would be.
        with self._slots.one_of(self.width):
            if self.hang:
                raise Unanswered(self.hang)
            exchange = self.client.exchange(
                request, max(timeout_factor, self.timeout_factor) * self.client.timeout
            )
        self.history.append(exchange)
        if exchange.failure and exchange.failure.kind != "refused":
            if exchange.failure.kind == "hung":
                self.hang = self.hang or exchange
            raise Unanswered(exchange)
        return exchange

    def request(self, question: Question, **fields: Any) -> ModelRequest:
        served = {"beam_width": self.beam_width} if "beam_width" not in question.fields else {}
        thinking = self._for_thinking(question, fields) if self.reasons else {}
        return self.client.request(self.model, question, {**served, **thinking, **fields})

    def _for_thinking(self, question: Question, fields: Mapping[str, Any]) -> Mapping[str, Any]:
        assert isinstance(question, ProbePrompt)
        wraps = self.model.description and self.model.description.wrap_text_input
        if not (self.model.chats or fields.get("messages") or (question.as_typed and wraps)):
            return {}
        if self.thinking_off and not question.as_typed:
            return self.thinking_off
        # Whoever asks for a token or two wants no answer.
        if self.has_exact_limits or question.is_exact or question.max_tokens <= 2:
            return {}
        return {"max_tokens": question.max_tokens + THINKING_TOKENS}

    def with_exact_limits(self) -> "Session":
        """For a probe that counts tokens, or that needs no answer, of a model that must think."""

        def reopened() -> Session:
            session = replace(self, has_exact_limits=True, memo=Memo())
            session.opening = session.ask_all(answer.question for answer in self.opening)
            return session

        must_think = self.reasons and self.model.chats and not self.thinking_off
        return self.memo.once("exact limits", reopened) if must_think else self

    def completions(self) -> "Session | None":
        """For a chat route, a session with the same model on its completions route."""
        if (model := self.models.get(self.model.same_as)) is None:
            return None
        plain: dict[str, Any] = {"script": prompts.CONTINUING, "reasons": False, "opening": []}
        return self.memo.once(
            "completions", partial(replace, self, model=model, memo=Memo(), **plain)
        )

    def try_ask(self, question: Question, *, timeout_factor: float = 1, **fields: Any) -> Answer:
        """Like `ask`, for a request that a healthy model may refuse."""
        timeout_factor = max(timeout_factor, _THINKING_TIMEOUT_FACTOR * self.reasons)
        return self.read(question, self.send(self.request(question, **fields), timeout_factor))

    def ask(self, question: Question, **fields: Any) -> Answer:
        return self.try_ask(question, **fields).required()

    def ask_all(self, questions: Iterable[Question], **fields: Any) -> list[Answer]:
        return self.overlap(lambda question: self.ask(question, **fields), questions)

    def cached_or_ask(self, question: Question) -> Answer:
        """The opening's answer if there is one, to spare the server."""
        earlier = (answer for answer in self.opening if answer.question == question)
        return next(earlier, None) or self.try_ask(question)

    def read(self, question: Question, exchange: Exchange) -> Answer:
        output = self.model.text_output or ""
        chunks = [str(r[output][0] or "") for r in exchange.responses if r.get(output)]
        # A reply that ends among its thoughts is not blank.
        if self.has_exact_limits or not "".join(chunks).strip():
            parts = ("reasoning_output", output)
            chunks = [str(r[p][0] or "") for r in exchange.responses for p in parts if r.get(p)]
        texts = [chunk for chunk in chunks if chunk] or [""]
        # A growing transcript may revise its last word, so only its start is sure to recur.
        grows = self.model.kind == "speech" and texts[-1].startswith(texts[0])
        raw = texts[-1] if grows or is_cumulative(texts, self.model.accumulates) else "".join(texts)
        rest = None
        # An encoder-decoder never echoes its input, though it may well copy it.
        if isinstance(question, ProbePrompt) and not self.has_encoder:
            rest = symptoms.after_echo(raw, question.text, anywhere=self.echoes_after_template)
        if self.reasons and not self.has_exact_limits:
            rest = raw.partition("</think>")[2].lstrip() or rest
        return Answer(question, exchange, chunks, raw, raw if rest is None else rest)

    def overlap(self, work: Callable[[T], R], items: Iterable[T], width: int = 0) -> list[R]:
        """`work` for each item, a few at a time. All have ended before the first error rises."""
        slots = threading.Semaphore(width or self.width)
        failed = threading.Event()

        def run(item: T) -> R:
            try:
                return work(item)
            except Exception:
                failed.set()
                raise
            finally:
                slots.release()

        running = []
        for item in items:
            slots.acquire()
            if failed.is_set():
                break
            running.append(exchanges.in_background(partial(run, item)))
        for future in running:
            future.exception()
        return [future.result() for future in running]
