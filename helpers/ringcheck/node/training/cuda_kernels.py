"""The transformer's non-linear parts as fused CUDA kernels, compiled together once.

Spelt out in CuPy's own operations, each would pass over memory many times, and compile for seconds.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, Tuple

from .host_kernels import GELU_A, GELU_B
from .transformer import NORM_EPSILON

_WARP_THREADS, _WARPS_PER_BLOCK = 32, 4
_COMPILER_THREADS = 6
_CONSTANTS = "#define A {}f\n#define B {}f\n#define EPSILON {}f\n".format(GELU_A, GELU_B, NORM_EPSILON)
# Every kernel works on rows, one warp to a row.
_SOURCE = r"""
#define KERNEL(name, ...) extern "C" __global__ void name(int rows, int width, __VA_ARGS__)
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
"""


class CudaKernels:
    """For contiguous float32 arrays."""

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self._module = cupy.RawModule(code=_CONSTANTS + _SOURCE)
        self._functions: Any = {}
        _compile_side_by_side(cupy, self._module)

    def _launch(self, name: str, rows: Any, *others: Any) -> None:
        if name not in self._functions:
            self._functions[name] = self._module.get_function(name)
        width = rows.shape[-1]
        count = rows.size // width
        arguments = (self._cupy.int32(count), self._cupy.int32(width), rows, *others)
        self._functions[name]((-(-count // _WARPS_PER_BLOCK),), (_WARP_THREADS, _WARPS_PER_BLOCK), arguments)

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


def _compile_side_by_side(cupy: Any, module: Any) -> None:
    """Try each kind of operation that the model leaves to CuPy. The first step would compile them in turn."""
    rows, indices = cupy.zeros((4, 4), "float32"), cupy.zeros(4, "int64")
    heads = cupy.zeros((2, 2, 2, 2), "float32")
    operations = [
        module.compile,
        lambda: rows @ rows,
        lambda: rows.take(indices, axis=0),
        lambda: rows + rows,
        lambda: rows + rows[0],
        lambda: rows - rows,
        lambda: rows * rows,
        lambda: rows * 0.5,
        lambda: cupy.ascontiguousarray(rows[::2]),
        lambda: cupy.copyto(cupy.empty_like(rows)[::2], rows[:2]),
        lambda: cupy.ascontiguousarray(heads.swapaxes(1, 2)),
        lambda: cupy.copyto(cupy.empty_like(heads).swapaxes(1, 2), heads),
        lambda: heads @ heads.swapaxes(2, 3),
    ]
    device = cupy.cuda.Device()

    def try_out(operation: Any) -> None:
        device.use()  # A new thread starts on the first GPU.
        operation()
        device.synchronize()

    with ThreadPoolExecutor(_COMPILER_THREADS) as pool:
        list(pool.map(try_out, operations))
