"""Rules for the flags of `trtllm-build` on their own: what its argparse would refuse."""

from collections.abc import Iterator

from tritongen.check.checkpoints.plan import Flags
from tritongen.check.findings import Problem, quoted, rule
from tritongen.errors import nearest
from tritongen.trtllm.build_command import Given, is_integer
from tritongen.trtllm.build_flags import FLAGS, GONE_AT_SOME_POINT, LAST_READ, SUCCESSORS, Flag
from tritongen.trtllm.releases import Series, series_text

_EVIDENCE = "builder source, read for 0.8 to 0.16 and for 1.3.0rc3"
_EVER = {f"--{flag.name}": flag for flag in FLAGS}


@rule("build-flag-unknown", "error", _EVIDENCE)
def build_flag_unknown(flags: Flags) -> Iterator[Problem]:
    """A flag is misspelt, is an ambiguous prefix, or is newer than the release. A warning where it
    resembles no known flag and the release's source was not read."""
    known = [f"--{flag.name}" for flag in FLAGS if flag.exists_in(flags.series)]
    for given in flags.command.given:
        name = given.name
        if len(given.matches) > 1:
            names = ", ".join(f"--{flag.name}" for flag in given.matches)
            yield Problem(f"{name} could be any of {names}.", "write it in full.", name)
        elif given.matches or not name:
            continue
        elif name not in _EVER:
            close = nearest(name, known, cutoff=0.85)
            certain = close is not None or flags.series <= LAST_READ
            yield Problem(
                f"{quoted(name)} is no flag of trtllm-build in any release whose source was read."
                + ("" if certain else f" For {flags.release} that is unverified."),
                f"did you mean {close}?" if close else "compare it with `trtllm-build --help`.",
                name,
                certain=certain,
            )
        elif _EVER[name].since > flags.series:
            yield Problem(
                f"{name} is newer than TensorRT-LLM {flags.release}.",
                f"drop it, or use {series_text(_EVER[name].since)} or later.",
                name,
            )


@rule("build-flag-removed", "error", _EVIDENCE)
def build_flag_removed(flags: Flags) -> Iterator[Problem]:
    """A flag has been removed by this release. A warning where the exact release is unverified."""
    for given in flags.command.given:
        flag = _EVER.get(given.name)
        if flag is None or flag.until is None:
            continue
        fix = SUCCESSORS.get(flag.name, "drop it.")
        if flag.until < flags.series and not given.matches:
            vague = flag.name in GONE_AT_SOME_POINT
            last = "" if vague else f": its last release is {series_text(flag.until)}"
            unsure = _is_dev_build_after(flag.until, flags) or (
                vague and flags.series == (1, 2) and flags.release.version.is_prerelease
            )
            yield Problem(
                f"{given.name} is gone from TensorRT-LLM {flags.release}{last}."
                + " Whether this development build still has it is unverified." * unsure,
                fix,
                given.name,
                certain=not unsure,
            )
        elif flag.name in GONE_AT_SOME_POINT and flags.series > (0, 17):
            yield Problem(
                f"{given.name} was removed in October 2025, while 1.2 was in development. "
                f"Whether {flags.release} has it is unverified.",
                fix,
                given.name,
                certain=False,
            )


def _is_dev_build_after(last: Series, flags: Flags) -> bool:
    return flags.release.version.is_devrelease and flags.series == (last[0], last[1] + 1)


@rule("build-flag-value", "error", _EVIDENCE)
def build_flag_value(flags: Flags) -> Iterator[Problem]:
    """A flag lacks its value, has one that it does not take, or has one too many. Shell variables
    are not judged."""
    for given in flags.command.given:
        if any("$" in value for value in given.values):
            continue
        if not given.name:
            yield Problem(
                f"{quoted(' '.join(given.values))} belongs to no flag.",
                "give the flags alone, or the command from `trtllm-build` on.",
            )
        elif given.flag and (problem := _value_fault(given, given.flag, flags.series)):
            # Its form changed somewhere among these development builds.
            unsure = given.flag.name == "use_fused_mlp" and _is_dev_build_after((0, 12), flags)
            # The list of GPUs may have grown since it was read.
            unsure |= given.flag.name == "cluster_key" and flags.series > LAST_READ
            yield Problem(
                f"--{given.flag.name} {problem} in TensorRT-LLM {flags.release}"
                + (" (unverified)." if unsure else "."),
                f"write `--{given.flag.name}{_example(given.flag, flags.series)}`.",
                given.name,
                certain=not unsure,
            )


def _value_fault(given: Given, flag: Flag, series: Series) -> str | None:
    written = quoted(" ".join(given.values))
    if flag.takes == "values":
        choices = flag.choices(series) or given.values
        wrong = [value for value in given.values if value not in choices]
        return f"does not take {quoted(wrong[0])}" if wrong else None
    if flag.takes == "nothing":
        return f"is followed by {written}, but takes no value" if given.values else None
    if len(given.values) != 1:
        return f"is followed by {written}, but takes one value" if given.values else "needs a value"
    value = given.values[0].lower() if flag.name == "kv_cache_type" else given.values[0]
    if flag.takes == "integer" and not is_integer(value):
        return f"is {written}, but takes an integer"
    if flag.choices(series) and value not in flag.choices(series):
        return f"does not take {written}"
    return None


def _example(flag: Flag, series: Series) -> str:
    if choices := flag.choices(series):
        return f" {'|'.join(choices)}"
    return {"nothing": "", "integer": " N"}.get(flag.takes, " VALUE")


@rule("build-flag-deprecated", "warning", _EVIDENCE, "0.11 on")
def build_flag_deprecated(flags: Flags) -> Iterator[Problem]:
    """A flag is still accepted, but deprecated."""
    deprecated = {
        "max_output_len": ((0, 11), SUCCESSORS["max_output_len"]),
        "paged_kv_cache": ((0, 13), "use --kv_cache_type, which is paged by default."),
    }
    for name, (since, fix) in deprecated.items():
        if name in flags.command.values and flags.series >= since:
            yield Problem(f"--{name} is deprecated from {series_text(since)}.", fix, f"--{name}")


RULES = (build_flag_unknown, build_flag_removed, build_flag_value, build_flag_deprecated)
