"""Text in, text out: Llama and other decoders, T5 and BART."""

from collections.abc import Collection, Iterator

from tritongen.errors import InputError
from tritongen.render import guided
from tritongen.render.chat import Chat, find_chat, special_tokens
from tritongen.render.families.family import EnginePlan, EntryPlan, Family
from tritongen.render.families.text_wiring import text_wiring
from tritongen.runtime.text.chat import TEMPLATE_FILE
from tritongen.runtime.text.guides import GUIDE
from tritongen.runtime.text.settings import TextSettings
from tritongen.trtllm.parameters import Parameter
from tritongen.trtllm.releases import FIRST_TO_FREE_ABANDONED_STREAMS
from tritongen.trtllm.tensors import RENAMED

_WRAP = Parameter("wrap_text_input", "bool")
_MOST_SEQUENCES = 256


def _plan(plan: EnginePlan) -> EntryPlan:
    deployment, sources = plan.deployment, plan.sources
    wiring = text_wiring(
        deployment.engine,
        deployment.release,
        deployment.runtime == "pytorch",
        bool(plan.triton.ensemble_perf_metrics),
    )
    settings = _settings(plan, [tensor.name for tensor in wiring.interfaces["engine"].inputs])
    chat = find_chat(sources.model, sources.options.chat_template)
    if settings.wraps_text_input and not chat.template:
        raise InputError(
            f"--set {_WRAP.name} needs a chat template, and {chat.origin}",
            "give one with --chat-template FILE.",
        )
    template = {TEMPLATE_FILE: chat.template.encode()} if chat.template else {}
    files = {"preprocessing": template, "bls": template}
    if plan.parameters.get(guided.INFO_PATH) == guided.info_path(deployment.models["engine"]):
        info = guided.tokenizer_info(sources.tokenizer, settings.end_ids, settings.vocab_size)
        files["engine"] = {guided.FILE_NAME: info}
    summary = [*_summary(plan, settings, chat)]
    parameters = _parameters(plan, settings, chat)
    return EntryPlan(wiring, settings, settings.longest_prompt, summary, files, parameters)


def _settings(plan: EnginePlan, declared: Collection[str]) -> TextSettings:
    """`declared` are the engine model's inputs."""
    sources, contract, tokenizer = plan.sources, plan.contract, plan.sources.tokenizer
    end_ids = sources.token_ids("eos_token_id")
    # Chat fine-tunes often name their end-of-turn token in the tokenizer alone. It goes first
    # because `min_tokens` holds back only the first.
    if tokenizer.eos_id is not None and tokenizer.eos_id < contract.vocab_size:
        end_ids = [tokenizer.eos_id, *end_ids]
    # A paused request starts again with its output as part of its prompt, which must fit.
    restarts = plan.parameters.get("batch_scheduler_policy") == "max_utilization"
    longest_stream = contract.max_seq_len
    if restarts and not sources.engine.encoder:
        longest_stream = min(longest_stream, contract.longest_prompt + 1)
    max_sequences, source = _max_sequences(plan, declared)
    return TextSettings(
        vocab_size=contract.vocab_size,
        longest_prompt=contract.longest_encoder_input or contract.longest_prompt,
        max_seq_len=contract.max_seq_len,
        longest_stream=longest_stream,
        prefix_ids=tokenizer.prefix_ids,
        suffix_ids=tokenizer.suffix_ids,
        end_ids=list(dict.fromkeys(end_ids)),
        decoder_start_ids=contract.decoder_prompt or _start_ids(plan)[: contract.longest_prompt],
        longest_decoder_prompt=contract.longest_prompt,
        takes_decoder_text=bool(sources.engine.encoder) and not contract.decoder_prompt,
        engine_spellings=[name for pair in RENAMED.items() for name in pair if name in declared],
        max_sequences=max_sequences,
        max_sequences_source=source,
        max_beam_width=contract.max_beam_width,
        decoupled=contract.decoupled,
        guides_not_enforced=_why_no_guides(plan, declared, end_ids),
        has_prompt_table_ids="prompt_table_extra_ids" in declared,
        special_tokens=special_tokens(sources.model),
        wraps_text_input=bool(plan.settings.get(_WRAP.name)),
    )


