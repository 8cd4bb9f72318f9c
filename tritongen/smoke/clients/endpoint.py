"""Where the server is, and the header values that must stay out of every report."""

import html
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, urlsplit

from tritongen.errors import InputError

_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+):[ \t]*([\t -~]*?)\s*", re.ASCII)
_SHORTEST_SECRET = 8
_HIDDEN = "<hidden>"


@dataclass(frozen=True)
class Endpoint:
    tls: bool
    host: str
    """As in a URL: an IPv6 address is in brackets."""
    port: int | None
    prefix: str = ""
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    cacert: Path | None = None

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://{self.address}{self.prefix}"

    def hide(self, text: str, *, generated: bool = False) -> str:
        """`text` without the header values, which gateways like to quote in their errors.

        A short value, such as `1`, is left in generated text: there it is chance, and to hide
        it would change the verdict.
        """
        for secret in self._secrets:
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, _HIDDEN)
            elif not generated:
                text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", _HIDDEN, text)
        return text

    @cached_property
    def _secrets(self) -> list[str]:
        # The token of "Bearer TOKEN" and the value of a cookie get quoted on their own too.
        values = {value for _, value in self.headers if value}
        for value in list(values):
            parts = re.split(r"[\s;,=]+", value)
            values |= {part for part in parts[1:] if len(part) >= _SHORTEST_SECRET // 2}
        forms = {
            form
            for value in values
            for form in (value, json.dumps(value)[1:-1], html.escape(value), quote(value, safe=""))
        }
        return sorted(forms, key=len, reverse=True)


def parse(url: str, headers: Sequence[str] = (), cacert: Path | None = None) -> Endpoint:
    example = "write it as localhost:8000 or https://host/prefix."
    url = url.strip()
    if "@" in url or "?" in url:
        raise InputError(
            "--url holds a user name or a query, which reports would repeat",
            "pass credentials with -H 'Authorization: ...'.",
        )
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        host, port = parts.hostname, parts.port
        (host or "").encode("idna")
    except ValueError as error:
        raise InputError(f"--url {url!r}: {error}", example) from error
    if parts.scheme not in ("http", "https", "grpc", "grpcs") or not host or re.search(r"\s", url):
        raise InputError(f"--url {url!r} is not the address of a server", example)
    # People paste the URL of a request as often as that of the server.
    prefix = re.sub(r"/v2(/(models|health)(/.*)?)?$", "", parts.path.rstrip("/"))
    prefix = re.sub(r"(?<=/v1)/(models|(chat/)?completions|audio/transcriptions)$", "", prefix)
    tls = parts.scheme.endswith("s")
    if tls and cacert and not cacert.is_file():
        raise InputError(f"{cacert}: no such file of certificates")
    return Endpoint(
        tls,
        f"[{host}]" if ":" in host else host,
        port,
        prefix,
        tuple(_header(number, text) for number, text in enumerate(headers, 1)),
        cacert if tls else None,
    )


def _header(number: int, text: str) -> tuple[str, str]:
    match = _HEADER.fullmatch(text.lstrip())
    if not match:
        raise InputError(
            f"-H number {number} is not a header",
            "write it as 'Name: value', in ASCII and on one line.",
        )
    return match[1], match[2]
