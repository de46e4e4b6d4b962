"""What a cell shows: one step's result, or the summary of all. Each shows as HTML and as text."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from ringcheck.checks.verdict import Judgement, Verdict, judge, judge_with_causes
from ringcheck.record import Finding, Record, Run, Status
from ringcheck.views import html, text
from ringcheck.views.tables import TABLES, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Summary:
    """The verdict over several steps."""

    def __init__(self, record: Record, runs: list[Run], note: str = "") -> None:
        self.runs = runs
        self.note = note
        self._record = record

    @cached_property
    def judgement(self) -> Judgement:
        return judge(self.runs, self._record.nodes)

    @property
    def verdict(self) -> Verdict:
        return self.judgement.verdict

    @property
    def status(self) -> Status:
        return self.verdict.status

    @property
    def steps(self) -> dict[str, Status]:
        return self.judgement.steps

    @property
    def findings(self) -> list[Finding]:
        return self.judgement.findings

    def to_json(self) -> dict[str, Any]:
        """What `ringcheck check --json` prints."""
        return self.judgement.to_json()

    def __repr__(self) -> str:
        return text.render(self.judgement, self.note)

    def _repr_html_(self) -> str:
        return html.render(self.judgement, self.note)


class StepResult(Summary):
    """One run of one step: its verdict, plot and table."""

    def __init__(self, record: Record, number: int, note: str = "") -> None:
        self.number = number
        self.run = record.runs[number - 1]
        about = f"Run {number}, {self.run.step}, took {self.run.duration_s:.1f} s."
        super().__init__(record, [self.run], f"{about} {note}".strip())

    @cached_property
    def judgement(self) -> Judgement:
        return judge_with_causes(self._record, self.number)

    @cached_property
    def table(self) -> Table:
        return TABLES[self.run.step](self.run)

    @cached_property
    def figure(self) -> "Figure | None":
        """The matplotlib figure, with earlier runs' curves under this one's. None if there is no data."""
        # Imported here, because the command line draws nothing and matplotlib takes a second to load.
        from ringcheck.views import connectivity_plot, curve_plots, interface_plot

        history = {
            number: run
            for number, run in self._record.history(self.run.step).items()
            if number <= self.number
        }
        match self.run.step:
            case "connectivity":
                return connectivity_plot.connectivity(self.run)
            case "interfaces":
                return interface_plot.interfaces(self.run)
            case "allreduce":
                return curve_plots.allreduce_curves(history)
            case "training":
                return curve_plots.training_curves(history)
        return None

    def __repr__(self) -> str:
        return text.render(self.judgement, self.note, self.table)

    def _repr_html_(self) -> str:
        return html.render(self.judgement, self.note, self.run, self.table, self.figure)
