"""The ways to get a session."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from ringcheck.cluster.cluster import Cluster, daemon_cluster, external_cluster, private_cluster
from ringcheck.cluster.daemon.client import DaemonClient
from ringcheck.cluster.launchers.launcher import Launcher
from ringcheck.cluster.spec import ClusterSpec, PathLike, resolve_cluster
from ringcheck.errors import RingcheckError
from ringcheck.record import Record
from ringcheck.report import packing
from ringcheck.session import comparing, workspace
from ringcheck.session.record_store import RecordStore
from ringcheck.session.session import Session
from ringcheck.session.workspace import DEFAULT_FOLDER, Current
from ringcheck.text import join_words
from ringcheck.version import __version__
from ringcheck.views.comparison import Comparison
from ringcheck.views.progress import Progress, in_notebook, progress_line

# Long enough for a kernel to restart and find the engines still there.
LINGER_S = 8.0


def connect(
    hosts: str | Sequence[str] | None = None,
    *,
    hostfile: PathLike | None = None,
    ssh_port: int | Mapping[str, int] | None = None,
    ssh_config: PathLike | None = None,
    python: PathLike | Mapping[str, PathLike] | None = None,
    lab: str | None = None,
    nodes: int | None = None,
    seed: int | None = None,
    folder: PathLike = DEFAULT_FOLDER,
    via: str | None = None,
    mpirun: str | bool | None = None,
    salloc: str | None = None,
    client: object = None,
    engines: bool = True,
    share_gpus: bool = False,
    slurm_job: int | str | None = None,
    setup: str | None = None,
    pods: str | None = None,
    namespace: str | None = None,
    container: str | None = None,
    srun: str | None = None,
) -> Session:
    """Start an engine on each host ("node1:8,node2:8"), and survey them.

    With no hosts, the nodes are those of the Slurm allocation that we are in, or else this machine. Hosts are
    reached by ssh, `via` an exec prefix, or by `mpirun`. Instead of hosts, `salloc` asks Slurm for nodes,
    `slurm_job` uses those of a running job, `pods` finds Kubernetes pods ("app=train" or "pytorchjob/llama"),
    `client` uses your own ipyparallel engines, and `lab` builds hosts on this machine. `srun` has more
    options for Slurm's steps, such as a container's image. `setup` is a line for your shell, such as
    "source env.sh", whose effect holds for everything that runs on the nodes.

    The record goes into `folder`, where `resume` finds it and the cluster. If the same cluster is
    running for that folder already, it is joined, and its record is continued. With `setup`, its nodes
    run that line again and a new record begins.
    """
    # Every argument but `folder` describes the cluster, so a new one need only be added above.
    arguments = dict(locals())
    del arguments["folder"]
    spec, home = resolve_cluster(**arguments), _absolute(folder)
    if cluster := external_cluster(spec, arguments):
        path = workspace.new_record_path(home)
        workspace.write_current(home, Current(cluster.spec, path.name))
        return _surveyed(_session(cluster, path))
    return _surveyed(reach(spec, home))


def reach(spec: ClusterSpec, home: Path, progress: Progress | None = None) -> Session:
    """Join the folder's cluster if it is this one, or else begin a new record. No step is run."""
    current = _current_if_readable(home)
    if current and _before_reserving(current.spec) == _before_reserving(spec) and (daemon := current.join()):
        path = _start_afresh(current, daemon, home) if spec.setup else home / current.record_name
        return _shared(current.spec, path, daemon)
    spec, reservation = _reserve(spec, progress)
    return _shared(spec, workspace.new_record_path(home), None, reservation, is_new=True)


def _start_afresh(current: Current, daemon: DaemonClient, home: Path) -> Path:
    """Have the nodes run the setup line again, for a new record, since its script may have been edited."""
    daemon.ask("give_up", names=list(daemon.ask("engines")["engines"]), reason="connect was called again")
    path = workspace.new_record_path(home)
    workspace.write_current(home, replace(current, record_name=path.name))
    return path


