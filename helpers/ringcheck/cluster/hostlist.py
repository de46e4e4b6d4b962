"""Host lists and hostfiles, as mpirun, horovodrun and Slurm users write them."""

import ipaddress
import math
import re
from collections.abc import Iterable
from pathlib import Path

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

from ringcheck.errors import RingcheckError
from ringcheck.record import Node
from ringcheck.textfile import read_text

MAX_HOSTS = 4096
MAX_SLOTS = 1024
MAX_LIST_BYTES = 2**20
_MAX_ENTRY_CHARS = 4096

# No leading dash and nothing that a shell reads, so a name can never become an option or a command.
_NAME = re.compile(r"(?:\w[\w.-]{0,63}@)?\w[\w.-]{0,252}", re.ASCII)
_RANGES = re.compile(r"\[(\d{1,9}(?:-\d{1,9})?(?:,\d{1,9}(?:-\d{1,9})?)*)\]", re.ASCII)
_SLOT_KEYS = {"slots", "slot", "cpu", "count"}
_IGNORED_KEYS = {"max_slots", "max-slots"}


def parse_hosts(text: str) -> list[Node]:
    if len(text) > MAX_LIST_BYTES:
        raise RingcheckError(f"the host list is longer than the limit of {MAX_LIST_BYTES >> 10} KiB")
    return _merged((node for entry in _entries(text) for node in _expand(entry)), "the host list")


def read_hostfile(path: Path) -> list[Node]:
    lines = re.split(r"\r\n|\r|\n", read_text(path, "hostfile", MAX_LIST_BYTES))
    nodes = (node for number, line in enumerate(lines, 1) for node in _parse_line(line, path, number))
    return _merged(nodes, f"the hostfile {path}")


def _entries(text: str) -> list[str]:
    return re.findall(r"(?:\[[^\[\]\s]*\]|[^,\s])+", text)


def _parse_line(line: str, path: Path, number: int) -> list[Node]:
    words = "=".join(part.strip() for part in line.partition("#")[0].split("=")).split()
    if not words:
        return []
    try:
        counts = [count for word in words[1:] if (count := _slots_option(word))]
        nodes = parse_hosts(words[0])
    except RingcheckError as error:
        raise RingcheckError(f"{path}, line {number}: {error}") from None
    return [Node(node.name, counts[-1] if counts else node.slots) for node in nodes]


def _slots_option(word: str) -> int | None:
    key, _, value = word.lower().partition("=")
    if key not in _SLOT_KEYS | _IGNORED_KEYS:
        raise RingcheckError(f"cannot read {word[:60]!r}: write one host a line, as 'node1 slots=8'")
    return _slot_count(value, word) if key in _SLOT_KEYS else None


def _slot_count(text: str, entry: str) -> int:
    if not re.fullmatch(r"[0-9]{1,4}", text) or not 1 <= int(text) <= MAX_SLOTS:
        raise RingcheckError(
            f"{entry[:60]!r} needs a slot count from 1 to {MAX_SLOTS} (an ssh port goes in --ssh-port)"
        )
    return int(text)


def _expand(entry: str) -> list[Node]:
    if _is_ipv6(entry):
        return [Node(entry)]
    pattern, slots = entry, None
    if ":" in entry and not entry.endswith("]"):
        pattern, _, count = entry.rpartition(":")
        slots = _slot_count(count, entry)
    if pattern[:1] + pattern[-1:] == "[]" and _is_ipv6(pattern[1:-1]):
        return [Node(pattern[1:-1], slots)]
    return [Node(name, slots) for name in _names(pattern)]


def _is_ipv6(text: str) -> bool:
    try:
        ipaddress.IPv6Address(text)
    except ValueError:
        return False
    return re.fullmatch(r"[\w:.%]+", text, re.ASCII) is not None


def _names(pattern: str) -> list[str]:
    if len(pattern) > _MAX_ENTRY_CHARS or not _NAME.fullmatch(_RANGES.sub("0", pattern)):
        raise RingcheckError(f"{pattern[:60]!r} is not a host name")
    if "[" not in pattern:
        return [pattern]
    if math.prod(map(_range_size, _RANGES.findall(pattern))) > MAX_HOSTS:
        raise RingcheckError(f"{pattern[:60]!r} names more than the limit of {MAX_HOSTS} hosts")
    try:
        return list(NodeSet(pattern, resolver=RESOLVER_NOGROUP))
    except NodeSetException as error:
        raise RingcheckError(f"{pattern[:60]!r} is not a host range: {error}") from None


def _range_size(ranges: str) -> int:
    bounds = [part.split("-") for part in ranges.split(",")]
    return sum(abs(int(ends[-1]) - int(ends[0])) + 1 for ends in bounds)


def _merged(nodes: Iterable[Node], source: str) -> list[Node]:
    """A host named again gains slots, as in Open MPI and in PBS node files."""
    by_name: dict[str, Node] = {}
    for node in nodes:
        earlier = by_name.get(node.name.lower())
        merged = Node(earlier.name, (earlier.slots or 1) + (node.slots or 1)) if earlier else node
        by_name[node.name.lower()] = merged
        if len(by_name) > MAX_HOSTS:
            raise RingcheckError(f"{source} names more than the limit of {MAX_HOSTS} hosts")
        if (merged.slots or 1) > MAX_SLOTS:
            raise RingcheckError(f"{source} gives {node.name} more than the limit of {MAX_SLOTS} slots")
    if not by_name:
        raise RingcheckError(f"{source} names no host")
    return list(by_name.values())
