"""Time collectives: calls are queued after a barrier, and the clock stops when the last has finished."""

import time
from typing import Any, Callable, List, Tuple

from ..runtime.events import Json
from .world import World, from_each_rank, least_free_bytes, mean_over_ranks

Call = Callable[[], Any]
# Two arrays of this share each leave room for the library, and for other ranks on the same memory.
SHARE_OF_FREE_MEMORY = 1 / 8
_FIRST_LINK_BYTES = 2**18
_LINK_TRIES = 3


def in_turn(calls: List[Call]) -> Call:
    def launch() -> None:
        for call in calls:
            call()

    return launch


def time_launch_s(world: World, launch: Call) -> Tuple[float, float]:
    """Return the whole time, and the part of it that went into queueing."""
    mean_over_ranks(world, 0.0)
    started = time.perf_counter()
    launch()
    queued = time.perf_counter()
    world.wait()
    return time.perf_counter() - started, queued - started


def time_link(world: World, max_bytes: int, long_enough_s: float) -> Json:
    """Measure an allreduce's best speed here. Its size grows until latency no longer counts."""
    max_bytes = min(max_bytes, int(least_free_bytes(world) * SHARE_OF_FREE_MEMORY))
    size_bytes = min(_FIRST_LINK_BYTES, max_bytes)
    while True:
        can_grow = size_bytes < max_bytes
        time_s = _best_time_s(world, size_bytes, too_short_s=long_enough_s if can_grow else 0.0)
        if time_s >= long_enough_s or not can_grow:
            return {"size_bytes": size_bytes, "time_s": time_s}
        size_bytes = min(size_bytes * 4, max_bytes)


def _best_time_s(world: World, size_bytes: int, too_short_s: float) -> float:
    """Load only ever slows a call, and the first one opens connections, so the best of several counts.

    Once a call is too short, so is the best, and the others are left out.
    """
    send, received = (world.zeros(size_bytes // 4, "float32") for _ in range(2))
    call = world.bind("allreduce", send, received)
    times_s: List[float] = []
    while len(times_s) < _LINK_TRIES and all(time_s >= too_short_s for time_s in times_s):
        times_s.append(max(from_each_rank(world, time_launch_s(world, call)[0])))
    return min(times_s)
