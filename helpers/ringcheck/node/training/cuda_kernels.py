"""All of the transformer but its matrix products, as CUDA kernels that are compiled together once.

CuPy's own operations would pass over memory many times, and each takes as long to compile as all of these.
"""

from typing import Any, Tuple

from .host_kernels import GELU_A, GELU_B
from .transformer import NORM_EPSILON

_WARP_THREADS, _WARPS_PER_BLOCK, _ITEMS_PER_BLOCK = 32, 4, 256
_COPY_DIMENSIONS = 4
_CONSTANTS = "#define A {}f\n#define B {}f\n#define EPSILON {}f\n".format(GELU_A, GELU_B, NORM_EPSILON)
# A KERNEL works on rows, with one warp to a row. An ITEM_KERNEL has one thread for each item.
_SOURCE = r"""
#define KERNEL(name, ...) extern "C" __global__ void name(int rows, int width, __VA_ARGS__)
#define ITEM_KERNEL(name, ...) extern "C" __global__ void name(unsigned items, __VA_ARGS__)
#define TAKE_ITEM \
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x; \
    if (i >= items) return
#define IN const float* __restrict__
#define OUT float* __restrict__
#define TAKE_ROW \
    const int row = blockIdx.x * blockDim.y + threadIdx.y; \
    if (row >= rows) return; \
    const size_t start = (size_t)row * width
#define EACH(i) _Pragma("unroll 4") for (size_t i = start + threadIdx.x; i < start + width; i += 32)

__device__ float warp_sum(float value) {
    for (int lanes = 16; lanes; lanes /= 2) value += __shfl_xor_sync(~0u, value, lanes);
    return value;
}

KERNEL(gelu, IN x, OUT out) {
    TAKE_ROW;
    EACH(i) out[i] = 0.5f * x[i] * (1 + tanhf(x[i] * (A + B * x[i] * x[i])));
}

KERNEL(gelu_backward, IN slope, IN x, OUT out) {
    TAKE_ROW;
    EACH(i) {
        const float square = x[i] * x[i], curve = tanhf(x[i] * (A + B * square));
        out[i] = slope[i] * 0.5f * (1 + curve + x[i] * (1 - curve * curve) * (A + 3 * B * square));
    }
}

KERNEL(softmax, IN scores, float scale, OUT out) {
    TAKE_ROW;
    float most = scores[start], total = 0;
    EACH(i) most = fmaxf(most, scores[i]);
    for (int lanes = 16; lanes; lanes /= 2) most = fmaxf(most, __shfl_xor_sync(~0u, most, lanes));
    EACH(i) total += __expf(scale * (scores[i] - most));
    total = warp_sum(total);
    EACH(i) out[i] = __expf(scale * (scores[i] - most)) / total;
}

KERNEL(softmax_backward, IN slope, IN chances, float scale, OUT out) {
    TAKE_ROW;
    float along = 0;
    EACH(i) along += slope[i] * chances[i];
    along = warp_sum(along);
    EACH(i) out[i] = scale * chances[i] * (slope[i] - along);
}

KERNEL(norm_forward, IN x, IN gain, IN bias, OUT unit, OUT inverse_spread, OUT out) {
    TAKE_ROW;
    float mean = 0, variance = 0;
    EACH(i) mean += x[i];
    mean = warp_sum(mean) / width;
    EACH(i) variance += (x[i] - mean) * (x[i] - mean);
    const float inverse = rsqrtf(warp_sum(variance) / width + EPSILON);
    if (threadIdx.x == 0) inverse_spread[row] = inverse;
    EACH(i) out[i] = (unit[i] = (x[i] - mean) * inverse) * gain[i - start] + bias[i - start];
}

KERNEL(norm_backward, IN slope, IN unit, IN inverse_spread, IN gain, OUT out) {
    TAKE_ROW;
    float mean = 0, along = 0;
    EACH(i) {
        mean += slope[i] * gain[i - start];
        along += slope[i] * gain[i - start] * unit[i];
    }
    mean = warp_sum(mean) / width;
    along = warp_sum(along) / width;
    EACH(i) out[i] = inverse_spread[row] * (slope[i] * gain[i - start] - mean - unit[i] * along);
}

KERNEL(add_rows, IN addends, const long long* indices, float* table) {
    TAKE_ROW;
    EACH(i) atomicAdd(table + indices[row] * width + (i - start), addends[i]);
}

KERNEL(take_rows, OUT out, const long long* indices, IN table) {
    TAKE_ROW;
    EACH(i) out[i] = table[indices[row] * width + (i - start)];
}

ITEM_KERNEL(add, OUT total, IN addend, unsigned addend_items, float factor) {
    TAKE_ITEM;
    total[i] += factor * addend[i % addend_items];
}

ITEM_KERNEL(multiply, IN x, IN y, OUT out) {
    TAKE_ITEM;
    out[i] = x[i] * y[i];
}

// The strides count items. Each dimension's size is given, but the first's.
ITEM_KERNEL(copy, OUT to, IN from, unsigned size1, unsigned size2, unsigned size3,
            unsigned to0, unsigned to1, unsigned to2, unsigned to3,
            unsigned from0, unsigned from1, unsigned from2, unsigned from3) {
    TAKE_ITEM;
    const unsigned i3 = i % size3, i2 = i / size3 % size2, outer = i / size3 / size2;
    const unsigned i1 = outer % size1, i0 = outer / size1;
    to[i0 * to0 + i1 * to1 + i2 * to2 + i3 * to3] = from[i0 * from0 + i1 * from1 + i2 * from2 + i3 * from3];
}
"""


