"""One rank's view of the job, the same for NCCL on a GPU and for MPI on host memory."""

import importlib
import os
import sys
from typing import Any, List, Union

from .events import Unavailable, emit, phase, receive, speak_for, task_path

# In the order that Open MPI, PMIx and MPICH set them.
_MPI_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK")


def _import(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except Exception as error:  # A broken install raises nearly anything.
        raise Unavailable("{} does not load in {}: {}".format(name, sys.executable, error)) from error


class NcclWorld:
    def __init__(self, size: int, rank: int, device: int) -> None:
        self.size, self.rank = size, rank
        phase("load CuPy and NCCL")
        _prepare_for_cupy()
        self.xp = _import("cupy")
        self._nccl = _import("cupy.cuda.nccl")
        if not self._nccl.available:
            raise Unavailable("CuPy in {} finds no NCCL library".format(sys.executable))
        emit("library", name="NCCL", version=nccl_version_text(self._nccl.get_version()))
        phase("open the GPU")
        self.xp.cuda.Device(device).use()
        self._stream = self.xp.cuda.Stream(non_blocking=True)
        self._stream.use()
        phase("rendezvous")
        unique_id = self._share_unique_id()
        phase("NCCL init")
        self._communicator = self._nccl.NcclCommunicator(size, unique_id, rank)
        emit("joined", world_size=size)

    def _share_unique_id(self) -> Any:
        """The id travels through the engines, so that the only sockets tested are NCCL's own."""
        if self.rank == 0:
            unique_id = self._nccl.get_unique_id()
            emit("unique id", values=list(unique_id))
            return unique_id
        values: List[int] = receive()["values"]
        # CuPy 13 takes a tuple of C chars, and CuPy 14 takes bytes.
        if int(self.xp.__version__.split(".")[0]) >= 14:
            return bytes(value % 256 for value in values)
        signed = os.uname().machine == "x86_64"
        return tuple((value + 128) % 256 - 128 if signed else value % 256 for value in values)

    def allreduce(self, send: Any, receive_into: Any) -> None:
        """Queue a float32 sum. It has happened only after `wait`."""
        self._communicator.allReduce(
            send.data.ptr,
            receive_into.data.ptr,
            send.size,
            self._nccl.NCCL_FLOAT32,
            self._nccl.NCCL_SUM,
            self._stream.ptr,
        )

    def wait(self) -> None:
        self._stream.synchronize()
        self._communicator.check_async_error()

    def to_host(self, array: Any) -> Any:
        return array.get()

    def close(self) -> None:
        self._communicator.destroy()


def _prepare_for_cupy() -> None:
    # By default NCCL is silent, even about the error that it returns.
    os.environ.setdefault("NCCL_DEBUG", "WARN")
    # Compiled kernels go into our own folder, which is removed, and not into the user's home.
    os.environ.setdefault("CUPY_CACHE_DIR", os.path.normpath(task_path("../cupy-cache")))
    # conda-forge's CuPy fails to import when its environment was not activated, as over ssh.
    if os.path.isdir(os.path.join(sys.prefix, "conda-meta")):
        os.environ.setdefault("CONDA_PREFIX", sys.prefix)


def nccl_version_text(code: int) -> str:
    major, rest = divmod(code, 10000 if code >= 10000 else 1000)
    return "{}.{}.{}".format(major, *divmod(rest, 100))


class MpiWorld:
    def __init__(self, size: int) -> None:
        # The launcher's word for the rank is known before MPI_Init, which may hang.
        speak_for(next((int(os.environ[name]) for name in _MPI_RANK_VARIABLES if name in os.environ), 0))
        phase("load NumPy and mpi4py")
        # As torchrun does: a thread per core in every rank makes the ranks fight.
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        self.xp = _import("numpy")
        _import("mpi4py").rc(initialize=False, finalize=False)
        self._mpi = _import("mpi4py.MPI")
        vendor, version = self._mpi.get_vendor()
        emit("library", name=vendor, version=".".join(map(str, version)))
        phase("MPI init")
        self._mpi.Init()
        self._communicator = self._mpi.COMM_WORLD
        self.size, self.rank = self._communicator.size, self._communicator.rank
        emit("joined", world_size=self.size)
        # Under the launcher of another MPI, each rank forms a world of one and all seems well.
        if self.size != size:
            raise RuntimeError("MPI formed a world of {}, not of {}".format(self.size, size))

    def allreduce(self, send: Any, receive_into: Any) -> None:
        self._communicator.Allreduce(send, receive_into)

    def wait(self) -> None:
        """Nothing is ever queued: MPI_Allreduce returns with its result."""

    def to_host(self, array: Any) -> Any:
        return array

    def close(self) -> None:
        self._mpi.Finalize()


World = Union[NcclWorld, MpiWorld]


def join(backend: str, size: int, rank: int = 0, device: int = 0) -> World:
    return NcclWorld(size, rank, device) if backend == "nccl" else MpiWorld(size)


def mean_over_ranks(world: World, value: float) -> float:
    """Every rank gets the same number, so all decide alike. It is a barrier too."""
    mine = world.xp.asarray([value], dtype="float32")
    total = world.xp.empty_like(mine)
    world.allreduce(mine, total)
    world.wait()
    return float(total[0]) / world.size
