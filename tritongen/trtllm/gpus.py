"""GPUs by name: their compute capability (SM) and memory."""

import os
import re
import subprocess
from dataclasses import dataclass

from tritongen.errors import InputError, nearest


@dataclass(frozen=True)
class _Card:
    sm: int
    gigabytes: int
    """Of the largest, so that nothing which could fit is refused. A size in the name overrides."""
    usable: float = 0.984
    """The share of the label, taken as GiB, that CUDA can use: 79.10 of 80 in public logs."""
    sold_in_several_sizes: bool = False
    labels: tuple[tuple[int, int], ...] = ()
    """Sizes in its names that are not its label, such as the CPU's memory, each with the label."""


# nvidia-smi shows about 15/16 of some labels: 15,360 MiB for the T4, 23,034 for the L4, 46,068 for
# the L40S and 183,359 for the B200 (modal-client #2797, TensorRT-LLM #10278). CUDA gets less.
_LESS = 0.91
_CARDS = {
    "V100": _Card(70, 32, sold_in_several_sizes=True),
    "T4": _Card(75, 16, _LESS),
    "A100": _Card(80, 80, sold_in_several_sizes=True),
    "A800": _Card(80, 80, sold_in_several_sizes=True),
    "A30": _Card(80, 24),
    "A10": _Card(86, 24, _LESS),
    "A10G": _Card(86, 24, _LESS),
    "A40": _Card(86, 48, _LESS),
    "A5000": _Card(86, 24),
    "A6000": _Card(86, 48),
    "RTX-3090": _Card(86, 24),
    "L4": _Card(89, 24, _LESS),
    "L20": _Card(89, 48, _LESS),
    "L40": _Card(89, 48, _LESS),
    "L40S": _Card(89, 48, _LESS),
    "RTX-4090": _Card(89, 24),
    "RTX-4090-LAPTOP": _Card(89, 16),
    "RTX-6000-ADA": _Card(89, 48),
    "H20": _Card(90, 141, sold_in_several_sizes=True),
    "H100": _Card(90, 80),
    "H100-NVL": _Card(90, 94),
    "H800": _Card(90, 80),
    "H200": _Card(90, 141),
    "GH200": _Card(90, 144, sold_in_several_sizes=True, labels=((120, 96), (240, 96), (480, 96))),
    "B200": _Card(100, 192, _LESS, labels=((180, 192),)),
    "GB200": _Card(100, 192, _LESS),
    "B300": _Card(103, 288, _LESS),
    "GB300": _Card(103, 288, _LESS),
    "RTX-5090": _Card(120, 32),
    "RTX-5090-LAPTOP": _Card(120, 24),
    "RTX-PRO-6000": _Card(120, 96),
    # It shares this memory with the CPU.
    "GB10": _Card(121, 128, _LESS),
}
_CARDS["DGX-SPARK"] = _CARDS["GB10"]
_SM = re.compile(r"(?:SM-?)?([5-9]|1[0-9])\.?([0-9])A?(?:-([0-9]{1,3})-?GI?B?)?")
# With a unit, as a vGPU profile such as A10-4Q, or bare at the end, as in A100-40.
_SIZE = re.compile(r"(?:^|[-.])([0-9]{1,3})(?:(?:-?GI?B?|[QC])\b|(?<=[0-9]{2})$)")


@dataclass(frozen=True)
class Gpu:
    name: str
    sm: int
    memory: int | None = None
    """In bytes. Unknown where only an SM was given."""

    @property
    def usable_memory(self) -> int | None:
        """An estimate for planning. `memory` is the bound for refusing."""
        return self.memory and int(self.memory * _CARDS.get(self.name, _Card).usable)

    @property
    def is_sold_in_several_sizes(self) -> bool:
        return _CARDS.get(self.name, _Card).sold_in_several_sizes

    def __str__(self) -> str:
        return f"{self.name} (SM {self.sm})" if self.name else f"SM {self.sm}"


def find_gpu(text: str) -> Gpu | None:
    """From a name as people and nvidia-smi write it, or from an SM such as 9.0 or 86-24GB."""
    name = re.sub(r"[\s_():,-]+", "-", text.upper()).strip("-")
    if sm := _SM.fullmatch(name):
        capability = int(sm[1] + sm[2])
        return Gpu(name, capability, int(sm[3]) * 2**30) if sm[3] else Gpu("", capability)
    for model in sorted(_CARDS, key=len, reverse=True):
        if re.search(rf"(?<![A-Z0-9]){model.replace('-', '-?')}(?![A-Z0-9])", name):
            # The last, since the size of a MIG slice follows that of its card.
            card, sizes = _CARDS[model], _SIZE.findall(name)
            gigabytes = int(sizes[-1]) if sizes else card.gigabytes
            return Gpu(model, card.sm, dict(card.labels).get(gigabytes, gigabytes) * 2**30)
    return None


def parse_gpu(text: str) -> Gpu:
    if gpu := find_gpu(text):
        return gpu
    close = nearest(text.upper(), _CARDS, cutoff=0.7)
    raise InputError(
        f"{text!r} is not a GPU that tritongen knows",
        (f"did you mean {close}? Or " if close else "")
        + f"give its SM and memory, such as 86-24GB, or one of {', '.join(_CARDS)}.",
    )


def installed_gpu() -> Gpu | None:
    """The first GPU that a build on this machine would see, if nvidia-smi can tell."""
    device = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    query = ["--query-gpu=name,compute_cap,memory.total", "--format=csv,noheader,nounits"]
    try:
        answer = subprocess.run(
            ["nvidia-smi", *query, f"--id={device}"],
            capture_output=True,
            text=True,
            timeout=20,
            check=True,
        )
        name, capability, mebibytes = (part.strip() for part in answer.stdout.split(","))
        memory = int(mebibytes) * 2**20 if mebibytes.isdecimal() else None
        return Gpu(name, int(capability.replace(".", "")), memory)
    except (OSError, subprocess.SubprocessError, ValueError):
        return None
