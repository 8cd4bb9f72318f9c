"""What every protocol's client does. What comes through it is bounded and holds no header value."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from tritongen.smoke.analysis import causes
from tritongen.smoke.clients import exchanges
from tritongen.smoke.clients.endpoint import Endpoint
from tritongen.smoke.clients.exchanges import Exchange, ModelRequest, RequestFailure, Response
from tritongen.smoke.models import ServedModel
from tritongen.smoke.prompts import Question
from tritongen.smoke.verdicts import ProbeVerdict, Result, failed, passed

_MAX_ERROR_CHARACTERS = 4000
_VERSION_SECONDS = 5
_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 0.1, 4
# A last try gets this long, so that a busy server is not taken for one that hangs.
_LEAST_SECONDS = 5
T = TypeVar("T")


@dataclass
class Discovery:
    entries: list[ServedModel] = field(default_factory=list)
    models: dict[str, ServedModel] = field(default_factory=dict)
    """Every model whose config was read, the entry models' parts among them."""
    results: list[Result] = field(default_factory=list)
    may_improve: bool = False
    """Whether waiting could help."""
    recognised: bool = False
    """Whether the server answered in the client's protocol."""

    def note(self, model: str | None, verdict: ProbeVerdict, may_improve: bool = False) -> None:
        self.results.append(Result("ready", model, verdict))
        self.may_improve |= may_improve


class Client(ABC):
    protocol: str
    wrong_server: str
    """What to try if the server does not speak this protocol."""
    entry_models: str
    """What counts as an entry model, for a server that has none."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self.endpoint = endpoint
        self.timeout = timeout
        self._not_before = 0.0

    @abstractmethod
    def request(
        self, model: ServedModel, question: Question, fields: Mapping[str, Any]
    ) -> ModelRequest:
        """Greedy, unless `fields` has a temperature. A field of None is left out.

        `fields` have the probes' names, and are sent only where the model takes them.
        """

    @abstractmethod
    def command(self, request: ModelRequest) -> str:
        """The shell command that repeats a request."""

    def close(self) -> None:  # noqa: B027
        """For a protocol that keeps a connection."""

    @abstractmethod
    def _find_models(self, found: Discovery, named: Sequence[str]) -> None: ...

    @abstractmethod
    def _version(self, timeout: float) -> str: ...

    @abstractmethod
    def _send(
        self, request: ModelRequest, receive: Callable[[Response], None], timeout: float
    ) -> None:
        """Hands each response to `receive`, ends in time, and raises only `RequestFailure`."""

    def discover(self, named: Sequence[str]) -> Discovery:
        found = Discovery()
        try:
            self._find_models(found, list(dict.fromkeys(named)))
        except RequestFailure as failure:
            message = f"{self.endpoint.url}: {causes.summary(failure)}"
            found.entries.clear()
            found.note(
                None,
                failed(message, causes.of_no_server(failure, self.wrong_server)),
                may_improve=True,
            )
        if found.entries:
            found.recognised = True
            names = ", ".join(model.name for model in found.entries)
            server = found.entries[0].server
            where = f" on {server}" if server and self.protocol == "openai" else ""
            found.results.insert(0, Result("ready", None, passed(f"found {names}{where}")))
        elif not any(result.verdict.status == "fail" for result in found.results):
            cause = f"{self.entry_models} Is this the right server, and are its models loaded?"
            found.note(None, failed("nothing to test: no entry model", cause), may_improve=True)
        return found

    def server_version(self) -> str | None:
        try:
            version = self._version(min(self.timeout, _VERSION_SECONDS))
        except RequestFailure:
            return None
        return self.endpoint.hide(version, generated=True)[:200] or None

    def exchange(self, request: ModelRequest, timeout: float | None = None) -> Exchange:
        tries: list[list[Response]] = []

        def send(seconds: float) -> None:
            responses: list[Response] = []
            tries.append(responses)

            def receive(response: Response) -> None:
                if len(responses) == exchanges.MAX_RESPONSES:
                    raise exchanges.endless()
                responses.append({key: list(map(self._hidden, v)) for key, v in response.items()})

            self._send(request, receive, seconds)

        failure = None
        try:
            self._call(send, timeout)
        except RequestFailure as error:
            failure = error
        return Exchange(request, tuple(tries[-1]), failure, len(tries) - 1)

    def _hidden(self, value: Any) -> Any:
        if isinstance(value, dict | list):
            value = str(value)
        return self.endpoint.hide(value, generated=True) if isinstance(value, str) else value

    def _call(self, call: Callable[[float], T], timeout: float | None = None) -> T:
        """Calls again while the server is busy, for as long as the timeout allows."""
        timeout = timeout or self.timeout
        # A Retry-After holds for the whole client, not only for the request that drew it.
        time.sleep(max(0.0, self._not_before - time.monotonic()))
        deadline = time.monotonic() + timeout
        backoff = _FIRST_BACKOFF_SECONDS
        while True:
            try:
                return call(max(deadline - time.monotonic(), min(timeout, _LEAST_SECONDS)))
            except RequestFailure as failure:
                if failure.kind == "hung":
                    raise exchanges.hung(timeout) from None
                pause = max(failure.retry_after or backoff, _FIRST_BACKOFF_SECONDS)
                if failure.kind != "busy" or time.monotonic() + pause >= deadline:
                    text = self.endpoint.hide(failure.text)[:_MAX_ERROR_CHARACTERS]
                    raise RequestFailure(
                        failure.kind, text, failure.status, failure.retry_after
                    ) from None
                if failure.retry_after:
                    self._not_before = max(self._not_before, time.monotonic() + pause)
            time.sleep(pause)
            backoff = min(2 * backoff, _LONGEST_BACKOFF_SECONDS)
