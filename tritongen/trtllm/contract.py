"""The backend's request-time rules for one engine, in the form that the runtime enforces."""

from collections.abc import Mapping

from tritongen.runtime.engine.contract import Contract
from tritongen.trtllm import features
from tritongen.trtllm.engine import Engine
from tritongen.trtllm.parameters import Value
from tritongen.trtllm.releases import Release
from tritongen.trtllm.tensors import TYPED_LOGITS_SINCE, inputs_of

GUIDE_INPUTS = ("guided_decoding_guide_type", "guided_decoding_guide")
_NUMPY_DTYPES = {"FP16": "float16", "FP32": "float32", "STRING": "object"}


def logits_dtype(engine: Engine, release: Release) -> str:
    return engine.decoder.logits_dtype if release.series >= TYPED_LOGITS_SINCE else "float32"


def contract_of(
    engine: Engine, release: Release, parameters: Mapping[str, Value], decoupled: bool
) -> Contract:
    build, encoder = engine.decoder, engine.encoder
    inputs = {
        name: _NUMPY_DTYPES.get(tensor.dtype, tensor.dtype.lower())
        for name, tensor in inputs_of(release).items()
    }
    if encoder and encoder.dtype == "float32":
        inputs["encoder_input_features"] = "float32"
    refused = {
        f"return_{kind}_logits": f"the engine was built without --gather_{kind}_logits"
        for kind, gathers in (
            ("context", build.gather_context_logits),
            ("generation", build.gather_generation_logits),
        )
        if not gathers
    }
    for key in ("xgrammar_tokenizer_info_path", "guided_decoding_backend"):
        if key not in parameters:
            refused |= dict.fromkeys(GUIDE_INPUTS, f"{key} is not set")
    longest_prompt = build.longest_prompt(bool(parameters.get("enable_chunked_context")))
    if encoder:
        # The decoder's profile has this many tokens for each request of a full batch.
        longest_prompt = min(longest_prompt, build.max_input_len)
    return Contract(
        inputs=inputs,
        decoupled=decoupled,
        echoes=not parameters.get("exclude_input_in_output"),
        vocab_size=build.vocab_size,
        longest_prompt=longest_prompt,
        max_seq_len=build.max_seq_len,
        max_batch_size=engine.max_batch_size,
        max_beam_width=int(parameters.get("max_beam_width", 1)),
        longest_encoder_input=engine.longest_encoder_input,
        n_mels=encoder.n_mels if encoder else None,
        logits_dtype=logits_dtype(engine, release),
        sends_fillers=release.series in features.FILLER_OUTPUTS,
        filler_spans_prompt=release.series in features.FILLER_SPANS_PROMPT,
        always_sends_sequence_index=release.series in features.SEQUENCE_INDEX_ALWAYS_SENT,
        refused=refused,
    )
