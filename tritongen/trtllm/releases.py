"""TensorRT-LLM releases, and the Triton images that ship them."""

import re
from dataclasses import dataclass
from importlib import metadata
from typing import Literal

from packaging.version import InvalidVersion, Version

from tritongen.errors import InputError

Series = tuple[int, int]
Runtime = Literal["engine", "pytorch"]

OLDEST: Series = (0, 12)
"""The first series of the tables of tensors and parameters."""


@dataclass(frozen=True)
class Image:
    tag: str
    trtllm: str
    tensorrt: str
    driver: int
    """The NVIDIA driver that its CUDA was built for."""

    @property
    def name(self) -> str:
        return f"nvcr.io/nvidia/tritonserver:{self.tag}-trtllm-python-py3"


# The newest image of each release in Triton's compatibility table.
IMAGES = (
    Image("24.08", "0.12.0", "10.3", 555),
    Image("24.09", "0.13.0", "10.4", 555),
    Image("24.10", "0.14.0", "10.4", 555),
    Image("24.11", "0.15.0", "10.6", 555),
    Image("24.12", "0.16.0", "10.7", 560),
    Image("25.01", "0.17.0", "10.8", 570),
    Image("25.02", "0.17.0.post1", "10.8", 570),
    Image("25.03", "0.18.0", "10.9", 570),
    Image("25.04", "0.18.2", "10.9", 570),
    Image("25.05", "0.19.0", "10.9", 570),
    Image("25.07", "0.20.0", "10.10", 575),
    Image("25.08", "0.21.0", "10.11", 575),
    Image("25.10", "1.0.0", "10.11", 575),
    Image("25.11", "1.0.3.2510", "10.13", 580),
    Image("26.02", "1.1.0", "10.13", 580),
    Image("26.03", "1.2.0", "10.14", 590),
    Image("26.07", "1.2.1", "10.14", 590),
)
NEWEST_KNOWN = IMAGES[-1].trtllm
"""The newest release that has an image."""
LAST_READ_WHOLE = "1.3.0rc3"
"""The newest version whose whole source was read. It stands in for 1.2, which could not be had."""
NEVER_RELEASED = {"1.3.0": "1.3.0rc29"}
"""Versions that people expect to exist, with the last release candidate of each."""

_TENSORRT_WITHOUT_IMAGE = {(0, 9): "9", (0, 10): "10.0", (0, 11): "10.2"}
_IMAGE_TAG = re.compile(r"2[0-9]\.[01][0-9]\b")


@dataclass(frozen=True)
class Release:
    version: Version

    @classmethod
    def parse(cls, text: str) -> "Release":
        if _IMAGE_TAG.match(text):
            known = [image.trtllm for image in IMAGES if text.startswith(image.tag)]
            raise InputError(
                f"{text} is a Triton image's tag, not a TensorRT-LLM version",
                f"that image has {known[0]}." if known else "give the version in that image.",
            )
        try:
            return cls(Version(text))
        except InvalidVersion:
            raise InputError(
                f"{text!r} is not a TensorRT-LLM version",
                "write it like 0.19.0, 0.17.0.post1 or 1.2.0rc6.",
            ) from None

    def __str__(self) -> str:
        return str(self.version)

    @property
    def series(self) -> Series:
        """The release whose features this version has."""
        series = (self.version.major, self.version.minor)
        # 0.18 was cut from 0.17; what the 0.18 development builds added first shipped in 0.19.
        return (0, 19) if series == (0, 18) and self.version.is_devrelease else series

    @property
    def is_newer_than_read(self) -> bool:
        """Whether it may have changed in ways that the tables do not know."""
        return self.version > Version(LAST_READ_WHOLE)

    @property
    def has_engines(self) -> bool | None:
        """None for the 1.3 release candidates after rc3 and before the last: engines went there."""
        if not self.is_newer_than_read:
            return True
        return None if self.version < Version(NEVER_RELEASED["1.3.0"]) else False

    @property
    def shipped_in(self) -> Image | None:
        """The image that has exactly this version. An engine loads in no other."""
        public = Version(self.version.public)
        return next((image for image in IMAGES if Version(image.trtllm) == public), None)

    @property
    def image(self) -> str | None:
        return self.shipped_in.name if self.shipped_in else None

    @property
    def tensorrt(self) -> set[str]:
        """Every TensorRT that this version may hold. Empty where that is not known."""
        by_series = {series: {each} for series, each in _TENSORRT_WITHOUT_IMAGE.items()}
        for image in IMAGES:
            by_series.setdefault(Release.parse(image.trtllm).series, set()).add(image.tensorrt)
        known = list(by_series)
        series = max(self.series, known[0])
        if series not in by_series:
            return set()
        # A build on the way to a release may still have the TensorRT of the two before it.
        last = known.index(series)
        first = max(0, last - 2) if self.version.is_prerelease else last
        return {version for each in known[first : last + 1] for version in by_series[each]}


NEWEST = Release.parse(NEWEST_KNOWN)


def installed() -> Release | None:
    try:
        return Release.parse(metadata.version("tensorrt_llm"))
    except metadata.PackageNotFoundError:
        return None


def series_text(series: Series) -> str:
    return f"{series[0]}.{series[1]}"
