"""The TCP probe that the connectivity and interfaces steps share, and its results in a form to judge."""

import secrets
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from ringcheck.checks.runner import Runner, wait_for_event
from ringcheck.record import Event, Node, Run

Pair = tuple[str, str]
Interface = dict[str, Any]


def measure(runner: Runner, run: Run, nodes: list[Node]) -> None:
    args = {"token": secrets.token_hex(16), "loopback_only": len(nodes) == 1}
    identities = {node.name: index for index, node in enumerate(nodes)}
    probes = [
        runner.start(name, "probe", args | {"identity": index})[0] for name, index in identities.items()
    ]
    wait_for_event(runner, probes, "listening")
    listeners = run.by_node("listening")
    for probe in probes:
        if probe.node in listeners:
            peers = [peer for peer in listeners if peer != probe.node or len(nodes) == 1]
            targets = [
                target | {"peer": peer, "identity": identities[peer], "port": listeners[peer]["port"]}
                for peer in peers
                for target in _targets(listeners[probe.node], listeners[peer])
            ]
            runner.send(probe, {"targets": targets})
    wait_for_event(runner, probes, "dialled")
    for probe in probes:
        runner.send(probe, {})
    runner.wait()


def _targets(source: Event, peer: Event) -> list[dict[str, Any]]:
    """Only addresses that the peer reported as its own are ever dialled."""
    if source["network"] == peer["network"]:
        loopback = next(interface for interface in peer["interfaces"] if interface["loopback"])
        return [{"interface": loopback["name"], "ip": "127.0.0.1"}]
    # NCCL dials a link-local address with the peer's own interface number, so we do too.
    return [
        {"interface": interface["name"], "ip": ip, "scope": interface["index"] if is_link_local(ip) else 0}
        for interface in peer["interfaces"]
        if interface["up"] and not interface["loopback"]
        for ip in candidate_ips(interface)
    ]


def is_link_local(ip: str) -> bool:
    return ip.startswith("fe80:")


def candidate_ips(interface: Interface) -> list[str]:
    """Every interface has a link-local address, and libraries use it only where there is no other."""
    ips = [address["ip"] for address in interface["addresses"]]
    return [ip for ip in ips if not is_link_local(ip)] or ips


@dataclass(frozen=True)
class Dial:
    source: str
    peer: str
    interface: str
    ip: str
    result: str
    round_trip_us: float | None

    @property
    def ok(self) -> bool:
        return self.result == "ok"

    def __str__(self) -> str:
        return f"{self.source} → {self.peer} at {self.ip} ({self.interface}): {self.result}"


class Network:
    """A run's probe results, by pair of nodes and by interface dialled."""

    def __init__(self, run: Run) -> None:
        self.interfaces: dict[str, list[Interface]] = {
            node: event["interfaces"] for node, event in run.by_node("listening").items()
        }
        self.nodes = list(self.interfaces)
        reports = run.by_node("dialled")
        # A peer whose listener died refuses connections through no fault of the network.
        answering = {probe.node for probe in run.of("probe") if probe.state in ("done", "stopped")}
        self.by_pair: dict[Pair, list[Dial]] = {
            (source, peer): []
            for source in reports
            for peer in self.nodes
            if peer in answering and (peer != source or len(self.nodes) == 1)
        }
        self.by_interface: dict[tuple[str, str], list[Dial]] = defaultdict(list)
        for source, report in reports.items():
            for raw in report["dials"]:
                dial = Dial(
                    source, raw["peer"], raw["interface"], raw["ip"], raw["result"], raw.get("round_trip_us")
                )
                if dial.ok or dial.peer in answering:
                    self.by_pair.setdefault((source, dial.peer), []).append(dial)
                    self.by_interface[dial.peer, dial.interface].append(dial)

    def pair_result(self, pair: Pair) -> str | None:
        """ "ok" if any address works, else how the peer's first address failed; None if not tested."""
        dials = self.by_pair.get(pair)
        if not dials:
            return None if dials is None else "no address"
        return "ok" if any(dial.ok for dial in dials) else dials[0].result

    def reach(self, node: str, interface: str) -> tuple[int, int]:
        """How many peers reached the node at this interface, and how many tried."""
        dials = self.by_interface.get((node, interface), [])
        return len({dial.source for dial in dials if dial.ok}), len({dial.source for dial in dials})

    def working(self, node: str) -> list[str]:
        reaches = {each["name"]: self.reach(node, each["name"]) for each in self.interfaces[node]}
        return [name for name, (reached, tried) in reaches.items() if reached == tried > 0]
