"""OpenAI's options as the inputs of `tensorrt_llm_bls`, where the same names mean other things."""

import json
import secrets
from typing import Any

from ..sampling_limits import NO_TOKEN_LIMIT
from .connection import Inputs
from .deployments import ListedModel
from .errors import ApiError, outdated, unsupported
from .schemas import MOST_CHOICES, ChatBody, CompletionBody, TextBody

# A temperature near 0 overflows the logits, and the engine reads a top-p of 0 as unset.
_NEARLY_ZERO = 1e-5
_MOST_MIB_OF_CHOICES = 64
_ANY_OBJECT = {"type": "object", "additionalProperties": True}


def chat_requests(body: ChatBody, deployment: ListedModel) -> list[Inputs]:
    if "messages" not in deployment.inputs:
        raise outdated("messages", body.model)
    if body.top_logprobs and not body.logprobs:
        raise ApiError(400, "top_logprobs needs logprobs to be true", "top_logprobs")
    _refuse_runners_up(body, "top_logprobs", body.top_logprobs)
    messages = [message.model_dump(exclude_none=True) for message in body.messages]
    for message in messages:
        if message["role"] == "developer":
            message["role"] = "system"
    return _requests(body, deployment, [{"messages": json.dumps(messages)}], body.logprobs)


def completion_requests(body: CompletionBody, deployment: ListedModel) -> list[Inputs]:
    _refuse_runners_up(body, "logprobs", body.logprobs or 0)
    if body.echo and body.logprobs is not None:
        raise unsupported("echo", "with logprobs, as the engine gives none for the prompt")
    if len(body.prompt) * body.n > MOST_CHOICES:
        raise ApiError(400, f"the prompts times n must be at most {MOST_CHOICES}", "prompt")
    raw = {"raw_text": True} if "raw_text" in deployment.inputs else {}
    prompts = [{"text_input": prompt, **raw} for prompt in body.prompt]
    return _requests(body, deployment, prompts, body.logprobs is not None)


def _requests(
    body: TextBody, deployment: ListedModel, prompts: list[dict[str, Any]], log_probs: bool
) -> list[Inputs]:
    """One for each choice: `num_return_sequences` needs 0.14, and can block the engine's queue."""
    if body.stream and not deployment.streams:
        raise unsupported("stream", f"{body.model} was rendered with --no-streaming")
    if deployment.beams and not _is_greedy(body):
        raise unsupported("temperature", f"{body.model} decodes by beam search, so give 0")
    shared = {
        "max_tokens": _token_limit(body),
        "return_num_input_tokens": True,
        "return_num_output_tokens": True,
        "exclude_input_in_output": True,
        **deployment.beams,
        **_guide(body, deployment),
    }
    for param, inputs in _options(body, log_probs).items():
        if not inputs.keys() <= deployment.inputs.keys():
            raise outdated(param, body.model)
        shared |= inputs
    # Every choice carries its own copy of the request.
    size = body.n * (len(repr(prompts)) + len(prompts) * len(repr(shared)))
    if body.n * len(prompts) > 1 and size > _MOST_MIB_OF_CHOICES * 2**20:
        message = f"n copies of this request are over {_MOST_MIB_OF_CHOICES} MiB: ask for fewer"
        raise ApiError(400, message, "n")
    seed = secrets.randbits(64) if body.seed is None else body.seed
    return [
        {**shared, **prompt, "seed": (seed + choice) % 2**63}
        for prompt in prompts
        for choice in range(body.n)
    ]


def _options(body: TextBody, log_probs: bool) -> dict[str, dict[str, Any]]:
    """The inputs for each option that is in use."""
    # Without top-p or top-k the engine is greedy, whatever the temperature.
    sampling = {"temperature": body.temperature, "top_p": body.top_p, "top_k": max(body.top_k, 0)}
    bias = {
        "logit_bias_ids": [int(token) for token in body.logit_bias],
        "logit_bias_weights": list(body.logit_bias.values()),
    }
    options: dict[str, tuple[Any, dict[str, Any]]] = {
        "stream": (body.stream, {"stream": True}),
        "stop": (body.stop, {"stop_words": body.stop}),
        "temperature": (not _is_greedy(body), sampling),
        "logit_bias": (body.logit_bias, bias),
        "logprobs": (log_probs, {"return_token_log_probs": True}),
        "ignore_eos": (body.ignore_eos, {"end_id": -1}),
    }
    for name in ("presence_penalty", "frequency_penalty", "repetition_penalty", "min_tokens"):
        value = getattr(body, name)
        options[name] = (value != TextBody.model_fields[name].default, {name: value})
    return {param: inputs for param, (in_use, inputs) in options.items() if in_use}


def _is_greedy(body: TextBody) -> bool:
    return body.temperature < _NEARLY_ZERO or body.top_p < _NEARLY_ZERO or body.top_k == 1


def _token_limit(body: TextBody) -> int:
    limits = {body.max_tokens, body.max_completion_tokens} - {None}
    if len(limits) > 1:
        raise ApiError(400, "max_tokens and max_completion_tokens differ: give one", "max_tokens")
    return min(body.max_tokens or body.max_completion_tokens or NO_TOKEN_LIMIT, NO_TOKEN_LIMIT)


def _refuse_runners_up(body: TextBody, param: str, count: int) -> None:
    if count > _is_greedy(body):
        raise unsupported(
            param,
            "the engine gives the log-probability of the chosen token alone, so ask for 0 "
            "alternatives, or for 1 at temperature 0",
        )


def _guide(body: TextBody, deployment: ListedModel) -> Inputs:
    wanted = body.response_format
    if wanted.type == "text":
        return {}
    if deployment.parameters.get("guided_decoding") != "true":
        raise unsupported(
            "response_format", f"{body.model} has no guided decoding to enforce {wanted.type}"
        )
    schema = wanted.json_schema.definition if wanted.json_schema else None
    return {
        "guided_decoding_guide_type": "json_schema",
        "guided_decoding_guide": json.dumps(_ANY_OBJECT if schema is None else schema),
    }
