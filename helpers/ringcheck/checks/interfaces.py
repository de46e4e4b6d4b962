"""The interfaces step: which of each node's interfaces carry traffic from its peers?"""

from collections.abc import Iterator

from ringcheck.checks.kind import Kind, listed
from ringcheck.checks.network import Network, measure
from ringcheck.checks.outcomes import is_complete
from ringcheck.record import Finding, Node, Run

__all__ = ["judge", "measure"]

NONE_WORKS = Kind(
    "no-working-interface",
    "fail",
    "reachability",
    "None of a node's interfaces is reached by all its peers.",
    "See the connectivity step for the paths that fail.",
)


def no_working_interface(network: Network) -> Iterator[Finding]:
    dialled = {peer for _, peer in network.by_pair}
    if nodes := [node for node in network.nodes if node in dialled and not network.working(node)]:
        dials = [dial for (_, peer), dials in network.by_pair.items() if peer in nodes for dial in dials]
        summary = f"No interface of {listed(nodes)} is reached by all the other nodes."
        yield NONE_WORKS.finding(summary, nodes, (str(dial) for dial in dials if not dial.ok))


DEAD_END = Kind(
    "dead-interface",
    "warn",
    "interface",
    "An interface is up and has an address, and no peer reaches it.",
    "If the allreduce hangs, name the interface that works in NCCL_SOCKET_IFNAME.",
)


def dead_ends(network: Network) -> Iterator[Finding]:
    dead = [
        (node, name)
        for node, name in network.by_interface
        if not network.reach(node, name)[0] and network.working(node)
    ]
    if dead:
        nodes = [node for node, _ in dead]
        summary = f"No peer reaches {listed(name for _, name in dead)} on {listed(nodes)}."
        yield DEAD_END.finding(summary, nodes, (str(network.by_interface[key][0]) for key in dead))


CARRY = Kind("interfaces-carry-traffic", "pass", None, "Each node has an interface that all peers reach.")


def carry_traffic(network: Network) -> Finding:
    if len(network.nodes) == 1:
        return CARRY.finding("Loopback works. With one node, no other interface has a peer to test.")
    names = listed(name for node in network.nodes for name in network.working(node))
    return CARRY.finding(f"Every node is reached by all its peers, on {names}.")


def judge(run: Run, nodes: list[Node]) -> list[Finding]:
    network = Network(run)
    findings = [*no_working_interface(network), *dead_ends(network)]
    return findings or ([carry_traffic(network)] if is_complete(run) else [])
