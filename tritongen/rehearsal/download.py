"""The first download of a model's weights, before Triton starts, where its progress can be seen."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tritongen.errors import InputError

# In the order in which `transformers` looks for them.
_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_REPORT_PERIOD_S = 3


def download_weights(source: str, revision: str | None, progress: Callable[[str], None]) -> None:
    """Puts the weights into the hub's cache, if `source` is a hub id and they are not there."""
    if Path(source).is_absolute():
        return
    from huggingface_hub import constants, errors, hf_hub_download, try_to_load_from_cache

    def fetch(name: str) -> str:
        cached = try_to_load_from_cache(source, name, revision=revision)
        if isinstance(cached, str):
            return cached
        if cached is not None:
            raise errors.EntryNotFoundError(name)
        reporter = _reporter(f"{name} of {source}", progress)
        return str(hf_hub_download(source, name, revision=revision, tqdm_class=reporter))

    for name in _WEIGHTS:
        try:
            path = fetch(name)
            if name.endswith(".json"):
                for shard in sorted({*json.loads(Path(path).read_bytes())["weight_map"].values()}):
                    fetch(shard)
            return
        except Exception as error:
            # The hub's client raises its own errors, and those of whichever HTTP library it is on.
            unreachable = isinstance(error, errors.LocalEntryNotFoundError)
            absent = isinstance(error, errors.EntryNotFoundError) and not unreachable
            if not (absent or constants.HF_HUB_OFFLINE):
                raise InputError(
                    f"cannot download {name} of {source}: {' '.join(str(error).split()):.200}",
                    "check the network and HF_TOKEN, or give a local folder with --weights.",
                ) from None
    raise InputError(
        f"{source} has no {_WEIGHTS[0]} or other PyTorch weights that can be reached",
        "unset HF_HUB_OFFLINE if it is set, or give a local folder with --weights.",
    )


def _reporter(what: str, progress: Callable[[str], None]) -> Any:
    """A progress bar that writes whole lines, which a container's log shows too."""
    from huggingface_hub.utils.tqdm import tqdm

    class Reporter(tqdm):
        def __init__(self, *, total: int | None = None, initial: int = 0, **_: Any) -> None:
            super().__init__(total=total, initial=initial, disable=True)  # type: ignore[no-untyped-call]
            self._due = 0.0
            self.update(0)

        def update(self, n: int = 1) -> None:
            self.n += n
            if time.monotonic() >= self._due:
                self._due = time.monotonic() + _REPORT_PERIOD_S
                size = f" of {self.total / 1e6:.0f}" if self.total else ""
                progress(f"downloading {what}: {self.n / 1e6:.0f}{size} MB")

    return Reporter
