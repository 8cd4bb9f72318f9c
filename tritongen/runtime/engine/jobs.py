"""A request's tensors, read and refused as the `tensorrtllm` backend reads and refuses them."""

import numpy as np

from .. import wordlists
from ..inputs import Array, RequestError, Tensors, batch_size, positive, scalar, string
from ..sampling_limits import GUIDE_TYPES, check_sampling
from .contract import ADAPTER, WAVEFORM, Contract, asks_for
from .producer import Guide, Job

_SAMPLES_PER_FRAME = 160


class AdmissionError(RequestError):
    """The backend enqueues this request, and the executor refuses it when its turn comes."""


def known_inputs(tensors: Tensors, contract: Contract) -> Tensors:
    """The backend ignores names that it does not know, and never checks a dtype."""
    known = {}
    for name, array in tensors.items():
        if name == ADAPTER or name in contract.refused:
            known[name] = array.copy()
        elif name in contract.inputs:
            dtype = np.dtype(contract.inputs[name])
            if array.dtype.itemsize != dtype.itemsize:
                raise RequestError(f"{name} is declared {array.dtype} but is read as {dtype}")
            # A copy, because Triton reuses the memory once `execute` returns.
            known[name] = array.copy() if array.dtype == dtype else array.view(dtype).copy()
    return known


def read_jobs(tensors: Tensors, contract: Contract) -> list[Job]:
    for name, reason in contract.refused.items():
        # A seed matters only to a request that samples, which `_check_sampler` knows.
        if name in tensors and name != "seed" and asks_for(name, tensors[name]):
            raise AdmissionError(f"{name} cannot be honoured: {reason}")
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
        _check_sampler(job, contract)
        check_sequences(job, contract.max_batch_size)
    return jobs


def check_sequences(job: Job, max_batch_size: int) -> None:
    if job.responders > max_batch_size:
        raise AdmissionError(
            f"num_return_sequences ({job.responders}) exceeds the batch size ({max_batch_size}): "
            "TensorRT-LLM would neither run nor refuse this request, and it would block the queue "
            "for good"
        )


def _check_sampler(job: Job, contract: Contract) -> None:
    if job.greedy:
        return
    if contract.greedy_only:
        raise AdmissionError(f"sampling cannot be honoured: {contract.greedy_only}")
    if job.seed is not None and "seed" in contract.refused:
        raise AdmissionError(f"seed cannot be honoured: {contract.refused['seed']}")


def _job(tensors: Tensors, row: int, contract: Contract) -> Job:
    def option(name: str, default: float) -> float:
        return float(scalar(tensors, name, row, default))

    def flag(name: str) -> bool:
        return bool(scalar(tensors, name, row))

    def words(name: str) -> list[wordlists.Word]:
        return wordlists.unpack(tensors[name][row]) if name in tensors else []

    prompt, encoder_input = _inputs(tensors, row, contract)
    if len(prompt) > contract.longest_prompt:
        raise AdmissionError(
            f"Prompt length ({len(prompt)}) exceeds maximum input length "
            f"({contract.longest_prompt})."
        )
    if contract.decoder_prompt:
        _check_decoder_prompt(prompt, contract)
    end_id = scalar(tensors, "end_id", row, -1)
    if not -1 <= end_id < contract.vocab_size:
        raise AdmissionError(f"end_id ({end_id}) is outside the vocabulary")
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
        guide=_guide(tensors, row),
        adapter=_adapter(tensors, row, contract),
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
        # The first row decides for all.
        streaming=bool(scalar(tensors, "streaming", 0)),
        wants_log_probs=flag("return_log_probs"),
        wants_context_logits=flag("return_context_logits"),
        wants_generation_logits=flag("return_generation_logits"),
    )


def _inputs(tensors: Tensors, row: int, contract: Contract) -> tuple[list[int], Array | None]:
    """The decoder's prompt and the encoder's input."""
    longest = contract.longest_encoder_input
    if longest and WAVEFORM in contract.inputs:
        source, longest = _waveform(tensors, row), longest * _SAMPLES_PER_FRAME
    elif contract.n_mels:
        source = _features(tensors, row, contract.n_mels)
    else:
        source = _token_ids(tensors, "input_ids", row, contract)
    # A lone row keeps its padding, as it does in the backend.
    if source.ndim == 1 and batch_size(tensors) > 1:
        source = source[: positive(tensors, "input_lengths", row)]
    if longest is None:
        return source.tolist(), None
    if len(source) > longest:
        raise AdmissionError(
            f"Encoder length ({len(source)}) exceeds maximum encoder input length ({longest})."
        )
    if "decoder_input_ids" in tensors and tensors["decoder_input_ids"].size:
        return _token_ids(tensors, "decoder_input_ids", row, contract).tolist(), source
    if contract.decoder_prompt:
        return contract.decoder_prompt, source
    if "pad_id" not in tensors:
        raise RequestError("an encoder-decoder model needs decoder_input_ids or pad_id")
    return [scalar(tensors, "pad_id", row)], source


def _check_decoder_prompt(prompt: list[int], contract: Contract) -> None:
    start = contract.decoder_prompt
    controls = range(start[0], start[0] + len(contract.control_tokens))
    if prompt[: len(start)] != start or any(t not in controls for t in prompt[len(start) :]):
        raise AdmissionError(
            f"on the PyTorch runtime the decoder's prompt must be the tokens {start}"
            + (", followed by control tokens only" if controls else "")
        )


def _guide(tensors: Tensors, row: int) -> Guide | None:
    kind = string(tensors, "guided_decoding_guide_type", row)
    text = string(tensors, "guided_decoding_guide", row)
    if not (kind or text):
        return None
    if kind not in GUIDE_TYPES:
        raise RequestError(
            f"guided_decoding_guide_type must be one of {', '.join(GUIDE_TYPES)}, not {kind!r:.40}"
        )
    if not text and kind != "json":
        raise RequestError(f"a guide of type {kind} needs guided_decoding_guide")
    if scalar(tensors, "beam_width", row, 1) > 1:
        raise RequestError("Guided decoding does not support with beam search.")
    return Guide(kind, text)


def _adapter(tensors: Tensors, row: int, contract: Contract) -> str:
    name = string(tensors, ADAPTER, row)
    if name and name not in contract.adapters:
        known = ", ".join(contract.adapters) or "none"
        raise AdmissionError(f"there is no adapter {name!r:.80}: this model has {known}")
    return name


def _waveform(tensors: Tensors, row: int) -> Array:
    if WAVEFORM not in tensors:
        raise RequestError(f"{WAVEFORM} tensor is required")
    samples: Array = tensors[WAVEFORM][row]
    return samples


def _token_ids(tensors: Tensors, name: str, row: int, contract: Contract) -> Array:
    if name not in tensors or not tensors[name].size:
        raise RequestError(f"{name} tensor is required and must not be empty")
    ids: Array = tensors[name][row]
    if ids.min() < 0 or ids.max() >= contract.vocab_size:
        raise AdmissionError(f"Token ID out of range in {name}")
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
        raise AdmissionError(
            "num_return_sequences > 1 needs decoupled mode: without it the real backend sends "
            "every response, which gives status 500 on HTTP and a gRPC stream that never ends"
        )
    widest = contract.max_beam_width
    if job.beam_width > widest:
        raise AdmissionError(
            f"Requested beam width {job.beam_width} is larger than configured max beam width "
            f"{widest}"
        )
    if contract.fixed_beam_width and job.beam_width != widest:
        raise RequestError(
            f"Request with beam width {job.beam_width} differs from the max beam width {widest}"
        )