class CudaKernels:
    """For float32 arrays, which only `copy` allows to have gaps."""

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self._module = cupy.RawModule(code=_CONSTANTS + _SOURCE)
        self._functions: Any = {}

    def _function(self, name: str) -> Any:
        if name not in self._functions:
            self._functions[name] = self._module.get_function(name)
        return self._functions[name]

    def _launch_on_items(self, name: str, array: Any, *others: Any) -> None:
        blocks = -(-array.size // _ITEMS_PER_BLOCK)
        self._function(name)((blocks,), (_ITEMS_PER_BLOCK,), (self._cupy.uint32(array.size), array, *others))

    def _launch(self, name: str, rows: Any, *others: Any) -> None:
        width = rows.shape[-1]
        count = rows.size // width
        arguments = (self._cupy.int32(count), self._cupy.int32(width), rows, *others)
        self._function(name)((-(-count // _WARPS_PER_BLOCK),), (_WARP_THREADS, _WARPS_PER_BLOCK), arguments)

    def _result(self, name: str, rows: Any, *others: Any) -> Any:
        out = self._cupy.empty(rows.shape, "float32")
        self._launch(name, rows, *others, out)
        return out

    def gelu(self, x: Any) -> Any:
        return self._result("gelu", x)

    def gelu_backward(self, slope: Any, x: Any) -> Any:
        return self._result("gelu_backward", slope, x)

    def softmax(self, scores: Any, scale: float) -> Any:
        return self._result("softmax", scores, self._cupy.float32(scale))

    def softmax_backward(self, slope: Any, chances: Any, scale: float) -> Any:
        return self._result("softmax_backward", slope, chances, self._cupy.float32(scale))

    def norm(self, x: Any, gain: Any, bias: Any) -> Tuple[Any, Any, Any]:
        unit, inverse_spread = self._cupy.empty_like(x), self._cupy.empty(len(x), "float32")
        return self._result("norm_forward", x, gain, bias, unit, inverse_spread), unit, inverse_spread

    def norm_backward(self, slope: Any, unit: Any, inverse_spread: Any, gain: Any) -> Any:
        return self._result("norm_backward", slope, unit, inverse_spread, gain)

    def add_rows(self, table: Any, indices: Any, rows: Any) -> None:
        self._launch("add_rows", rows, indices, table)

    def take_rows(self, table: Any, indices: Any) -> Any:
        out = self._cupy.empty((len(indices), table.shape[-1]), "float32")
        self._launch("take_rows", out, indices, table)
        return out

    def add(self, total: Any, addend: Any, factor: float = 1.0) -> None:
        self._launch_on_items(
            "add", total, addend, self._cupy.uint32(addend.size), self._cupy.float32(factor)
        )

    def multiply(self, x: Any, y: Any) -> Any:
        out = self._cupy.empty(x.shape, "float32")
        self._launch_on_items("multiply", x, y, out)
        return out

    def copy(self, target: Any, source: Any) -> None:
        padding = (1,) * (_COPY_DIMENSIONS - target.ndim)
        numbers = list((padding + target.shape)[1:])
        for array in (target, source):
            numbers += [*padding, *(stride // array.itemsize for stride in array.strides)]
        self._launch_on_items("copy", target, source, *map(self._cupy.uint32, numbers))
