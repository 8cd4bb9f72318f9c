"""Audio for speech models: the bundled clips, and the user's. README.md gives their origin."""

import base64
import io
import wave
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tritongen.documents import read_bytes
from tritongen.errors import InputError

if TYPE_CHECKING:
    import numpy as np

SAMPLE_RATE = 16_000
WINDOW_SECONDS = 30
MAX_SECONDS = 300
MAX_FILE_BYTES = 200 * 2**20

# The longest is past the 50 tokens at which NVIDIA's whisper_bls cuts a transcript, and within
# the 110 that its documented engine allows.
_BUNDLED = {
    "garden": "The children like to play in the garden when the weather is warm.",
    "letter": "My brother wrote a long letter to his friend, and then he walked down to the river.",
    "door": "Please close the door.",
    "market": "Every morning the old man opens his little shop near the market. He sells bread, "
    "milk and fresh fruit to the people who live in the village. In the afternoon he sits by the "
    "window and reads a book. When the sun goes down, he counts his money, turns off the light, "
    "and walks slowly home to his family.",
}


@dataclass(frozen=True, eq=False)
class Clip:
    name: str
    samples: "np.ndarray[Any, Any]"
    transcript: str = ""
    """What is said, where that is known."""
    fields: Mapping[str, Any] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def is_long(self) -> bool:
        """Long enough to meet a token limit."""
        return self.seconds > WINDOW_SECONDS / 3

    def as_floats(self) -> list[float]:
        # Five places keep all 16 bits, in a third of the JSON.
        floats: list[float] = self.samples.astype("float64").round(5).tolist()
        return floats

    def as_wav(self) -> bytes:
        """16-bit PCM, which a server can read without any audio library."""
        file = io.BytesIO()
        with wave.open(file, "wb") as writer:
            writer.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
            pcm = (self.samples * 2**15).round().clip(-(2**15), 2**15 - 1)
            writer.writeframes(pcm.astype("int16").tobytes())
        return file.getvalue()

    def as_base64(self) -> str:
        return base64.b64encode(self.as_wav()).decode()


def bundled() -> list[Clip]:
    paths = {Path(__file__).with_name(f"{name}.flac"): text for name, text in _BUNDLED.items()}
    return [Clip(path.name, read(path), text) for path, text in paths.items()]


def read(path: Path) -> "np.ndarray[Any, Any]":
    """A file's audio as 16 kHz mono, decoded as a rendered repository would decode it."""
    from tritongen.runtime.inputs import RequestError
    from tritongen.runtime.speech.audio import DurationLimit, decode_file

    try:
        return decode_file(read_bytes(path, MAX_FILE_BYTES), DurationLimit(MAX_SECONDS, "cut it"))
    except RequestError as error:
        raise InputError(f"{path} cannot be read as audio: {error}") from error
