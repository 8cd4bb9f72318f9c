"""Triton's `generate` and `generate_stream` routes."""

from collections.abc import Callable
from typing import Any

from tritongen.smoke.clients.endpoint import Endpoint
from tritongen.smoke.clients.exchanges import ModelRequest, Response
from tritongen.smoke.clients.transport import HttpMessage, Transport
from tritongen.smoke.clients.triton import TritonClient, model_path


class HttpClient(TritonClient):
    protocol = "http"

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        super().__init__(endpoint, timeout)
        self._http = Transport(endpoint, "Triton")

    def _version(self, timeout: float) -> str:
        about = self._http.document("/v2", timeout)
        return str(about.get("version", "")) if isinstance(about, dict) else ""

    def _index(self, timeout: float) -> list[dict[str, Any]]:
        index = self._http.document("/v2/repository/index", timeout, json={})
        if not isinstance(index, list) or not all(isinstance(entry, dict) for entry in index):
            raise self._http.foreign(index)
        return index

    def _config(self, model: str, timeout: float) -> dict[str, Any]:
        config = self._http.document(model_path(model, "config"), timeout)
        if not isinstance(config, dict):
            raise self._http.foreign(config)
        return config

    def _send(
        self, request: ModelRequest, receive: Callable[[Response], None], timeout: float
    ) -> None:
        known = {"model_name", *request.model.outputs}

        def flatten(message: HttpMessage) -> None:
            document = message.document
            if not isinstance(document, dict) or not document.keys() & known:
                raise self._http.foreign(document)
            receive({k: v if isinstance(v, list) else [v] for k, v in document.items()})

        self._http.call(self._path(request), flatten, timeout, json=dict(request.inputs))
