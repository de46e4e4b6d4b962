"""Task: one rank of a data-parallel transformer run, with each part of each step timed."""

import gc
import statistics
import time
from typing import List, Optional, Union

from ..collectives import groups, nccl_library
from ..collectives.timing import time_link
from ..collectives.torch_world import TorchWorld
from ..collectives.world import World, join, least_free_bytes, mean_over_ranks, sum_over_ranks
from ..runtime.events import Json, emit, phase, task_path
from .array_trainer import ArrayTrainer
from .mlp_training import finite, report_weights
from .stopping import has_trained_enough
from .torch_trainer import TorchTrainer
from .transformer import PRESETS, batch_that_fits, make_batch, parameter_count

_GROUP_STEPS = 6
_LINK_LONG_ENOUGH_S = 0.1
_USABLE_MEMORY = 0.8


def run(
    world: Json, model: str, steps: int, budget_s: Optional[float], ranks_per_gpu: int, max_step_s: float
) -> None:
    joined = join(**world)
    phase("first allreduce")
    free_bytes = _USABLE_MEMORY * least_free_bytes(joined) / ranks_per_gpu
    phase("time the link")
    gradient_bytes = 4 * parameter_count(PRESETS[model])
    link = time_link(joined, gradient_bytes, _LINK_LONG_ENOUGH_S)
    emit("link", **link)
    sending_s = gradient_bytes * link["time_s"] / link["size_bytes"]
    # A very slow link or a nearly full GPU should still give an answer, and not a missed deadline.
    if model != "small" and (sending_s > max_step_s or not batch_that_fits(PRESETS[model], free_bytes)):
        emit(
            "smaller model",
            gradient_bytes=gradient_bytes,
            sending_s=sending_s,
            too_slow=sending_s > max_step_s,
        )
        model = "small"
    training = Training(joined, model, max(1, batch_that_fits(PRESETS[model], free_bytes)))
    nccl_library.report_log()
    training.on_all_ranks(steps, budget_s)
    groups.serve(joined, training.in_a_group)


class Training:
    def __init__(self, world: World, model: str, batch: int) -> None:
        import numpy

        self._world, self._preset = world, PRESETS[model]
        parameters = parameter_count(self._preset)
        emit("model", name=model, parameters=parameters, batch=batch, sequence=self._preset.sequence)
        # Read from a file at each step, as a loader would. It is the same batch, so the loss must fall.
        self._data_path = task_path("batch-{}.npz".format(world.rank))
        tokens, labels = make_batch(self._preset, world.rank, batch)
        numpy.savez(self._data_path, tokens=tokens, labels=labels)

    def _new_trainer(self) -> Union[ArrayTrainer, TorchTrainer]:
        gc.collect()  # The previous trainer's memory is needed.
        if isinstance(self._world, TorchWorld):
            return TorchTrainer(self._world, self._preset)
        return ArrayTrainer(self._world, self._preset)

    def on_all_ranks(self, steps: int, budget_s: Optional[float]) -> None:
        world = self._world
        phase("build the model")
        trainer = self._new_trainer()
        # Ranks leave a barrier together, which gives them a common clock.
        mean_over_ranks(world, 0.0)
        origin = warm = time.perf_counter()
        losses: List[float] = []
        ends_s: List[float] = []
        for number in range(1, steps + 1):
            start_s = time.perf_counter() - origin
            step = self._step(trainer, "step {}".format(number))
            warm = time.perf_counter() if number == 1 else warm
            totals = sum_over_ranks(world, [step.pop("loss"), time.perf_counter() - warm])
            losses.append(totals[0] / world.size)
            ends_s.append(totals[1] / world.size)
            emit("step", start_s=start_s, loss=finite(losses[-1]), **step)
            if budget_s and has_trained_enough(losses, ends_s, budget_s):
                break
        phase("compare weights")
        report_weights(trainer.weights())

    def in_a_group(self) -> Json:
        trainer = self._new_trainer()
        steps = [self._step(trainer, "a step in a smaller group") for _ in range(_GROUP_STEPS)]
        step_s = statistics.median(
            step["input_s"] + step["compute_s"] + step["allreduce_s"] for step in steps[1:]
        )
        return {"step_s": mean_over_ranks(self._world, step_s)}

    def _step(self, trainer: Union[ArrayTrainer, TorchTrainer], name: str) -> Json:
        import numpy

        times: List[float] = []

        def begin(part: Optional[str]) -> None:
            self._world.wait()
            times.append(time.perf_counter())
            if part:
                phase("{} of {}".format(part, name))

        begin("input")
        with numpy.load(self._data_path) as data:
            trainer.load(data["tokens"], data["labels"])
        begin("compute")
        trainer.find_gradients(lambda: begin("gradient allreduce"))
        begin(None)
        loss = trainer.update()
        begin(None)
        input_s, passes_s, allreduce_s, update_s = (end - start for start, end in zip(times, times[1:]))
        compute = {"compute_s": passes_s + update_s, "update_s": update_s}
        return dict(compute, loss=loss, input_s=input_s, allreduce_s=allreduce_s)
