"""The clusters that the lab can build, by name."""

import random
from collections.abc import Callable

from ringcheck.errors import RingcheckError
from ringcheck.lab.topology import Host, Nic, Topology

MAX_NODES = 200


def healthy(nodes: int, rng: random.Random) -> Topology:
    """One network, and nothing wrong."""
    subnet = f"10.{rng.randrange(1, 250)}.0"
    addresses = {f"node{number}": f"{subnet}.{number}" for number in range(1, nodes + 1)}
    return Topology(
        [Host(name, [Nic("eth0", "main", [f"{ip}/24"])], dict(addresses)) for name, ip in addresses.items()]
    )


SCENARIOS: dict[str, Callable[[int, random.Random], Topology]] = {"healthy": healthy}


def build_scenario(name: str, nodes: int, seed: int = 0) -> Topology:
    if name not in SCENARIOS:
        raise RingcheckError(f"there is no lab scenario {name!r}; choose from: {', '.join(SCENARIOS)}")
    if not isinstance(nodes, int) or not 1 <= nodes <= MAX_NODES:
        raise RingcheckError(f"a lab has from 1 to {MAX_NODES} nodes, not {nodes!r}")
    return SCENARIOS[name](nodes, random.Random(seed))
