"""Triton's API, over HTTP or gRPC. Entry models are found by their tensors, under any name."""

import json
import re
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote

from tritongen.errors import did_you_mean
from tritongen.smoke.analysis import causes
from tritongen.smoke.clients.client import Client, Discovery
from tritongen.smoke.clients.curl import Curl
from tritongen.smoke.clients.endpoint import Endpoint
from tritongen.smoke.clients.exchanges import ModelRequest, RequestFailure
from tritongen.smoke.clients.triton_configs import assume_speech, assume_text, from_config
from tritongen.smoke.excerpts import shorten
from tritongen.smoke.models import ServedModel
from tritongen.smoke.prompts import ProbePrompt, Question, is_conversation
from tritongen.smoke.verdicts import failed, skipped

_USUAL_NAMES = ("ensemble", "tensorrt_llm_bls", "whisper_bls", "tensorrt_llm")
_JSON_INPUTS = ("messages", "chat_template_kwargs")


class TritonClient(Client):
    wrong_server = (
        "This does not look like Triton. Check the port and the path prefix. Behind a gateway "
        "that exposes only /generate, name the model with --model. For the OpenAI API, end the URL "
        "in /v1, or use --protocol openai."
    )
    entry_models = (
        "An entry model takes text_input, WAV or audio, and gives text_output or TRANSCRIPTS."
    )

    def __init__(self, endpoint: Endpoint, timeout: float, http: Endpoint | None = None) -> None:
        """`http` is where curl reaches the server, if that is not `endpoint`."""
        super().__init__(endpoint, timeout)
        self._curl = Curl(http or endpoint)

    @abstractmethod
    def _index(self, timeout: float) -> list[dict[str, Any]]: ...

    @abstractmethod
    def _config(self, model: str, timeout: float) -> dict[str, Any]: ...

    def request(
        self, model: ServedModel, question: Question, fields: Mapping[str, Any]
    ) -> ModelRequest:
        given: dict[str, Any]
        if isinstance(question, ProbePrompt):
            given = {"text_input": question.text, "max_tokens": question.max_tokens}
            if not question.as_typed and (
                not model.description or model.description.wrap_text_input
            ):
                given["raw_text"] = True
            if is_conversation(fields.get("messages")):
                given |= {"text_input": None, "raw_text": None}
            as_json = {name: json.dumps(fields[name]) for name in _JSON_INPUTS if fields.get(name)}
            fields = {**fields, **as_json}
            # The engine backend is greedy unless told otherwise. Nothing says that others are.
            if not model.engine and not model.steps and "temperature" not in fields:
                given["top_k"] = 1
        elif "WAV" in model.inputs and "audio" not in fields:
            given = {"WAV": question.as_floats(), "WAV_LENS": len(question.samples)}
        else:
            given = {"audio": question.as_base64()}
        # NVIDIA's decoupled whisper_bls streams whether it is asked to or not.
        streams = model.kind == "speech" and model.decoupled
        fields = {**given, **question.fields, **fields}
        streams |= bool(fields.get("stream") or fields.get("streaming"))
        inputs = model.declared(fields)
        if model.assumed:  # The user knows a hidden model's inputs better than smoke's guess does.
            inputs |= {k: v for k, v in question.fields.items() if not model.takes(k)}
        return ModelRequest(model, inputs, streams)

    def command(self, request: ModelRequest) -> str:
        return self._curl.posting(self._path(request), request.inputs, request.streamed)

    @staticmethod
    def _path(request: ModelRequest) -> str:
        return model_path(request.model.name, "generate_stream" if request.streamed else "generate")

    def _find_models(self, found: Discovery, named: Sequence[str]) -> None:
        no_index: RequestFailure | None = None
        try:
            states = _states(self._call(self._index), self._hidden)
        except RequestFailure as failure:
            if failure.is_unreachable:
                raise
            states, no_index = {}, failure
        found.recognised = no_index is None
        wanted = named or list(states)
        ready = [name for name, state in states.items() if state == "READY"]
        refusals = self._read(found, (wanted or _USUAL_NAMES) if no_index else ready)
        if no_index and not named:
            if not found.models:
                raise no_index
            wanted = list(found.models)

        found.models = {name: _linked(found.models, model) for name, model in found.models.items()}
        for name in wanted:
            if name in found.models:
                _admit(found, found.models[name], bool(named))
            elif name in refusals and "unknown model" not in refusals[name].text:
                self._guess(found, name)
            elif named or states[name]:
                _not_ready(found, name, states)

    def _read(self, found: Discovery, names: Sequence[str]) -> dict[str, RequestFailure]:
        """Adds the configs of `names` and of their steps. Returns why any is not shown."""
        refusals: dict[str, RequestFailure] = {}
        pending = list(names)
        for name in pending:
            if name in found.models or name in refusals:
                continue
            try:
                model = from_config(name, self._call(partial(self._config, name)))
            except ValueError as error:
                refusals[name] = RequestFailure("garbled", str(error))
            except RequestFailure as failure:
                if failure.is_unreachable:
                    raise
                refusals[name] = failure
            else:
                found.models[name] = model
                pending += [step.model for step in model.steps]
                pending += model.description.models.values() if model.description else ()
        return refusals

    def _guess(self, found: Discovery, name: str) -> None:
        """Tells a hidden model's flavour from what it makes of NVIDIA's plainest request."""
        text = assume_text(name)
        hello = self.exchange(ModelRequest(text, {"text_input": "1 2 3", "max_tokens": 1}))
        if hello.failure is None:
            unlimited = len("".join(map(str, hello.values("text_output"))).split()) > 5
            found.entries.append(assume_text(name, llm_api=unlimited))
        elif re.search(r"\b0 inputs|WAV|audio", hello.failure.text):
            found.entries.append(assume_speech(name))
        elif re.search(r"expected .*inputs", hello.failure.text):
            found.entries.append(assume_text(name, word_lists_required=True))
        else:
            found.note(name, causes.request_failed(hello), may_improve=True)


