"""The most bus bandwidth that the hardware allows a Ring, and what plain TCP reached."""

from dataclasses import dataclass

from ringcheck.checks import ranks
from ringcheck.checks.network import Network, network_of
from ringcheck.checks.predict import rdma
from ringcheck.logs.nccl import read_network_use
from ringcheck.node.gpu_links import SWITCH
from ringcheck.record import Event, Run

# NCCL's own model of what a link carries: a PCIe 3 lane, and an NVLink by the GPU's compute capability.
_PCIE3_LANE_GB_S = 0.75
_NVLINK_GB_S = {100: 40.1, 90: 20.6, 86: 12.0, 70: 20.0, 0: 18.0}


@dataclass(frozen=True)
class Ceiling:
    gb_s: float
    source: str

    def __str__(self) -> str:
        return f"{self.gb_s:.3g} GB/s ({self.source})"


def _lowest(ceilings: list[Ceiling | None]) -> Ceiling | None:
    return min(filter(None, ceilings), key=lambda each: each.gb_s, default=None)


def hardware(run: Run) -> Ceiling | None:
    """None where the part that would set the pace is unknown."""
    if "backend" not in run.options:
        return None
    inside = _lowest([_inside(run, node, gpus) for node, gpus in ranks.gpus_used(run).items()])
    if len(run.options["ranks_per_node"]) == 1:
        return inside
    between = _lowest([_rdma(run, node) or _card(run, node) for node in network_of(run).nodes])
    return between and _lowest([between, inside])


def has_rdma(run: Run) -> bool:
    return all(_rdma(run, node) for node in network_of(run).nodes)


def cards(run: Run) -> Ceiling | None:
    return _lowest([_card(run, node) for node in network_of(run).nodes])


def tcp_by_node(run: Run) -> dict[str, Ceiling]:
    """One stream into each interface that carries the job."""
    network = network_of(run)
    found = {}
    for node, rates in network.gbit_s.items():
        if names := _interfaces_used(run, network, node):
            gbit_s = sum(rates[name] for name in names)
            found[node] = Ceiling(
                gbit_s / 8, f"TCP measured on {'+'.join(names)} of {node}, {gbit_s:.3g} Gbit/s"
            )
    return found


def tcp(run: Run) -> Ceiling | None:
    """The median node's, so that one slow node shows as falling short of it."""
    ordered = sorted(tcp_by_node(run).values(), key=lambda each: each.gb_s)
    return ordered[len(ordered) // 2] if ordered and goes_over_tcp(run) else None


def goes_over_tcp(run: Run) -> bool:
    return run.options["backend"] != "nccl" or "Socket" in ranks.transports(run)


def _interfaces_used(run: Run, network: Network, node: str) -> list[str]:
    """The fastest of those that NCCL listed, or of all. A node with several GPUs can drive several."""
    rates = network.gbit_s.get(node, {})
    logs = [log for each in run.outcomes if each.node == node for log in each.all("rank log")]
    listed = read_network_use(logs[0]["lines"] if logs else []).sockets
    names = [name for name in rates if not listed or name in {pick.name for pick in listed}]
    return sorted(names, key=lambda name: -rates[name])[
        : run.options["ranks_per_node"][node] if listed else 1
    ]


def _card(run: Run, node: str) -> Ceiling | None:
    network = network_of(run)
    names = _interfaces_used(run, network, node)
    gbit_s = sum(network.interface(node, name).get("speed_mbit_s") or 0 for name in names) / 1000
    return Ceiling(gbit_s / 8, f"{'+'.join(names)} of {node}, rated {gbit_s:g} Gbit/s") if gbit_s else None


def _rdma(run: Run, node: str) -> Ceiling | None:
    """Active ports count even where NCCL did not use them, since that is the commonest way to lose speed."""
    ports = rdma.active_ports(network_of(run).facts[node]) if run.options["backend"] == "nccl" else []
    fastest = sorted(ports, key=lambda port: -(port["rate_gbit_s"] or 0))[
        : run.options["ranks_per_node"][node]
    ]
    gbit_s = sum(port["rate_gbit_s"] or 0 for port in fastest)
    names = "+".join(map(rdma.port_name, fastest))
    return Ceiling(gbit_s / 8, f"RDMA {names} of {node}, rated {gbit_s:g} Gbit/s") if gbit_s else None


def _inside(run: Run, node: str, gpus: list[Event]) -> Ceiling | None:
    if ranks.world_size(run) == 1:
        return None
    return _nvlink(node, gpus) or _lowest([_pcie(node, gpu) for gpu in gpus])


def _pcie(node: str, gpu: Event) -> Ceiling | None:
    generation, lanes = gpu.get("pcie_generation"), gpu.get("pcie_lanes")
    if not (generation and lanes):
        return None
    return Ceiling(_PCIE3_LANE_GB_S * 2 ** (generation - 3) * lanes, f"PCIe {generation} x{lanes} of {node}")


def _nvlink(node: str, gpus: list[Event]) -> Ceiling | None:
    """Only links to a switch or to the job's own GPUs count, and only if they can close a ring."""
    in_job = {SWITCH, *(gpu.get("bus_id") for gpu in gpus)} - {None}
    usable = [[end for end in gpu.get("nvlinks", []) if end in in_job] for gpu in gpus]
    if len(gpus) < 2 or not all(SWITCH in ends or len(set(ends)) >= min(2, len(gpus) - 1) for ends in usable):
        return None
    links = min(map(len, usable))
    each_gb_s = next(rate for least, rate in _NVLINK_GB_S.items() if gpus[0]["compute_capability"] >= least)
    return Ceiling(links * each_gb_s, f"{links} NVLinks a GPU on {node}")
