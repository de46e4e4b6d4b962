"""Try the findings' settings, keep the fewest that work, and confirm: fails without, passes with."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ringcheck.analysis import fix_verification
from ringcheck.analysis.facts import job_of
from ringcheck.analysis.standing import Changes, changes, changes_of
from ringcheck.analysis.verdict import reason_to_skip, standing_runs
from ringcheck.env.overrides import Variables
from ringcheck.findings import Finding
from ringcheck.knowledge import workarounds
from ringcheck.record import Run, latest_runs
from ringcheck.session.options import last_asked
from ringcheck.session.prediction import with_variables
from ringcheck.session.trial_runner import TrialRunner
from ringcheck.steps import allreduce, connectivity, interfaces, rdma
from ringcheck.steps.allreduce.rules import link_speed, slow_parts
from ringcheck.steps.registry import default_walk, in_order, step_named
from ringcheck.steps.shared.job import rules as job_rules
from ringcheck.text import join_words

CONNECTIVITY, INTERFACES, ALLREDUCE = connectivity.STEP.name, interfaces.STEP.name, allreduce.STEP.name
RDMA = rdma.STEP.name
NETWORK_STEPS = (CONNECTIVITY, INTERFACES)
_QUICK_JOB = {"max_bytes": 2**20, "budget_s": 2.0, "localise": False}
# Once a job has worked, one that stays in a phase this much longer than that whole job took has hung.
_PATIENCE, _LEAST_DEADLINE_S = 2.0, 6.0
# One fault can hide another, whose settings are then added.
_MAX_WIDENINGS = 3
# A job that runs at last may show these, and they say nothing against the fix.
_UNRELATED = {
    finding_type.id
    for finding_type in (
        *job_rules.FINDING_TYPES,
        *link_speed.FINDING_TYPES,
        slow_parts.SLOW_NODE,
        slow_parts.SLOW_PATH,
    )
}


def search_or_prove(runner: TrialRunner, given: Variables, deadline_s: float, since: int) -> Variables:
    """Search on top of the given variables, unless they are a fix already: then prove it without them.

    Return the variables that the search built on.
    """
    own = replace(runner.record, runs=runner.record.runs[since:])
    recorded, earlier = changes(given.for_record()), len(runner.record.runs)
    broken = [
        run
        for run in standing_runs(own).values()
        if changes_of(run) < recorded and _can_be_searched(runner.findings(run))
    ]
    if not broken or broken[0].step not in _last_with(runner, recorded) or _has_fault(runner, recorded):
        try_fixes(runner, given, deadline_s, since)
    has_searched = any(run.trial for run in runner.record.runs[earlier:])
    if not broken or has_searched or _has_fault(runner, recorded):
        return given
    # Taken from the given ones, which have the values that the record does not keep.
    kept = {(entry.node, entry.name) for entry in Variables.of(broken[0])}
    base = Variables.of(broken[0]) | Variables.from_entries(
        entry for entry in given if (entry.node, entry.name) in kept
    )
    try_fixes(runner, base, deadline_s, since, given.without(base.names))
    return base


def _can_be_searched(findings: list[Finding]) -> bool:
    has_broken = fix_verification.faults(findings) & fix_verification.BREAKAGES
    return bool(has_broken or fix_verification.offering_settings(findings))


def _last_with(runner: TrialRunner, changed: Changes) -> dict[str, Run]:
    finished = (run for run in runner.record.runs if run.state == "finished")
    return {run.step: run for run in finished if changes_of(run) == changed}


def _has_fault(runner: TrialRunner, changed: Changes) -> bool:
    return any(_can_be_searched(runner.findings(run)) for run in _last_with(runner, changed).values())


def try_fixes(
    runner: TrialRunner, base: Variables, deadline_s: float, since: int, hunch: Variables | None = None
) -> None:
    """Search for a fix, from the runs after the first `since`. All its runs are recorded as trials.

    `hunch` holds the user's own variables, which are tried where no finding offers any.
    """
    latest = _diagnosis(runner, base, deadline_s, since)
    found = {step: runner.findings(run) for step, run in latest.items()}
    offering = {
        step: offered
        for step, findings in found.items()
        if (offered := fix_verification.offering_settings(findings))
    }
    broken = fix_verification.faults(found.get(ALLREDUCE, [])) & fix_verification.BREAKAGES
    if offering:
        targets = [finding for offered in offering.values() for finding in offered]
        search = FixSearch(
            runner, base, deadline_s, found, {finding.id for finding in targets}, list(offering)
        )
        search.prove_offered(_merged(targets), latest[INTERFACES])
    elif broken and hunch:
        search = FixSearch(runner, base, deadline_s, found, broken, [ALLREDUCE])
        search.prove(search.widened(hunch))
    elif broken and job_of(latest[ALLREDUCE]).is_nccl and not _is_blocked(runner, latest):
        search = FixSearch(runner, base, deadline_s, found, broken, [ALLREDUCE])
        search.prove(search.with_workarounds(Variables()))


def _merged(findings: list[Finding]) -> Variables:
    """All the findings' settings. Where two disagree, the likelier cause's setting wins."""
    variables = Variables()
    for finding in reversed(findings):
        variables |= Variables.of(finding.fix)
    return variables


def _diagnosis(runner: TrialRunner, base: Variables, deadline_s: float, since: int) -> dict[str, Run]:
    """Each step's latest run with these variables. A hang names no fix, so network steps are added."""
    recorded = base.for_record()
    own = [run for run in runner.record.runs[since:] if not run.trial and step_named(run.step).is_known]
    latest = latest_runs([run for run in own if run.state == "finished" and Variables.of(run) == recorded])

    def has_settings(*steps: str) -> bool:
        return any(
            fix_verification.offering_settings(runner.findings(latest[step]))
            for step in steps
            if step in latest
        )

    def look_at(step: str) -> None:
        if step not in latest:
            latest[step] = runner.run(step, base, {"deadline_s": deadline_s}, "looking for the cause")

    look_at(INTERFACES)
    if not has_settings(INTERFACES):
        look_at(CONNECTIVITY)
    # Even where sysfs has shown the fault, only traffic can prove that a setting cures it.
    if RDMA in default_walk(runner.record.runs):
        look_at(RDMA)
    if not has_settings(*latest) and not _is_blocked(runner, latest):
        look_at(ALLREDUCE)
    return {step: latest[step] for step in in_order(latest)}


