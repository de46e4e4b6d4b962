"""When further training steps would tell nothing new."""

from typing import List

# The first step compiles kernels and opens connections, and a median needs three more.
MIN_STEPS = 4
_STEADY_STEPS, _STEADY_RATIO = 4, 1.15
# Steps that are done this soon cost too little to leave out.
_LEAST_TRAINING_S = 1.0


def has_trained_enough(losses: List[float], ends_s: List[float], budget_s: float) -> bool:
    """Whether the budget is spent, or the loss falls steadily and the step time has settled.

    `ends_s` counts from the end of the first step. Both lists are means over the ranks, so all decide alike.
    """
    if len(losses) >= MIN_STEPS and ends_s[-1] > budget_s:
        return True
    if len(losses) <= _STEADY_STEPS or ends_s[-1] < _LEAST_TRAINING_S:
        return False
    steps_s = [end - start for start, end in zip(ends_s, ends_s[1:])][-_STEADY_STEPS:]
    has_always_fallen = all(after < before for before, after in zip(losses, losses[1:]))
    return has_always_fallen and max(steps_s) <= _STEADY_RATIO * min(steps_s)
