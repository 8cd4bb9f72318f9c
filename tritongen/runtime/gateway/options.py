"""How a gateway is set up: its options, and the API keys from the environment."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

KEY_VARIABLE = "TRITONGEN_API_KEY"
KEY_FILE_VARIABLE = "TRITONGEN_API_KEY_FILE"
DNS_SCHEME = "dns:///"
MOST_WORKERS = 64


class SetupError(Exception):
    """The gateway cannot start as it was asked to."""


@dataclass(frozen=True)
class GatewayOptions:
    host: str = "127.0.0.1"
    port: int = 8080
    open_access: bool = False
    """Whether it may listen beyond loopback with no key."""
    workers: int | None = None
    """None follows the batch sizes of the deployments."""
    max_body_mib: int = 8
    max_audio_mib: int = 256
    max_total_mib: int = 512
    drain_seconds: int = 30


def api_keys() -> tuple[str, ...]:
    """No message shows a key, nor the file's name, which a slip would make the key."""
    text, path = os.environ.get(KEY_VARIABLE), os.environ.get(KEY_FILE_VARIABLE)
    if text and path:
        raise SetupError(f"{KEY_VARIABLE} and {KEY_FILE_VARIABLE} are both set: unset one")
    if path:
        try:
            text = Path(path).read_text("utf-8-sig", errors="replace")
        except OSError as error:
            reason = error.strerror
            raise SetupError(f"cannot read the file of {KEY_FILE_VARIABLE}: {reason}") from None
    elif not text:
        return ()
    keys = tuple(filter(None, map(str.strip, re.split("[,\n]", text))))
    if not keys or not all(re.fullmatch("[!-~]+", key) for key in keys):
        source = f"the file of {KEY_FILE_VARIABLE}" if path else KEY_VARIABLE
        raise SetupError(
            f"{source} must hold one key, or several separated by commas or lines, of ASCII "
            "characters without spaces"
        )
    return keys
