"""Each step's measurements as rows of text."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from ringcheck.checks import allreduce, ranks, training
from ringcheck.checks.kind import listed
from ringcheck.checks.network import Interface, Network, candidate_ips
from ringcheck.node.allreduce import size_text
from ringcheck.record import Event, Run

MAX_ROWS = 64


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]

    @property
    def shown_rows(self) -> list[list[str]]:
        if len(self.rows) <= MAX_ROWS:
            return self.rows
        more = f"{len(self.rows) - MAX_ROWS:,} more rows"
        return [*self.rows[:MAX_ROWS], [more, *[""] * (len(self.header) - 1)]]


def _hosts(run: Run) -> Table:
    rows = [_host_row(node, facts) for node, facts in run.by_node("survey").items()]
    return Table("Nodes", ["Node", "Hostname", "GPUs", "Cores", "Job's Python", "It has", "Settings"], rows)


def _host_row(node: str, facts: Event) -> list[str]:
    gpus = (
        f"{len(facts['gpus'])} x {listed(gpu['name'] for gpu in facts['gpus'])}" if facts["gpus"] else "none"
    )
    has = [name for name, present in (facts["modules"] | {"mpiexec": facts["mpiexec"]}).items() if present]
    settings = "\n".join(f"{name}={value}" for name, value in facts["env"].items())
    python = f"{facts['python_version']} {facts['python']}"
    return [node, facts["hostname"], gpus, str(facts["cpus"]), python, ", ".join(has), settings or "none"]


def _connectivity(run: Run) -> Table:
    dials = [dial for dials in Network(run).by_pair.values() for dial in dials]
    rows = [
        [dial.source, dial.peer, dial.interface, dial.ip, dial.result, _microseconds(dial.round_trip_us)]
        for dial in sorted(dials, key=lambda dial: dial.ok)
    ]
    return Table(
        "Every connection tried", ["From", "To", "Interface", "Address", "Result", "Round trip"], rows
    )


def _microseconds(value_us: float | None) -> str:
    return "" if value_us is None else f"{value_us:,.0f} µs"


def _interfaces(run: Run) -> Table:
    network = Network(run)
    rows = [
        _interface_row(network, node, each) for node in network.nodes for each in network.interfaces[node]
    ]
    header = ["Node", "Interface", "State", "Addresses", "MTU", "Link speed", "Reached by", "Round trip"]
    return Table("Interfaces", header, rows)


def _interface_row(network: Network, node: str, interface: Interface) -> list[str]:
    reached, tried = network.reach(node, interface["name"])
    dials = network.by_interface.get((node, interface["name"]), [])
    round_trips_us = [dial.round_trip_us for dial in dials if dial.round_trip_us is not None]
    return [
        node,
        interface["name"],
        "up" if interface["running"] else "no carrier" if interface["up"] else "down",
        " ".join(candidate_ips(interface)),
        str(interface["mtu_bytes"] or ""),
        f"{interface['speed_mbit_s'] / 1000:g} Gbit/s" if interface["speed_mbit_s"] else "",
        f"{reached} of {tried}" if tried else "not tested",
        _microseconds(median(round_trips_us) if round_trips_us else None),
    ]


def _allreduce(run: Run) -> Table:
    rows = [
        [
            size_text(point.size_bytes),
            f"{point.time_s * 1e6:,.1f}",
            f"{point.algbw_gb_s:.3g}",
            f"{point.busbw_gb_s:.3g}",
            str(point.wrong_values),
        ]
        for point in allreduce.curve(run)
    ]
    return Table("Every size", ["Size", "Time (µs)", "algbw (GB/s)", "busbw (GB/s)", "Wrong values"], rows)


def _training(run: Run) -> Table:
    rows = [
        [
            str(outcome.rank),
            outcome.node,
            str(len(outcome.all("step"))),
            *(f"{training.typical_s(outcome, part) * 1e3:.3g}" for part in ("compute_s", "allreduce_s")),
            "".join(event["sha256"][:12] for event in outcome.all("weights")),
        ]
        for outcome in ranks.rank_outcomes(run)
    ]
    return Table("Every rank", ["Rank", "Node", "Steps", "Compute (ms)", "Allreduce (ms)", "Weights"], rows)


TABLES: dict[str, Callable[[Run], Table]] = {
    "hosts": _hosts,
    "connectivity": _connectivity,
    "interfaces": _interfaces,
    "allreduce": _allreduce,
    "training": _training,
}
