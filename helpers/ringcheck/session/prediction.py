"""Apply variables to the probes that a run has made, for the usual rules to judge.

The probes measure every interface whatever the variables are, so their figures still hold. A job's figures
would not, and a job is never predicted.
"""

from collections.abc import Callable
from dataclasses import replace

from ringcheck.env.overrides import Variables
from ringcheck.events.network import Listening, NcclLog
from ringcheck.events.survey import Survey
from ringcheck.record import Env, RawEvent, Run

# The events in which a node reports its environment.
EVENTS_WITH_ENV = (Listening.wire_name(), Survey.wire_name())


def env_with(env: dict[str, str], changes: Env) -> dict[str, str]:
    return {name: value for name, value in (env | changes).items() if value is not None}


def with_variables(run: Run, variables: Variables) -> Run:
    """A copy of the run whose nodes report these variables on top of their own."""

    def adapted(node: str, event: RawEvent) -> RawEvent:
        if event["event"] in EVENTS_WITH_ENV:
            return event | {"env": env_with(event["env"], variables.on(node))}
        # What NCCL logged with other variables would overrule the prediction.
        return event | {"lines": []} if event["event"] == NcclLog.wire_name() else event

    return with_events(run, adapted)


def with_events(run: Run, adapted: Callable[[str, RawEvent], RawEvent]) -> Run:
    """A copy of the run in which each event is what `adapted` makes of it and its node."""
    outcomes = [
        replace(outcome, events=[adapted(outcome.node, event) for event in outcome.events])
        for outcome in run.outcomes
    ]
    return replace(run, outcomes=outcomes)