def _is_blocked(runner: TrialRunner, latest: dict[str, Run]) -> bool:
    network = [run for step, run in latest.items() if step in NETWORK_STEPS]
    return bool(reason_to_skip(ALLREDUCE, network, runner.record.nodes))


class FixSearch:
    def __init__(
        self,
        runner: TrialRunner,
        base: Variables,
        deadline_s: float,
        found: dict[str, list[Finding]],
        targets: set[str],
        steps: list[str],
    ) -> None:
        self._runner, self._base, self._deadline_s, self._targets = runner, base, deadline_s, targets
        self._id = secrets.token_hex(4)
        network = [
            finding for step in NETWORK_STEPS for finding in found.get(step, []) if finding.id not in targets
        ]
        earlier = fix_verification.faults(finding for findings in found.values() for finding in findings)
        self._tolerated = (earlier | _UNRELATED) - targets - fix_verification.BREAKAGES
        # Behind a firewall no job can run, whatever the variables.
        self._has_job = not any(finding.stops_jobs for finding in network)
        self._showing = steps
        self._job_deadline_s = deadline_s
        self._last: list[Finding] = []

    @property
    def _steps(self) -> list[str]:
        return in_order([*self._showing, ALLREDUCE] if self._has_job else self._showing)

    def works(
        self, fix: Variables, steps: list[str] | None = None, role: str = fix_verification.SEARCH
    ) -> bool:
        """Try the steps in order, and stop at the first that fails: the quick ones spare most hangs."""
        return all(self._trial(step, fix, role) for step in (self._steps if steps is None else steps))

    def _trial(self, step: str, fix: Variables, role: str) -> bool:
        trial = {
            "id": self._id,
            "role": role,
            "fix": fix.for_record().as_dict(),
            "steps": self._steps,
            "targets": sorted(self._targets),
            "tolerated": sorted(self._tolerated),
        }
        used = self._base if role == fix_verification.WITHOUT else self._base | fix
        about = f"{'without' if role == fix_verification.WITHOUT else 'trying'} {join_words(fix.names, 3)}"
        run = self._runner.run(step, used, self._options(step, fix, role) | {"trial": trial}, about)
        self._last = self._runner.findings(run)
        fixed = fix_verification.is_fixed(self._last, self._tolerated)
        if fixed and step == ALLREDUCE:
            self._job_deadline_s = min(
                self._job_deadline_s, max(_LEAST_DEADLINE_S, round(_PATIENCE * run.duration_s))
            )
        if step == ALLREDUCE and run.state == "skipped" and step not in self._showing:
            self._has_job = False  # No library can run one here.
            return True
        return fixed

    def _options(self, step: str, fix: Variables, role: str) -> dict[str, Any]:
        options = last_asked(self._runner.record, step) | {"deadline_s": self._deadline_s}
        is_about_speed = step in self._showing and not self._targets & fix_verification.BREAKAGES
        needs_cost = role == fix_verification.WITH and workarounds.given_up(fix)
        # No variable changes what plain TCP achieves. Only the two halves of the proof measure it again.
        if step == INTERFACES and role == fix_verification.SEARCH:
            return options | {"reuses_probes": True}
        if step != ALLREDUCE or is_about_speed:
            return options
        return (
            options
            | _QUICK_JOB
            | ({"localise": True} if needs_cost else {"deadline_s": self._job_deadline_s})
        )

    def widened(self, fix: Variables) -> Variables | None:
        for _ in range(_MAX_WIDENINGS):
            if self.works(fix, self._showing):
                return fix
            if (wider := _merged(fix_verification.offering_settings(self._last)) | fix) == fix:
                break
            fix = wider
        return None

    def with_workarounds(self, fix: Variables) -> Variables | None:
        wider = fix | workarounds.all_together()
        return wider if self.works(wider) else None

    def prove_offered(self, offered: Variables, interfaces_run: Run) -> None:
        """Begin with the proof of the predicted fix, and search by trials only if that fails."""
        fix = self._predicted_fix(offered, interfaces_run)
        if fix and self.works(fix, self._showing, fix_verification.WITH):
            self._finish_proof(fix, offered, [step for step in self._steps if step not in self._showing])
        else:
            self.prove(self.widened(offered))

    def _predicted_fix(self, offered: Variables, interfaces_run: Run) -> Variables | None:
        """The fewest settings that satisfy the rules, on the probes that showed the fault."""

        def would_work(fix: Variables) -> bool:
            findings = self._runner.findings(with_variables(interfaces_run, fix))
            return fix_verification.is_fixed(findings, self._tolerated)

        # A fault that only NCCL's log showed is beyond the prediction.
        if self._showing != [INTERFACES] or would_work(Variables()) or not would_work(offered):
            return None
        return _smallest(offered, would_work)

    def prove(self, working: Variables | None) -> None:
        if working is not None:
            fix = _smallest(working, lambda fewer: self.works(fewer, self._showing))
            self._finish_proof(fix, working, self._steps)

    def _finish_proof(self, fix: Variables, working: Variables, steps_left: list[str]) -> None:
        """`fix` was cut down from `working`, and has yet to pass `steps_left`."""
        if not self.works(fix, steps_left, fix_verification.WITH):
            # The quick steps cannot see all that a job needs.
            if fix == working or not self.works(working):
                has_nccl_broken = job_of(self._runner.record.runs[-1]).is_nccl
                if not (has_nccl_broken and (wider := self.with_workarounds(working))):
                    return
                working = wider
            if not self.works(fix := _smallest(working, self.works), role=fix_verification.WITH):
                return
        for step in self._steps:
            self._trial(step, fix, fix_verification.WITHOUT)


def _smallest(fix: Variables, works: Callable[[Variables], bool]) -> Variables:
    """Drop whole libraries, then single names, for as long as the rest works. Every name left is needed."""
    by_library: dict[str, list[str]] = {}
    for name in reversed(fix.names):
        by_library.setdefault(name.replace("PRTE_", "OMPI_").partition("_")[0], []).append(name)
    tried = []
    for names in [*by_library.values(), *([name] for name in reversed(fix.names))]:
        fewer = fix.without(names)
        if fewer and fewer != fix and fewer not in tried:
            tried.append(fewer)
            fix = fewer if works(fewer) else fix
    return fix
