"""The allreduce step: are the sums right, and how fast do they come at each size?"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from ringcheck.checks import ranks
from ringcheck.checks.kind import Kind, counted, listed
from ringcheck.checks.outcomes import is_complete
from ringcheck.checks.runner import Runner
from ringcheck.node.allreduce import size_text
from ringcheck.record import Event, Finding, Node, Run

MIN_BYTES = 1024
_DEFAULT_MAX_BYTES = {"nccl": 256 * 2**20, "mpi": 16 * 2**20}
# A size takes at least two calls, and all must fit its deadline with room to spare.
_CALLS_PER_DEADLINE = 10


def measure(runner: Runner, run: Run, nodes: list[Node]) -> None:
    if ranks.plan(runner, run, nodes):
        max_bytes = run.options.get("max_bytes") or _DEFAULT_MAX_BYTES[run.options["backend"]]
        max_call_s = run.options["deadline_s"] / _CALLS_PER_DEADLINE
        ranks.launch(
            runner, run, "allreduce", {"sizes_bytes": sizes_bytes(max_bytes), "max_call_s": max_call_s}
        )


def sizes_bytes(max_bytes: int) -> list[int]:
    """Steps of four, ending at `max_bytes` in whole float32 values."""
    largest = max_bytes - max_bytes % 4
    return [*(size for power in range(20) if (size := MIN_BYTES * 4**power) < largest), largest]


@dataclass(frozen=True)
class Point:
    """One size, as nccl-tests defines it: the time is the mean over ranks, and a GB is 10^9 bytes."""

    size_bytes: int
    time_s: float
    world_size: int
    wrong_values: int

    @property
    def algbw_gb_s(self) -> float:
        return self.size_bytes / self.time_s / 1e9

    @property
    def busbw_gb_s(self) -> float:
        return self.algbw_gb_s * 2 * (self.world_size - 1) / self.world_size


def curve(run: Run) -> list[Point]:
    """The sizes that every rank finished."""
    by_size: dict[int, list[Event]] = defaultdict(list)
    for outcome in ranks.rank_outcomes(run):
        for event in outcome.all("size"):
            by_size[event["size_bytes"]].append(event)
    return [
        Point(size, fmean(e["time_s"] for e in events), len(events), sum(e["wrong_values"] for e in events))
        for size, events in sorted(by_size.items())
        if len(events) == ranks.world_size(run)
    ]


WRONG_SUMS = Kind(
    "wrong-sums",
    "fail",
    None,
    "An allreduce returned values other than the exact sum.",
    "Do not train on these nodes. Unset NCCL_PROTO and NCCL_ALGO and rerun; if the sums stay wrong, "
    "report it as a hardware fault.",
)


def wrong_sums(run: Run) -> Iterator[Finding]:
    wrong = [(each, event) for each in run.outcomes for event in each.all("size") if event["wrong_values"]]
    if wrong:
        nodes = [outcome.node for outcome, _ in wrong]
        evidence = [
            f"rank {outcome.rank} on {outcome.node}: {counted(event['wrong_values'], 'wrong value')} "
            f"at {size_text(event['size_bytes'])}"
            for outcome, event in wrong
        ]
        yield WRONG_SUMS.finding(f"Allreduce gave wrong sums on {listed(nodes)}.", nodes, evidence)


RIGHT_SUMS = Kind(
    "allreduce-works", "pass", None, "All ranks joined, and every value at every size was right."
)


def right_sums(run: Run) -> Iterator[Finding]:
    points = curve(run)
    if is_complete(run) and ranks.all_ranks_joined(run) and points:
        last = points[-1]  # Not the peak, which noise can put anywhere.
        speed = f"{last.busbw_gb_s:.3g} GB/s bus bandwidth at {size_text(last.size_bytes)}"
        if last.world_size == 1:
            speed = "but one rank only copies, so no link was tested"
        evidence = [f"all values verified at {counted(len(points), 'size')}"]
        if run.by_node("cut short"):
            evidence.append(f"stopped at {size_text(points[-1].size_bytes)}: larger sizes would be too slow")
        yield RIGHT_SUMS.finding(f"Allreduce works, {speed}: {ranks.describe(run)}.", evidence=evidence)


def judge(run: Run, nodes: list[Node]) -> list[Finding]:
    return [*(list(wrong_sums(run)) or right_sums(run)), *ranks.nccl_not_tested(run)]
