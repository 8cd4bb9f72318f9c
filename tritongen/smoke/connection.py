"""The one door to the server. What comes through it is bounded, and holds no header value."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from tritongen.smoke import wire
from tritongen.smoke.endpoint import Endpoint
from tritongen.smoke.wire import Client, Exchange, Request, Response, Trouble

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

    def exchange(self, request: Request, timeout: float | None = None) -> Exchange:
        responses: list[Response] = []

        def receive(response: Response) -> None:
            if len(responses) == wire.MAX_RESPONSES:
                raise wire.endless()
            responses.append({key: list(map(self._hidden, v)) for key, v in response.items()})

        try:
            self._hiding(lambda: self.client.send(request, receive, timeout or self.timeout))
        except Trouble as trouble:
            return Exchange(request, tuple(responses), trouble)
        return Exchange(request, tuple(responses))

    def _hidden(self, value: Any) -> Any:
        if isinstance(value, dict | list):
            value = str(value)
        return self.endpoint.hide(value, generated=True) if isinstance(value, str) else value

    def _hiding(self, call: Callable[[], T]) -> T:
        try:
            return call()
        except Trouble as trouble:
            text = self.endpoint.hide(trouble.text)[:_MAX_ERROR_CHARACTERS]
            raise Trouble(trouble.kind, text, trouble.status) from None
