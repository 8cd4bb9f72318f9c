"""Rules for paged and FP8 context FMHA against a checkpoint's quantisation.

Up to 0.16 a conflict stops the build. By 1.3.0rc3 the builder switches the option off and warns.
The change probably came with 0.19, so for 0.17 and 0.18 both outcomes are named.
"""

from collections.abc import Iterator

from tritongen.check.checkpoints.plan import PlannedBuild
from tritongen.check.findings import Problem, rule
from tritongen.trtllm import features
from tritongen.trtllm.build_flags import LAST_READ

PAGED, FP8 = "use_paged_context_fmha", "use_fp8_context_fmha"

_FP8_WORKFLOWS = ("FP8", "W4A8_AWQ", "NVFP4")
_REQUANTISE = "quantise again with `quantize.py --qformat fp8 --kv_cache_dtype fp8`"


def _refusal(plan: PlannedBuild, conflict: str, fix: str, key: str) -> Problem:
    certain = plan.series <= LAST_READ
    outcome = (
        "The build stops." if certain else "The build probably stops, as in 0.16 (unverified)."
    )
    return Problem(f"{conflict} {outcome}", fix, f"--{key}", certain=certain)


@rule(
    "paged-fmha-kv-cache",
    "error",
    "builder source; TensorRT-LLM #1169, #2112, #2166",
    "0.9 to 0.16; unverified for 0.17 and 0.18",
)
def paged_fmha_kv_cache(plan: PlannedBuild) -> Iterator[Problem]:
    """Paged context FMHA meets an INT8 KV cache, or an FP8 one without FP8 weights."""
    weights, cache = plan.model.quant_algo, plan.model.kv_cache_quant_algo
    if not (
        plan.command.switch(PAGED) and cache and plan.series in features.PAGED_FMHA_REFUSES_CACHES
    ):
        return
    if cache == "INT8" or plan.series not in features.PAGED_FMHA_WITH_FP8_CACHE:
        mislabelled = (weights, cache) == ("FP8", "INT8")
        yield _refusal(
            plan,
            f"kv_cache_quant_algo is {cache}, which --{PAGED} cannot work with."
            + " LLaMAForCausalLM.quantize has written INT8 where FP8 was asked for." * mislabelled,
            f"drop the flag, or {_REQUANTISE}. Editing the label in config.json would keep scales "
            "calibrated for INT8 (inferred)."
            if cache == "INT8"
            else "drop the flag, or use a later release.",
            PAGED,
        )
    elif weights != "FP8":
        yield _refusal(
            plan,
            f"--{PAGED} with an FP8 KV cache needs FP8 weights, and quant_algo is {weights}.",
            f"drop the flag, or {_REQUANTISE}.",
            PAGED,
        )


@rule(
    "fp8-fmha-unavailable", "error", "builder source", "0.9 to 0.16; unverified for 0.17 and 0.18"
)
def fp8_fmha_unavailable(plan: PlannedBuild) -> Iterator[Problem]:
    """FP8 context FMHA lacks FP8 weights, context FMHA, or an Ada or Hopper GPU."""
    asked = plan.command.switch(FP8)
    if plan.series in features.FMHA_CONFLICTS_OVERRIDDEN or not (asked or _forces_fp8(plan)):
        return
    flag = FP8 if asked else PAGED
    what = f"--{FP8}" if asked else f"--{PAGED} turns FP8 context FMHA on, which"
    if (weights := plan.model.quant_algo) != "FP8":
        conflict = f"{what} needs FP8 weights, and quant_algo is {weights or 'not set'}."
        yield _refusal(plan, conflict, f"drop the flag, or {_REQUANTISE}.", flag)
    if plan.series not in features.FP8_FMHA_CHECKS_GPU:
        return
    if not plan.command.switch("context_fmha", default=True):
        yield _refusal(plan, f"{what} needs context FMHA.", "drop --context_fmha disable.", flag)
    if plan.gpu and plan.gpu.sm not in (89, 90):
        conflict = f"{what} needs SM 89 or 90, and the GPU is {plan.gpu}."
        yield _refusal(plan, conflict, "drop the flag, or build on Ada or Hopper.", flag)


