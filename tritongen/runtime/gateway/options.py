"""How a gateway is set up: its options, and the API key from the environment."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

KEY_VARIABLE = "TRITONGEN_API_KEY"
KEY_FILE_VARIABLE = "TRITONGEN_API_KEY_FILE"


class SetupError(Exception):
    """The gateway cannot start as it was asked to."""


@dataclass(frozen=True)
class GatewayOptions:
    host: str = "127.0.0.1"
    port: int = 8080
    max_body_mib: int = 8
    max_audio_mib: int = 256
    drain_seconds: int = 30


def api_key() -> str | None:
    """No message shows the key, nor the file's name, which a slip would make the key."""
    key, path = os.environ.get(KEY_VARIABLE), os.environ.get(KEY_FILE_VARIABLE)
    if key and path:
        raise SetupError(f"{KEY_VARIABLE} and {KEY_FILE_VARIABLE} are both set: unset one")
    if path:
        try:
            key = Path(path).read_text("utf-8-sig", errors="replace")
        except OSError as error:
            reason = error.strerror
            raise SetupError(f"cannot read the file of {KEY_FILE_VARIABLE}: {reason}") from None
    elif not key:
        return None
    if not re.fullmatch("[!-~]+", key := key.strip()):
        source = f"the file of {KEY_FILE_VARIABLE}" if path else KEY_VARIABLE
        raise SetupError(f"{source} must hold one key, of ASCII characters without spaces")
    return key
