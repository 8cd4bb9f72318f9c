"""What the user says about the things to check."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tritongen.trtllm.gpus import Gpu
from tritongen.trtllm.releases import NEWEST, Release, Runtime, installed


@dataclass(frozen=True)
class Request:
    release: Release | None = None
    gpu: Gpu | None = None
    engine: Path | None = None
    flags: Sequence[str] | None = None
    """For trtllm-build."""
    runtime: Runtime | None = None
    gpus: int | None = None
    """With `runtime`, how a Hugging Face model would be served."""

    @property
    def names_a_target(self) -> bool:
        """Whether the user asks if a Hugging Face model runs somewhere."""
        return bool(self.gpu or self.release or self.runtime)

    @property
    def builder(self) -> Release:
        """The release for a model or a checkpoint, neither of which records one."""
        return self.release or installed() or NEWEST
