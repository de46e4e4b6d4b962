"""A training step in CuPy or NumPy: backward pass first, then one allreduce of all gradients."""

from typing import Any, Callable, Union

from ..collectives.cupy_world import NcclWorld
from ..collectives.mpi_world import MpiWorld
from .array_transformer import ArrayTransformer
from .cuda_kernels import CudaKernels
from .host_kernels import HostKernels
from .transformer import Preset


class ArrayTrainer:
    def __init__(self, world: Union[NcclWorld, MpiWorld], preset: Preset) -> None:
        self._world, self._preset = world, preset
        self._kernels = CudaKernels(world.xp) if isinstance(world, NcclWorld) else HostKernels(world.xp)
        self._model = ArrayTransformer(world.xp, self._kernels, preset)
        self._gradient_sum = world.zeros(self._model.gradient.size, "float32")

    def load(self, tokens: Any, labels: Any) -> None:
        self._labels = labels
        self._batch = self._world.from_host(tokens), self._model.one_hot(labels)

    def find_gradients(self, on_computed: Callable[[], None]) -> None:
        self._chances = self._model.forward_and_backward(*self._batch)
        on_computed()
        self._world.allreduce(self._model.gradient, self._gradient_sum)

    def update(self) -> float:
        """Return this rank's loss."""
        import numpy

        rate = self._preset.learning_rate / self._world.size
        self._kernels.add(self._model.weights, self._gradient_sum, -rate)
        right = self._world.to_host(self._chances)[numpy.arange(len(self._labels)), self._labels]
        return float(-numpy.log(right).mean())

    def weights(self) -> Any:
        return self._world.to_host(self._model.weights)
