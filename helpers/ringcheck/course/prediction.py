"""Predict what a learner's variables would do, from an exercise's recorded probes of the hosts."""

from dataclasses import replace

from ringcheck.course import libraries
from ringcheck.env.overrides import Variables
from ringcheck.events.network import Resolved
from ringcheck.record import RawEvent, Record, Run
from ringcheck.session.prediction import EVENTS_WITH_ENV, with_events, with_variables
from ringcheck.steps.connectivity.data import configured_rendezvous
from ringcheck.steps.shared.network.data import node_facts

PREDICTED = "predicted from a recording, and never run with these variables."
STEPS = ("hosts", "connectivity", "interfaces")
# These would make a probe resolve another name, or read another file.
_NEED_A_PROBE = ("NCCL_COMM_ID", "NCCL_CONF_FILE")


def obstacles(recorded: Record, step: str, variables: Variables) -> list[str]:
    """The names of the variables whose effect on the step only a new probe could show."""
    names = [name for name in variables.names if not _is_predictable(name)]
    if step == "connectivity":
        if _probe_of_same_port(recorded, variables) is None:
            names.append("MASTER_PORT")
        for node in recorded.nodes:
            master = variables.on(node.name).get("MASTER_ADDR")
            if master and master not in _answers(recorded, step, node.name):
                names.append("MASTER_ADDR")
    return list(dict.fromkeys(names))


def predict(recorded: Record, step: str, variables: Variables) -> Run:
    """The step's run as it would be with these variables, which must have no obstacles."""
    untouched = _untouched(recorded, step)
    probed = untouched
    if step == "connectivity":
        probed = _probe_of_same_port(recorded, variables) or untouched

    def adapted(node: str, event: RawEvent) -> RawEvent:
        kind = event["event"]
        if kind in EVENTS_WITH_ENV:
            return event | {"env": untouched.by_node(kind)[node]["env"]}
        return event | {"answers": _answers(recorded, step, node)} if kind == "resolved" else event

    outcomes = with_events(probed, adapted).outcomes
    by_node = {"env_by_node": variables.by_node} if variables.by_node else {}
    run = replace(
        untouched, reason=PREDICTED, env=variables.env, options=untouched.options | by_node, outcomes=outcomes
    )
    return with_variables(run, variables)


def _is_predictable(name: str) -> bool:
    is_known = libraries.reader_of(name) or libraries.is_for_rendezvous(name)
    return name in libraries.LOGGING_VARIABLES or bool(is_known and name not in _NEED_A_PROBE)


def _untouched(recorded: Record, step: str) -> Run:
    return next(run for run in recorded.history(step).values() if not Variables.of(run))


def _probe_of_same_port(recorded: Record, variables: Variables) -> Run | None:
    facts = libraries.facts_with(node_facts(_untouched(recorded, "connectivity")), variables)
    _, port = configured_rendezvous(facts)
    runs = recorded.history("connectivity").values()
    return next((run for run in runs if configured_rendezvous(node_facts(run))[1] == port), None)


def _answers(recorded: Record, step: str, node: str) -> dict[str, list[str] | None]:
    """Every name that the node resolved in any run of the step."""
    runs = recorded.history(step).values()
    return {name: ips for run in runs for name, ips in Resolved.by_node(run)[node].answers.items()}
