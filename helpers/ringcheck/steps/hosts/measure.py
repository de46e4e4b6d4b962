"""Survey each node, then compare its environment, import its frameworks and copy between its GPUs."""

from ringcheck.record import Node, Run
from ringcheck.runner import Runner, Task
from ringcheck.steps.hosts.builds import plan_probes
from ringcheck.steps.hosts.events import HostsOptions, Software
from ringcheck.steps.hosts.gpus import PEER_COPIES, plan_copies
from ringcheck.steps.hosts.job_environment import measure as job_environment
from ringcheck.steps.shared.survey import start_surveys

FRAMEWORK_PROBES = Task("framework_probes", "probes.framework_probes")
# An import is given up before its task's deadline, so that a slow one is named and does not look like a hang.
_IMPORT_SHARE_OF_DEADLINE = 0.9


def measure(runner: Runner, run: Run, nodes: list[Node]) -> None:
    options = HostsOptions.of(run)
    surveys = start_surveys(runner, nodes, in_depth=True, in_login_shell=options.launcher == "ssh")
    # The imports take longest, so they begin while nvidia-smi and the login shell are still being asked.
    runner.wait(lambda: all(each.state != "running" or Software.count_in(each) for each in surveys))
    timeout_s = round(options.share_of_deadline_s(_IMPORT_SHARE_OF_DEADLINE), 1)
    for node, names in plan_probes(run).items():
        runner.start(node, FRAMEWORK_PROBES, {"names": names, "timeout_s": timeout_s})
    runner.wait(lambda: all(each.state != "running" for each in surveys))
    job_environment.start(runner, run)
    for node, devices in plan_copies(run).items():
        runner.start(node, PEER_COPIES, {"devices": devices})
    runner.wait()
    job_environment.keep_differences(run)