def _forces_fp8(plan: PlannedBuild) -> bool:
    all_fp8 = plan.model.quant_algo == plan.model.kv_cache_quant_algo == "FP8"
    return (
        all_fp8 and plan.command.switch(PAGED) and plan.series in features.PAGED_FMHA_WITH_FP8_CACHE
    )


@rule(
    "fp8-fmha-kv-cache",
    "error",
    "TensorRT-LLM #2112, #2447",
    "0.12 to 0.14; unverified for other releases before 0.19",
)
def fp8_fmha_kv_cache(plan: PlannedBuild) -> Iterator[Problem]:
    """FP8 context FMHA on FP8 weights whose KV cache is not FP8. The build aborts late, at an
    assertion that names neither."""
    cache = plan.model.kv_cache_quant_algo
    conflicts = plan.command.switch(FP8) and plan.model.quant_algo == "FP8" and cache != "FP8"
    if conflicts and plan.series not in features.FMHA_CONFLICTS_OVERRIDDEN:
        seen = plan.series in features.FP8_FMHA_SEEN_TO_ABORT
        yield Problem(
            f"--{FP8} is on and the weights are FP8, but kv_cache_quant_algo is "
            f"{cache or 'not set'}. In 0.12 to 0.14 such builds abort, with `getIdx() should not "
            "be used with entry 17`." + f" For {plan.release} that is unverified." * (not seen),
            f"drop the flag, or {_REQUANTISE}. --qformat fp8 alone leaves the cache unquantised.",
            f"--{FP8}",
            certain=seen,
        )


@rule("fmha-overridden", "warning", "builder source", "read in 1.3.0rc3; 0.19 on is unverified")
def fmha_overridden(plan: PlannedBuild) -> Iterator[Problem]:
    """The builder will overrule `--use_paged_context_fmha` or `--use_fp8_context_fmha`, with
    only a line in its log."""
    if plan.series in features.FMHA_CONFLICTS_OVERRIDDEN:
        overrides = _later_overrides(plan)
        was_read = plan.series in features.FMHA_OVERRIDES_READ
        caveat = "" if was_read else " (read in 1.3.0rc3; unverified for this release)"
    else:
        overrides = {FP8: (True, "paged context FMHA needs it")} if _forces_fp8(plan) else {}
        caveat = " (unverified for this release)" * (plan.series > LAST_READ)
    for name, (state, reason) in overrides.items():
        if name in plan.command.values and plan.command.switch(name) != state:
            yield Problem(
                f"The builder will turn --{name} {'on' if state else 'off'}, because {reason}"
                f"{caveat}.",
                "drop the flag, or remove the reason."
                + " Chunked context and KV cache reuse need it." * (name == PAGED),
                f"--{name}",
            )


def _later_overrides(plan: PlannedBuild) -> dict[str, tuple[bool, str]]:
    weights, cache = plan.model.quant_algo, plan.model.kv_cache_quant_algo
    paged = plan.command.switch(PAGED, default=True)
    if not plan.command.switch("context_fmha", default=True):
        return dict.fromkeys((PAGED, FP8), (False, "context FMHA is off"))
    overrides = {}
    if weights not in _FP8_WORKFLOWS or (plan.gpu and plan.gpu.sm < 89):
        lacking = f"the GPU is {plan.gpu}"
        if weights not in _FP8_WORKFLOWS:
            lacking = f"quant_algo is {weights or 'not set'}"
        overrides[FP8] = (False, lacking)
        if cache == "FP8":
            overrides[PAGED] = (False, f"the KV cache is FP8 and {lacking}")
    elif paged:
        overrides[FP8] = (cache == "FP8", f"kv_cache_quant_algo is {cache or 'not set'}")
    if cache == "INT8":
        overrides[PAGED] = (False, "the KV cache is INT8")
    return overrides


RULES = (paged_fmha_kv_cache, fp8_fmha_unavailable, fp8_fmha_kv_cache, fmha_overridden)
