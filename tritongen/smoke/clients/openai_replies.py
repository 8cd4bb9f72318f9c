"""OpenAI's replies and events, under the names of the outputs that the probes read."""

import json
from typing import Any

from tritongen.smoke.clients.exchanges import ModelRequest, Response
from tritongen.smoke.clients.transport import DONE, HttpMessage

_USAGE = {
    "prompt_tokens": "num_input_tokens",
    "completion_tokens": "num_output_tokens",
    "total_tokens": "total_tokens",
}


def as_response(message: HttpMessage, request: ModelRequest) -> Response:
    """Raises AttributeError, LookupError or TypeError for a document of another shape."""
    document = message.document
    if request.model.kind == "speech":
        return _transcription(document)
    response: Response = {"done": [True]} if document == DONE else _completion(document)
    if request.streamed:
        response["framing"] = _framing(message, request.model.chats)
    return response


def _transcription(document: Any) -> Response:
    response = {"text_output": [document["text"] + ""]}
    if document.get("segments") is not None:
        response["segments"] = [json.dumps(document["segments"])]
    if document.get("duration") is not None:
        response["duration"] = [document["duration"]]
    return response


def _completion(document: Any) -> Response:
    usage = document.get("usage") or {}
    response = {ours: [usage[theirs]] for theirs, ours in _USAGE.items() if theirs in usage}
    response["id"] = [document.get("id")]
    for choice in document["choices"][:1]:
        said = choice.get("delta") or choice.get("message") or {}
        response["text_output"] = [(choice.get("text") or said.get("content") or "") + ""]
        if thoughts := said.get("reasoning_content") or said.get("reasoning"):
            response["reasoning_output"] = [thoughts + ""]
        if calls := said.get("tool_calls"):
            response["tool_calls"] = [json.dumps(calls)]
        if choice.get("finish_reason"):
            response["finish_reason"] = [choice["finish_reason"]]
        if shown := choice.get("logprobs"):
            each = shown.get("content") or ()
            values, texts = ([token[key] for token in each] for key in ("logprob", "token"))
            response["output_log_probs"] = values or list(shown.get("token_logprobs") or ())
            response["token_texts"] = texts or list(shown.get("tokens") or ())
    return response


def _framing(message: HttpMessage, chats: bool) -> list[str]:
    """What is wrong with one event of a stream."""
    if not message.is_event:
        return ["the reply is one JSON document, not a stream of the type text/event-stream"]
    faults = [] if message.is_closed else ["an event is not closed by a blank line"]
    if message.document != DONE:
        key = "delta" if chats else "text"
        if any(key not in choice for choice in message.document["choices"]):
            faults.append(f"a chunk's choice has no {key}")
    return faults
