"""The steps of the walk, in order."""

from collections.abc import Iterable

from ringcheck.checks import allreduce, command, connectivity, hosts, interfaces, training
from ringcheck.errors import RingcheckError

STEPS = {
    "hosts": hosts,
    "connectivity": connectivity,
    "interfaces": interfaces,
    "allreduce": allreduce,
    "training": training,
    "command": command,
}
# The user's own command runs only when one is given.
WALK = [step for step in STEPS if step != "command"]


def in_order(names: str | Iterable[str] | None) -> list[str]:
    if names is None:
        return list(WALK)
    wanted = [name.strip().lower() for name in (names.split(",") if isinstance(names, str) else names)]
    for name in [name for name in wanted if name] or [""]:
        if name not in STEPS:
            raise RingcheckError(f"there is no step {name!r}; choose from: {', '.join(STEPS)}")
    return [step for step in STEPS if step in wanted]
