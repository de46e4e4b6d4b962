"""Findings as plain text, for terminals and logs."""

import re
import shlex

from ringcheck.checks.kind import listed
from ringcheck.checks.verdict import Judgement
from ringcheck.record import Finding
from ringcheck.views.tables import Table

# A node's output must not be able to move the cursor or retitle the terminal.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_MAX_NODE_GROUPS = 8


def render(judgement: Judgement, note: str = "", table: Table | None = None) -> str:
    verdict = judgement.verdict
    lines = [f"{verdict.status.upper()}: {verdict.summary}"]
    for finding in judgement.findings:
        if finding.summary != verdict.summary:
            lines += [f"{finding.status:>9}  {finding.summary}"]
        if finding.status != "pass":
            lines += _details(finding) + [""] * bool(finding.fix.text)
        else:
            lines += [f"{'':11}- {line}" for line in finding.evidence]
    if table is not None and table.rows:
        lines += ["", *_columns([table.header, *table.shown_rows])]
    return printable("\n".join([*lines, *([note] if note else [])]).rstrip())


def one_line(judgement: Judgement) -> str:
    failures = [finding for finding in judgement.findings if finding.status == "fail"]
    return printable(" ".join(f"{finding.summary} {finding.fix.text}" for finding in failures))


def printable(text: str) -> str:
    return _CONTROL.sub(" ", text)


def exports(finding: Finding) -> list[str]:
    """The fix as lines for a shell. Nodes that need the same values of their own share a comment."""
    lines = _export_lines(finding.fix.env)
    alike: dict[tuple[str, ...], list[str]] = {}
    for node, env in finding.fix.env_by_node.items():
        alike.setdefault(tuple(_export_lines(env)), []).append(node)
    for own_lines, nodes in list(alike.items())[:_MAX_NODE_GROUPS]:
        lines += [f"# only on {' '.join(listed(nodes, 16).split())}:", *(f"#   {line}" for line in own_lines)]
    return lines + ["# and more: see env_by_node in the JSON"] * (len(alike) > _MAX_NODE_GROUPS)


def _export_lines(env: dict[str, str]) -> list[str]:
    # zsh reads a word that starts with = as a command's path, and shlex does not quote that.
    quoted = {name: shlex.quote(value) for name, value in env.items()}
    return [
        f"export {name}=" + (f"'{value}'" if value.startswith("=") else value)
        for name, value in quoted.items()
    ]


def _details(finding: Finding) -> list[str]:
    lines = [f"- {line}" for line in finding.evidence]
    lines += [f"Fix: {finding.fix.text}"] if finding.fix.text else []
    return [" " * 11 + line for line in lines + exports(finding)]


def _columns(rows: list[list[str]]) -> list[str]:
    flat = [[cell.replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*flat, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in flat]
