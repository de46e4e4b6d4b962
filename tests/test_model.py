import numpy
import pytest

from ringcheck.node import model
from ringcheck.node.collectives import nccl_version_text


def test_the_backward_pass_is_the_slope_of_the_loss():
    hidden, nudge = 8, 1e-6
    weights = model.initial_weights(hidden).astype("float64")
    batch = model.make_batch(step=0, rank=0, samples=16)

    def loss(at, gradient):
        layers, gradients = (model.split_layers(flat, hidden) for flat in (at, gradient))
        return model.loss_and_gradients(numpy, layers, gradients, *batch)

    gradient, unused = numpy.zeros((2, weights.size))
    start = loss(weights, gradient)
    slopes = [(loss(weights + step, unused) - start) / nudge for step in numpy.eye(weights.size) * nudge]
    assert gradient == pytest.approx(slopes, abs=1e-5)


def test_both_of_nccls_version_codes():
    assert [nccl_version_text(code) for code in (2708, 21212, 22809)] == ["2.7.8", "2.12.12", "2.28.9"]
