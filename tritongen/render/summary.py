"""What `render` tells the user: what it derived, what changed, and what to do next."""

import difflib
import shlex
from collections.abc import Iterator

from tritongen.render.history import differences
from tritongen.render.plan import Plan
from tritongen.render.repository import Change, Revision
from tritongen.render.run import Rendered
from tritongen.trtllm.fit import can_rehearse_on_a_cpu
from tritongen.trtllm.parameters import DEFAULT_KV_FRACTION

_MOST_DIFF_BYTES = 100_000


def derived(result: Rendered) -> Iterator[str]:
    revision = result.revision
    earlier = {deployment.name: deployment for deployment in revision.previous.deployments}
    for plan in result.plans:
        yield f"{plan.deployment.weights} -> {revision.folder}"
        yield from (f"  {label:<16} {text}" for label, text in _facts(plan, revision))
        old = earlier.get(plan.deployment.name)
        if old and (changes := list(differences(old, plan.deployment))):
            yield "different from the last render:"
            yield from (f"  {change}" for change in changes)
    staying = {deployment.name for deployment in revision.manifest.deployments}
    for gone in (each for name, each in earlier.items() if name not in staying):
        yield (
            f"removing {gone.models['ensemble']} and four more models from {revision.folder}: "
            "the deployment has left the spec, or its folders were deleted"
        )


def _facts(plan: Plan, revision: Revision) -> Iterator[tuple[str, str]]:
    deployment, sources, release = plan.deployment, plan.sources, plan.sources.release
    build, models = deployment.engine.decoder, deployment.models
    yield "entry models", f"{models['ensemble']}, {models['bls']}"
    names = (plan.advertised["served_model_name"], *sources.options.served_names)
    yield "on the gateway", ", ".join(dict.fromkeys(names))
    yield from plan.engine.summary
    yield "TensorRT-LLM", f"{release} ({sources.release_origin})"
    yield (
        "image",
        release.image or f"NVIDIA has none for {release}. Give stack your own with --image",
    )
    yield (
        "limits",
        f"batch {build.max_batch_size}, beam width {plan.engine.contract.max_beam_width}, "
        f"prompt {plan.entries.longest_prompt} tokens, sequence {build.max_seq_len} tokens, "
        f"world size {build.world_size}",
    )
    yield (
        "streaming",
        "on. Triton refuses plain infer calls, so use generate or a stream"
        if deployment.streaming
        else "off. Plain infer calls work, but streams and batches of prompts do not",
    )
    if sources.hooks:
        held = ". Streams are held until the reply ends" * ("postprocess" in sources.hooks)
        yield "hooks", " and ".join(sorted(sources.hooks, reverse=True)) + held
    yield from plan.entries.summary
    others = len(revision.kv_shares) - 1
    if (share := revision.kv_shares[models["engine"]]) != DEFAULT_KV_FRACTION or others:
        beside = f", with {others + 1} engines in the repository" if others else ""
        yield "KV cache", f"{share} of free GPU memory{beside}"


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


def outcome(result: Rendered) -> Iterator[str]:
    revision = result.revision
    changed = len(revision.pending)
    yield f"{revision.folder}: " + (
        f"{changed} file{'s' * (changed > 1)} changed" if changed else "already up to date"
    )
    if not result.plans:
        return
    folder = shlex.quote(str(revision.folder))
    rehearses = all(can_rehearse_on_a_cpu(plan.sources.model) for plan in result.plans)
    if rehearses:
        yield f"next: tritongen smoke --launch {folder} --rehearse"
    if not any(deployment.rehearsal_only for deployment in revision.manifest.deployments):
        stack = f"tritongen stack compose {folder} -o compose.yml"
        yield f"{'then' if rehearses else 'next'}, for a GPU machine: {stack}"
    elif not rehearses:
        yield "next: render again with --engine or --runtime pytorch, to serve it on a GPU"
