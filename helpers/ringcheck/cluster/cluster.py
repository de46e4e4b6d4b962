"""A cluster as one session holds it: started or joined on demand, and started again if it has gone."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import IO, Any, cast

from ringcheck.cluster.daemon.client import DaemonClient, DaemonGone
from ringcheck.cluster.spec import ClusterSpec
from ringcheck.cluster.transport.engines import EngineTransport
from ringcheck.cluster.transport.pipe import PipeTransport
from ringcheck.cluster.transport.transport import Progress, Transport
from ringcheck.record import Node


class Cluster:
    """`reservation` is the pipe from `Launcher.reserve`, which is closed with the cluster."""

    def __init__(
        self,
        spec: ClusterSpec,
        open_transport: Callable[[], Transport],
        transport: Transport | None = None,
        reservation: IO[bytes] | None = None,
    ) -> None:
        self.spec = spec
        self._open_transport = open_transport
        self._transport = transport
        self._reservation = reservation

    def transport(self, retry_failed: bool, progress: Progress) -> Transport:
        """Start whatever is not running, and return once every node is up or has failed."""
        try:
            return self._start(retry_failed, progress)
        except DaemonGone:
            self._close_transport()
            return self._start(retry_failed, progress)

    def _start(self, retry_failed: bool, progress: Progress) -> Transport:
        if self._transport is None:
            self.spec.launcher.check_still_usable()
            progress("starting engines")
            self._transport = self._open_transport()
        else:
            self._transport.refresh()
            if self._transport.errors:
                self.spec.launcher.check_still_usable()
        self._transport.start(retry_failed, progress)
        return self._transport

    def hosts_options(self, transport: Transport) -> dict[str, Any]:
        """What a hosts run records about how the nodes were reached."""
        options = self.spec.launcher.hosts_options()
        if self.spec.setup:
            options["setup"] = self.spec.setup
        if self.spec.wants_engines and transport.piped:
            return {"piped": transport.piped} | options
        return options

    def close(self) -> None:
        self._close_transport()
        if self._reservation is not None:
            self._reservation.close()

    def _close_transport(self) -> None:
        transport, self._transport = self._transport, None
        if transport is not None:
            transport.close()


def daemon_cluster(
    spec: ClusterSpec,
    get_daemon: Callable[[], DaemonClient],
    daemon: DaemonClient | None = None,
    reservation: IO[bytes] | None = None,
) -> Cluster:
    """A cluster that a daemon runs. `daemon` is one that has been joined already."""
    transport_type = EngineTransport if spec.wants_engines else PipeTransport
    joined = transport_type(daemon, spec.names) if daemon else None
    return Cluster(spec, lambda: transport_type(get_daemon(), spec.names), joined, reservation)


def private_cluster(
    spec: ClusterSpec, reservation: IO[bytes] | None = None, started: DaemonClient | None = None
) -> Cluster:
    """A cluster that no other process joins, and that ends with this one. `started` is its first daemon."""
    unused = [started] if started else []

    def get_daemon() -> DaemonClient:
        return unused.pop() if unused else DaemonClient.start(spec, linger_s=0)

    return daemon_cluster(spec, get_daemon, reservation=reservation)


@contextlib.contextmanager
def early_daemon(spec: ClusterSpec) -> Iterator[DaemonClient | None]:
    """Start a private cluster's daemon while the caller still loads. It reaches no node until it is told to.

    There is none where the nodes have yet to be reserved, or are the user's own engines.
    """
    daemon = DaemonClient.start(spec, linger_s=0) if spec.nodes else None
    try:
        yield daemon
    finally:
        if daemon:
            daemon.release()


def external_cluster(spec: ClusterSpec, arguments: Mapping[str, Any]) -> Cluster | None:
    """The cluster, if its launcher uses processes that are running already and so needs no daemon."""
    transport = spec.launcher.external_transport(spec.nodes, spec.python, arguments)
    if transport is None:
        return None
    nodes = [Node(name) for name in transport.names]

    def reopen() -> Transport:
        return cast(Transport, spec.launcher.external_transport(nodes, spec.python, arguments))

    return Cluster(replace(spec, nodes=nodes), reopen, transport)
