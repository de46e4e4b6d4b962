"""A training step in PyTorch's DistributedDataParallel, which sends gradients during the backward pass."""

import inspect
from typing import Any, Callable, Dict

from ..collectives.torch_world import TorchWorld
from .transformer import NORM_EPSILON, Preset, initial_weights


class TorchTrainer:
    def __init__(self, world: TorchWorld, preset: Preset) -> None:
        self._world, self._preset, torch = world, preset, world.torch
        torch.backends.cuda.matmul.allow_tf32 = True
        self._weights = {
            name: torch.nn.Parameter(values.clone())
            for name, values in initial_weights(preset, world.from_host)
        }
        module = torch.nn.Module()
        for index, weight in enumerate(self._weights.values()):
            module.register_parameter(str(index), weight)
        module.forward = _Forward(torch, preset, self._weights)
        parallel = torch.nn.parallel.DistributedDataParallel
        # All ranks start alike, and sending the weights would cost a slow link one more step.
        wanted = {"init_sync": False, "gradient_as_bucket_view": True}
        known = inspect.signature(parallel.__init__).parameters
        self._model = parallel(module, **{name: wanted[name] for name in wanted if name in known})

    def load(self, tokens: Any, labels: Any) -> None:
        self._tokens, self._labels = map(self._world.from_host, (tokens, labels))

    def find_gradients(self, on_computed: Callable[[], None]) -> None:
        # The embedding's gradient comes last. What follows it is communication that compute did not hide.
        hook = self._weights["words"].register_hook(lambda gradient: on_computed())
        self._loss = self._world.torch.nn.functional.cross_entropy(self._model(self._tokens), self._labels)
        self._loss.backward()
        hook.remove()

    def update(self) -> float:
        """Return this rank's loss."""
        for weight in self._weights.values():
            weight.data.add_(weight.grad, alpha=-self._preset.learning_rate)
            weight.grad = None
        return float(self._loss.item())

    def weights(self) -> Any:
        flat = [weight.data.flatten() for weight in self._weights.values()]
        return self._world.to_host(self._world.torch.cat(flat))


class _Forward:
    def __init__(self, torch: Any, preset: Preset, weights: Dict[str, Any]) -> None:
        self._torch, self._functions = torch, torch.nn.functional
        self._preset, self._weights = preset, weights
        self._is_modern = hasattr(self._functions, "scaled_dot_product_attention")

    def __call__(self, tokens: Any) -> Any:
        samples, sequence = tokens.shape
        states = self._functions.embedding(tokens, self._weights["words"])
        states = self._norm("norm", (states + self._weights["positions"][:sequence]).flatten(0, 1))
        for layer in range(self._preset.layers):
            name = (str(layer) + " {}").format
            parts = self._linear(name("qkv"), states).view(samples, sequence, 3, self._preset.heads, -1)
            mixed = self._attend(*parts.permute(2, 0, 3, 1, 4)).transpose(1, 2).reshape(states.shape)
            states = self._norm(name("first norm"), states + self._linear(name("mix"), mixed))
            wide = self._gelu(self._linear(name("widen"), states))
            states = self._norm(name("second norm"), states + self._linear(name("narrow"), wide))
        return self._linear("classify", self._gelu(self._linear("pool", states[::sequence])))

    def _attend(self, queries: Any, keys: Any, values: Any) -> Any:
        if self._is_modern:
            return self._functions.scaled_dot_product_attention(queries, keys, values)
        return (queries @ keys.transpose(-1, -2) * keys.shape[-1] ** -0.5).softmax(-1) @ values

    def _gelu(self, inputs: Any) -> Any:
        return self._functions.gelu(inputs, **({"approximate": "tanh"} if self._is_modern else {}))

    def _linear(self, name: str, inputs: Any) -> Any:
        return self._torch.addmm(self._weights[name + " bias"], inputs, self._weights[name])

    def _norm(self, name: str, inputs: Any) -> Any:
        gain, bias = self._weights[name], self._weights[name + " bias"]
        return self._functions.layer_norm(inputs, gain.shape, gain, bias, NORM_EPSILON)
