"""A run as Markdown, for a pull request or a CI summary. The server's text stays text in it."""

import html
import json
import re
from collections.abc import Iterable

from tritongen.check.findings import one_line
from tritongen.results import printable
from tritongen.smoke.report import SmokeReport, details, last_line

# Markup, and what GitHub would turn into a link.
_SPECIAL = re.compile(r"[\\`*_\[\]|~#$!]|:(?=//)|(?<=www)\.", re.IGNORECASE)
_LABELS = {
    "started": "Started",
    "tritongen_version": "tritongen",
    "url": "URL",
    "protocol": "Protocol",
    "server_version": "Server version",
}


def as_markdown(report: SmokeReport, strict: bool) -> bytes:
    run, records = report.run, report.records
    options = {k: v for k, v in run["options"].items() if v or isinstance(v, float)}
    facts = [(label, run[key] or "unknown") for key, label in _LABELS.items()]
    facts += [("Models", ", ".join(run["models"]) or "none"), ("Options", json.dumps(options))]
    lines = [f"# tritongen smoke: {last_line(records, strict)}", "", *_table(("Run", ""), facts)]
    for model in dict.fromkeys(record["model"] for record in records):
        own = [record for record in records if record["model"] == model]
        rows = [(record["status"], record["id"], record["message"]) for record in own]
        lines += [
            f"## {_text(model or 'server')}",
            "",
            *_table(("Status", "Probe", "Result"), rows),
        ]
        for record in filter(details, own):
            block = f"{one_line(record['message'])}\n{details(record)}"
            fence = "`" * max([2, *map(len, re.findall("`+", block))]) + "`"
            lines += [
                f"### {record['status']}: {record['id']}",
                "",
                f"{fence}text",
                block,
                fence,
                "",
            ]
    return "\n".join(lines).encode()


def _table(heading: tuple[str, ...], rows: Iterable[Iterable[str]]) -> list[str]:
    lines = [heading, ["---"] * len(heading), *([*map(_text, row)] for row in rows)]
    return [*(f"| {' | '.join(cells)} |" for cells in lines), ""]


def _text(text: str) -> str:
    escaped = html.escape("; ".join(printable(text).splitlines()), quote=False)
    # A word joiner keeps a name from notifying its owner.
    return _SPECIAL.sub(r"\\\g<0>", escaped).replace("@", "@&#8288;")
