"""A walk or a search measures no TCP path twice, and nothing else ever rests on an earlier run."""

import pytest

import ringcheck
from ringcheck.events.network import Dialled, Streamed
from ringcheck.session import step_runner
from ringcheck.session.fix_search import FixSearch
from support import hook_ranks


@pytest.fixture(scope="module")
def session(namespaces, tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")
    with ringcheck.connect(lab="twin-bridge", nodes=2, folder=folder, engines=False) as session:
        yield session


def round_trips(run):
    return [
        dial.round_trip_us
        for own in Dialled.by_node(run).values()
        for dial in own.dials
        if dial.round_trip_us
    ]


def rates(run):
    return [stream.gbit_s for outcome in run.outcomes for stream in Streamed.all_in(outcome)]


def has_reused(run):
    return run.options.get("reuses_probes", False)


def test_a_walk_measures_each_path_once_and_a_later_walk_or_step_measures_it_again(session):
    fix = session.interfaces().findings[0].fix.env
    earlier = session.record.runs[-1]
    summary = session.check("connectivity,interfaces,allreduce", fix)
    assert summary.verdict.status == "pass", summary
    connectivity, interfaces, allreduce = summary.runs
    assert list(map(has_reused, summary.runs)) == [False, True, True]
    assert (
        round_trips(earlier) != round_trips(connectivity) == round_trips(interfaces) == round_trips(allreduce)
    )
    assert rates(earlier) != rates(interfaces) == rates(allreduce) != []
    alone = session.interfaces(fix).run
    assert not has_reused(alone)
    assert round_trips(alone) != round_trips(interfaces)
    assert rates(alone) != rates(interfaces)


def test_a_call_that_failed_is_made_again(session, tmp_path):
    refuse_once = f"""\
import socket
connect, flag = socket.socket.connect, {str(tmp_path)!r} + "/" + socket.gethostname()
is_first = {{}}
def refusing(self, address):
    if is_first.setdefault("run", not os.path.exists(flag)):
        open(flag, "w").close()
        raise ConnectionRefusedError(111, "Connection refused")
    return connect(self, address)
socket.socket.connect = refusing
"""
    connectivity, interfaces = session.check(
        "connectivity,interfaces", hook_ranks(tmp_path, refuse_once)
    ).runs
    assert (len(round_trips(connectivity)), len(round_trips(interfaces))) == (0, 2)


def test_a_predicted_fix_needs_no_search_and_is_the_one_that_a_search_finds(session, monkeypatch):
    def prove():
        diagnosis = session.interfaces({}).run
        trials = session.try_fixes({}, deadline_s=6)
        fix = trials.findings[0].fix
        assert (fix.verified, sorted(fix.env)) == (
            True,
            ["NCCL_SOCKET_IFNAME", "OMPI_MCA_btl_tcp_if_include"],
        )
        runs = [run for run in trials.runs if run.trial and run.step == "interfaces"]
        return {(run.trial["role"], has_reused(run), rates(run) == rates(diagnosis)) for run in runs}

    # Both halves of the proof are measured, and only a search reuses results.
    proof = {("with", False, False), ("without", False, False)}
    assert prove() == proof
    monkeypatch.setattr(FixSearch, "_predicted_fix", lambda *args: None)
    assert prove() == proof | {("search", True, True)}


def test_old_results_are_not_reused(session, monkeypatch):
    monkeypatch.setattr(step_runner, "_MAX_PROBE_AGE_S", 0)
    connectivity, interfaces = session.check("connectivity,interfaces").runs
    assert not has_reused(interfaces)
    assert round_trips(connectivity) != round_trips(interfaces)
