"""What the user says about the things to check."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tritongen.trtllm.gpus import Gpu
from tritongen.trtllm.releases import NEWEST_KNOWN, Release, installed


@dataclass(frozen=True)
class Request:
    release: Release | None = None
    gpu: Gpu | None = None
    engine: Path | None = None
    flags: Sequence[str] | None = None
    """For trtllm-build."""

    @property
    def builder(self) -> Release:
        """The release that will convert or build, which a checkpoint does not record."""
        return self.release or installed() or Release.parse(NEWEST_KNOWN)
