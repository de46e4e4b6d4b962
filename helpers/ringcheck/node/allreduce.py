"""Task: one rank of an allreduce sweep, timed as nccl-tests times it, with every value verified."""

import time
from typing import Any, List

from .collectives import World, join, mean_over_ranks
from .events import Json, emit, phase

_FLOAT32_BYTES = 4
_MAX_CALLS = 20
_TIME_PER_SIZE_S = 0.25
# Prime, so that a chunk delivered to the wrong offset shows; small, so that float32 sums are exact.
_PATTERN_PERIOD = 251
_RANK_PERIOD = 61


def run(world: Json, sizes_bytes: List[int], max_call_s: float) -> None:
    joined = join(**world)
    phase("first allreduce")
    mean_over_ranks(joined, 0.0)
    for size_bytes, next_bytes in zip(sizes_bytes, [*sizes_bytes[1:], 0]):
        phase("allreduce of " + size_text(size_bytes))
        call_s = _measure(joined, size_bytes)
        # A slow link should give a short curve, not a missed deadline.
        if call_s * next_bytes / size_bytes > max_call_s and call_s > _TIME_PER_SIZE_S:
            emit("cut short", next_bytes=next_bytes)
            break
    phase("shut down")
    joined.close()


def _measure(world: World, size_bytes: int) -> float:
    import numpy

    # Made and checked on the host: that compiles no kernel, and does not ask the GPU to vouch for itself.
    period = numpy.arange(1, _PATTERN_PERIOD + 1, dtype="float32")
    count = size_bytes // _FLOAT32_BYTES
    send = world.xp.asarray(_repeated(period + world.rank % _RANK_PERIOD, count))
    received = world.xp.zeros_like(send)
    warm_up_s = mean_over_ranks(world, _time_calls_s(world, send, received, 1))
    calls = max(1, min(_MAX_CALLS, int(_TIME_PER_SIZE_S / max(warm_up_s, 1e-9))))
    received.fill(0)
    call_s = _time_calls_s(world, send, received, calls) / calls
    expected = period * world.size + sum(rank % _RANK_PERIOD for rank in range(world.size))
    wrong = int(numpy.count_nonzero(world.to_host(received) != _repeated(expected, count)))
    emit("size", size_bytes=size_bytes, time_s=call_s, calls=calls, wrong_values=wrong)
    return mean_over_ranks(world, call_s)


def _repeated(period: Any, count: int) -> Any:
    return period[None].repeat(count // period.size + 1, axis=0).ravel()[:count]


def _time_calls_s(world: World, send: Any, received: Any, calls: int) -> float:
    mean_over_ranks(world, 0.0)
    started = time.perf_counter()
    for _ in range(calls):
        world.allreduce(send, received)
    world.wait()
    return time.perf_counter() - started


def size_text(size_bytes: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size_bytes >> shift:
            return "{:.4g} {}".format(size_bytes / (1 << shift), unit)
    return "{} B".format(size_bytes)
