"""Findings as plain text, for terminals and logs."""

import re
import shlex

from ringcheck.checks.verdict import Judgement
from ringcheck.record import Finding
from ringcheck.views.tables import Table

# A node's output must not be able to move the cursor or retitle the terminal.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def render(judgement: Judgement, note: str = "", table: Table | None = None) -> str:
    verdict = judgement.verdict
    lines = [f"{verdict.status.upper()}: {verdict.summary}"]
    for finding in judgement.findings:
        if finding.summary != verdict.summary:
            lines += [f"{finding.status:>9}  {finding.summary}"]
        if finding.status != "pass":
            lines += _details(finding) + [""] * bool(finding.fix.text)
    if table is not None and table.rows:
        lines += ["", *_columns([table.header, *table.shown_rows])]
    return printable("\n".join([*lines, *([note] if note else [])]).rstrip())


def one_line(judgement: Judgement) -> str:
    failures = [finding for finding in judgement.findings if finding.status == "fail"]
    return printable(" ".join(f"{finding.summary} {finding.fix.text}" for finding in failures))


def printable(text: str) -> str:
    return _CONTROL.sub(" ", text)


def exports(finding: Finding) -> list[str]:
    return [f"export {name}={shlex.quote(value)}" for name, value in finding.fix.env.items()]


def _details(finding: Finding) -> list[str]:
    lines = [f"- {line}" for line in finding.evidence]
    lines += [f"Fix: {finding.fix.text}"] if finding.fix.text else []
    return [" " * 11 + line for line in lines + exports(finding)]


def _columns(rows: list[list[str]]) -> list[str]:
    flat = [[cell.replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*flat, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in flat]
