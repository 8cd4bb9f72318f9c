"""What `render` tells the user: what it derived, what changed, and what to do next."""

import difflib
import shlex
from collections.abc import Iterator

from tritongen.render.plan import Plan
from tritongen.render.repository import Change, Revision
from tritongen.render.run import Rendered
from tritongen.trtllm.parameters import DEFAULT_KV_FRACTION

_MOST_DIFF_BYTES = 100_000


def derived(result: Rendered) -> Iterator[str]:
    for plan in result.plans:
        yield f"{plan.deployment.weights} -> {result.revision.folder}"
        for label, text in _facts(plan, result.revision):
            yield f"  {label:<13} {text}"


def _facts(plan: Plan, revision: Revision) -> Iterator[tuple[str, str]]:
    deployment, sources = plan.deployment, plan.sources
    build, models = deployment.engine.decoder, deployment.models
    yield "entry models", f"{models['ensemble']}, {models['bls']}"
    yield "engine", _engine(plan)
    yield "TensorRT-LLM", f"{sources.release} ({sources.release_origin})"
    yield "image", sources.release.image or "none known for this version: serve where you built"
    yield (
        "limits",
        f"batch {build.max_batch_size}, beam width {plan.contract.max_beam_width}, "
        f"prompt {plan.entries.longest_prompt}, sequence {build.max_seq_len}, "
        f"world size {build.world_size}",
    )
    if not deployment.streaming:
        yield "streaming", "off: unary infer works; streams and batches of prompts do not"
    else:
        yield (
            "streaming",
            "on (decoupled): streams and batches of prompts work; unary infer does not",
        )
    yield from plan.entries.summary
    others = len(revision.kv_shares) - 1
    if (share := revision.kv_shares[models["engine"]]) != DEFAULT_KV_FRACTION or others:
        beside = f", with {others + 1} engines in the repository" if others else ""
        yield "KV cache", f"{share} of free GPU memory{beside}"


def _engine(plan: Plan) -> str:
    deployment, build = plan.deployment, plan.deployment.engine.decoder
    if deployment.runtime == "pytorch":
        return "none: the PyTorch runtime, which has not yet been run on TensorRT-LLM"
    if deployment.engine_source is None:
        place = f"served from {deployment.engine_path}" if deployment.engine_path else None
        return f"no engine was read, so the limits are planned; {place or 'for rehearsal only'}"
    traits = [build.model_type or build.architecture, build.dtype, build.quant_algo]
    traits.append(build.kv_cache_quant_algo and f"{build.kv_cache_quant_algo} KV cache")
    return f"{', '.join(filter(None, traits))}, served from {deployment.engine_path}"


def statuses(revision: Revision) -> Iterator[str]:
    for change in revision.changes:
        loss = f"  ({change.loses})" if change.loses else ""
        yield f"  {change.status:<6} {change.path}{loss}"


def drift(revision: Revision) -> Iterator[str]:
    for change in revision.pending:
        yield f"{change.status} {revision.folder / change.path}"
        # The manifest's digests only repeat the other differences.
        if change.status == "update" and (
            change is not revision.changes[-1] or len(revision.pending) == 1
        ):
            yield from _difference(change)


def _difference(change: Change) -> Iterator[str]:
    old, new = change.old or b"", change.new or b""
    if max(len(old), len(new)) <= _MOST_DIFF_BYTES:
        lines = [data.decode(errors="replace").splitlines() for data in (old, new)]
        yield from difflib.unified_diff(lines[0], lines[1], "on disk", "rendered", n=1, lineterm="")


def outcome(revision: Revision) -> Iterator[str]:
    changed = len(revision.pending)
    yield f"{revision.folder}: " + (
        f"{changed} file{'s' * (changed > 1)} changed" if changed else "already up to date"
    )
    folder = shlex.quote(str(revision.folder))
    yield f"next: tritongen smoke --launch {folder} --rehearse"
    if not any(deployment.rehearsal_only for deployment in revision.manifest.deployments):
        yield f"then, on a GPU machine: tritongen serve {folder}"
