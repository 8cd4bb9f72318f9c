"""Text in, text out: Llama and other decoders, T5 and BART."""

from collections.abc import Collection, Iterator
from dataclasses import asdict

from tritongen.errors import InputError
from tritongen.render import guided
from tritongen.render.chat import Chat, find_chat, special_tokens
from tritongen.render.families.family import EnginePlan, EntryPlan, Family
from tritongen.render.families.text_refusals import refusals, refusals_by_steps
from tritongen.render.families.text_wiring import Choices, text_wiring
from tritongen.render.tool_format import find_dialect
from tritongen.render.wiring import TOKENS, Wiring
from tritongen.runtime.chat.formats import FORMATS, THOUGHTS
from tritongen.runtime.chat.messages import Dialect
from tritongen.runtime.chat.template import TEMPLATE_FILE, TOOL_TEMPLATE_FILE, ChatTemplate
from tritongen.runtime.guides.guide import GUIDE
from tritongen.runtime.text.limits import MAX_SEQUENCES
from tritongen.runtime.text.settings import TextSettings
from tritongen.trtllm import features
from tritongen.trtllm.parameters import Parameter
from tritongen.trtllm.releases import OLDEST
from tritongen.trtllm.tensors import (
    FIRST_TO_OMIT_OUTPUTS,
    PERF_METRICS,
    RENAMED,
    STREAM_MARKS,
    outputs_of,
)

_FURTHER_OUTPUT = "(output_ids|sequence_length|context_logits|generation_logits)"
_SETTINGS = (
    Parameter(
        "wrap_text_input",
        "bool",
        meaning="Treats `text_input` as one user message of a chat. Off by default.",
    ),
    Parameter(
        "add_special_tokens",
        "bool",
        meaning="Gives `text_input` the tokenizer's BOS and EOS, if it has them. On by default.",
    ),
    Parameter(
        "skip_special_tokens",
        "bool",
        meaning="Leaves special tokens out of a reply's text. On by default.",
    ),
    Parameter(
        "sample_on_temperature",
        "bool",
        meaning="On by default. Off, a request samples only if it has `top_k` or `top_p`, as on "
        "NVIDIA's ensemble.",
    ),
    Parameter(
        "tool_format",
        "text",
        choices=tuple((name, OLDEST) for name in (*FORMATS, "none")),
        meaning="How the model writes tool calls. By default it is found from the chat template.",
    ),
    Parameter(
        "ensemble_through_bls",
        "bool",
        meaning="Makes the BLS model the ensemble's only step, so that both take the same "
        "requests. By default this is done only where three steps would answer wrongly.",
    ),
    Parameter(
        "ensemble_outputs",
        "text",
        form=(f"{_FURTHER_OUTPUT}(,{_FURTHER_OUTPUT})*", "output_ids,sequence_length"),
        meaning="Further outputs for the ensemble, of `output_ids`, `sequence_length`, "
        "`context_logits` and `generation_logits`. Each one slows every streamed token.",
    ),
)
_NUMPY_DTYPES = {"STRING": "object", "INT32": "int32", "FP32": "float32"}


def _plan(plan: EnginePlan) -> EntryPlan:
    deployment, sources = plan.deployment, plan.sources
    chat = find_chat(sources.model, sources.options.chat_template)
    dialect = _dialect(plan, chat)
    end_ids = _end_ids(plan, dialect)
    choices = Choices(
        on_pytorch=deployment.runtime == "pytorch",
        streaming=deployment.streaming,
        through_bls=bool(_why_through_bls(plan)),
        refused=(refused := refusals(plan, end_ids)),
        further_outputs=_further_outputs(plan),
        has_adapters=bool(plan.contract.adapters),
    )
    wiring = text_wiring(deployment.engine, deployment.release, choices)
    settings = _settings(plan, wiring, dialect, end_ids, refused, choices.further_outputs)
    texts = {TEMPLATE_FILE: chat.template, TOOL_TEMPLATE_FILE: chat.tool_template}
    templates = {name: text.encode() for name, text in texts.items() if text}
    files = {"preprocessing": templates, "bls": templates}
    if _reads_our_tokenizer_info(plan):
        info = guided.tokenizer_info(sources.tokenizer, end_ids, settings.vocab_size)
        files["engine"] = {guided.FILE_NAME: info}
    summary = [*_summary(plan, settings, chat, dialect)]
    described = _described(settings, chat, dialect)
    return EntryPlan(wiring, settings, settings.longest_prompt, summary, files, described)


def _reads_our_tokenizer_info(plan: EnginePlan) -> bool:
    """By its relative path, or by the absolute one at which the user's server sees it."""
    path = str(plan.parameters.get(guided.INFO_PATH, ""))
    return f"/{path}".endswith(f"/{guided.info_path(plan.deployment.models['engine'])}")


