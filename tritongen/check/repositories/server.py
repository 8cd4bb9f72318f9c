"""Rules for the models of a repository together, which one server runs."""

import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tritongen.check.findings import Problem, quoted, rule
from tritongen.check.options.subject import LlmOptions
from tritongen.check.repositories.configs import Config
from tritongen.check.repositories.served import Served
from tritongen.formats.manifest import Manifest
from tritongen.trtllm import support
from tritongen.trtllm.parameters import DEFAULT_KV_FRACTION, KV_FRACTION, PLACEHOLDER
from tritongen.trtllm.placement import Placement, conflicts, tenants

_HOST_CACHE = ("kv_cache_host_memory_bytes", "kv_cache_config.host_cache_size")


@dataclass(frozen=True)
class Repository:
    path: Path
    configs: Mapping[str, Config]
    served: Sequence[Served]
    manifest: Manifest
    placements: Sequence[Placement]
    llms: Mapping[str, LlmOptions]
    """By model, the arguments of those that run `tensorrt_llm.LLM`."""


@rule(
    "server-conflict",
    "error",
    "read in the executor's source and docs/encoder_decoder.md; MPI observed with stand-ins",
)
def server_conflict(server: Repository) -> Iterator[Problem]:
    """An encoder-decoder engine stands beside another engine or has two instances, or an engine
    stands beside a PyTorch model. A warning in a repository that is for rehearsal only."""
    for_gpus = not any(deployment.rehearsal_only for deployment in server.manifest.deployments)
    note = (
        "" if for_gpus else " This repository rehearses, but could not be served on a GPU as it is."
    )
    for conflict in conflicts(server.placements):
        config = server.configs[conflict.model]
        yield config.problem("name", conflict.message + note, conflict.fix, for_gpus)


@rule("kv-cache-overcommitted", "warning", "backend source")
def kv_cache_overcommitted(server: Repository) -> Iterator[Problem]:
    """Engines that share a GPU ask for KV cache fractions that add up to 1 or more."""
    uncapped = (each for each in server.served if "max_tokens_in_paged_kv_cache" not in each.values)
    for gpu, ranks in tenants(each.placement for each in uncapped).items():
        shares = [(rank.model, rank.kv_fraction or DEFAULT_KV_FRACTION) for rank in ranks]
        if len(shares) > 1 and (total := round(sum(share for _, share in shares), 6)) >= 1:
            listed = ", ".join(f"{model} {share:g}" for model, share in shares[:6])
            yield server.configs[ranks[-1].model].problem(
                KV_FRACTION,
                f"{len(shares)} engine instances on GPU {gpu} ask for {total:g} of its free memory "
                f"({listed}). Whichever loads last gets little, or runs out.",
                f"set {KV_FRACTION} to {DEFAULT_KV_FRACTION / len(shares):.2g} in each, or keep "
                "them apart with gpu_device_ids.",
            )
            return


@rule("host-kv-offload", "warning", "the table of features, GPUs and releases")
def host_kv_offload(server: Repository) -> Iterator[Problem]:
    """The KV cache may be offloaded to host memory, on a release where that has gone wrong."""
    sizes = [(s.config.name, s.release, s.values.get(_HOST_CACHE[0])) for s in server.served]
    sizes += [(name, llm.release, llm.get(_HOST_CACHE[1])) for name, llm in server.llms.items()]
    for name, release, offloads in sizes:
        if offloads and release:
            for fault in support.conflicts([support.HOST_KV_OFFLOAD], release, None):
                yield server.configs[name].problem(_HOST_CACHE[0], fault.message, fault.fix)


@rule("openai-not-raised", "warning", "Triton's docs for the images 26.03 to 26.07", "1.2")
def openai_not_raised(server: Repository) -> Iterator[Problem]:
    """A rendered PyTorch model has no `openai` in `requirements.txt`. NVIDIA's images pin a version
    with which `LLM()` does not load."""
    path = server.path / "requirements.txt"
    on_image = any(llm.rendered and llm.release.image for llm in server.llms.values())
    if on_image and path.is_file() and not re.search(rb"(?mi)^openai\b", path.read_bytes()):
        yield Problem(
            "The image's openai is too old for LLM(), which fails to import PartReasoningText, and "
            "this file does not raise it.",
            "render again, or add `openai>=1.108.1,<2`.",
            path=path,
        )


@rule("bls-mismatch", "warning", "source of NVIDIA's BLS model")
def bls_mismatch(server: Repository) -> Iterator[Problem]:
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


@rule("repository-private", "warning", "the files' modes")
def repository_private(server: Repository) -> Iterator[Problem]:
    """Only their owner can read a model's files, as after `umask 077`."""
    for config in server.configs.values():
        file, folder = config.path.stat().st_mode, config.folder.stat().st_mode
        if not (file & stat.S_IROTH and folder & stat.S_IXOTH):
            yield Problem(
                f"The permissions of {config.name} keep other users from reading it, as a umask of "
                "077 makes them. A container that runs as another user cannot load it.",
                "run `chmod -R a+rX` on the repository, unless the server runs as its owner.",
            )
            return


RULES = (
    server_conflict,
    kv_cache_overcommitted,
    host_kv_offload,
    openai_not_raised,
    bls_mismatch,
    repository_private,
)
