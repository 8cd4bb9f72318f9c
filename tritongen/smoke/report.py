"""Results as a console table, JSON and JUnit XML. The server's text stays text in each."""

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import IO, Any
from xml.etree import ElementTree

from tritongen.check.findings import one_line
from tritongen.results import is_ok, printable
from tritongen.smoke.clients.exchanges import Exchange, ModelRequest
from tritongen.smoke.excerpts import abridged, shorten
from tritongen.smoke.verdicts import Result

Record = dict[str, Any]
"""A result as `--format json` gives it. The other formats are made from these."""

_EXCERPT = 400
_BESIDE_THE_TEXT = ("finish_reason", "tool_calls", "num_input_tokens", "num_output_tokens")
_STYLES = {"pass": "green", "warn": "yellow", "fail": "bold red", "skip": "dim"}


@dataclass(frozen=True)
class SmokeReport:
    records: list[Record]
    run: dict[str, Any]


def as_record(result: Result, command: Callable[[ModelRequest], str]) -> Record:
    verdict = result.verdict
    evidence = [
        {
            "model": exchange.request.model.name,
            "request": abridged(exchange.request.inputs, _EXCERPT),
            "reply": _reply(exchange),
            "curl": command(exchange.request),
        }
        for exchange in verdict.evidence
    ]
    return {
        "id": result.probe,
        "model": result.model,
        "status": verdict.status,
        "message": verdict.message,
        "cause": verdict.cause or None,
        "evidence": evidence,
        "seconds": round(result.seconds, 3),
        **({"accept": list(result.accept)} if result.accept else {}),
        **verdict.measures,
    }


def _reply(exchange: Exchange) -> str:
    model, responses = exchange.request.model, exchange.responses
    parts, shown = [], {*model.outputs, "tool_calls", "reasoning_output"}
    if len(responses) == 1:
        outputs = {name: v for name, v in responses[0].items() if name in shown or model.assumed}
        parts.append(
            abridged({k: v[0] if len(v) == 1 else v for k, v in outputs.items()}, _EXCERPT)
        )
    elif responses:
        chunks = [text for r in responses for text in r.get(model.text_output or "", [])[:1]]
        said = {name: exchange.value(name) for name in _BESIDE_THE_TEXT if exchange.values(name)}
        parts.append(abridged({"chunks": chunks, **said}, _EXCERPT))
    if failure := exchange.failure:
        status = f"HTTP {failure.status}: " if failure.status else ""
        parts.append(status + shorten(failure.text, 2 * _EXCERPT))
    return ", then ".join(parts) or "no response"


def details(record: Record) -> str:
    lines = [f"cause:   {line}" for line in (record["cause"] or "").split("\n") if line]
    for evidence in record["evidence"]:
        lines += [f"{f'{key}:':9}{evidence[key]}" for key in ("request", "reply")]
        lines.append(f"repeat:  {evidence['curl']}")
    if accept := record.get("accept"):
        flags = shlex.join(word for value in accept for word in ("--accept", value))
        lines.append(f"known?   To go on gating in spite of it, add {flags}")
    return "\n".join(one_line(line) for line in lines)


def write_text(records: Sequence[Record], strict: bool, file: IO[str]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    # A log or a pipe gets whole lines, so that they can be searched.
    console = Console(file=file, highlight=False, width=None if file.isatty() else 1000)
    for model in dict.fromkeys(record["model"] for record in records):
        table = Table.grid(padding=(0, 2))
        table.add_column(no_wrap=True)
        table.add_column(no_wrap=True, min_width=17)
        table.add_column(overflow="fold")
        for record in (record for record in records if record["model"] == model):
            status = Text(f"  {record['status']}", _STYLES[record["status"]])
            table.add_row(status, record["id"], Text(printable(record["message"])))
        console.print(Text(one_line(model or "server"), "bold"))
        with console.capture() as capture:
            console.print(table)
        file.writelines(f"{line.rstrip()}\n" for line in capture.get().rstrip().split("\n"))
        console.print()
    for record in (record for record in records if details(record)):
        heading = f"{record['model'] or 'server'}: {record['status']} [{record['id']}]"
        console.print(Text(one_line(heading), _STYLES[record["status"]]))
        lines = [one_line(record["message"].replace("\n", "; ")), *details(record).split("\n")]
        file.writelines([*(f"  {line}\n" for line in lines), "\n"])

    line = last_line(records, strict)
    console.print(Text(line, _STYLES[line[:4].lower()]))


def last_line(records: Sequence[Record], strict: bool) -> str:
    counts = Counter(record["status"] for record in records)
    tally = ", ".join(f"{counts[status]} {status}" for status in _STYLES if counts[status])
    return f"{'PASS' if is_ok(counts, strict) else 'FAIL'}: {tally}"


def as_junit(records: Sequence[Record], strict: bool) -> bytes:
    root = ElementTree.Element("testsuites", name="tritongen smoke")
    for model in dict.fromkeys(record["model"] for record in records):
        name = one_line(model or "server")
        suite = ElementTree.SubElement(root, "testsuite", name=name)
        for record in (record for record in records if record["model"] == model):
            case = ElementTree.SubElement(
                suite, "testcase", classname=name, name=record["id"], time=str(record["seconds"])
            )
            message, status = printable(record["message"]), record["status"]
            if not is_ok([status], strict):
                failure = ElementTree.SubElement(case, "failure", message=message, type=status)
                failure.text = details(record)
            elif status == "skip":
                ElementTree.SubElement(case, "skipped", message=message)
            else:
                told = f"{status}: {message}\n{details(record)}"
                ElementTree.SubElement(case, "system-out").text = told.rstrip()
    for element in (root, *root):
        for attribute, tag in (
            ("tests", "testcase"),
            ("failures", "failure"),
            ("skipped", "skipped"),
        ):
            element.set(attribute, str(len(list(element.iter(tag)))))
        element.set("errors", "0")
    ElementTree.indent(root)
    xml: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return xml + b"\n"