def _dialect(plan: EnginePlan, chat: Chat) -> Dialect:
    chosen = plan.settings.get("tool_format")
    if not chat.template:
        for name in ("wrap_text_input", "tool_format"):
            if plan.settings.get(name) not in (None, False, "none"):
                raise InputError(
                    f"--set {name} needs a chat template, and {chat.origin}",
                    "give one with --chat-template FILE.",
                )
        return Dialect()
    template = ChatTemplate(chat.tool_template or chat.template, special_tokens(plan.sources.model))
    if chosen not in (None, "none") and not template.reads("tools"):
        raise InputError(
            f"--set tool_format: the template of {chat.origin} never shows tools to the model",
            "give one that does with --chat-template FILE.",
        )
    return find_dialect(template, plan.sources.tokenizer.ids, str(chosen) if chosen else None)


def _end_ids(plan: EnginePlan, dialect: Dialect) -> list[int]:
    tokenizer = plan.sources.tokenizer
    # Chat fine-tunes often name their end-of-turn token in the tokenizer alone. It goes first
    # because `min_tokens` holds back only the first.
    own = [tokenizer.eos_id] if tokenizer.eos_id is not None else []
    own = [token for token in own if token < plan.contract.vocab_size]
    of_calls = [tokenizer.ids[name] for name in dialect.form.end_tokens if name in tokenizer.ids]
    # The end of a thought is not the end of the reply, though some configs list it.
    markers = THOUGHTS.get(dialect.reasoning_format, ())
    within = {tokenizer.ids.get(marker) for marker in markers}
    ids = dict.fromkeys(own + plan.sources.token_ids("eos_token_id") + of_calls)
    return [token for token in ids if token not in within]


def _why_through_bls(plan: EnginePlan) -> str:
    """Why three steps cannot give the BLS model's answers. Empty where they can."""
    contract, streams = plan.contract, plan.deployment.streaming
    has_marks = {*STREAM_MARKS} <= outputs_of(plan.deployment.release).keys()
    reasons = {
        "as --set asks": plan.settings.get("ensemble_through_bls"),
        "which gives the postprocess hook whole replies": plan.description.holds_streams,
        "which keeps requests of different beam widths apart": (
            contract.max_beam_width > 1 and not contract.fixed_beam_width
        ),
        "as postprocessing cannot tell this release's streams apart": streams and not has_marks,
        "as several instances of postprocessing would split a stream's characters": (
            streams and plan.triton.postprocessing_instance_count > 1
        ),
    }
    reason = next((reason for reason, holds in reasons.items() if holds), "")
    if reason and plan.settings.get("ensemble_through_bls") is False:
        raise InputError(
            f"--set ensemble_through_bls=false: this ensemble needs the BLS model, {reason}",
            "leave the setting out.",
        )
    return reason


def _further_outputs(plan: EnginePlan) -> list[str]:
    names = list(filter(None, str(plan.settings.get("ensemble_outputs", "")).split(",")))
    if plan.description.holds_streams and {*names} & {*TOKENS}:
        raise InputError(
            "--set ensemble_outputs would send tokens that the postprocess hook has not seen",
            "leave out output_ids and sequence_length, or the hook.",
        )
    return names + [tensor.name for tensor in PERF_METRICS if plan.triton.ensemble_perf_metrics]


def _settings(
    plan: EnginePlan,
    wiring: Wiring,
    dialect: Dialect,
    end_ids: list[int],
    refused: dict[str, str],
    further_outputs: Collection[str],
) -> TextSettings:
    sources, contract, tokenizer = plan.sources, plan.contract, plan.sources.tokenizer
    declared = [tensor.name for tensor in wiring.interfaces["engine"].inputs]
    # A paused request starts again with its output as part of its prompt, which must fit.
    restarts = plan.parameters.get("batch_scheduler_policy") == "max_utilization"
    longest_stream = contract.max_seq_len
    if restarts and not sources.engine.encoder:
        longest_stream = min(longest_stream, contract.longest_prompt + 1)
    frames = plan.settings.get("add_special_tokens", True)
    needs_fillers = wiring.through_bls and plan.deployment.release.series < FIRST_TO_OMIT_OUTPUTS
    return TextSettings(
        vocab_size=contract.vocab_size,
        longest_prompt=contract.longest_encoder_input or contract.longest_prompt,
        max_seq_len=contract.max_seq_len,
        longest_stream=longest_stream,
        prefix_ids=tokenizer.prefix_ids if frames else [],
        suffix_ids=tokenizer.suffix_ids if frames else [],
        end_ids=end_ids,
        decoder_start_ids=contract.decoder_prompt or _start_ids(plan),
        longest_decoder_prompt=contract.longest_prompt,
        engine_spellings=[name for pair in RENAMED.items() for name in pair if name in declared],
        sequences_at_once=plan.description.sequences_at_once,
        max_beam_width=contract.max_beam_width,
        decoupled=contract.decoupled,
        has_prompt_table_ids="prompt_table_extra_ids" in declared,
        special_tokens=special_tokens(sources.model),
        wraps_text_input=bool(plan.settings.get("wrap_text_input")),
        skips_special_tokens=bool(plan.settings.get("skip_special_tokens", True)),
        samples_on_temperature=bool(plan.settings.get("sample_on_temperature", True)),
        greedy_only=contract.greedy_only,
        adapters=list(contract.adapters),
        dialect=asdict(dialect),
        refused=refused,
        refused_by_steps=refusals_by_steps(further_outputs),
        always_returns_ids=wiring.through_bls and bool({*further_outputs} & {*TOKENS}),
        fillers={
            tensor.name: (
                _NUMPY_DTYPES[tensor.dtype],
                len(tensor.dims) + (tensor.dtype != "STRING"),
            )
            for tensor in wiring.interfaces["ensemble"].outputs
            if needs_fillers
        },
    )


