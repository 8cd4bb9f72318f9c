"""What the entry models refuse before they tokenise a request.

Each of these would block the engine's queue, leak in the backend, be ignored by it, or keep one of
the Python models busy while other requests wait.
"""

from collections.abc import Collection

from ..inputs import RequestError, Tensors
from ..sampling_limits import ENGINE_NAMES, check_sampling
from .guides import GUIDE, KIND, check_guides
from .settings import TextSettings

WORD_LISTS = ("stop_words", "bad_words", "embedding_bias_words")
MAX_WORD_BYTES = 4096
MAX_DISTINCT_WORDS = 4096
MAX_DISTINCT_BYTES = 2**16
MAX_BYTES = 2**18
MAX_ENTRIES = 2**14
# A bias is a row of floats as long as the vocabulary.
MAX_BIASED_ROWS = 256


def check_request(request: Tensors, settings: TextSettings) -> None:
    check_sampling(request, ENGINE_NAMES)
    _check_responses(request, settings)
    _check_word_lists(request)
    if KIND in request or GUIDE in request:
        check_guides(request, settings.guides_not_enforced)


def check_lora(inputs: Collection[str]) -> None:
    if ("lora_weights" in inputs) != ("lora_config" in inputs):
        raise RequestError("lora_weights and lora_config must be sent together")


def _values(request: Tensors, name: str, default: int) -> list[int]:
    values: list[int] = request[name].ravel().tolist() if name in request else [default]
    return values


def _check_responses(request: Tensors, settings: TextSettings) -> None:
    sequences = _values(request, "num_return_sequences", 1)
    if max(sequences) > settings.max_sequences:
        raise RequestError(
            f"num_return_sequences must be at most {settings.max_sequences}, not {max(sequences)}: "
            f"{settings.max_sequences_source}"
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
