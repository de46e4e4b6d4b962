"""What counts as a proof, as noise, and as a change, on made-up runs."""

import copy
import random
from dataclasses import replace

import pytest

import ringcheck
from ringcheck.analysis.repeats import Difference
from ringcheck.analysis.verdict import judge, judge_run
from ringcheck.env.overrides import Variables
from ringcheck.record import Record
from ringcheck.session import fix_search
from ringcheck.views.comparison import Comparison
from support import SAMPLES, done, job_run, nodes_of

SIZE = {"event": "size", "size_bytes": 2**20, "time_s": 0.001, "wrong_values": 0}


class MadeUpBench:
    """A cluster whose network is sound, and whose NCCL job works where `works(env)` says so."""

    def __init__(self, works):
        self._works = works
        sample = ringcheck.load(SAMPLES / "format-1-nccl-two-hosts.json").record
        self._network = {run.step: run for run in sample.runs}
        self.record = Record(sample.nodes, "ssh", "")

    def run(self, step, variables, options, about):
        run = copy.deepcopy(self._network[step])
        if step == "allreduce" and not self._works(variables.env):
            run.outcomes[-1].state = "timed out"
        elif options.get("localise"):
            ring = {
                "event": "group",
                "level": "all nodes",
                "round": 0,
                "members": [0, 1],
                "size_bytes": 10**9,
                "time_s": 2,
            }
            run.outcomes.append(done("node1", "links", ring, rank=0))
        self.record.runs.append(replace(run, env=variables.env, options=run.options | options))
        return self.record.runs[-1]

    def findings(self, run):
        return judge_run(run, self.record.nodes)

    def fix(self):
        fix_search.try_fixes(self, Variables(), 30, 0)
        return judge(self.record.runs, self.record.nodes).findings[0].fix


def test_a_work_around_is_cut_down_called_one_and_costed():
    bench = MadeUpBench(lambda env: {"NCCL_P2P_DISABLE", "NCCL_NET"} <= set(env))
    fix = bench.fix()
    assert (fix.verified, fix.env) == (True, {"NCCL_P2P_DISABLE": "1", "NCCL_NET": "Socket"})
    assert fix.verified_by.startswith("real NCCL")
    assert all(words in fix.note for words in ("work-around", "direct copies", "reaches 0.5 GB/s"))
    # Cut off before its last trial, the search has proved nothing.
    assert not judge(bench.record.runs[:-1], bench.record.nodes).findings[0].fix.verified


def with_a_veth(job_works, interfaces_need=frozenset({"NCCL_SOCKET_IFNAME"})):
    bench = MadeUpBench(job_works)
    fixed, hung = bench._network, ringcheck.load(SAMPLES / "format-1-link-local-veth.json").interfaces().run

    def run(step, variables, *args, real=bench.run):
        bench._network = fixed | ({} if interfaces_need <= set(variables.env) else {"interfaces": hung})
        return real(step, variables, *args)

    bench.run = run
    return bench


def test_a_predicted_fix_is_proved_with_no_search():
    bench = with_a_veth(lambda env: "NCCL_SOCKET_IFNAME" in env)
    fix = bench.fix()
    assert (fix.verified, list(fix.env)) == (True, ["NCCL_SOCKET_IFNAME"])
    assert [(run.trial["role"], run.step) for run in bench.record.runs if run.trial] == [
        (role, step) for role in ("with", "without") for step in ("interfaces", "allreduce")
    ]


@pytest.mark.parametrize("needed_by", ["interfaces", "the job"])
def test_where_the_predicted_fix_is_not_enough_the_search_goes_on_to_the_fewest(needed_by):
    both = {"NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME"}
    interfaces_need = both if needed_by == "interfaces" else {"NCCL_SOCKET_IFNAME"}
    fix = with_a_veth(lambda env: both <= set(env), interfaces_need).fix()
    assert (fix.verified, set(fix.env)) == (True, both)


def test_a_predicted_fix_that_passes_the_network_steps_proves_nothing_if_the_job_still_hangs():
    fix = with_a_veth(lambda env: False).fix()
    assert not fix.verified
    assert "did not fix it" in fix.note


def test_a_work_around_is_added_where_a_findings_own_fix_is_not_enough():
    fix = with_a_veth(lambda env: "NCCL_SHM_DISABLE" in env).fix()
    assert (fix.verified, sorted(fix.env)) == (True, ["NCCL_SHM_DISABLE", "NCCL_SOCKET_IFNAME"])
    assert "work-around" in fix.note


def test_a_fault_that_does_not_come_back_proves_nothing():
    outcomes = iter([False])
    fix = MadeUpBench(lambda env: next(outcomes, True)).fix()
    assert (fix.verified, fix.env) == (False, {})
    assert "may come and go" in fix.note


def test_settings_that_do_not_help_are_said_not_to():
    fix = MadeUpBench(lambda env: False).fix()
    assert not fix.verified
    assert "did not fix it" in fix.note


@pytest.mark.parametrize("repeats", [4, 5, 20])
def test_noise_is_seldom_called_a_change_and_a_real_gain_nearly_always(repeats):
    rng = random.Random(0)

    def calls(gain):
        draws = (
            [[mean * rng.gauss(1, 0.05) for _ in range(repeats)] for mean in (1, gain)] for _ in range(1000)
        )
        return [Difference(*each, "").call for each in draws]

    assert calls(1).count("within the noise") > 975
    assert calls(1.3).count("faster") > 950


def test_a_comparison_names_what_changed_and_on_which_nodes():
    before = ringcheck.load(SAMPLES / "format-1-nccl-two-hosts.json").record
    assert (Comparison(before, before).status, Comparison(before, before).changes) == ("pass", [])
    after = copy.deepcopy(before)
    for outcome in (each for run in after.runs for each in run.outcomes):
        for event in outcome.events:
            if event["event"] == "size":
                event["time_s"] *= 3
            if event["event"] == "survey" and outcome.node == "node2":
                event["cuda_driver"], event["env"]["NCCL_IB_HCA"] = "12.2", "<i>Tree"
            if event["event"] == "listening":
                event["interfaces"][-1]["mtu_bytes"] = 9000
    comparison = Comparison(before, after)
    changed = {(each.area, each.what): each.nodes for each in comparison.changes}
    assert changed == {
        ("software", "CUDA driver"): ["node2"],
        ("settings", "NCCL_IB_HCA"): ["node2"],
        ("interfaces", "eth0"): ["node1", "node2"],
        ("speed", "allreduce"): [],
    }
    assert (comparison.findings[0].id, comparison.status) == ("slower-than-before", "warn")
    assert "&lt;i&gt;Tree" in comparison._repr_html_()


def test_a_fall_in_speed_fails_only_with_repeats_of_the_same_work():
    def record(time_s, repeats, backend="nccl"):
        runs = [
            job_run("allreduce", [[SIZE | {"time_s": time_s + n * 1e-6}]] * 2, backend)
            for n in range(repeats)
        ]
        return Record(nodes_of(runs[0]), "ssh", "", runs=runs)

    assert Comparison(record(0.001, 1), record(0.0013, 1)).status == "pass"
    assert Comparison(record(0.001, 4), record(0.0013, 4)).status == "fail"
    assert "do not compare" in repr(Comparison(record(0.001, 4), record(0.01, 4, "mpi")))


def test_another_model_is_not_taken_for_a_fall_in_speed():
    comparison = ringcheck.compare(
        SAMPLES / "format-1-nccl-two-hosts.json", SAMPLES / "format-1-transformer.json"
    )
    assert comparison.status == "pass"
    assert "training: the runs did different work" in repr(comparison)
