import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringcheck.node.collectives import patterns
from ringcheck.node.collectives.nccl_library import nccl_version_text
from ringcheck.node.training import mlp, transformer
from ringcheck.node.training.array_transformer import ArrayTransformer
from ringcheck.node.training.host_kernels import HostKernels


def test_the_backward_pass_is_the_slope_of_the_loss():
    hidden, nudge = 8, 1e-6
    weights = mlp.initial_weights(hidden).astype("float64")
    batch = mlp.make_batch(step=0, rank=0, samples=16)

    def loss(at, gradient):
        layers, gradients = (mlp.split_layers(flat, hidden) for flat in (at, gradient))
        return mlp.loss_and_gradients(numpy, layers, gradients, *batch)

    gradient, unused = numpy.zeros((2, weights.size))
    start = loss(weights, gradient)
    slopes = [(loss(weights + step, unused) - start) / nudge for step in numpy.eye(weights.size) * nudge]
    assert gradient == pytest.approx(slopes, abs=1e-5)


def test_both_of_nccls_version_codes():
    assert [nccl_version_text(code) for code in (2708, 21212, 22809)] == ["2.7.8", "2.12.12", "2.28.9"]


def test_the_transformers_backward_pass_is_the_slope_of_its_loss():
    preset = transformer.Preset(8, 6, 8, 2, 2, 4, 3, 0.1)
    net = ArrayTransformer(numpy, HostKernels(numpy), preset, "float64")
    net.weights += numpy.random.default_rng(0).normal(0, 0.3, net.weights.size)
    tokens, labels = transformer.make_batch(preset, 0, preset.batch)

    def loss(index=0, nudge=0.0):
        net.weights[index] += nudge
        chances = net.forward_and_backward(tokens, net.one_hot(labels))
        net.weights[index] -= nudge
        return -numpy.log(chances[numpy.arange(len(labels)), labels]).mean()

    start, gradient = loss(), net.gradient.copy()
    chosen = range(0, gradient.size, 3)
    assert gradient[chosen] == pytest.approx(
        [(loss(index, 1e-7) - start) / 1e-7 for index in chosen], abs=1e-5
    )
    assert numpy.count_nonzero(abs(gradient) > 1e-4) > gradient.size / 2


def test_the_default_model_has_bert_bases_size_and_shrinks_its_batch_to_fit():
    bert = transformer.PRESETS["bert-base"]
    assert round(4 * transformer.parameter_count(bert) / 1e6) == 438
    assert [transformer.batch_that_fits(bert, gib * 2**30) for gib in (1, 4, 16)] == [0, 22, 64]


def gathered(blocks, items):
    array = numpy.zeros(items)
    for part, values in blocks:
        array[part] = patterns.decode(values)
    return array


@given(
    st.sampled_from(patterns.COLLECTIVES),
    st.sampled_from(list(patterns.ITEM_BYTES)),
    st.sampled_from([1, 2, 3, 8, 33, 100]),
    st.integers(400, 5000),
    st.integers(0, 99),
)
def test_expected_values_are_the_collective_of_what_is_sent(collective, dtype, size, size_bytes, rank):
    rank %= size
    every = [patterns.Pattern(collective, dtype, size, each) for each in range(size)]
    sent_items, received_items = every[0].counts(size_bytes)
    sent = numpy.array([gathered(each.sent(sent_items), sent_items) for each in every])
    right = {
        "allreduce": lambda: sent.sum(axis=0),
        "all_gather": sent.ravel,
        "reduce_scatter": lambda: sent.sum(axis=0).reshape(size, -1)[rank],
        "broadcast": lambda: sent[0],
        "alltoall": lambda: sent.reshape(size, size, -1)[:, rank].ravel(),
    }[collective]()
    assert gathered(every[rank].expected(received_items), received_items).tolist() == right.tolist()
    assert right.min() > 0


def test_the_first_matrices_are_one_sequence_of_numbers_that_repeats(monkeypatch):
    monkeypatch.setattr(transformer, "_DRAWN_WEIGHTS", 10007)
    weights = transformer.initial_weights(transformer.PRESETS["small"], numpy.asarray)
    joined = numpy.concatenate([values.ravel() for _, values in weights if values.ndim == 2])
    drawn = (0.02 * numpy.random.RandomState(0).standard_normal(10007)).astype("float32")
    assert numpy.array_equal(joined, numpy.resize(drawn, joined.size))
