"""The curl commands of a report. A header's value stands in them as a shell variable."""

import json
import re
import shlex
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tritongen.smoke.clients.endpoint import Endpoint

_LONGEST_INLINE_BODY = 8000


@dataclass
class Curl:
    endpoint: Endpoint

    def posting(self, path: str, document: Mapping[str, Any], streamed: bool) -> str:
        body = json.dumps(dict(document))
        if len(body) > _LONGEST_INLINE_BODY:
            body = f"@{self._saved(body.encode(), '.json')}"
        # Without it curl sends a form's content type, under which a large body crashes Triton.
        return self._command(path, streamed, "-H", "Content-Type: application/json", "-d", body)

    def uploading(self, path: str, form: Mapping[str, Any]) -> str:
        """A value in bytes is a WAV file. `--form-string` takes any other literally."""
        words = []
        for name, value in form.items():
            if isinstance(value, bytes):
                words += ["-F", f"{name}=@{self._saved(value, '.wav')}"]
            else:
                words += ["--form-string", f"{name}={value}"]
        return self._command(path, False, *words)

    def _command(self, path: str, streamed: bool, *body: str) -> str:
        trust = ["--cacert", str(self.endpoint.cacert)] if self.endpoint.cacert else []
        words = [
            shlex.join(["curl", "-sSN" if streamed else "-sS", *trust, self.endpoint.url + path])
        ]
        for name, _ in self.endpoint.headers:
            variable = "HEADER_" + re.sub(r"\W", "_", name).upper()
            words.append(f'-H {shlex.quote(f"{name}: ")}"${variable}"')
        return " ".join([*words, shlex.join(body)])

    @cached_property
    def _folder(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="tritongen-smoke-"))

    def _saved(self, content: bytes, suffix: str) -> Path:
        path = self._folder / f"request-{len(list(self._folder.iterdir())) + 1}{suffix}"
        path.write_bytes(content)
        return path
