"""The inputs that a text deployment cannot honour, each with the reason that a client is given."""

from collections.abc import Collection

from tritongen.render.families.family import EnginePlan
from tritongen.render.families.text_wiring import ASKS_CACHE_STATS, ASKS_METRICS, OPTIONS
from tritongen.runtime.guides.guide import GUIDE, KIND
from tritongen.runtime.text.limits import ASK_THE_BLS
from tritongen.trtllm.releases import series_text
from tritongen.trtllm.tensors import FEATURE_OPTIONS, INPUTS, OUTPUT_OPTIONS, inputs_of

# The entry models' inputs behind each of the engine's, where the names differ.
_SOURCES = {name: (client,) for client, name in OPTIONS.items()} | {
    "bad_words_list": ("bad_words",),
    "embedding_bias": ("embedding_bias_words", "logit_bias_ids"),
    "min_tokens": ("min_tokens", "min_length"),
    "return_log_probs": ("return_log_probs", "return_token_log_probs"),
}
_SHOW_TOKENS = ("output_ids", "token_log_probs", "context_logits", "generation_logits")


def refusals(plan: EnginePlan, end_ids: Collection[int]) -> dict[str, str]:
    engine, build = plan.sources.engine, plan.deployment.engine.decoder
    available = inputs_of(plan.deployment.release)
    refused = dict.fromkeys(("num_draft_tokens", "use_draft_logits"), "the BLS runs no draft model")
    if ASKS_CACHE_STATS not in available:
        refused[ASKS_CACHE_STATS] = f"it is of 0.16 to 0.18, and later releases take {ASKS_METRICS}"
    if not engine.encoder or plan.contract.decoder_prompt:
        refused["decoder_text_input"] = "it needs an encoder-decoder on a TensorRT engine"
    for prefix, has, flag in (
        ("lora_", build.lora, "--lora_plugin"),
        ("prompt_", build.max_prompt_embedding_table_size, "--max_prompt_embedding_table_size"),
    ):
        names = (n for n in (*FEATURE_OPTIONS, "prompt_table_extra_id") if n.startswith(prefix))
        refused |= {} if has else dict.fromkeys(names, f"it needs an engine built with {flag}")
    for name, reason in plan.contract.refused.items():
        refused |= dict.fromkeys(_SOURCES.get(name, (name,)), reason)
    for name in {*OUTPUT_OPTIONS, *FEATURE_OPTIONS} - available.keys():
        refused[name] = f"it needs TensorRT-LLM {series_text(INPUTS[name].since)} or later"
    if plan.deployment.runtime == "pytorch":
        refused[ASKS_METRICS] = "tritongen's PyTorch runtime does not support it"
    if engine.encoder or not end_ids:
        reason = "an encoder-decoder has none" if engine.encoder else "the model has no end token"
        refused |= dict.fromkeys((KIND, GUIDE), reason)
    if plan.description.holds_streams:
        reason = "it would show a reply that the postprocess hook has not seen"
        refused |= {f"return_{name}": reason for name in _SHOW_TOKENS}
    return dict(sorted(refused.items()))


def refusals_by_steps(further_outputs: Collection[str]) -> dict[str, str]:
    """Those for outputs that a three-step ensemble lacks."""
    ask = "ask tensorrt_llm_bls, or render with --set"
    lacking = {"return_token_log_probs": ASK_THE_BLS}
    if "output_ids" not in further_outputs:
        lacking["return_output_ids"] = f"{ask} ensemble_outputs=output_ids"
    if "arrival_time_ns" not in further_outputs:
        lacking |= dict.fromkeys(
            (ASKS_METRICS, ASKS_CACHE_STATS), f"{ask} ensemble_perf_metrics=true"
        )
    return lacking
