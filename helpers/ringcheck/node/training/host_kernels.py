"""All of the transformer but its matrix products, in NumPy. The CUDA kernels are tested against these."""

from typing import Any, Tuple

from .transformer import NORM_EPSILON

# GELU as BERT has it: x/2 (1 + tanh(a x + b x^3)).
GELU_A, GELU_B = 0.7978845608, 0.0356774081


class HostKernels:
    def __init__(self, numpy: Any) -> None:
        self._numpy = numpy

    def gelu(self, x: Any) -> Any:
        return 0.5 * x * (1 + self._numpy.tanh(x * (GELU_A + GELU_B * x * x)))

    def gelu_backward(self, slope: Any, x: Any) -> Any:
        curve = self._numpy.tanh(x * (GELU_A + GELU_B * x * x))
        return slope * 0.5 * (1 + curve + x * (1 - curve * curve) * (GELU_A + 3 * GELU_B * x * x))

    def softmax(self, scores: Any, scale: float) -> Any:
        powers = self._numpy.exp(scale * (scores - scores.max(axis=-1, keepdims=True)))
        return powers / powers.sum(axis=-1, keepdims=True)

    def softmax_backward(self, slope: Any, chances: Any, scale: float) -> Any:
        return scale * chances * (slope - (slope * chances).sum(axis=-1, keepdims=True))

    def norm(self, x: Any, gain: Any, bias: Any) -> Tuple[Any, Any, Any]:
        centred = x - _mean(x)
        inverse_spread = (_mean(centred * centred) + NORM_EPSILON) ** -0.5
        unit = centred * inverse_spread
        return unit * gain + bias, unit, inverse_spread

    def norm_backward(self, slope: Any, unit: Any, inverse_spread: Any, gain: Any) -> Any:
        scaled = slope * gain
        return inverse_spread * (scaled - _mean(scaled) - unit * _mean(scaled * unit))

    def add_rows(self, table: Any, indices: Any, rows: Any) -> None:
        self._numpy.add.at(table, indices, rows)

    def take_rows(self, table: Any, indices: Any) -> Any:
        return table.take(indices, axis=0)

    def add(self, total: Any, addend: Any, factor: float = 1.0) -> None:
        """`addend` has the shape of `total`, or of one of its rows."""
        total += addend if factor == 1 else factor * addend

    def multiply(self, x: Any, y: Any) -> Any:
        return x * y

    def copy(self, target: Any, source: Any) -> None:
        target[...] = source


def _mean(rows: Any) -> Any:
    return rows.mean(axis=-1, keepdims=True)
