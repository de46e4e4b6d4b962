"""The verdict after a search for a fix, with the trials that it rests on."""

from ringcheck.checks import proofs
from ringcheck.checks.kind import listed
from ringcheck.record import Record, Run
from ringcheck.variables import Variables
from ringcheck.views.history import Shown, result_text
from ringcheck.views.tables import Table

_PURPOSES = {proofs.SEARCH: "search", proofs.WITH: "proof", proofs.WITHOUT: "proof"}


def _table(record: Record, trials: dict[int, Run]) -> Table:
    rows = []
    for number, run in trials.items():
        names = [] if run.trial["role"] == proofs.WITHOUT else Variables.given(run.trial["fix"]).names
        purpose = _PURPOSES[run.trial["role"]]
        rows.append([str(number), purpose, run.step, result_text(record, run), listed(names, 9) or "nothing"])
    return Table("What was tried", ["Run", "For", "Step", "Result", "Added"], rows)


class Trials(Shown):
    def __init__(self, record: Record, runs: list[Run], trials: dict[int, Run], note: str) -> None:
        super().__init__(record, runs, note)
        self.table, self.figure = _table(record, trials), None
        if not trials:
            why = (
                "No finding has a setting to try."
                if proofs.faults(self.findings)
                else "There is nothing to fix."
            )
            self.note = f"{why} {note}".strip()
