"""A build that has not run yet: a checkpoint, the flags, the release and the GPU."""

from dataclasses import dataclass
from pathlib import Path

from tritongen.trtllm.build_command import BuildCommand
from tritongen.trtllm.checkpoint import PretrainedConfig
from tritongen.trtllm.gpus import Gpu
from tritongen.trtllm.releases import Release, Series


@dataclass(frozen=True)
class Flags:
    path: Path
    command: BuildCommand
    release: Release

    @property
    def series(self) -> Series:
        return self.release.series


@dataclass(frozen=True)
class PlannedBuild(Flags):
    model: PretrainedConfig
    gpu: Gpu | None

    def size(self, name: str, default: int | None = None) -> int | None:
        """None where it is not known. A --build_config file replaces the size flags."""
        return None if "build_config" in self.command.values else self.command.number(name, default)

    @property
    def max_seq_len(self) -> int | None:
        return self.size("max_seq_len", self.model.stretched_positions(self.series))

    @property
    def max_encoder_input_len(self) -> int | None:
        return self.size("max_encoder_input_len", 1024)

    @property
    def max_input_len(self) -> int | None:
        limit = self.size("max_input_len", 1024)
        return limit and min(limit, self.max_seq_len or limit)
