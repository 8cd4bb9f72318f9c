"""OpenAI's options as the inputs of `tensorrt_llm_bls`, which gets only what was asked for."""

import json
from functools import partial
from typing import Any

from ..description import Description
from ..sampling_limits import NO_TOKEN_LIMIT
from .errors import ApiError, unsupported
from .events import Prompt
from .schemas import MOST_CHOICES, ChatBody, CompletionBody, TextBody
from .tensors import Inputs

# A temperature near 0 overflows the logits, and the engine reads a top-p of 0 as unset.
_NEARLY_ZERO = 1e-5
# The BLS model prepares these anew for each request that it gets.
_MOST_LIST_ENTRIES = 2**14
_ANY_OBJECT = {"type": "object", "additionalProperties": True}
_SAME_NAMES = ("presence_penalty", "frequency_penalty", "repetition_penalty", "min_tokens")

_to_json = partial(json.dumps, ensure_ascii=False)


def chat_prompts(body: ChatBody, deployment: Description) -> list[Prompt]:
    if body.top_logprobs and not body.logprobs:
        raise ApiError(400, "top_logprobs needs logprobs to be true", "top_logprobs")
    _refuse_runners_up(body, deployment, "top_logprobs", body.top_logprobs)
    inputs = {
        "messages": _to_json([message.model_dump(exclude_none=True) for message in body.messages]),
        **_tool_inputs(body),
    }
    if body.chat_template_kwargs:
        inputs["chat_template_kwargs"] = _to_json(body.chat_template_kwargs)
    if body.reasoning_effort:
        inputs["reasoning_effort"] = body.reasoning_effort
    return _prompts(body, deployment, [inputs], body.logprobs)


def completion_prompts(body: CompletionBody, deployment: Description) -> list[Prompt]:
    _refuse_runners_up(body, deployment, "logprobs", body.logprobs or 0)
    if body.echo and body.logprobs is not None:
        raise unsupported("echo", "with logprobs, as the engine gives none for the prompt")
    if len(body.prompt) * body.n > MOST_CHOICES:
        raise ApiError(400, f"the prompts times n must be at most {MOST_CHOICES}", "prompt")
    texts = [{"text_input": prompt, "raw_text": True} for prompt in body.prompt]
    return _prompts(body, deployment, texts, body.logprobs is not None)


def _tool_inputs(body: ChatBody) -> Inputs:
    choice = body.tool_choice
    if not body.tools:
        if choice not in ("auto", "none"):
            raise ApiError(400, "tool_choice forces a call, but there are no tools", "tool_choice")
        return {}
    inputs: dict[str, Any] = {"tools": _to_json(body.tools)}
    if choice != "auto":
        inputs["tool_choice"] = choice if isinstance(choice, str) else _to_json(choice)
    if not body.parallel_tool_calls:
        inputs["parallel_tool_calls"] = False
    return inputs


def _prompts(
    body: TextBody, deployment: Description, texts: list[dict[str, Any]], log_probs: bool
) -> list[Prompt]:
    """One request makes all the choices of a prompt, where the deployment lets it."""
    takes_several = deployment.streaming and deployment.beam_width == 1
    per_request = deployment.max_sequences if takes_several else 1
    shares = [_choices(body, deployment, i, per_request) for i in range(0, body.n, per_request)]
    entries = len(texts) * len(shares) * (len(body.stop) + len(body.logit_bias))
    if len(texts) * len(shares) > 1 and entries > _MOST_LIST_ENTRIES:
        message = (
            f"stop and logit_bias have {entries} entries over all prompts, and may have "
            f"{_MOST_LIST_ENTRIES}: send fewer prompts at once"
        )
        raise ApiError(400, message, "stop")
    shared = {**_options(body, deployment, log_probs), **_sampling(body, deployment)}
    return [
        Prompt([{**text, **shared, **share} for share in shares], first_choice=index * body.n)
        for index, text in enumerate(texts)
    ]


