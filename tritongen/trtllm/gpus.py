"""GPUs by name: their compute capability (SM) and memory."""

import os
import re
import subprocess
from dataclasses import dataclass

from tritongen.errors import InputError, nearest

# SM and GB. A card that is sold in several sizes has its largest, so that nothing which could
# fit is refused. A size in the name, as in A100-SXM4-40GB, takes precedence.
_CARDS = {
    "V100": (70, 32),
    "T4": (75, 16),
    "A100": (80, 80),
    "A800": (80, 80),
    "A30": (80, 24),
    "A10": (86, 24),
    "A10G": (86, 24),
    "A40": (86, 48),
    "A5000": (86, 24),
    "A6000": (86, 48),
    "RTX-3090": (86, 24),
    "L4": (89, 24),
    "L20": (89, 48),
    "L40": (89, 48),
    "L40S": (89, 48),
    "RTX-4090": (89, 24),
    "RTX-4090-LAPTOP": (89, 16),
    "RTX-6000-ADA": (89, 48),
    "H20": (90, 141),
    "H100": (90, 80),
    "H100-NVL": (90, 94),
    "H800": (90, 80),
    "H200": (90, 141),
    "GH200": (90, 144),
    "B200": (100, 192),
    "GB200": (100, 192),
    "B300": (103, 288),
    "GB300": (103, 288),
    "RTX-5090": (120, 32),
    "RTX-5090-LAPTOP": (120, 24),
    "RTX-PRO-6000": (120, 96),
}
# About what CUDA can use of the label, taken as GiB: 79.10 of 80 and 39.39 of 40 in public logs.
_USABLE = 0.984
# nvidia-smi shows about 15/16 of these cards' labels. docs/recipe.md has the figures.
_USABLE_OF_SOME = 0.91
_EXPOSE_LESS = "T4 A10 A10G A40 L4 L20 L40 L40S B200 GB200 B300 GB300"
# Names with the memory of the CPU beside the GPU, or with what the GPU exposes.
_LABELS = {("GH200", 120): 96, ("GH200", 240): 96, ("GH200", 480): 96, ("B200", 180): 192}
SOLD_IN_SEVERAL_SIZES = ("V100", "A100", "A800", "H20", "GH200")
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
        share = _USABLE_OF_SOME if self.name in _EXPOSE_LESS.split() else _USABLE
        return self.memory and int(self.memory * share)

    def __str__(self) -> str:
        return f"{self.name} (SM {self.sm})" if self.name else f"SM {self.sm}"


def find_gpu(text: str) -> Gpu | None:
    """From a name as people and nvidia-smi write it, or from an SM such as 9.0 or 86-24GB."""
    name = re.sub(r"[\s_():,-]+", "-", text.upper()).strip("-")
    if sm := _SM.fullmatch(name):
        capability = int(sm[1] + sm[2])
        return Gpu(name, capability, int(sm[3]) * 2**30) if sm[3] else Gpu("", capability)
    for card in sorted(_CARDS, key=len, reverse=True):
        if re.search(rf"(?<![A-Z0-9]){card.replace('-', '-?')}(?![A-Z0-9])", name):
            # The last, since the size of a MIG slice follows that of its card.
            sizes = _SIZE.findall(name)
            gigabytes = int(sizes[-1]) if sizes else _CARDS[card][1]
            return Gpu(card, _CARDS[card][0], _LABELS.get((card, gigabytes), gigabytes) * 2**30)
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
