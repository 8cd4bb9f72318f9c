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
_POLL_SECONDS = 0.5
T = TypeVar("T")


@dataclass
class Discovery:
    entries: list[ServedModel] = field(default_factory=list)
    models: dict[str, ServedModel] = field(default_factory=dict)
    """Every model whose config was read, the entry models' parts among them."""
    results: list[Result] = field(default_factory=list)
    may_improve: bool = False
    """Whether waiting could help."""

    def note(self, model: str | None, verdict: ProbeVerdict, may_improve: bool = False) -> None:
        self.results.append(Result("ready", model, verdict))
        self.may_improve |= may_improve


class Client(ABC):
    entry_models: str
    """What counts as an entry model, for a server that has none."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self.endpoint = endpoint
        self.timeout = timeout

    @abstractmethod
    def request(
        self, model: ServedModel, question: Question, fields: Mapping[str, Any]
    ) -> ModelRequest:
        """A greedy request. `fields` have the probes' names, and go only where they are taken."""

    @abstractmethod
    def command(self, request: ModelRequest) -> str:
        """The shell command that repeats a request."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _find_models(self, found: Discovery, named: Sequence[str]) -> None: ...

    @abstractmethod
    def _send(
        self, request: ModelRequest, receive: Callable[[Response], None], timeout: float
    ) -> None:
        """Hands each response to `receive`, ends in time, and raises only `RequestFailure`."""

    def discover(self, named: Sequence[str], wait: float) -> Discovery:
        deadline = time.monotonic() + wait
        while (found := self._discover(named)).may_improve and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return found

    def _discover(self, named: Sequence[str]) -> Discovery:
        found = Discovery()
        try:
            self._find_models(found, list(dict.fromkeys(named)))
        except RequestFailure as failure:
            message = f"{self.endpoint.url}: {causes.summary(failure)}"
            found.entries.clear()
            found.note(None, failed(message, causes.of_no_server(failure)), may_improve=True)
        if found.entries:
            names = ", ".join(model.name for model in found.entries)
            found.results.insert(0, Result("ready", None, passed(f"found {names}")))
        elif not any(result.verdict.status == "fail" for result in found.results):
            cause = f"{self.entry_models} Is this the right server, and are its models loaded?"
            found.note(None, failed("nothing to test: no entry model", cause), may_improve=True)
        return found

    def exchange(self, request: ModelRequest, timeout: float | None = None) -> Exchange:
        responses: list[Response] = []

        def receive(response: Response) -> None:
            if len(responses) == exchanges.MAX_RESPONSES:
                raise exchanges.endless()
            responses.append({key: list(map(self._hidden, v)) for key, v in response.items()})

        try:
            self._call(lambda left: self._send(request, receive, left), timeout)
        except RequestFailure as failure:
            return Exchange(request, tuple(responses), failure)
        return Exchange(request, tuple(responses))

    def _hidden(self, value: Any) -> Any:
        if isinstance(value, dict | list):
            value = str(value)
        return self.endpoint.hide(value, generated=True) if isinstance(value, str) else value

    def _call(self, call: Callable[[float], T], timeout: float | None = None) -> T:
        try:
            return call(timeout or self.timeout)
        except RequestFailure as failure:
            text = self.endpoint.hide(failure.text)[:_MAX_ERROR_CHARACTERS]
            raise RequestFailure(failure.kind, text, failure.status) from None