def _choices(body: TextBody, deployment: Description, first: int, most: int) -> Inputs:
    """What sets one request's share of a prompt's choices apart."""
    count = min(most, body.n - first)
    inputs = {"num_return_sequences": count} if count > 1 else {}
    if body.seed is not None and not _is_greedy(body, deployment):
        inputs["seed"] = (body.seed + first) % 2**63
    return inputs


def _options(body: TextBody, deployment: Description, log_probs: bool) -> Inputs:
    if body.stream and not deployment.streaming:
        raise unsupported("stream", f"{body.model} was rendered with --no-streaming")
    optional = {
        "stream": body.stream,
        "stop_words": body.stop,
        "logit_bias_ids": [int(token) for token in body.logit_bias],
        "logit_bias_weights": list(body.logit_bias.values()),
        "return_token_log_probs": log_probs,
        "end_id": body.ignore_eos and -1,
        "beam_width": deployment.beam_width > 1 and deployment.beam_width,
    }
    return {
        "max_tokens": _token_limit(body),
        "return_num_input_tokens": True,
        "return_num_output_tokens": True,
        "exclude_input_in_output": True,
        **{name: value for name, value in optional.items() if value},
        **body.model_dump(include=set(_SAME_NAMES), exclude_defaults=True),
        **_guide(body, deployment),
    }


def _sampling(body: TextBody, deployment: Description) -> Inputs:
    if _is_greedy(body, deployment):
        return {}
    if reason := _why_it_cannot_sample(deployment):
        param = min(_sampling_fields(body))
        raise unsupported(param, f"{body.model} cannot sample, so give temperature 0: {reason}")
    return {
        "temperature": body.temperature,
        **({"top_p": body.top_p} if body.top_p < 1 else {}),
        **({"top_k": body.top_k} if body.top_k > 0 else {}),
    }


def _is_greedy(body: TextBody, deployment: Description) -> bool:
    """OpenAI's default is to sample, which holds only where the deployment can."""
    if _why_it_cannot_sample(deployment) and not _sampling_fields(body):
        return True
    return body.temperature < _NEARLY_ZERO or body.top_p < _NEARLY_ZERO or body.top_k == 1


def _sampling_fields(body: TextBody) -> list[str]:
    """Those by which the client asked for sampling."""
    asked = {
        "temperature": "temperature" in body.model_fields_set,
        "top_p": body.top_p < 1,
        "top_k": body.top_k > 0,
    }
    return [name for name in asked if asked[name]]


def _why_it_cannot_sample(deployment: Description) -> str:
    return "it decodes by beam search" if deployment.beam_width > 1 else deployment.greedy_only


def _token_limit(body: TextBody) -> int:
    limits = {body.max_tokens, body.max_completion_tokens} - {None}
    if len(limits) > 1:
        raise ApiError(400, "max_tokens and max_completion_tokens differ: give one", "max_tokens")
    return min(body.max_tokens or body.max_completion_tokens or NO_TOKEN_LIMIT, NO_TOKEN_LIMIT)


def _refuse_runners_up(body: TextBody, deployment: Description, param: str, count: int) -> None:
    # The best beam's token need not be the likeliest at its place.
    if count > (_is_greedy(body, deployment) and deployment.beam_width == 1):
        raise unsupported(
            param,
            "the engine gives the log-probability of the chosen token alone, so ask for 0 "
            "alternatives, or for 1 at temperature 0 without beams",
        )


def _guide(body: TextBody, deployment: Description) -> Inputs:
    wanted = body.response_format
    if wanted.type == "text":
        return {}
    if not deployment.guided_decoding:
        raise unsupported(
            "response_format", f"{body.model} has no guided decoding to enforce {wanted.type}"
        )
    schema = wanted.json_schema.definition if wanted.json_schema else None
    return {
        "guided_decoding_guide_type": "json_schema",
        "guided_decoding_guide": json.dumps(_ANY_OBJECT if schema is None else schema),
    }