def _start_ids(plan: EnginePlan) -> list[int]:
    """An encoder-decoder's first decoder tokens. BART forces a second one."""
    sources = plan.sources
    if not sources.engine.encoder:
        return []
    if not (start_ids := sources.token_ids("decoder_start_token_id")):
        raise InputError(f"{sources.model.source} has no decoder_start_token_id in its config")
    start_ids += sources.token_ids("forced_bos_token_id")
    if len(start_ids) > plan.contract.longest_prompt:
        raise InputError(
            f"this model's decoder starts with {len(start_ids)} tokens, and its engine takes "
            f"{plan.contract.longest_prompt}",
            f"build the decoder again with --max_input_len {len(start_ids)} or more.",
        )
    return start_ids


def _described(settings: TextSettings, chat: Chat, dialect: Dialect) -> dict[str, str]:
    """This family's fields of the description."""
    values = {
        "max_prompt_len": settings.longest_prompt,
        "max_sequences": MAX_SEQUENCES if settings.decoupled else 1,
        "chat": bool(chat.template),
        "wrap_text_input": settings.wraps_text_input,
        "guided_decoding": GUIDE not in settings.refused,
        "tool_format": dialect.tool_format,
        "reasoning": dialect.reasoning_format != "none",
    }
    if settings.decoder_start_ids:
        values["max_decoder_prompt_len"] = settings.longest_decoder_prompt
    return {key: str(value).lower() for key, value in values.items()}


def _summary(
    plan: EnginePlan, settings: TextSettings, chat: Chat, dialect: Dialect
) -> Iterator[tuple[str, str]]:
    deployment, models = plan.deployment, plan.deployment.models
    names = {token: name for name, token in plan.sources.tokenizer.ids.items()}
    ends = ", ".join(f"{names.get(token, '')} ({token})" for token in settings.end_ids)
    yield "end tokens", ends or "none found: every reply will run to max_tokens"
    if chat.template:
        wraps = ", and text_input is one user message" if settings.wraps_text_input else ""
        yield "chat", f"messages use the template of {chat.origin}{wraps}"
        unknown = "" if "tool_format" in plan.settings else ": the template writes no known format"
        is_off = dialect.tool_format == "none"
        yield "tool calls", f"refused{unknown}" if is_off else dialect.tool_format
    else:
        yield "chat", f"messages are refused: {chat.origin}"
    if markers := THOUGHTS.get(dialect.reasoning_format):
        yield "reasoning", f"split from the answer, between {' and '.join(markers)}"
    yield (
        "guided decoding",
        f"off: {settings.refused[GUIDE]}" if GUIDE in settings.refused else "on",
    )
    if plan.parameters.get(guided.INFO_PATH) == guided.info_path(models["engine"]):
        yield "", "A launcher of your own must start Triton in this folder, as serve and stack do"
    if reason := _why_through_bls(plan):
        yield models["ensemble"], f"goes through {models['bls']}, {reason}"
    if deployment.streaming and deployment.release.series not in features.FREES_ABANDONED_STREAMS:
        leak = f"this release's Triton leaks the streams abandoned on {models['ensemble']}"
        yield "streams", f"use {models['bls']}: {leak}"


TEXT = Family(
    "text",
    ("decoder", "encoder-decoder"),
    "tensorrt_llm_bls",
    True,
    _plan,
    # Earlier versions of Jinja let a model's template out of the sandbox.
    requirements=("jinja2>=3.1.6", "jsonschema>=4.18"),
    settings=_SETTINGS,
)
