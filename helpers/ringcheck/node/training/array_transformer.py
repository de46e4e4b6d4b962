"""The transformer on NumPy or CuPy arrays, with its backward pass written out."""

from typing import Any, Callable, Dict, List, Tuple

from .transformer import CLASSES, Preset, initial_weights, items_of, parameter_count, shapes

# Takes the gradient at a layer's output, stores its weights' gradients, and returns the one at its input.
Backward = Callable[[Any], Any]


class ArrayTransformer:
    """Weights and gradients are each one flat array, so that a step needs one allreduce."""

    def __init__(self, xp: Any, kernels: Any, preset: Preset, dtype: str = "float32") -> None:
        self._xp, self._kernels, self._preset = xp, kernels, preset
        self.weights, self.gradient = (xp.zeros(parameter_count(preset), dtype) for _ in range(2))
        self._weights, self._gradients = self._split(self.weights), self._split(self.gradient)
        self._ones: Dict[int, Any] = {}
        for name, values in initial_weights(preset, xp.asarray):
            self._weights[name][...] = values

    def _split(self, flat: Any) -> Dict[str, Any]:
        parts, start = {}, 0
        for name, shape in shapes(self._preset).items():
            parts[name] = flat[start : start + items_of(shape)].reshape(shape)
            start += items_of(shape)
        return parts

    def one_hot(self, labels: Any) -> Any:
        import numpy

        return self._xp.asarray(numpy.eye(CLASSES, dtype=self.weights.dtype)[labels])

    def forward_and_backward(self, tokens: Any, one_hot: Any) -> Any:
        """Return each class's probability, and leave the mean cross-entropy's gradient in `gradient`."""
        backwards: List[Backward] = []
        states = self._embed(tokens, backwards)
        for layer in range(self._preset.layers):
            states = self._around(self._attend, "{} first norm".format(layer), layer, states, backwards)
            states = self._around(self._transform, "{} second norm".format(layer), layer, states, backwards)
        pooled = self._gelu(self._linear("pool", self._first_tokens(states, backwards), backwards), backwards)
        chances = self._kernels.softmax(self._linear("classify", pooled, backwards), 1.0)
        slope = self._xp.zeros_like(chances)
        self._kernels.add(slope, chances, 1 / len(tokens))
        self._kernels.add(slope, one_hot, -1 / len(tokens))
        _run_back(backwards, slope)
        return chances

    def _sum_rows(self, rows: Any, out: Any) -> None:
        """Sum the rows as a product with ones, which is far quicker on a GPU than CuPy's sum down columns."""
        if len(rows) not in self._ones:
            import numpy

            self._ones[len(rows)] = self._xp.asarray(numpy.ones((1, len(rows)), rows.dtype))
        self._xp.matmul(self._ones[len(rows)], rows, out=out.reshape(1, -1))

    def _embed(self, tokens: Any, backwards: List[Backward]) -> Any:
        samples, sequence = tokens.shape
        states = self._kernels.take_rows(self._weights["words"], tokens.ravel()).reshape(samples, -1)
        self._kernels.add(states, self._weights["positions"][:sequence].ravel())

        def backward(slope: Any) -> None:
            self._sum_rows(slope.reshape(samples, -1), self._gradients["positions"][:sequence])
            self._gradients["words"].fill(0)
            self._kernels.add_rows(self._gradients["words"], tokens.ravel(), slope)

        backwards.append(backward)
        return self._norm("norm", states.reshape(samples * sequence, -1), backwards)

    def _around(self, block: Any, norm: str, layer: int, states: Any, backwards: List[Backward]) -> Any:
        """Wrap a block in its residual connection and its norm."""
        inner: List[Backward] = []
        result = block(layer, states, inner)
        self._kernels.add(result, states)

        def backward(slope: Any) -> Any:
            total = _run_back(inner, slope)
            self._kernels.add(total, slope)
            return total

        backwards.append(backward)
        return self._norm(norm, result, backwards)

    def _transform(self, layer: int, states: Any, backwards: List[Backward]) -> Any:
        wide = self._gelu(self._linear("{} widen".format(layer), states, backwards), backwards)
        return self._linear("{} narrow".format(layer), wide, backwards)

    def _attend(self, layer: int, states: Any, backwards: List[Backward]) -> Any:
        scale = (self._preset.width // self._preset.heads) ** -0.5
        queries, keys, values = self._to_heads(self._linear("{} qkv".format(layer), states, backwards))
        attention = self._kernels.softmax(queries @ self._turned(keys), scale)

        def backward(slope: Any) -> Any:
            (mixed,) = self._to_heads(slope)
            scores = self._kernels.softmax_backward(mixed @ self._turned(values), attention, scale)
            return self._from_heads(
                scores @ keys, self._turned(scores) @ queries, self._turned(attention) @ mixed
            )

        backwards.append(backward)
        return self._linear("{} mix".format(layer), self._from_heads(attention @ values), backwards)

    def _by_head(self, rows: Any) -> Tuple[Any, ...]:
        """Return views of (token, part and head and feature) as parts of (sample, head, token, feature)."""
        _, _, width, _, heads, sequence, *_ = self._preset
        split = rows.reshape(len(rows) // sequence, sequence, -1, heads, width // heads)
        return tuple(split.transpose(2, 0, 3, 1, 4))

    def _to_heads(self, rows: Any) -> List[Any]:
        return [self._contiguous(part) for part in self._by_head(rows)]

    def _turned(self, matrices: Any) -> Any:
        """CuPy's batched product would make this copy too, with a kernel of its own."""
        return self._contiguous(matrices.swapaxes(-1, -2))

    def _contiguous(self, view: Any) -> Any:
        result = self._xp.empty(view.shape, view.dtype)
        self._kernels.copy(result, view)
        return result

    def _from_heads(self, *parts: Any) -> Any:
        shape = len(parts[0]) * self._preset.sequence, len(parts) * self._preset.width
        rows = self._xp.empty(shape, parts[0].dtype)
        for view, part in zip(self._by_head(rows), parts):
            self._kernels.copy(view, part)
        return rows

    def _first_tokens(self, states: Any, backwards: List[Backward]) -> Any:
        def backward(slope: Any) -> Any:
            result = self._xp.zeros_like(states)
            self._kernels.copy(result[:: self._preset.sequence], slope)
            return result

        backwards.append(backward)
        return self._contiguous(states[:: self._preset.sequence])

    def _linear(self, name: str, inputs: Any, backwards: List[Backward]) -> Any:
        def backward(slope: Any) -> Any:
            self._xp.matmul(inputs.T, slope, out=self._gradients[name])
            self._sum_rows(slope, self._gradients[name + " bias"])
            return slope @ self._weights[name].T

        backwards.append(backward)
        result = inputs @ self._weights[name]
        self._kernels.add(result, self._weights[name + " bias"])
        return result

    def _gelu(self, inputs: Any, backwards: List[Backward]) -> Any:
        backwards.append(lambda slope: self._kernels.gelu_backward(slope, inputs))
        return self._kernels.gelu(inputs)

    def _norm(self, name: str, inputs: Any, backwards: List[Backward]) -> Any:
        gain = self._weights[name]
        result, unit, inverse_spread = self._kernels.norm(inputs, gain, self._weights[name + " bias"])

        def backward(slope: Any) -> Any:
            self._sum_rows(self._kernels.multiply(slope, unit), self._gradients[name])
            self._sum_rows(slope, self._gradients[name + " bias"])
            return self._kernels.norm_backward(slope, unit, inverse_spread, gain)

        backwards.append(backward)
        return result


def _run_back(backwards: List[Backward], slope: Any) -> Any:
    # Popped, so that each layer's activations are freed as soon as they have been used.
    while backwards:
        slope = backwards.pop()(slope)
    return slope