def resume(*, folder: PathLike = DEFAULT_FOLDER) -> Session:
    """Continue with the hosts and record of the last `connect` in this folder, or else with this machine.

    Engines that another notebook is using are joined; otherwise they start with the first step.
    """
    home = _absolute(folder)
    current = workspace.read_current(home)
    if current is None:
        session = connect(folder=folder)
        current = workspace.read_current(home)
    elif cluster := external_cluster(current.spec, {}):
        session = _session(cluster, home / current.record_name)
    else:
        session = _shared(current.spec, home / current.record_name, current.join())
    if current and in_notebook():
        spec = current.spec
        using = f"Using {join_words(spec.names)} ({spec.launcher.description})."
        print(f"{using} To use other hosts, name them in 00-start.ipynb.")
    return session


def open_private(
    where: ClusterSpec, record_path: PathLike | None = None, *, daemon: DaemonClient | None = None
) -> Session:
    """A session that shares nothing, and whose engines end with this process.

    If `record_path` is a folder, or ends in a slash, a new record is begun in it. `daemon` is one from
    `early_daemon`.
    """
    path = None if record_path is None else _absolute(record_path)
    if path and (path.is_dir() or str(record_path).endswith(os.sep)):
        path = workspace.new_record_path(path)
    return _session(external_cluster(where, {}) or private_cluster(*_reserve(where), daemon), path)


def load(path: PathLike) -> Session:
    """Judge a saved record or report again, with no cluster. Its steps show what was recorded."""
    file = _absolute(path)
    loaded = packing.read(file)
    return Session(RecordStore(loaded.record, None), None, loaded_from=file, loaded=loaded)


def compare(before: PathLike | Session, after: PathLike | Session) -> Comparison:
    """What changed in software, settings, interfaces and speed, between two records, reports or sessions."""
    old, new = (side if isinstance(side, Session) else load(side) for side in (before, after))
    return comparing.compare(old._context, new._context)


def _absolute(path: PathLike) -> Path:
    return Path(os.path.expanduser(path)).absolute()


def _current_if_readable(folder: Path) -> Current | None:
    with contextlib.suppress(RingcheckError):
        return workspace.read_current(folder)
    return None


def _session(cluster: Cluster, path: Path | None) -> Session:
    store = RecordStore(Record(cluster.spec.nodes, cluster.spec.launcher.name, __version__), path)
    store.append()  # A file that cannot be written is noticed before any work is done.
    return Session(store, cluster)


def _before_reserving(spec: ClusterSpec) -> ClusterSpec:
    return _with_launcher(spec, spec.launcher.before_reserving())


def _reserve(spec: ClusterSpec, progress: Progress | None = None) -> tuple[ClusterSpec, IO[bytes] | None]:
    """Have the launcher get nodes, if there are none yet. The pipe keeps them reserved."""
    if spec.nodes:
        return spec, None
    with contextlib.nullcontext(progress) if progress else progress_line() as shown:
        launcher, reservation = spec.launcher.reserve(shown)
    return _with_launcher(spec, launcher), reservation


def _with_launcher(spec: ClusterSpec, launcher: Launcher) -> ClusterSpec:
    nodes = launcher.own_nodes()
    return replace(spec, launcher=launcher, nodes=spec.nodes if nodes is None else nodes)


def _shared(
    spec: ClusterSpec,
    path: Path,
    joined: DaemonClient | None,
    reservation: IO[bytes] | None = None,
    is_new: bool = False,
) -> Session:
    def get_daemon() -> DaemonClient:
        nonlocal is_new
        current = _current_if_readable(path.parent)
        if current and current.record_name == path.name and (daemon := current.join()):
            return daemon
        # The daemon holds the reservation too, so that the nodes outlast this notebook as the engines do.
        held_open = [reservation.fileno()] if reservation and not reservation.closed else []
        daemon = DaemonClient.start(spec, LINGER_S, held_open)
        # A session that only restarts its engines must not take other notebooks back from a later connect.
        if is_new or current is None or current.record_name == path.name:
            workspace.write_current(path.parent, Current(spec, path.name, str(daemon.folder)))
        is_new = False
        return daemon

    return _session(daemon_cluster(spec, get_daemon, joined, reservation), path)


def _surveyed(session: Session) -> Session:
    try:
        session.hosts()
    except BaseException:
        session.close()
        raise
    return session
