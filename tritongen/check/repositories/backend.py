"""Rules for what a `tensorrtllm` model points at and declares, and for models that share GPUs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tritongen.check.findings import Problem, quoted, rule
from tritongen.check.repositories.configs import Config, dtype_name
from tritongen.check.repositories.served import (
    DECODER,
    ENCODER,
    Served,
    configured_path,
    local_folder,
)
from tritongen.trtllm.engine import read_build
from tritongen.trtllm.folders import Kind, kind_of
from tritongen.trtllm.parameters import DEFAULT_KV_FRACTION, PLACEHOLDER
from tritongen.trtllm.tensors import INPUTS, OUTPUTS, RENAMED, TYPED_LOGITS_SINCE, inputs_of

_LOGITS = ("context_logits", "generation_logits")
_FOLLOW_THE_ENGINE = (*_LOGITS, "encoder_input_features", "prompt_embedding_table", "lora_weights")
_REQUIRED = {"input": ("request_output_len",), "output": ("output_ids", "sequence_length")}


@rule("engine-path", "error", "backend source; tensorrtllm_backend #207, #337")
def engine_path(served: Served) -> Iterator[Problem]:
    """An engine path leads to something else on this machine, or an encoder-decoder model has no
    `encoder_model_path`. A path that exists only on the server is not reported."""
    config = served.config
    for key in (DECODER, ENCODER):
        folder = local_folder(config, key)
        mine = served.location and folder in (served.location.decoder, served.location.encoder)
        if folder and mine and (kind := kind_of(folder)) not in (Kind.ENGINE, Kind.LEGACY_ENGINE):
            half = "decoder" if key == DECODER else "encoder"
            yield config.problem(
                key,
                f"{key} is {quoted(config.parameters[key])}, which is {kind.value}.",
                f"add /{half} to it."
                if kind is Kind.ENCODER_DECODER
                else "set it to the --output_dir of trtllm-build, which holds config.json.",
            )
    if not _has_encoder(served):
        return
    if (value := configured_path(config, ENCODER)) is None:
        message = f"The engine has an encoder, but {ENCODER} is not set, so it would not be loaded."
        yield config.problem(ENCODER, message, "set it to the encoder's folder.")
    elif served.location and not served.location.encoder and local_folder(config, DECODER):
        yield config.problem(
            ENCODER,
            f"{ENCODER} is {quoted(value)}, which is not on this machine although the decoder is. "
            "The backend takes a mistyped path for a decoder-only model.",
            "check its spelling.",
            certain=False,
        )


def _has_encoder(served: Served) -> bool:
    if served.engine:
        return served.engine.encoder is not None
    if served.location is None or kind_of(served.location.decoder) is not Kind.ENGINE:
        return False
    return read_build(served.location.decoder).architecture == "DecoderModel"


@rule("backend-tensor", "error", "backend source", "0.12 on")
def backend_tensor(served: Served) -> Iterator[Problem]:
    """A tensor that the backend needs is not declared, or has a type whose bytes it would
    misread. A warning for a name that the release has renamed, or logits of the wrong type."""
    config, engine = served.config, served.engine
    if not config.whole:
        return
    for side, known in (("input", INPUTS), ("output", OUTPUTS)):
        declared = {tensor.name: dtype_name(tensor) for tensor in getattr(config.message, side)}
        for name in (name for name in _REQUIRED[side] if name not in declared):
            message = f"The {side} {name} is not declared. From 0.12 on, every request needs it."
            yield config.problem(side, message, "declare it.", certain=served.release is not None)
        for name in sorted(declared.keys() & known.keys() - {*_FOLLOW_THE_ENGINE}):
            wanted = f"TYPE_{known[name].dtype}"
            # Ids and lengths have the same bytes whether they are signed or not.
            if declared[name].replace("UINT", "INT") != wanted.replace("UINT", "INT"):
                message = f"{name} is {declared[name]}. The backend takes its bytes for {wanted}."
                yield config.problem(name, message, f"declare it {wanted}, in every model.")
    if served.release:
        names, read = {tensor.name for tensor in config.message.input}, inputs_of(served.release)
        for one, other in (*RENAMED.items(), *((new, old) for old, new in RENAMED.items())):
            if one in names and one not in read and other not in names:
                message = f"{served.release} reads {other}, so the input {one} has no effect."
                yield config.problem(one, message, f"rename it to {other}.", certain=False)
    if engine and served.series[0] >= TYPED_LOGITS_SINCE:
        wanted = "TYPE_FP16" if engine.decoder.logits_dtype == "float16" else "TYPE_FP32"
        for tensor in (tensor for tensor in config.message.output if tensor.name in _LOGITS):
            if getattr(engine.decoder, f"gather_{tensor.name}") and dtype_name(tensor) != wanted:
                message = (
                    f"{tensor.name} is {dtype_name(tensor)}, and the engine's logits are "
                    f"{engine.decoder.logits_dtype}. A request for them fails."
                )
                yield config.problem(tensor.name, message, f"declare it {wanted}.", certain=False)


@dataclass(frozen=True)
class Server:
    path: Path
    configs: Mapping[str, Config]
    served: Sequence[Served]


@rule("kv-cache-overcommitted", "warning", "backend source")
def kv_cache_overcommitted(server: Server) -> Iterator[Problem]:
    """Engines that share a GPU ask for KV cache fractions that add up to 1 or more."""
    key = "kv_cache_free_gpu_mem_fraction"
    claims = defaultdict(list)
    for served in server.served:
        if "max_tokens_in_paged_kv_cache" not in served.values:
            for gpu in _gpus(served):
                claims[gpu].append((served, float(served.values.get(key, DEFAULT_KV_FRACTION))))
    for gpu, shares in sorted(claims.items()):
        if len(shares) > 1 and (total := round(sum(share for _, share in shares), 6)) >= 1:
            listed = ", ".join(f"{served.config.name} {share:g}" for served, share in shares[:6])
            yield shares[-1][0].config.problem(
                key,
                f"{len(shares)} engine instances on GPU {gpu} ask for {total:g} of its free memory "
                f"({listed}). Whichever loads last gets little, or runs out.",
                f"set {key} to {DEFAULT_KV_FRACTION / len(shares):.2g} in each, or keep them apart "
                "with gpu_device_ids.",
            )
            return


def _gpus(served: Served) -> Iterator[str]:
    """One for each rank of each instance. Instances take the groups of ids in turn."""
    groups = str(served.values.get("gpu_device_ids", "0")).split(";")
    for instance in range(min(served.config.instances, 1024)):
        yield from {gpu.strip() for gpu in groups[instance % len(groups)].split(",")}


@rule("bls-mismatch", "warning", "source of NVIDIA's BLS model")
def bls_mismatch(server: Server) -> Iterator[Problem]:
    """A BLS model names an engine model that is not there, or only one of the two is decoupled."""
    key = "tensorrt_llm_model_name"
    for config in (each for each in server.configs.values() if key in each.parameters):
        name = config.parameters[key]
        name = "tensorrt_llm" if not name or PLACEHOLDER.search(name) else name
        target = server.configs.get(name)
        if target is None:
            message = f"{key} leads to {quoted(name)}, which is not here, so requests fail."
            yield config.problem(key, message, "set it to the engine model's name.")
        elif config.whole and target.whole and config.decoupled != target.decoupled:
            one, other = (config, target) if config.decoupled else (target, config)
            yield config.problem(
                "decoupled",
                f"{one.name} is decoupled and {other.name} is not. Streaming needs both.",
                "give both the same model_transaction_policy.",
            )


SERVED_RULES = (backend_tensor,)
SERVER_RULES = (kv_cache_overcommitted, bls_mismatch)
RULES = (engine_path, *SERVED_RULES, *SERVER_RULES)
