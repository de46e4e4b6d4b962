"""The connectivity matrix, and the map of interfaces."""

from collections.abc import Sequence

import numpy
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ringcheck.checks.network import Network
from ringcheck.record import Run
from ringcheck.views.drawing import GREY, literal, new_figure

_GOOD, _PARTLY, _BAD = "#A8DDC9", "#F5D28A", "#D55E00"
_MAX_WORDED_CELLS = 10
_MAX_TICKS = 24
Cell = tuple[str, str]


def connectivity(run: Run) -> Figure | None:
    network = Network(run)
    if not network.by_pair:
        return None
    cells = [[_pair_cell(network, source, peer) for peer in network.nodes] for source in network.nodes]
    figure, axes = _grid(cells, network.nodes, network.nodes)
    axes.set(title="TCP from each node to each other", xlabel="to", ylabel="from")
    _legend(figure, {"connects": _GOOD, "fails": _BAD, "not tested": GREY})
    return figure


def _pair_cell(network: Network, source: str, peer: str) -> Cell:
    result = network.pair_result((source, peer))
    if result is None:
        return GREY, "" if source == peer else "not\ntested"
    return (_GOOD, "✓ ok") if result == "ok" else (_BAD, f"✗\n{result}")


def interfaces(run: Run) -> Figure | None:
    network = Network(run)
    names = list(dict.fromkeys(name for _, name in network.by_interface))
    if not names:
        return None
    cells = [[_interface_cell(network, node, name) for name in names] for node in network.nodes]
    figure, axes = _grid(cells, network.nodes, names)
    axes.set(title="Peers that reach each interface", xlabel="interface", ylabel="node")
    _legend(figure, {"all": _GOOD, "some": _PARTLY, "none": _BAD, "absent or down": GREY})
    return figure


def _interface_cell(network: Network, node: str, name: str) -> Cell:
    reached, tried = network.reach(node, name)
    if not tried:
        return GREY, ""
    colour, mark = (_GOOD, "✓") if reached == tried else (_PARTLY, "!") if reached else (_BAD, "✗")
    return colour, f"{mark} {reached} of {tried}"


def _grid(cells: list[list[Cell]], rows: Sequence[str], columns: Sequence[str]) -> tuple[Figure, Axes]:
    figure = new_figure(min(9.5, 3.6 + 0.8 * len(columns)), min(7.5, 1.9 + 0.5 * len(rows)))
    axes = figure.subplots()
    colours = numpy.array([[to_rgb(colour) for colour, _ in row] for row in cells])
    axes.imshow(colours, aspect="auto", interpolation="nearest")
    for axis, labels in ((axes.xaxis, columns), (axes.yaxis, rows)):
        ticks = MaxNLocator(_MAX_TICKS, integer=True).tick_values(0, len(labels))
        places = sorted({int(tick) for tick in ticks if 0 <= tick < len(labels)})
        axis.set_ticks(places, [literal(labels[place]) for place in places])
    if sum(map(len, columns)) > 45:
        axes.tick_params("x", labelrotation=90)
    if max(len(rows), len(columns)) <= _MAX_WORDED_CELLS:
        _write_cells(axes, cells)
    return figure, axes


def _write_cells(axes: Axes, cells: list[list[Cell]]) -> None:
    for y, row in enumerate(cells):
        axes.axhline(y + 0.5, color="white", linewidth=2)
        for x, (colour, text) in enumerate(row):
            axes.text(x, y, text, ha="center", va="center", color="white" if colour == _BAD else "black")
    for x in range(len(cells[0])):
        axes.axvline(x + 0.5, color="white", linewidth=2)


def _legend(figure: Figure, colours: dict[str, str]) -> None:
    patches = [Patch(color=colour, label=label) for label, colour in colours.items()]
    figure.legend(handles=patches, loc="outside lower center", ncols=len(patches), frameon=False, fontsize=9)
