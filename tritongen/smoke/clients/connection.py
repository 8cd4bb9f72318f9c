"""The one door to the server. What comes through it is bounded, and holds no header value."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from tritongen.smoke.clients import exchanges
from tritongen.smoke.clients.endpoint import Endpoint
from tritongen.smoke.clients.exchanges import (
    Client,
    Exchange,
    ModelRequest,
    RequestFailure,
    Response,
)

_MAX_ERROR_CHARACTERS = 4000
T = TypeVar("T")


@dataclass(frozen=True)
class Connection:
    client: Client
    endpoint: Endpoint
    timeout: float

    def index(self) -> list[dict[str, Any]]:
        entries = self._hiding(lambda: self.client.index(self.timeout))
        return [{key: self._hidden(value) for key, value in entry.items()} for entry in entries]

    def config(self, model: str) -> dict[str, Any]:
        return self._hiding(lambda: self.client.config(model, self.timeout))

    def exchange(self, request: ModelRequest, timeout: float | None = None) -> Exchange:
        responses: list[Response] = []

        def receive(response: Response) -> None:
            if len(responses) == exchanges.MAX_RESPONSES:
                raise exchanges.endless()
            responses.append({key: list(map(self._hidden, v)) for key, v in response.items()})

        try:
            self._hiding(lambda: self.client.send(request, receive, timeout or self.timeout))
        except RequestFailure as failure:
            return Exchange(request, tuple(responses), failure)
        return Exchange(request, tuple(responses))

    def _hidden(self, value: Any) -> Any:
        if isinstance(value, dict | list):
            value = str(value)
        return self.endpoint.hide(value, generated=True) if isinstance(value, str) else value

    def _hiding(self, call: Callable[[], T]) -> T:
        try:
            return call()
        except RequestFailure as failure:
            text = self.endpoint.hide(failure.text)[:_MAX_ERROR_CHARACTERS]
            raise RequestFailure(failure.kind, text, failure.status) from None
