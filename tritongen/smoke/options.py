"""What the user asked of a run, and the record of it that goes into a report."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from tritongen import __version__
from tritongen.errors import InputError
from tritongen.smoke.clients import endpoint
from tritongen.smoke.clients.client import Client


@dataclass(frozen=True)
class SmokeOptions:
    url: str | None = None
    launch: Path | None = None
    rehearse: bool = False
    weights: str | None = None
    models: Sequence[str] = ()
    protocol: str | None = None
    wait: float = 0
    timeout: float = 60
    headers: Sequence[str] = ()
    cacert: Path | None = None
    stress: bool = False
    beam_width: int | None = None
    only: Sequence[str] = ()
    skip: Sequence[str] = ()
    accept: Sequence[str] = ()
    hf_model: str | None = None
    prompts: Sequence[str] = ()
    audio: Sequence[Path] = ()
    bundled_clips: bool = True
    cases: Path | None = None
    save_baseline: Path | None = None
    baseline: Path | None = None
    min_agreement: float | None = None
    server_log: Path | None = None
    strict: bool = False


def refuse_contradictions(options: SmokeOptions) -> None:
    if bool(options.url) == bool(options.launch):
        raise InputError("give either --url or --launch", "for example, --url localhost:8000.")
    if options.url and (options.rehearse or options.weights):
        raise InputError("--rehearse and --weights go with --launch, not with --url")
    if math.isnan(options.timeout + options.wait):
        raise InputError("--timeout and --wait must be numbers of seconds")
    if options.min_agreement is not None and not options.baseline:
        raise InputError("--min-agreement needs --baseline FILE")
    if math.isnan(options.min_agreement or 0):
        raise InputError("--min-agreement must be a number from 0 to 1")
    if not options.bundled_clips and not (options.audio or options.cases):
        raise InputError("--no-bundled-clips leaves no audio", "add --audio or --cases.")
    if not all(text.strip() for text in options.prompts):
        raise InputError("a --prompt is empty")
    for text in (*options.prompts, *options.models):
        if text != text.encode(errors="replace").decode():
            raise InputError(f"{text!r} is not valid UTF-8")


def describe(
    options: SmokeOptions,
    started: datetime,
    client: Client | None = None,
    models: Sequence[str] = (),
) -> dict[str, Any]:
    """The `run` of a report. Of a header it holds only the name."""
    given = endpoint.parse(options.url or "localhost", options.headers)

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [plain(each) for each in value]
        return given.hide(str(value), generated=True) if isinstance(value, str | Path) else value

    chosen = asdict(options) | {"headers": [name for name, _ in given.headers]}
    return {
        "started": started.isoformat(timespec="seconds"),
        "tritongen_version": __version__,
        "url": plain(client.endpoint.url) if client else None,
        "protocol": client.protocol if client else options.protocol,
        "server_version": client.server_version() if client and models else None,
        "models": list(models),
        "options": {name: plain(value) for name, value in chosen.items() if name != "url"},
    }
