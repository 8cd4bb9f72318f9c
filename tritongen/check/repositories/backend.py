"""Rules for what a `tensorrtllm` model points at and declares."""

import os
from collections.abc import Iterator

from tritongen.check.findings import Problem, quoted, rule
from tritongen.check.repositories import routes, server
from tritongen.check.repositories.configs import dtype_name
from tritongen.check.repositories.served import (
    DECODER,
    ENCODER,
    Served,
    configured_path,
    local_folder,
)
from tritongen.trtllm import features
from tritongen.trtllm.engine import Engine, read_build
from tritongen.trtllm.folders import Kind, kind_of
from tritongen.trtllm.tensors import INPUTS, OUTPUTS, RENAMED, TYPED_LOGITS_SINCE, inputs_of

_LOGITS = ("context_logits", "generation_logits")
_FOLLOW_THE_ENGINE = (*_LOGITS, "encoder_input_features", "prompt_embedding_table", "lora_weights")
_DECODER_PROMPT = "decoder prompt length"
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
    misread. A warning for a name that the release has renamed, or for logits or LoRA weights in
    another type than the engine's."""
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
    if engine and engine.decoder.lora:
        wanted = f"TYPE_{inputs_of(engine.release, engine.decoder.dtype)['lora_weights'].dtype}"
        for tensor in (tensor for tensor in config.message.input if tensor.name == "lora_weights"):
            if dtype_name(tensor) != wanted:
                message = (
                    f"lora_weights is {dtype_name(tensor)}, and the engine is "
                    f"{engine.decoder.dtype}. By the executor's source, it refuses every adapter."
                )
                yield config.problem(tensor.name, message, f"declare it {wanted}.", certain=False)
    if engine and served.series[0] >= TYPED_LOGITS_SINCE:
        wanted = "TYPE_FP16" if engine.decoder.logits_dtype == "float16" else "TYPE_FP32"
        for tensor in (tensor for tensor in config.message.output if tensor.name in _LOGITS):
            if getattr(engine.decoder, f"gather_{tensor.name}") and dtype_name(tensor) != wanted:
                message = (
                    f"{tensor.name} is {dtype_name(tensor)}, and the engine's logits are "
                    f"{engine.decoder.logits_dtype}. A request for them fails."
                )
                yield config.problem(tensor.name, message, f"declare it {wanted}.", certain=False)


@rule("guided-decoding-file", "warning", "backend source", "0.19 on")
def guided_decoding_file(served: Served) -> Iterator[Problem]:
    """`xgrammar_tokenizer_info_path` is relative, and the repository has no such file."""
    key = "xgrammar_tokenizer_info_path"
    path = str(served.values.get(key, "/"))
    if not path.startswith("/") and not os.access(served.config.folder.parent / path, os.F_OK):
        yield served.config.problem(
            key,
            f"{key} is {quoted(path)}. The backend opens it from Triton's working folder, and "
            "does not load without it. The repository has no such file.",
            "restore the file, or give an absolute path.",
        )


@rule("batch-size-above-engine", "warning", "backend source")
def batch_size_above_engine(served: Served) -> Iterator[Problem]:
    """The config's `max_batch_size` is more than the engine runs at once."""
    asked, engine = served.config.message.max_batch_size, served.engine
    if engine and asked > engine.max_batch_size:
        yield served.config.problem(
            "max_batch_size",
            f"max_batch_size is {asked}, and the engine was built for {engine.max_batch_size}. "
            "No more than that run at once; the others wait.",
            f"lower it to {engine.max_batch_size}, or build with --max_batch_size {asked}.",
        )


@rule("rendered-for-larger-engine", "error", "the decoder's profile; the executor's source")
def rendered_for_larger_engine(served: Served) -> Iterator[Problem]:
    """The entry models admit more than the engine takes, since `render` did not read it or it was
    built again. An error for a decoder prompt, whose overflow ends every active request."""
    deployment, engine = served.deployment, served.engine
    if deployment is None or deployment.rehearsal_only:
        return
    fix = "render again with --engine. A folder with only the engine's config.json will do."
    assumed = _limits(deployment.engine)
    if engine and served.location:
        for name, limit in _limits(engine).items():
            if limit < assumed.get(name, 0):
                message = f"The entry models assume a {name} of {assumed[name]}, and the engine "
                message += f"takes {limit}."
                yield served.config.problem(DECODER, message, fix, name == _DECODER_PROMPT)
    elif _DECODER_PROMPT in assumed and not deployment.engine_source:
        message = (
            f"No engine was read, so the entry models assume a {_DECODER_PROMPT} of "
            f"{assumed[_DECODER_PROMPT]}. NVIDIA's recipes build for far less."
        )
        yield served.config.problem(DECODER, message, fix, certain=False)


def _limits(engine: Engine) -> dict[str, int]:
    limits = {"batch size": engine.max_batch_size, "sequence length": engine.decoder.max_seq_len}
    if engine.encoder:
        limits[_DECODER_PROMPT] = engine.decoder.max_input_len
    return limits


@rule("engine-instances", "warning", "tensorrtllm_backend #275, #577; the cause is inferred")
def engine_instances(served: Served) -> Iterator[Problem]:
    """The instance groups start more copies of the engine than its ranks can carry."""
    config, placement = served.config, served.placement
    fix = "use `instance_group { count: 1, kind: KIND_CPU }`. The backend picks its GPUs itself."
    groups = config.message.instance_group
    on_gpus = [group for group in groups if group.kind in (group.KIND_GPU, group.KIND_AUTO)]
    # A group makes its instances on each of its GPUs, and with none listed on every GPU.
    repeats = not groups or any(len(group.gpus) != 1 for group in on_gpus)
    placed = served.deployment or ";" in placement.device_ids or "participant_ids" in served.values
    ranks = f"each of the engine's {placement.world_size} ranks"
    if (placement.world_size > 1 and repeats) or any(len(group.gpus) > 1 for group in on_gpus):
        where = ranks if placement.world_size > 1 else "one process"
        yield config.problem(
            "instance_group",
            f"instance_group is KIND_GPU, by name or by default, so Triton starts an instance for "
            f"each GPU in {where}. Each instance loads the whole engine.",
            fix,
        )
    elif placement.world_size > 1 and placement.instances > 1 and not placed:
        yield config.problem(
            "instance_group",
            f"instance_group has a count of {placement.instances}, so {ranks} loads it that many "
            "times on the same GPU.",
            "use a count of 1, or give each instance its GPUs, as in gpu_device_ids 0,1;2,3.",
        )


@rule("beams-with-streaming", "warning", "tensorrtllm_backend #140; release notes", "before 0.13")
def beams_with_streaming(served: Served) -> Iterator[Problem]:
    """A decoupled model allows beams on a release that cannot stream them."""
    key, beams = "max_beam_width", int(served.values.get("max_beam_width", 1))
    if beams > 1 and served.config.decoupled and served.series[-1] not in features.STREAMED_BEAMS:
        yield served.config.problem(
            key,
            f"{key} is {beams} and the model is decoupled, but TensorRT-LLM {served.release} "
            "refuses a stream of beams: Streaming mode is only supported with beam width of 1.",
            "do not stream requests with beams, or use 0.13 or later.",
        )


ANY_RELEASE_RULES = (
    guided_decoding_file,
    batch_size_above_engine,
    rendered_for_larger_engine,
    engine_instances,
    beams_with_streaming,
)
RULES = (engine_path, backend_tensor, *ANY_RELEASE_RULES, *server.RULES, *routes.RULES)
