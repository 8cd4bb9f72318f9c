"""Audio for speech models: the bundled clips, and the user's. README.md gives their origin."""

import base64
import io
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

    def as_base64(self) -> str:
        """16-bit PCM WAV, which a server can read without any audio library."""
        import soundfile

        file = io.BytesIO()
        soundfile.write(file, self.samples.clip(-1, 1), SAMPLE_RATE, "PCM_16", format="WAV")
        return base64.b64encode(file.getvalue()).decode()


def bundled() -> list[Clip]:
    paths = {Path(__file__).with_name(f"{name}.flac"): text for name, text in _BUNDLED.items()}
    return [Clip(path.name, read(path), text) for path, text in paths.items()]


def read(path: Path) -> "np.ndarray[Any, Any]":
    """A file's audio as 16 kHz mono."""
    import numpy as np
    import soundfile
    import soxr

    try:
        with soundfile.SoundFile(io.BytesIO(read_bytes(path, MAX_FILE_BYTES))) as file:
            if file.frames > MAX_SECONDS * file.samplerate:
                raise InputError(f"{path} is longer than the limit of {MAX_SECONDS} s for a clip")
            samples = file.read(dtype="float32", always_2d=True).mean(axis=1)
            rate = file.samplerate
    except soundfile.LibsndfileError as error:
        fix = "use WAV, FLAC, OGG or MP3."
        raise InputError(f"{path} cannot be read as audio: {error.error_string}", fix) from error
    if not len(samples) or not np.isfinite(samples).all():
        raise InputError(f"{path} holds no samples, or some that are not numbers")
    mono: np.ndarray[Any, Any] = samples
    if rate != SAMPLE_RATE:
        mono = soxr.resample(samples, rate, SAMPLE_RATE)
    return mono
