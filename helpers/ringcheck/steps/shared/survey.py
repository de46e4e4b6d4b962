"""Survey the nodes.

Steps that start ranks do so afresh, since a run's variables may hide GPUs or libraries.
"""

from ringcheck.record import Node, Outcome
from ringcheck.runner import Runner, Task

SURVEY = Task("survey", "probes.survey")


def survey(runner: Runner, nodes: list[Node]) -> None:
    start_surveys(runner, nodes, in_depth=False, in_login_shell=False)
    runner.wait()


def start_surveys(runner: Runner, nodes: list[Node], in_depth: bool, in_login_shell: bool) -> list[Outcome]:
    args = {"in_depth": in_depth, "in_login_shell": in_login_shell}
    return [runner.start(node.name, SURVEY, args)[0] for node in nodes]
