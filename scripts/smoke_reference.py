"""Writes the pages on smoke's probes and on the fields of a case, from the code.

python -m scripts.smoke_reference
"""

import inspect
from pathlib import Path

from tritongen.formats.cases import Case, Expectations
from tritongen.smoke.probes import GENTLE, HARSH, Probe, baseline, cases, liveness

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Written by `python -m scripts.smoke_reference`. -->"
READY = "Fails on no server, a model that failed to load or is not ready, or nothing to test."


def table(*rows):
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "".join(f"| {' | '.join(' '.join(c.split()) for c in cells)} |\n" for cells in lines)


def probe_row(probe):
    skipped = "; ".join(need.otherwise for need in probe.needs)
    return f"`{probe.id}`", ", ".join(probe.kinds), inspect.getdoc(probe.run), skipped


def probes_page():
    given = (Probe("cases", cases.cases), Probe("baseline", baseline.compare))
    every = (*GENTLE, *given, *HARSH, Probe("alive", liveness.check))
    heading = ("Probe", "For", "What it finds", "Reasons for a skip")
    return (
        f"# The probes of smoke\n\n{NOTICE}\n\n"
        "A probe is one test that [`tritongen smoke`](smoke.md) makes of a model's answers. They "
        "are listed in the order of a report.\n\n"
    ) + table(heading, ("`ready`", "server", READY, ""), *map(probe_row, every))


def case_fields_page():
    rows = [
        (f"`{prefix}{name}`", field.description)
        for prefix, model in (("", Case), ("expect.", Expectations))
        for name, field in model.model_fields.items()
        if name != "expect"
    ]
    return (
        f"# The fields of a case\n\n{NOTICE}\n\n"
        "These are the keys of each entry in a [case file](smoke-cases.md).\n\n"
    ) + table(("Key", "Meaning"), *rows)


def pages():
    return {
        DOCS / "smoke-probes.md": probes_page(),
        DOCS / "smoke-case-fields.md": case_fields_page(),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
