"""Reports as text, as JSON and as an exit status, with the user's --allow and --strict."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tritongen.check import logs
from tritongen.check.findings import Finding, Report, one_line, unreadable_input
from tritongen.check.rules import RULES
from tritongen.errors import Fault, InputError, nearest
from tritongen.results import Status, as_json, is_ok

_NOUNS: dict[Status, str] = {"fail": "error", "warn": "warning", "skip": "allowed finding"}


def require_known(rule_ids: Collection[str]) -> None:
    for unknown in (
        each for each in rule_ids if each not in RULES and each not in logs.signatures()
    ):
        close = nearest(unknown, [*RULES, *logs.signatures()])
        raise InputError(
            f"--allow: there is no rule {unknown!r}",
            f"did you mean {close}?" if close else "use the id in a finding's square brackets.",
        )


@dataclass(frozen=True)
class Verdict:
    reports: Sequence[Report]
    allow: Collection[str] = ()
    strict: bool = False

    def status(self, finding: Finding) -> Status:
        if finding.rule in self.allow and finding.rule != unreadable_input.id:
            return "skip"
        return "fail" if finding.severity == "error" else "warn"

    @property
    def exit_status(self) -> int:
        findings = [finding for report in self.reports for finding in report.findings]
        if any(finding.rule == unreadable_input.id for finding in findings):
            return InputError.exit_status
        statuses = [self.status(finding) for finding in findings]
        if "fail" not in statuses and not all(report.conclusive for report in self.reports):
            return InputError.exit_status
        return 0 if is_ok(statuses, self.strict) else Fault.exit_status

    def as_text(self) -> str:
        return "\n".join(block for report in self.reports for block in self._blocks(report))

    def as_json(self) -> str:
        results = [result for report in self.reports for result in self._results(report)]
        return as_json(results, self.strict, ok=self.exit_status == 0)

    def _blocks(self, report: Report) -> Iterator[str]:
        for finding in report.findings:
            if self.status(finding) != "skip":
                yield finding.describe() + "\n"
        counts = Counter(map(self.status, report.findings))
        tally = ", ".join(
            f"{count} {noun}{'s' * (count > 1)}"
            for status, noun in _NOUNS.items()
            if (count := counts[status])
        )
        yield one_line(f"{report.path}: {tally or 'no findings'} ({report.subject})")

    def _results(self, report: Report) -> Iterator[dict[str, Any]]:
        for finding in report.findings:
            yield {
                "id": finding.rule,
                "status": self.status(finding),
                "message": finding.message,
                "fix": finding.fix,
                "path": finding.path,
                "line": finding.line,
                "key": finding.key,
            }
        if report.conclusive and "fail" not in map(self.status, report.findings):
            nothing = dict.fromkeys(("fix", "line", "key"))
            result = {"id": "checked", "status": "pass", "message": report.subject}
            yield {**result, "path": report.path, **nothing}