def _start_ids(plan: EnginePlan) -> list[int]:
    """An encoder-decoder's first decoder tokens. BART forces a second one."""
    sources = plan.sources
    if not sources.engine.encoder:
        return []
    if not (start_ids := sources.token_ids("decoder_start_token_id")):
        raise InputError(f"{sources.model.source} has no decoder_start_token_id in its config")
    return start_ids + sources.token_ids("forced_bos_token_id")


def _max_sequences(plan: EnginePlan, declared: Collection[str]) -> tuple[int, str]:
    if "num_return_sequences" not in declared:
        return 1, "more needs TensorRT-LLM 0.14 or later"
    if plan.contract.max_batch_size > _MOST_SEQUENCES:
        return _MOST_SEQUENCES, "that is tritongen's limit for one request"
    return plan.contract.max_batch_size, "that is the engine's max_batch_size"


def _why_no_guides(plan: EnginePlan, declared: Collection[str], end_ids: list[int]) -> str:
    if plan.sources.engine.encoder:
        return "an encoder-decoder has no guided decoding"
    if GUIDE not in declared:
        return "guided decoding needs TensorRT-LLM 0.19 or later"
    if not end_ids:
        return "the model has no end token"
    return plan.contract.refused.get(GUIDE, "")


def _parameters(plan: EnginePlan, settings: TextSettings, chat: Chat) -> dict[str, str]:
    """What a client such as the gateway must know before it sends a request."""
    values = {
        "max_seq_len": settings.max_seq_len,
        "max_prompt_len": settings.longest_prompt,
        "max_sequences": settings.max_sequences,
        "chat": bool(chat.template),
        _WRAP.name: settings.wraps_text_input,
        "guided_decoding": not settings.guides_not_enforced,
    }
    if settings.decoder_start_ids:
        values["max_decoder_prompt_len"] = settings.longest_decoder_prompt
    if plan.contract.fixed_beam_width and settings.max_beam_width > 1:
        values["beam_width"] = settings.max_beam_width
    engine = {"engine_model": plan.deployment.models["engine"]}
    return {key: str(value).lower() for key, value in values.items()} | engine


def _summary(plan: EnginePlan, settings: TextSettings, chat: Chat) -> Iterator[tuple[str, str]]:
    deployment, models = plan.deployment, plan.deployment.models
    names = {token: name for name, token in plan.sources.tokenizer.ids.items()}
    ends = ", ".join(f"{names.get(token, '')} ({token})" for token in settings.end_ids)
    yield "end tokens", ends or "none found: every reply will run to max_tokens"
    if len(_start_ids(plan)) > len(settings.decoder_start_ids) and settings.takes_decoder_text:
        yield "start tokens", "the forced second one is left out: the decoder takes only one"
    if chat.template:
        wraps = ", and text_input is one user message" if settings.wraps_text_input else ""
        yield "chat", f"messages use the template of {chat.origin}{wraps}"
    else:
        yield "chat", f"messages are refused: {chat.origin}"
    if settings.guides_not_enforced:
        yield "JSON output", f"guides are refused: {settings.guides_not_enforced}"
    elif plan.parameters.get(guided.INFO_PATH) == guided.info_path(models["engine"]):
        yield "JSON output", "on, so Triton must start in this folder, as with serve and stack"
        yield "", f"to start it elsewhere, turn JSON output off with --set {guided.BACKEND}="
    if deployment.streaming:
        yield "streams", f"stream from {models['bls']}, which keeps split characters whole"
        if deployment.release.series < FIRST_TO_FREE_ABANDONED_STREAMS:
            yield "", f"this release's Triton leaks streams abandoned on {models['ensemble']}"


TEXT = Family(
    "text",
    ("decoder", "encoder-decoder"),
    "tensorrt_llm_bls",
    True,
    _plan,
    requirements=("jinja2>=3.1",),
    settings=(_WRAP,),
)
