"""Which nodes to use, and how to get into them."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ringcheck.cluster.hostlist import parse_hosts, read_hostfile
from ringcheck.errors import RingcheckError
from ringcheck.lab.scenarios import build_scenario
from ringcheck.record import Node
from ringcheck.textfile import read_text

PathLike = str | os.PathLike[str]
THIS_MACHINE = "localhost"
HOST_MARK = "{host}"
DEFAULT_LAB_NODES = 2
_MAX_SSH_CONFIG_BYTES = 2**24


@dataclass(frozen=True)
class Where:
    launcher: Literal["local", "ssh", "lab", "via"]
    nodes: list[Node]
    python: str | None = None
    ssh_port: int | None = None
    ssh_config: str | None = None
    scenario: str | None = None
    seed: int = 0
    via: list[str] | None = None


def locate(
    hosts: str | Sequence[str] | None = None,
    *,
    hostfile: PathLike | None = None,
    ssh_port: int | None = None,
    ssh_config: PathLike | None = None,
    python: PathLike | None = None,
    lab: str | None = None,
    nodes: int | None = None,
    seed: int | None = None,
    via: str | None = None,
) -> Where:
    """Check what the user asked for before anything is started."""
    if sum(choice is not None for choice in (hosts, hostfile, lab)) > 1:
        raise RingcheckError("give only one of hosts, a hostfile and a lab scenario")
    if lab is None and (nodes is not None or seed is not None):
        raise RingcheckError("a node count or a seed needs a lab scenario, such as --lab healthy")
    wants_ssh = ssh_port is not None or ssh_config is not None
    if wants_ssh and hosts is None and hostfile is None:
        raise RingcheckError("an ssh port or config needs hosts or a hostfile")
    if via is not None and (wants_ssh or lab is not None):
        raise RingcheckError(
            "an exec prefix takes the place of ssh, so it goes with no ssh option and no lab"
        )
    interpreter = _interpreter(python)
    if lab is not None:
        topology = build_scenario(lab, DEFAULT_LAB_NODES if nodes is None else nodes, seed or 0)
        named = [Node(host.name) for host in topology.hosts]
        return Where("lab", named, interpreter, scenario=lab, seed=seed or 0)
    named = _named_nodes(hosts, hostfile)
    if via is not None:
        return Where("via", named, interpreter, via=_prefix(via, len(named)))
    if not wants_ssh and [node.name for node in named] == [THIS_MACHINE]:
        return Where("local", named, interpreter)
    return Where("ssh", named, interpreter, _port(ssh_port), _config_path(ssh_config))


def _named_nodes(hosts: str | Sequence[str] | None, hostfile: PathLike | None) -> list[Node]:
    if hostfile is not None:
        return read_hostfile(Path(os.path.expanduser(hostfile)))
    if hosts is None:
        return [Node(THIS_MACHINE)]
    if not isinstance(hosts, Sequence) or not all(isinstance(host, str) for host in hosts):
        raise RingcheckError('hosts must be text, such as "node1:8,node2:8"; a file goes in hostfile=')
    return parse_hosts(hosts if isinstance(hosts, str) else ",".join(hosts))


def _interpreter(python: PathLike | None) -> str | None:
    path = None if python is None else os.fspath(python)
    if path is not None and (not path or path.startswith("-") or not path.isprintable()):
        raise RingcheckError(f"{path!r} is not the path of a Python interpreter")
    return path


def _prefix(via: str, node_count: int) -> list[str]:
    try:
        words = shlex.split(via) if isinstance(via, str) and "\0" not in via else []
    except ValueError as error:
        raise RingcheckError(f"cannot read the exec prefix: {str(error).lower()}") from None
    if (
        not words
        or HOST_MARK in words[0]
        or (node_count > 1 and not any(HOST_MARK in word for word in words))
    ):
        raise RingcheckError(
            "an exec prefix is a command with {host} among its arguments, as in 'docker exec -i {host}'"
        )
    return words


def _port(port: int | None) -> int | None:
    if port is not None and not (str(port).isdecimal() and 1 <= int(port) <= 65535):
        raise RingcheckError(f"the ssh port must be from 1 to 65535, not {port!r}")
    return None if port is None else int(port)


def _config_path(ssh_config: PathLike | None) -> str | None:
    if ssh_config is None:
        return None
    path = Path(os.path.expanduser(ssh_config))
    read_text(path, "ssh config", _MAX_SSH_CONFIG_BYTES)
    return str(path.absolute())
