"""OpenAI's API. Each route that a model answers on is an entry model, with the probes' inputs."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tritongen.errors import did_you_mean
from tritongen.smoke import clips, servers
from tritongen.smoke.analysis import causes
from tritongen.smoke.clients.client import Client, Discovery
from tritongen.smoke.clients.curl import Curl
from tritongen.smoke.clients.endpoint import Endpoint
from tritongen.smoke.clients.exchanges import Exchange, ModelRequest, RequestFailure, Response
from tritongen.smoke.clients.openai_replies import as_response
from tritongen.smoke.clients.transport import HttpMessage, Transport
from tritongen.smoke.clips import Clip
from tritongen.smoke.models import DeclaredInput, ServedModel
from tritongen.smoke.prompts import ProbePrompt, Question, is_conversation
from tritongen.smoke.verdicts import failed, skipped, warned

_HELLO = ProbePrompt("1 2 3", 1)
_HOTTEST = 2.0
_MOST_MODELS = 16
_NO_ROUTE = (404, 405, 501)
# What a server says of a route that it does not offer, or not for this model.
_NOT_OFFERED = (*_NO_ROUTE, 400, 415, 422)
_NO_TEMPLATE = re.compile(
    r"(?:no|without a|not have a|provide a) chat.template|chat.template is not set", re.IGNORECASE
)
_TEXT_INPUTS = {
    "text_input": "BYTES",
    "max_tokens": "INT32",
    "stop_words": "BYTES",
    "stream": "BOOL",
    "stream_usage": "BOOL",
    "temperature": "FP32",
    "top_p": "FP32",
    "seed": "INT64",
    "presence_penalty": "FP32",
    "frequency_penalty": "FP32",
}
_CHAT_INPUTS = dict.fromkeys(
    ("messages", "tools", "tool_choice", "chat_template_kwargs", "reasoning_effort"), "BYTES"
)
# Beyond OpenAI's. A strict server would refuse another's.
_PENALTIES = {
    servers.LLAMA_CPP: ("repeat_penalty", "dry_multiplier"),
    **dict.fromkeys((servers.VLLM, "SGLang", "trtllm-serve"), ("repetition_penalty",)),
}
_TEXT_OUTPUTS = (
    "finish_reason",
    "num_input_tokens",
    "num_output_tokens",
    "total_tokens",
    "framing",
)
_SPEECH_INPUTS = {"audio": "BYTES", "language": "BYTES", "prompt": "BYTES", "temperature": "FP32"}


@dataclass(frozen=True)
class _Listed:
    """What `/v1/models` says of a model. Each server has fields of its own."""

    server: str = ""
    kind: str = ""
    parent: str = ""
    """The base model of an adapter."""
    root: str = ""
    """The first name of a model that has several."""
    context_length: int | None = None
    trained_length: int | None = None

    @classmethod
    def of(cls, entry: Mapping[str, Any]) -> "_Listed":
        meta = entry.get("meta") or {}
        lengths = (entry.get("max_model_len") or meta.get("n_ctx"), meta.get("n_ctx_train"))
        return cls(
            servers.BY_OWNER.get(str(entry.get("owned_by")), ""),
            str(entry.get("kind", "")),
            str(entry.get("parent") or ""),
            str(entry.get("root") or ""),
            *(length if isinstance(length, int) else None for length in lengths),
        )


class OpenAiClient(Client):
    protocol = "openai"
    wrong_server = (
        "This looks like neither Triton nor the OpenAI API. Check the port and the path prefix. "
        "Where /v1/models is hidden, name the model with --model."
    )
    entry_models = "An entry model answers on completions, chat or transcriptions."

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        if not re.search(r"/v\d", endpoint.prefix):
            endpoint = replace(endpoint, prefix=f"{endpoint.prefix}/v1")
        super().__init__(endpoint, timeout)
        self._http, self._curl = Transport(endpoint, "OpenAI"), Curl(endpoint)

    def request(
        self, model: ServedModel, question: Question, fields: Mapping[str, Any]
    ) -> ModelRequest:
        body: dict[str, Any] = {"model": fields.get("adapter") or model.same_as or model.name}
        if isinstance(question, Clip):
            given = model.declared({**question.fields, **fields})
            body["file"] = given.pop("audio", "").encode() or question.as_wav()
            if given.pop("timestamps", False):
                body["response_format"] = "verbose_json"
            return ModelRequest(model, body | given)

        greedy = {"text_input": question.text, "max_tokens": question.max_tokens, "temperature": 0}
        given = model.declared({**greedy, **question.fields, **fields})
        text, messages = given.pop("text_input"), given.pop("messages", None)
        if model.chats:
            alone = [{"role": "user", "content": text}]
            body["messages"] = messages if is_conversation(messages) else alone
        else:
            body["prompt"] = text
        if "temperature" in given:
            given["temperature"] = min(given["temperature"], _HOTTEST)
        if "stop_words" in given:
            given["stop"] = given.pop("stop_words")
        if given.pop("return_log_probs", False):
            given["logprobs"] = True if model.chats else 1
        if given.pop("stream_usage", False):
            given["stream_options"] = {"include_usage": True}
        return ModelRequest(model, body | given, bool(given.get("stream")))

    def command(self, request: ModelRequest) -> str:
        if request.model.kind == "speech":
            return self._curl.uploading(_path(request.model), request.inputs)
        return self._curl.posting(_path(request.model), request.inputs, request.streamed)

    def _send(
        self, request: ModelRequest, receive: Callable[[Response], None], timeout: float
    ) -> None:
        def read(message: HttpMessage) -> None:
            try:
                response = as_response(message, request)
            except (AttributeError, LookupError, TypeError):
                raise self._http.foreign(message.document) from None
            receive(response)

        fields = dict(request.inputs)
        body: dict[str, Any] = {"json": fields}
        if "file" in fields:
            body = {
                "files": {"file": ("clip.wav", fields.pop("file"), "audio/wav")},
                "data": fields,
            }
        self._http.call(_path(request.model), read, timeout, **body)

    def _version(self, timeout: float) -> str:
        """The API has no such route, but trtllm-serve and vLLM have one beside it."""
        root = replace(self.endpoint, prefix=self.endpoint.prefix.removesuffix("/v1"))
        about = Transport(root, "OpenAI").document("/version", timeout)
        return str(about.get("version", "")) if isinstance(about, dict) else ""

    def _listing(self, timeout: float) -> dict[str, _Listed]:
        listing = self._http.document("/models", timeout)
        try:
            return {str(self._hidden(m["id"])): _Listed.of(m) for m in listing["data"]}
        except (AttributeError, KeyError, TypeError):
            raise self._http.foreign(listing) from None

    def _find_models(self, found: Discovery, named: Sequence[str]) -> None:
        try:
            listed = self._call(self._listing)
        except RequestFailure as failure:
            if failure.is_unreachable or not named:
                raise
            listed = {}
        # An adapter is tested with its base model, and a model of several names once.
        bases = [n for n, its in listed.items() if not {its.parent, its.root} & listed.keys() - {n}]
        if len(bases) > _MOST_MODELS and not named:
            message = f"the server lists {len(bases):,} models, past the limit of {_MOST_MODELS}"
            found.note(None, failed(message, "Name those to test with --model."))
            return
        for name in named or bases:
            refusals = self._admit(found, name, listed)
            if not refusals:
                continue
            if fault := next(filter(_is_fault, refusals), None):
                found.note(name, causes.request_failed(fault), may_improve=True)
            elif listed and name not in listed:
                cause = f"Check the name: {did_you_mean(name, listed)}"
                found.note(name, failed("not ready: the server knows no such model", cause), True)
            elif named or listed[name].kind:
                found.note(name, causes.request_failed(refusals[0]), may_improve=True)
            else:
                assert refusals[0].failure
                said = causes.summary(refusals[0].failure)
                found.note(name, skipped(f"not a text or speech entry model: {said}"))

    def _admit(self, found: Discovery, name: str, listed: Mapping[str, _Listed]) -> list[Exchange]:
        """Adds the routes that a model answers on. Returns the refusals, if there is none."""
        refusals, about = [], listed.get(name, _Listed())
        kind = about.kind
        if kind != "speech":
            inputs = _TEXT_INPUTS | dict.fromkeys(_PENALTIES.get(about.server, ()), "FP32")
            plain = replace(
                _model(name, about, inputs, _TEXT_OUTPUTS),
                decoupled=True,
                adapters=tuple(each for each in listed if listed[each].parent == name != each),
            )
            chat = replace(_taking(plain, _CHAT_INPUTS), chats=True)
            routes = []
            for model in (plain, chat):
                hello = self.exchange(self.request(model, _HELLO, {}))
                if hello.failure and hello.failure.is_unreachable:
                    return [hello]
                if hello.failure:
                    refusals.append(hello)
                else:
                    routes.append(self._offering(model, _HELLO, "return_log_probs"))
            if len(routes) == 2:
                routes[1] = replace(routes[1], name=f"{name} (chat)", same_as=name)
            if routes:
                found.entries += routes
                found.models |= {route.name: route for route in routes}
                for refusal in refusals:
                    _note_missing_route(found, refusal)
                return []
        if kind != "text":
            clip = min(clips.bundled(), key=lambda clip: clip.seconds)
            model = _model(name, about, _SPEECH_INPUTS, ("segments",))
            hello = self.exchange(self.request(model, clip, {}))
            if not hello.failure:
                found.entries.append(self._offering(model, clip, "timestamps"))
                return []
            refusals.append(hello)
        return refusals

    def _offering(self, model: ServedModel, question: Question, option: str) -> ServedModel:
        """`model` with `option` among its inputs, unless the server refuses or ignores that."""
        output = {"return_log_probs": "output_log_probs", "timestamps": "segments"}[option]
        trial = _taking(model, {option: "BOOL"})
        exchange = self.exchange(self.request(trial, question, {option: True}))
        # A server that fails on it does offer it, and the probe that uses it will say so.
        return trial if exchange.values(output) or _is_fault(exchange) else model


def _model(
    name: str, about: _Listed, inputs: Mapping[str, str], outputs: Sequence[str]
) -> ServedModel:
    model = ServedModel(
        name,
        {},
        frozenset({"text_output", *outputs}),
        samples_by_default=True,
        detects_silence=about.kind == "speech",
        server=about.server,
        context_length=about.context_length,
        trained_length=about.trained_length,
    )
    return _taking(model, inputs)


def _taking(model: ServedModel, inputs: Mapping[str, str]) -> ServedModel:
    declared = {name: DeclaredInput(datatype) for name, datatype in inputs.items()}
    return replace(model, inputs={**model.inputs, **declared})


def _path(model: ServedModel) -> str:
    if model.kind == "speech":
        return "/audio/transcriptions"
    return "/chat/completions" if model.chats else "/completions"


def _is_fault(exchange: Exchange) -> bool:
    return bool(exchange.failure and exchange.failure.status not in _NOT_OFFERED)


def _note_missing_route(found: Discovery, refusal: Exchange) -> None:
    model = refusal.request.model
    assert refusal.failure
    if _is_fault(refusal):
        found.note(
            model.name, causes.request_failed(refusal, f"on {_path(model)}, "), may_improve=True
        )
        return
    said = causes.summary(refusal.failure)
    if refusal.failure.status in _NO_ROUTE or _NO_TEMPLATE.search(said):
        found.note(model.name, skipped(f"{_path(model)} is not offered: {said}"))
    else:
        cause = "No probe ran on this route. Applications that call it get the same refusal."
        found.note(model.name, warned(f"{_path(model)} refuses a plain request: {said}", cause))