def _admit(found: Discovery, model: ServedModel, named: bool) -> None:
    steps = {step.model for other in found.models.values() for step in other.steps}
    if model.kind and not model.unknown_requirements:
        found.entries.append(model)
    elif model.kind:
        required = ", ".join(model.unknown_requirements)
        found.note(model.name, skipped(f"cannot be driven: it requires {required}"))
    elif named or not (model.description or model.name in steps):
        found.note(model.name, skipped("not a text or speech entry model"))


def _not_ready(found: Discovery, name: str, states: dict[str, str]) -> None:
    state = shorten(states.get(name, ""), 600)
    if state.startswith("UNAVAILABLE"):
        cause = causes.known(state) or "The server's log says why: pass it with --server-log."
        found.note(name, failed(f"failed to load: {state}", cause))
    elif name in states:
        cause = "Load it, or allow it time with --wait."
        found.note(name, failed(f"not ready: {state or 'not loaded'}", cause), True)
    else:
        cause = f"Check the name: {did_you_mean(name, states)}" if states else "Check the name."
        found.note(name, failed("not ready: the server knows no such model", cause), True)


def model_path(model: str, route: str) -> str:
    return f"/v2/models/{quote(model, safe='', errors='replace')}/{route}"


def _linked(models: Mapping[str, ServedModel], model: ServedModel) -> ServedModel:
    """`model` with its deployment's description and engine, which other configs may hold."""
    described = (other.description for other in models.values() if other.description)
    description = next((each for each in described if model.name in each.models.values()), None)
    # An ensemble is decoupled by its steps, whatever its own config says.
    parts = [models[step.model] for step in model.steps if step.model in models]
    decoupled = any(each.decoupled for each in (model, *parts))
    if description:
        candidates = [description.models["engine"]]
    else:
        candidates = [part.name for part in parts] or [
            *model.parameters.values(),
            re.sub(r"^(tensorrt_llm|whisper)_bls", "tensorrt_llm", model.name),
        ]
    engine = next((name for name in candidates if name in models and models[name].is_engine), "")
    if description:
        model = replace(
            model, adapters=description.adapters, context_length=description.max_seq_len
        )
    return replace(model, description=description, decoupled=decoupled, engine=engine)


def _states(index: list[dict[str, Any]], hidden: Callable[[Any], Any]) -> dict[str, str]:
    """Each model's state, over all its versions. It is empty for one that nobody wants loaded."""
    states: dict[str, str] = {}
    for entry in index:
        name, state, reason = (
            str(hidden(entry.get(key) or "")) for key in ("name", "state", "reason")
        )
        if name and states.get(name) != "READY":
            told = f"{state}: {reason}" if reason and state != "READY" else state
            states[name] = states.get(name, "") if reason == "unloaded" else told
    return states
