"""A BERT-style classifier: its sizes, its first weights and its data, the same in every framework."""

from typing import Any, Callable, Dict, Iterator, NamedTuple, Tuple

Preset = NamedTuple(
    "Preset",
    [
        ("vocabulary", int),
        ("positions", int),
        ("width", int),
        ("layers", int),
        ("heads", int),
        ("sequence", int),
        ("batch", int),
        ("learning_rate", float),
    ],
)
PRESETS = {
    "bert-base": Preset(30522, 512, 768, 12, 12, 128, 64, 1e-3),
    "small": Preset(512, 32, 128, 2, 4, 32, 8, 0.1),
}
CLASSES = 2
NORM_EPSILON = 1e-5
_WORDS_PER_CLASS = 4
# Drawing 110 million numbers would take seconds, so a prime number of them is repeated.
_DRAWN_WEIGHTS = 1000003
# What the backward pass keeps for each token and layer, in multiples of the width, with some to spare.
_KEPT_WIDTHS = 24
# Weights, gradients and their sum, with one to spare.
_COPIES_OF_WEIGHTS = 4


def shapes(preset: Preset) -> Dict[str, Tuple[int, ...]]:
    """List every parameter's shape, in the order of the forward pass."""
    width = preset.width
    result: Dict[str, Tuple[int, ...]] = {
        "words": (preset.vocabulary, width),
        "positions": (preset.positions, width),
    }

    def add(name: str, *shape: int) -> None:
        result.update([(name, shape), (name + " bias", shape[-1:])])

    add("norm", width)
    for layer in range(preset.layers):
        add("{} qkv".format(layer), width, 3 * width)
        add("{} mix".format(layer), width, width)
        add("{} first norm".format(layer), width)
        add("{} widen".format(layer), width, 4 * width)
        add("{} narrow".format(layer), 4 * width, width)
        add("{} second norm".format(layer), width)
    add("pool", width, width)
    add("classify", width, CLASSES)
    return result


def items_of(shape: Tuple[int, ...]) -> int:
    return shape[0] * (shape[1] if len(shape) > 1 else 1)


def parameter_count(preset: Preset) -> int:
    return sum(map(items_of, shapes(preset).values()))


def batch_that_fits(preset: Preset, free_bytes: float) -> int:
    sample_bytes = 4 * _KEPT_WIDTHS * preset.width * preset.sequence * preset.layers
    room_bytes = free_bytes - 4 * _COPIES_OF_WEIGHTS * parameter_count(preset)
    return max(0, min(preset.batch, int(room_bytes / sample_bytes)))


def initial_weights(preset: Preset, from_host: Callable[[Any], Any]) -> Iterator[Tuple[str, Any]]:
    """The matrices are overlapping views of one array, which is uploaded once. The caller copies them."""
    import numpy

    needed = min(parameter_count(preset), _DRAWN_WEIGHTS)
    drawn = (0.02 * numpy.random.RandomState(0).standard_normal(needed)).astype("float32")
    repeated = from_host(numpy.resize(drawn, needed + max(map(items_of, shapes(preset).values()))))
    start = 0
    for name, shape in shapes(preset).items():
        if len(shape) == 1:
            yield name, from_host(numpy.full(shape, name.endswith("norm"), "float32"))
        else:
            yield name, repeated[start : start + items_of(shape)].reshape(shape)
            start = (start + items_of(shape)) % needed


def make_batch(preset: Preset, rank: int, samples: int) -> Tuple[Any, Any]:
    """Make tokens and labels. Each class has words of its own, and no two ranks get the same sentences."""
    import numpy

    labels = (numpy.arange(samples) + rank) % CLASSES
    words = numpy.random.RandomState(rank).randint(_WORDS_PER_CLASS, size=(samples, preset.sequence))
    return (words + _WORDS_PER_CLASS * labels[:, None]).astype("int64"), labels.astype("int64")
