"""A measurement ends early only where going on could not change its answer."""

import itertools
from types import SimpleNamespace

import pytest

from ringcheck.node.collectives import size_sweep, timing
from ringcheck.node.training.stopping import has_trained_enough

FALLING = [0.7 * 0.95**step for step in range(20)]


def steps_taken(losses, steps_s):
    ends_s = [0.0, *itertools.accumulate(itertools.islice(itertools.cycle(steps_s), len(losses) - 1))]
    counts = range(1, len(losses) + 1)
    return next((n for n in counts if has_trained_enough(losses[:n], ends_s[:n], budget_s=5)), len(losses))


@pytest.mark.parametrize(
    ("losses", "steps_s", "expected"),
    [
        pytest.param(FALLING, [0.33], 5, id="steady"),
        pytest.param(FALLING, [0.04], 20, id="quick"),
        pytest.param(FALLING, [4.0], 4, id="a slow link"),
        pytest.param(FALLING, [0.2, 0.2, 0.3], 20, id="uneven times"),
        pytest.param(FALLING, [0.5, 0.4, *[0.2] * 17], 7, id="warming up"),
        pytest.param([0.7] * 20, [0.25], 20, id="no learning"),
        pytest.param([0.6, *FALLING[:19]], [0.25], 20, id="a loss that once rose"),
        pytest.param([0.7, *[float("nan")] * 19], [0.25], 20, id="not finite"),
    ],
)
def test_training_ends_early_only_if_steady_or_out_of_time(losses, steps_s, expected):
    assert steps_taken(losses, steps_s) == expected


def time_link(monkeypatch, times_s, max_bytes):
    """Return the result, and how many of the calls with these times were not made."""
    left = list(times_s)
    monkeypatch.setattr(timing, "least_free_bytes", lambda world: 2**40)
    monkeypatch.setattr(timing, "from_each_rank", lambda world, value: [value])
    monkeypatch.setattr(timing, "time_launch_s", lambda world, call: (left.pop(0), 0))
    world = SimpleNamespace(zeros=lambda *args: None, bind=lambda *args: None)
    return timing.time_link(world, max_bytes, long_enough_s=0.1), len(left)


def test_a_link_grows_past_a_short_call_at_once_and_keeps_the_best_of_three(monkeypatch):
    # The first call is long only because it opens connections.
    result = time_link(monkeypatch, [0.5, 0.01, 0.04, 0.3, 0.16, 0.2], 2**30)
    assert result == ({"size_bytes": 2**22, "time_s": 0.16}, 0)


def test_the_largest_size_gets_all_its_calls_however_short(monkeypatch):
    result = time_link(monkeypatch, [0.01, 0.05, 0.04, 0.02], 2**20)
    assert result == ({"size_bytes": 2**20, "time_s": 0.02}, 0)


@pytest.mark.parametrize(
    ("call_s", "calls"), [(1e-5, 20), (0.001, 20), (0.004, 8), (0.05, 5), (0.2, 2), (3, 1)]
)
def test_a_batch_has_fewer_calls_only_where_they_are_long(call_s, calls):
    assert size_sweep.calls_in_batch(call_s, allowed_s=0.5) == calls
