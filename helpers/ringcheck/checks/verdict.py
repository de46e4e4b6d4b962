"""From runs to findings, and from findings to one verdict."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, get_args

from ringcheck.checks import outcomes
from ringcheck.checks.kind import Kind, counted, listed
from ringcheck.checks.steps import STEPS
from ringcheck.record import Finding, Node, Run, Status

_WORST_FIRST = get_args(Status)

INCOMPLETE = Kind(
    "incomplete", "unknown", None, "The run ended without the data that a pass needs.", "Run the step again."
)


@dataclass(frozen=True)
class Verdict:
    status: Status
    cause: str | None
    summary: str


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    steps: dict[str, Status]
    findings: list[Finding]

    @property
    def failed(self) -> bool:
        return self.verdict.status in ("fail", "unknown")

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def judge_run(run: Run, nodes: list[Node]) -> list[Finding]:
    """Worst first, and never empty."""
    own = [] if run.state == "skipped" else STEPS[run.step].judge(run, nodes)
    findings = _worst_first([*own, *outcomes.judge(run, nodes)])
    return findings or [INCOMPLETE.finding(f"The {run.step} step gave no result.")]


def judge(runs: Iterable[Run], nodes: list[Node]) -> Judgement:
    """Judge each step's latest run. Of two failures the earlier step's comes first, as the likelier cause."""
    latest = {run.step: run for run in runs}
    by_step = {step: judge_run(latest[step], nodes) for step in STEPS if step in latest}
    distinct = {(each.id, each.summary): each for findings in by_step.values() for each in findings}
    findings = _worst_first(distinct.values())
    steps = {step: found[0].status for step, found in by_step.items()}
    return Judgement(_verdict(findings, [latest[step] for step in by_step], nodes), steps, findings)


def _worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: _WORST_FIRST.index(finding.status))


def _verdict(findings: list[Finding], runs: list[Run], nodes: list[Node]) -> Verdict:
    if not findings:
        return Verdict("skipped", None, "No step has been run yet.")
    first = findings[0]
    if first.status != "pass" or len(runs) == 1:
        return Verdict(first.status, first.cause, first.summary)
    summary = f"No fault found on {counted(len(nodes), 'node')} in {listed((run.step for run in runs), 9)}."
    if not any(run.options.get("backend") == "nccl" for run in runs):
        summary += " NCCL was not tested."
    return Verdict("pass", None, summary)


def reason_to_skip(step: str, done: list[Run], nodes: list[Node]) -> str:
    """In a walk, a job of ranks is not started on a network or a library that has just failed."""
    if step not in ("allreduce", "training"):
        return ""
    failed = [run.step for run in done if run.step != "hosts" and judge([run], nodes).failed]
    return f"{failed[0]} failed, so it would only hang or fail too." if failed else ""
