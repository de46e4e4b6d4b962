"""The connectivity step: can every node open a TCP connection to every other?"""

from collections import Counter
from collections.abc import Iterator

from ringcheck.checks.kind import Kind, counted, listed
from ringcheck.checks.network import Network, Pair, measure
from ringcheck.checks.outcomes import is_complete
from ringcheck.record import Finding, Node, Run

__all__ = ["judge", "measure"]

UNREACHABLE = Kind(
    "pairs-unreachable",
    "fail",
    "reachability",
    "A node reaches a peer on none of the peer's addresses.",
    "NCCL and MPI listen on random high ports, so an open ssh port is not enough. Ask your administrator "
    "to allow all TCP ports between these nodes, in both directions.",
)


def unreachable_pairs(network: Network) -> Iterator[Finding]:
    broken = [pair for pair in network.by_pair if network.pair_result(pair) != "ok"]
    if broken:
        nodes = fewest_nodes(broken)
        summary = f"{len(broken)} of {counted(len(network.by_pair), 'TCP path')} fail, all to or from "
        evidence = [str(dial) for pair in broken for dial in network.by_pair[pair]]
        yield UNREACHABLE.finding(f"{summary}{listed(nodes)}.", nodes, evidence)


def fewest_nodes(pairs: list[Pair]) -> list[str]:
    """Nodes that between them touch every pair. Where two explain as much, both are named."""
    blamed: list[str] = []
    while pairs:
        counts = Counter(node for pair in pairs for node in pair)
        most = max(counts.values())
        blamed += [node for node, count in counts.items() if count == most]
        pairs = [pair for pair in pairs if not set(pair) & set(blamed)]
    return blamed


CONNECTED = Kind("all-pairs-connect", "pass", None, "The intended peer answered on every directed pair.")


def connected(network: Network) -> Finding:
    if len(network.nodes) == 1:
        return CONNECTED.finding("TCP works over loopback. With one node there is no network to test.")
    return CONNECTED.finding(
        f"TCP connects on all {counted(len(network.by_pair), 'directed pair')} of nodes."
    )


def judge(run: Run, nodes: list[Node]) -> list[Finding]:
    network = Network(run)
    return list(unreachable_pairs(network)) or ([connected(network)] if is_complete(run) else [])
