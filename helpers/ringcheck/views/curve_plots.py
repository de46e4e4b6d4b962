"""Allreduce and training curves: the latest run, drawn over the ones before it."""

from collections.abc import Iterator
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ringcheck.checks import allreduce, ranks, training
from ringcheck.node.allreduce import size_text
from ringcheck.record import Run
from ringcheck.settings import format_lines
from ringcheck.views.drawing import BLUE, GREEN, ORANGE, PINK, RED, SKY, literal, new_figure

_EARLIER_STYLES = [(ORANGE, "s"), (GREEN, "^"), (PINK, "D"), (RED, "v")]
_MAX_RANK_BARS = 16


def _styled(history: dict[int, Run]) -> Iterator[tuple[Run, dict[str, Any]]]:
    *earlier, latest = list(history)[-len(_EARLIER_STYLES) - 1 :]
    for number in earlier:
        colour, marker = _EARLIER_STYLES[list(history).index(number) % len(_EARLIER_STYLES)]
        style = {"color": colour, "marker": marker, "linestyle": "--", "linewidth": 1, "markersize": 4}
        yield history[number], style | {"label": _label(number, history[number])}
    style = {"color": BLUE, "marker": "o", "linewidth": 2.2, "markersize": 5}
    yield history[latest], style | {"label": _label(latest, history[latest])}


def _label(number: int, run: Run) -> str:
    settings = format_lines(run.env).replace("\n", "  ") or "no variables changed"
    backend = {"nccl": "NCCL", "mpi": "MPI"}.get(run.options.get("backend", ""), "not run")
    measured = run.by_node("size") or run.by_node("step")
    return f"run {number} ({backend}{'' if measured else ', no result'}): {literal(settings, 90)}"


def _two_panels(history: dict[int, Run]) -> tuple[Figure, Axes, Axes]:
    figure = new_figure(9, 3.4 + 0.2 * min(len(history), len(_EARLIER_STYLES) + 1))
    latest = next(run for run in reversed(history.values()) if "backend" in run.options)
    figure.suptitle(literal(ranks.describe(latest), 100), fontsize=11)
    left, right = figure.subplots(1, 2)
    for axes in (left, right):
        axes.grid(alpha=0.3)
        axes.set_axisbelow(True)
    return figure, left, right


def _legend_below(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower left", frameon=False, fontsize=9)


def allreduce_curves(history: dict[int, Run]) -> Figure | None:
    curves = [(allreduce.curve(run), style) for run, style in _styled(history)]
    sizes_bytes = sorted({point.size_bytes for points, _ in curves for point in points})
    if not sizes_bytes:
        return None
    figure, bus, algorithm = _two_panels(history)
    for points, style in curves:
        sizes = [point.size_bytes for point in points]
        bus.plot(sizes, [point.busbw_gb_s for point in points], **style)
        algorithm.plot(sizes, [point.algbw_gb_s for point in points], **style)
    ticks = sizes_bytes[:: -max(1, len(sizes_bytes) // 4)]
    for axes, label in ((bus, "busbw (GB/s): load on the link"), (algorithm, "algbw (GB/s): size ÷ time")):
        axes.set_xscale("log", base=2)
        axes.set_xticks(ticks, [size_text(size) for size in ticks])
        axes.set(xlabel="message size", ylabel=label, ylim=(0, None))
    _legend_below(figure, bus)
    return figure


def training_curves(history: dict[int, Run]) -> Figure | None:
    curves = [(training.losses(run), style) for run, style in _styled(history)]
    if not any(losses for losses, _ in curves):
        return None
    figure, loss, time = _two_panels(history)
    for losses, style in curves:
        loss.plot(range(1, len(losses) + 1), losses, **style)
    loss.set(xlabel="step", ylabel="loss", ylim=(0, None))
    loss.xaxis.set_major_locator(MaxNLocator(integer=True))
    _step_time_bars(time, history)
    _legend_below(figure, loss)
    return figure


def _step_time_bars(axes: Axes, history: dict[int, Run]) -> None:
    """The latest run's ranks, then rank 0 of earlier runs: reruns differ in time, not in loss."""
    *earlier, latest = list(history)[-len(_EARLIER_STYLES) - 1 :]
    slowest = sorted(
        ranks.rank_outcomes(history[latest]), key=lambda each: -training.typical_s(each, "compute_s")
    )
    bars = [(latest, each) for each in sorted(slowest[:_MAX_RANK_BARS], key=lambda each: each.rank or 0)]
    bars += [
        (number, each) for number in reversed(earlier) for each in ranks.rank_outcomes(history[number])[:1]
    ]
    labels = [f"run {number}, rank {each.rank} ({literal(each.node, 14)})" for number, each in bars]
    compute_ms, allreduce_ms = (
        [training.typical_s(each, part) * 1e3 for _, each in bars] for part in ("compute_s", "allreduce_s")
    )
    axes.barh(labels, compute_ms, color=SKY, label="compute")
    axes.barh(
        labels, allreduce_ms, left=compute_ms, color="white", edgecolor=BLUE, hatch="///", label="allreduce"
    )
    axes.set(xlabel="median step time (ms)")
    axes.invert_yaxis()
    axes.tick_params("y", labelsize=8)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize=9)
