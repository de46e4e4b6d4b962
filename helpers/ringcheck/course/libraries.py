"""Which library reads a variable, and which interfaces it is predicted to take with it."""

from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from ringcheck.course.exercise import Setup
from ringcheck.env.overrides import Variables
from ringcheck.events.network import NodeFacts
from ringcheck.knowledge.interface_selection import gloo, nccl, open_mpi
from ringcheck.knowledge.nccl_log import Pick
from ringcheck.session.prediction import env_with

# These change what is printed, and nothing else.
LOGGING_VARIABLES = ("NCCL_DEBUG", "NCCL_DEBUG_SUBSYS", "TORCH_DISTRIBUTED_DEBUG", "TORCH_CPP_LOG_LEVEL")
FactsByNode = dict[str, NodeFacts]


@dataclass(frozen=True)
class Library:
    """`selectors` are the variables whose whole effect `picks` predicts."""

    name: str
    prefixes: tuple[str, ...]
    selectors: tuple[str, ...]
    picks: Callable[[NodeFacts], list[Pick]]

    def picks_with(self, facts: FactsByNode, variables: Variables) -> dict[str, list[Pick]]:
        return {node: self.picks(own) for node, own in facts_with(facts, variables).items()}


def _nccl_picks(facts: NodeFacts) -> list[Pick]:
    choice = nccl.choose(facts, nccl.NEW)
    return choice.sockets if choice else []


def _open_mpi_picks(facts: NodeFacts) -> list[Pick]:
    # Open MPI refuses to start with both lists.
    if open_mpi.INCLUDE in facts.env and open_mpi.EXCLUDE in facts.env:
        return []
    return [address.pick for address in open_mpi.choose(facts) or []]


NCCL = Library("NCCL", ("NCCL_",), (nccl.IFNAME, "NCCL_SOCKET_FAMILY"), _nccl_picks)
OPEN_MPI = Library("Open MPI", ("OMPI_", "PRTE_"), (open_mpi.INCLUDE, open_mpi.EXCLUDE), _open_mpi_picks)
GLOO = Library("Gloo", ("GLOO_",), (gloo.IFNAME,), lambda facts: gloo.choose(facts) or [])
LIBRARIES = (NCCL, OPEN_MPI, GLOO)


def reader_of(name: str) -> Library | None:
    return next((library for library in LIBRARIES if name.startswith(library.prefixes)), None)


def command_library(setup: Setup) -> Library | None:
    """The library under the story's command. The toy programs use none."""
    return GLOO if setup.has_gloo_job else None


def allreduce_library(setup: Setup) -> Library:
    """The library under the allreduce where there is a GPU."""
    return OPEN_MPI if setup.backend == "mpi" else NCCL


def is_for_rendezvous(name: str) -> bool:
    return name in ("MASTER_ADDR", "MASTER_PORT") or name.lower().endswith("_proxy")


def facts_with(facts: FactsByNode, variables: Variables) -> FactsByNode:
    return {
        node: msgspec.structs.replace(own, env=env_with(own.env, variables.on(node)))
        for node, own in facts.items()
    }
