"""A request's tensors, read and refused as the `tensorrtllm` backend reads and refuses them."""

import numpy as np

from .. import wordlists
from ..inputs import Array, RequestError, Tensors, batch_size, positive, scalar
from ..sampling_limits import check_sampling
from .contract import Contract
from .producer import Job


def known_inputs(tensors: Tensors, contract: Contract) -> Tensors:
    """The backend ignores names that it does not know, and never checks a dtype."""
    known = {}
    for name, array in tensors.items():
        if name in contract.inputs:
            dtype = np.dtype(contract.inputs[name])
            if array.dtype.itemsize != dtype.itemsize:
                raise RequestError(f"{name} is declared {array.dtype} but is read as {dtype}")
            # A copy, because Triton reuses the memory once `execute` returns.
            known[name] = array.copy() if array.dtype == dtype else array.view(dtype).copy()
    return known


def read_jobs(tensors: Tensors, contract: Contract) -> list[Job]:
    for name, reason in contract.refused.items():
        if name in tensors and (tensors[name].dtype != np.bool_ or tensors[name].any()):
            raise RequestError(f"{name} cannot be honoured: {reason}")
    if "request_output_len" not in tensors:
        raise RequestError("request_output_len tensor is required")
    rows = batch_size(tensors)
    if rows > 1 and not contract.decoupled:
        raise RequestError(
            "Batch size > 1 requires the tensorrt_llm backend to be using decoupled transaction "
            "policy"
        )
    check_sampling(tensors)
    jobs = [_job(tensors, row, contract) for row in range(rows)]
    for job in jobs:
        _check_responses(job, contract)
    return jobs


def _job(tensors: Tensors, row: int, contract: Contract) -> Job:
    def option(name: str, default: float) -> float:
        return float(scalar(tensors, name, row, default))

    def flag(name: str) -> bool:
        return bool(scalar(tensors, name, row))

    def words(name: str) -> list[wordlists.Word]:
        return wordlists.unpack(tensors[name][row]) if name in tensors else []

    prompt, encoder_input = _inputs(tensors, row, contract)
    if len(prompt) > contract.longest_prompt:
        raise RequestError(
            f"Prompt length ({len(prompt)}) exceeds maximum input length "
            f"({contract.longest_prompt})."
        )
    end_id = scalar(tensors, "end_id", row, -1)
    if not -1 <= end_id < contract.vocab_size:
        raise RequestError(f"end_id ({end_id}) is outside the vocabulary")
    bias = tensors["embedding_bias"][row] if "embedding_bias" in tensors else np.empty(0)
    if bias.size not in (0, contract.vocab_size):
        raise RequestError(f"embedding_bias needs {contract.vocab_size} values, not {bias.size}")
    wanted = positive(tensors, "request_output_len", row) or 0
    return Job(
        prompt=prompt,
        encoder_input=encoder_input,
        max_tokens=min(wanted, contract.max_seq_len - len(prompt)),
        end_id=None if end_id == -1 else end_id,
        stop_words=words("stop_words_list"),
        bad_words=words("bad_words_list"),
        bias=bias if bias.size else None,
        beam_width=positive(tensors, "beam_width", row) or 1,
        sequences=positive(tensors, "num_return_sequences", row) or 1,
        temperature=option("temperature", 1),
        top_k=int(option("runtime_top_k", 0)),
        top_p=max(option("runtime_top_p", 0), 0),
        length_penalty=option("len_penalty", 0),
        repetition_penalty=option("repetition_penalty", 1),
        presence_penalty=option("presence_penalty", 0),
        frequency_penalty=option("frequency_penalty", 0),
        min_tokens=int(option("min_tokens", option("min_length", 1))),
        seed=scalar(tensors, "seed", row, scalar(tensors, "random_seed", row)),
        streaming=flag("streaming"),
        wants_log_probs=flag("return_log_probs"),
        wants_context_logits=flag("return_context_logits"),
        wants_generation_logits=flag("return_generation_logits"),
    )


def _inputs(tensors: Tensors, row: int, contract: Contract) -> tuple[list[int], Array | None]:
    """The decoder's prompt and the encoder's input."""
    if contract.n_mels:
        source = _features(tensors, row, contract.n_mels)
    else:
        source = _token_ids(tensors, "input_ids", row, contract)
        # A lone row keeps its padding, as it does in the backend.
        if batch_size(tensors) > 1:
            source = source[: positive(tensors, "input_lengths", row)]
    if contract.longest_encoder_input is None:
        return source.tolist(), None
    if len(source) > contract.longest_encoder_input:
        raise RequestError(
            f"Encoder length ({len(source)}) exceeds maximum encoder input length "
            f"({contract.longest_encoder_input})."
        )
    if "decoder_input_ids" in tensors and tensors["decoder_input_ids"].size:
        return _token_ids(tensors, "decoder_input_ids", row, contract).tolist(), source
    if "pad_id" not in tensors:
        raise RequestError("an encoder-decoder model needs decoder_input_ids or pad_id")
    return [scalar(tensors, "pad_id", row)], source


def _token_ids(tensors: Tensors, name: str, row: int, contract: Contract) -> Array:
    if name not in tensors or not tensors[name].size:
        raise RequestError(f"{name} tensor is required and must not be empty")
    ids: Array = tensors[name][row]
    if ids.min() < 0 or ids.max() >= contract.vocab_size:
        raise RequestError(f"Token ID out of range in {name}")
    return ids


def _features(tensors: Tensors, row: int, n_mels: int) -> Array:
    if "encoder_input_features" not in tensors:
        raise RequestError("encoder_input_features tensor is required")
    features: Array = tensors["encoder_input_features"][row]
    frames, mels = features.shape
    if mels != n_mels or frames % 2:
        raise RequestError(
            f"encoder_input_features must be [even, {n_mels}], not [{frames}, {mels}]"
        )
    if scalar(tensors, "encoder_output_lengths", row) != frames // 2:
        raise RequestError(f"encoder_output_lengths must be half the frame count, {frames // 2}")
    return features


def _check_responses(job: Job, contract: Contract) -> None:
    if job.streaming and not contract.decoupled:
        raise RequestError("Streaming is only supported if model is deployed using decoupled mode.")
    if job.responders > 1 and not contract.decoupled:
        raise RequestError("num_return_sequences > 1 needs decoupled mode")
    widest = contract.max_beam_width
    if job.beam_width > widest:
        raise RequestError(
            f"Requested beam width {job.beam_width} is larger than configured max beam width "
            f"{widest}"
        )
    if contract.fixed_beam_width and job.beam_width != widest:
        raise RequestError(
            f"Request with beam width {job.beam_width} differs from the max beam width {widest}"
        )
