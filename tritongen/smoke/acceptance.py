"""--accept: known findings that no longer gate a run. They stay in the report."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tritongen.errors import InputError, did_you_mean
from tritongen.smoke import probes
from tritongen.smoke.verdicts import Result, skipped

# Without these no other probe means anything, and the last two have their own lines to draw.
_NEVER = (*probes.ALWAYS, "blank", "cases", "baseline")
# A finding's own words end where it quotes the server.
_OWN_WORDS = re.compile(r"""[^:;"]*""")


def refuse_unknown(accepted: Sequence[str]) -> None:
    for name in (each.partition(":")[0].strip() for each in accepted):
        if name not in probes.IDS:
            raise InputError(
                f"--accept: there is no probe {name!r}", did_you_mean(name, probes.IDS)
            )
        if name in _NEVER:
            raise InputError(f"a finding of {name} cannot be accepted")


def applied(results: Sequence[Result], accepted: Sequence[str]) -> Iterator[Result]:
    """A result is accepted only if each line of it is, so that a new finding still gates."""
    wanted = [tuple(part.strip() for part in each.partition(":")[::2]) for each in accepted]
    for result in results:
        verdict, name = result.verdict, result.probe
        if verdict.status not in ("fail", "warn") or name in _NEVER or name not in probes.IDS:
            yield result
            continue
        texts = [text for probe, text in wanted if probe == name]
        lines = [line for line in verdict.message.split("\n") if not any(t in line for t in texts)]
        if lines:
            values = (f"{name}: {_OWN_WORDS.findall(line)[0].strip() or line}" for line in lines)
            yield replace(result, accept=list(dict.fromkeys(values)))
        else:
            told = skipped(f"accepted {verdict.status}: {verdict.message}")
            yield replace(result, verdict=told, is_withheld=True)
