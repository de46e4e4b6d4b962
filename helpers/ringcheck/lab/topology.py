"""A lab cluster as plain data."""

from dataclasses import dataclass, field


@dataclass
class Nic:
    """One end of a veth pair. Its other end is on the switch called `network`, or on none."""

    name: str
    network: str | None
    addresses: list[str] = field(default_factory=list)
    mtu_bytes: int = 1500
    up: bool = True
    rate_mbit_s: int | None = None


@dataclass
class Host:
    name: str
    nics: list[Nic]
    etc_hosts: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)


@dataclass
class Topology:
    hosts: list[Host]
