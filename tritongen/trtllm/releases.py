"""TensorRT-LLM releases, and the Triton images that ship them."""

import re
from dataclasses import dataclass
from importlib import metadata

from packaging.version import InvalidVersion, Version

from tritongen.errors import InputError

Series = tuple[int, int]

OLDEST: Series = (0, 12)
FIRST_WITH_WHISPER: Series = (0, 15)
FIRST_TO_FREE_ABANDONED_STREAMS: Series = (1, 2)
"""Before Triton 26.03, an ensemble whose step is cancelled keeps every later engine response."""
FIRST_WITHOUT_ENGINES: Series = (1, 3)
NEWEST_KNOWN = "1.2.1"

_IMAGE_TAG = re.compile(r"2[0-9]\.[01][0-9]\b")
# The newest image of each release in Triton's compatibility table.
_IMAGES = {
    "0.12.0": "24.08",
    "0.13.0": "24.09",
    "0.14.0": "24.10",
    "0.15.0": "24.11",
    "0.16.0": "24.12",
    "0.17.0": "25.01",
    "0.17.0.post1": "25.02",
    "0.18.0": "25.03",
    "0.18.2": "25.04",
    "0.19.0": "25.05",
    "0.20.0": "25.07",
    "0.21.0": "25.08",
    "1.0.0": "25.10",
    "1.0.3.2510": "25.11",
    "1.1.0": "26.02",
    "1.2.0": "26.03",
    "1.2.1": "26.07",
}


@dataclass(frozen=True)
class Release:
    version: Version

    @classmethod
    def parse(cls, text: str) -> "Release":
        if _IMAGE_TAG.match(text):
            known = [version for version, tag in _IMAGES.items() if text.startswith(tag)]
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
    def has_engines(self) -> bool | None:
        """None for the 1.3 release candidates after rc3: engines went in one of them."""
        if self.version < Version("1.3.0rc4"):
            return True
        return None if self.version < Version("1.3.0") else False

    @property
    def image(self) -> str | None:
        """The image that ships exactly this version. An engine loads in no other."""
        tags = {Version(version): tag for version, tag in _IMAGES.items()}
        tag = tags.get(Version(self.version.public))
        return f"nvcr.io/nvidia/tritonserver:{tag}-trtllm-python-py3" if tag else None


def installed() -> Release | None:
    try:
        return Release.parse(metadata.version("tensorrt_llm"))
    except metadata.PackageNotFoundError:
        return None


def series_text(series: Series) -> str:
    return f"{series[0]}.{series[1]}"
