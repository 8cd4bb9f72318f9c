"""What the entry models refuse before they tokenise a request.

Each of these would block the engine's queue, leak in the backend, be ignored by it, or keep one of
the Python models busy while other requests wait.
"""

from collections.abc import Collection, Mapping

from ..engine.contract import ADAPTER, asks_for
from ..guides.guide import GUIDE, KIND, check_enforced, check_sizes, guide_of
from ..inputs import RequestError, Tensors, batch_size, column, string
from ..sampling_limits import ENGINE_NAMES, NO_TOKEN_LIMIT, check_sampling
from .settings import TextSettings

WORD_LISTS = ("stop_words", "bad_words", "embedding_bias_words")
MAX_WORD_BYTES = 4096
MAX_DISTINCT_WORDS = 4096
MAX_DISTINCT_BYTES = 2**16
MAX_BYTES = 2**18
MAX_ENTRIES = 2**14
# A bias is a row of floats as long as the vocabulary.
MAX_BIASED_ROWS = 256
MAX_SEQUENCES = 256
ASK_THE_BLS = "ask tensorrt_llm_bls, or render with --set ensemble_through_bls=true"


def check_request(request: Tensors, settings: TextSettings) -> None:
    """Also gives a request without `max_tokens` all the room that is left, as OpenAI does."""
    if "max_tokens" not in request:
        request["max_tokens"] = column([NO_TOKEN_LIMIT] * (batch_size(request) if request else 1))
    check_sampling(request, ENGINE_NAMES)
    _check_responses(request, settings)
    _check_word_lists(request)
    rows = range(len(request["max_tokens"]))
    if KIND in request or GUIDE in request:
        guides = {row: guide for row in rows if (guide := guide_of(request, row))}
        for row in guides:
            check_enforced(request, row, settings.refused)
        check_sizes(set(guides.values()))
    refuse_inputs(request, settings.refused)
    for row in rows if ADAPTER in request else ():
        if (name := string(request, ADAPTER, row)) and name not in settings.adapters:
            known = ", ".join(settings.adapters) or "none"
            raise RequestError(f"there is no adapter {name!r:.80}. This deployment has {known}")


def refuse_inputs(request: Tensors, reasons: Mapping[str, str]) -> None:
    """A seed does nothing unless the request samples, which `sampling.py` decides."""
    for name in request.keys() & reasons.keys() - {"seed"}:
        values = request[name]
        if values.astype(bool).any() and asks_for(name.replace("min_length", "min_tokens"), values):
            raise RequestError(f"{name} cannot be honoured: {reasons[name]}")


def check_lora(inputs: Collection[str]) -> None:
    if ("lora_weights" in inputs) != ("lora_config" in inputs):
        raise RequestError("lora_weights and lora_config must be sent together")


def _values(request: Tensors, name: str, default: int) -> list[int]:
    values: list[int] = request[name].ravel().tolist() if name in request else [default]
    return values


def _check_responses(request: Tensors, settings: TextSettings) -> None:
    sequences = _values(request, "num_return_sequences", 1)
    if sum(sequences) > max(MAX_SEQUENCES, len(sequences)):
        raise RequestError(
            f"num_return_sequences must be at most {MAX_SEQUENCES} over a request's prompts, "
            f"not {sum(sequences)}"
        )
    beams = _values(request, "beam_width", 1)
    if max(beams) > settings.max_beam_width:
        raise RequestError(
            f"Requested beam width {max(beams)} is larger than configured max beam width "
            f"{settings.max_beam_width}"
        )
    if len(set(beams)) > 1:
        raise RequestError("all prompts of a batch must have the same beam_width")
    if settings.decoupled:
        return
    if any(_values(request, "stream", False)):
        raise RequestError("Streaming is only supported if model is deployed using decoupled mode.")
    if len(request["max_tokens"]) > 1 or sequences[0] > beams[0]:
        raise RequestError(
            "Batch size > 1 requires the tensorrt_llm backend to be using decoupled transaction "
            "policy, and so does num_return_sequences > 1"
        )


def _check_word_lists(request: Tensors) -> None:
    lists = [name for name in (*WORD_LISTS, "logit_bias_ids") if name in request]
    if not lists:
        return
    names = " and ".join(lists)
    if (entries := sum(request[name].size for name in lists)) > MAX_ENTRIES:
        raise RequestError(f"{names}: {entries} entries, and a request takes at most {MAX_ENTRIES}")
    words = [word for name in WORD_LISTS if name in request for word in request[name].flat]
    sizes = list(map(len, set(words)))
    for size, most, what in (
        (max(sizes, default=0), MAX_WORD_BYTES, "bytes in one word"),
        (len(sizes), MAX_DISTINCT_WORDS, "different words"),
        (sum(sizes), MAX_DISTINCT_BYTES, "bytes of different words"),
        (sum(map(len, words)), MAX_BYTES, "bytes of words"),
    ):
        if size > most:
            raise RequestError(f"{names}: {size} {what}, and a request takes at most {most}")
    if any("bias" in name for name in lists) and len(request["max_tokens"]) > MAX_BIASED_ROWS:
        raise RequestError(f"a batch with a bias takes at most {MAX_BIASED_ROWS} prompts")
