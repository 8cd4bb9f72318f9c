"""The JSON in which log collectors and error replies wrap a line.

The fields are found by pattern and not by parsing the document, which may be larger than memory
or cut off. So one record a line, an indented array and an export on a single line read alike.
"""

import json
import re
from collections.abc import Iterator

_KEYS = (
    "log",  # Docker, Fluentd and Fluent Bit
    "@?message",  # CloudWatch, Elastic, Datadog and Vector
    "MESSAGE",  # journald
    "textPayload",  # Google Cloud
    "LogMessage|LogEntry",  # Azure Monitor
    "line|body|_raw|msg",  # Loki, OpenTelemetry, Splunk and structured loggers
    "error",  # Triton's replies
)
MESSAGE_FIELD = re.compile(
    # journald writes a message with colour codes in it as an array of bytes.
    rf'"({"|".join(_KEYS)})"\s*:\s*(?:"([^"\\]*(?:\\.[^"\\]*)*)|\[(\d[\d, ]*)\])'
)
STARTS_AS_JSON = re.compile(r'(?:data: )?[\[{\s]*"[^"]{1,80}"\s*:')
_OWN_LEVEL = re.compile(r'"level(?:name)?"\s*:\s*"(\w+)"')
_ERROR_OBJECT = re.compile(r'"error"\s*:\s*\{')

REPLY = "reply"


def messages_in(text: str) -> Iterator[tuple[str, str]]:
    """Each message, with REPLY or the level that its record states, or with "".

    A collector's `severity` is not such a level: it only tells standard error from output.
    """
    fields = MESSAGE_FIELD.findall(text)
    stated = _OWN_LEVEL.search(text) if len(fields) == 1 else None
    for key, string, numbers in fields:
        if numbers:
            data = bytes(int(each[:3]) % 256 for each in re.findall(r"\d+", numbers))
            message = data.decode(errors="replace")
        else:
            message = unescaped(string)
        is_reply = key == "error" or _ERROR_OBJECT.search(text, 0, 80)
        if message:
            yield message, REPLY if is_reply else stated[1] if stated else ""


def unescaped(string: str) -> str:
    """The inside of a JSON string. Triton quotes its messages in the same way."""
    if "\\" not in string:
        return string
    try:
        return str(json.loads(f'"{string}"', strict=False))
    except ValueError:
        return string
