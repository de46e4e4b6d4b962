"""Task: one rank of a size sweep of a collective, timed as nccl-tests times it, with every value verified."""

import math
import statistics
import time
from typing import Any, List, Optional

from ..runtime.events import Json, emit, phase
from ..units import size_text
from . import nccl_library
from .patterns import ITEM_BYTES, Pattern
from .timing import SHARE_OF_FREE_MEMORY, Call, in_turn, time_launch_s
from .world import World, join, least_free_bytes, mean_over_ranks

_MAX_CALLS = 20
# Once a batch has this many calls and lasts this long, more calls would not change its mean.
_AMPLE_CALLS, _AMPLE_BATCH_S = 5, 0.03
# A batch that lasts microseconds is skewed by one interrupt, so the median of several is taken.
_MAX_BATCHES, _BATCHES_S = 9, 0.03
# Where queueing takes this share of a batch, the GPU waits for Python.
_LAUNCH_BOUND = 0.6
# From here up a call outlasts its launch, and a graph would only close gaps that nccl-tests counts.
_GRAPHS_BELOW_BYTES = 16 * 2**20
# The warm-up, one timed call and the check.
_LEAST_CALLS = 3
_QUICK_S = 0.25


def run(
    world: Json,
    sizes_bytes: List[int],
    max_call_s: float,
    collective: str = "allreduce",
    dtype: str = "float32",
    budget_s: Optional[float] = None,
) -> None:
    joined = join(**world)
    phase("first allreduce")
    mean_over_ranks(joined, 0.0)
    pattern = Pattern(collective, dtype, joined.size, joined.rank)
    sweep = Sweep(joined, pattern, _fitting(joined, pattern, sizes_bytes))
    sweep.run(budget_s or max_call_s * len(sizes_bytes), max_call_s)
    nccl_library.report_log()
    phase("shut down")
    joined.close()


def _fitting(world: World, pattern: Pattern, sizes_bytes: List[int]) -> List[int]:
    """Return the sizes that give every rank a share, and that fit the fullest GPU."""
    free_bytes = least_free_bytes(world)
    whole = {max(pattern.counts(size)) * ITEM_BYTES[pattern.dtype] for size in sizes_bytes}
    wanted = sorted(whole - {0}) or [world.size * ITEM_BYTES[pattern.dtype]]
    fitting = [size for size in wanted if size <= free_bytes * SHARE_OF_FREE_MEMORY] or wanted[:1]
    if fitting != wanted:
        emit("short of memory", free_bytes=free_bytes)
    return fitting


def calls_in_batch(call_s: float, allowed_s: float) -> int:
    ample = max(_AMPLE_CALLS, math.ceil(_AMPLE_BATCH_S / call_s))
    return max(1, min(_MAX_CALLS, ample, int(allowed_s / call_s)))


class Sweep:
    def __init__(self, world: World, pattern: Pattern, sizes_bytes: List[int]) -> None:
        self._world, self._pattern, self._sizes_bytes = world, pattern, sizes_bytes
        self._items = 0
        self._send: Any = None
        self._received: Any = None

    def _make_room(self, size_bytes: int) -> None:
        """Grow the buffers when needed, so that a sweep that is cut short never allocates the largest."""
        items = min(size_bytes, self._sizes_bytes[-1]) // ITEM_BYTES[self._pattern.dtype]
        if items > self._items:
            self._items, self._send, self._received = items, None, None
            self._send, self._received = (self._world.zeros(items, self._pattern.dtype) for _ in range(2))
            for part, values in self._pattern.sent(items):
                self._send[part] = self._world.from_host(values)

    def run(self, budget_s: float, max_call_s: float) -> None:
        started = time.perf_counter()
        sizes = self._sizes_bytes
        for size_bytes, next_bytes in zip(sizes, [*sizes[1:], 0]):
            phase("{} of {}".format(self._pattern.collective, size_text(size_bytes)))
            call_s = self._measure(size_bytes, min(budget_s / len(sizes) / 2, max_call_s))
            left_s = budget_s - mean_over_ranks(self._world, time.perf_counter() - started)
            next_call_s = call_s * next_bytes / size_bytes
            # A slow link should give a short curve, not a missed deadline.
            if next_call_s > max(_QUICK_S, min(max_call_s, left_s / _LEAST_CALLS)):
                emit("cut short", next_bytes=next_bytes)
                return

    def _measure(self, size_bytes: int, allowed_s: float) -> float:
        world = self._world
        self._make_room(size_bytes)
        warm_up_s = mean_over_ranks(world, time_launch_s(world, self._call(size_bytes, 0))[0])
        calls = calls_in_batch(max(warm_up_s, 1e-9), allowed_s)
        self._make_room(calls * size_bytes)
        launch = in_turn([self._call(size_bytes, turn) for turn in range(calls)])
        batch_s, queueing_s = time_launch_s(world, launch)
        times_s = [batch_s]
        batches = min(_MAX_BATCHES, int(_BATCHES_S / mean_over_ranks(world, batch_s)))
        times_s += [time_launch_s(world, launch)[0] for _ in range(batches - 1)]
        time_s, as_graph = statistics.median(times_s), False
        may_capture = batches and world.can_capture and size_bytes < _GRAPHS_BELOW_BYTES
        if may_capture and mean_over_ranks(world, queueing_s / batch_s) > _LAUNCH_BOUND:
            graph_s = self._time_as_graph_s(launch, batches)
            # Across a network, a graph has costs of its own.
            as_graph = mean_over_ranks(world, time_s - graph_s) > 0
            time_s = graph_s if as_graph else time_s
        wrong = self._wrong_values(size_bytes)
        emit(
            "size",
            size_bytes=size_bytes,
            time_s=time_s / calls,
            calls=calls,
            graph=as_graph,
            wrong_values=wrong,
        )
        return mean_over_ranks(world, time_s / calls)

    def _time_as_graph_s(self, launch: Call, batches: int) -> float:
        replay = self._world.capture(launch)
        time_launch_s(self._world, replay)  # The first replay uploads the graph.
        return statistics.median(time_launch_s(self._world, replay)[0] for _ in range(batches))

    def _call(self, size_bytes: int, turn: int) -> Call:
        """Return the call to time.

        Each turn takes the next stretch of the buffers, so that no cache inflates the result.
        """
        sent, received = self._pattern.counts(size_bytes)
        stride = max(sent, received)
        start = turn % (self._items // stride) * stride
        arrays = self._send[start : start + sent], self._received[start : start + received]
        return self._world.bind(self._pattern.collective, *arrays)

    def _wrong_values(self, size_bytes: int) -> int:
        sent, received = self._pattern.counts(size_bytes)
        result = self._received[:received]
        result[...] = 0
        self._world.once(self._pattern.collective, self._send[:sent], result)
        self._world.wait()
        expected = self._pattern.expected(received)
        return sum(int((self._world.to_host(result[part]) != values).sum()) for part, values in expected)
