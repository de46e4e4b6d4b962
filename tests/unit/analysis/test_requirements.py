"""`--require`, the nodes to leave out, and the files for other programs."""

from dataclasses import replace

import pytest
import yaml
from junitparser import Failure, JUnitXml, Skipped
from prometheus_client.parser import text_string_to_metric_families

from ringcheck import record_file
from ringcheck.analysis.exclusion import to_exclude
from ringcheck.analysis.requirements import checked
from ringcheck.cluster.hostlist import named_hosts
from ringcheck.errors import RingcheckError
from ringcheck.findings import Finding, Fix
from ringcheck.record import Node, Record, Run
from ringcheck.views.results import Summary
from support import SAMPLES, nodes_of, survey
from support.machines import MACHINES
from support.simulated_fabric import Fabric
from support.synthetic import network_run, node_facts

from ..steps.test_fleets import allreduce_run

H100, P5 = MACHINES["DGX H100"], MACHINES["AWS p5"]


def summary_of(runs, required="", nodes=None):
    for run in runs:
        run.options["required"] = required.split()
    return Summary(Record(nodes or nodes_of(runs[0]), "ssh", "0", runs=runs), runs)


def unmet(*args, **kwargs):
    found = [each for each in summary_of(*args, **kwargs).findings if each.id == "required-not-met"]
    return " ".join(each.summary for each in found)


def real_gpu_hosts():
    """A hosts run on a real H200."""
    record = record_file.read(SAMPLES / "format-1-gpu-hosts.json")
    return record.runs[0], record.nodes


def test_a_real_healthy_gpu_meets_the_requirement_until_any_of_its_evidence_is_lost():
    run, nodes = real_gpu_hosts()
    assert unmet([run], "gpu", nodes) == ""
    assert "sees 1 GPU" in unmet([run], "gpu", [replace(nodes[0], slots=8), *nodes[1:]])
    for lost, words in (("gpu health", "health could not be read"), ("peer copy", "no verified copy")):
        run, nodes = real_gpu_hosts()
        for outcome in run.outcomes:
            outcome.events = [event for event in outcome.events if event["event"] != lost]
        assert words in unmet([run], "gpu", nodes)


def test_a_node_with_no_gpu_fails_and_is_left_out():
    run, nodes = real_gpu_hosts()
    run.outcomes.append(survey("bare"))
    summary = summary_of([run], "gpu", [*nodes, Node("bare")])
    assert (summary.status, summary.exclude, summary.to_json()["exclude"]) == ("fail", ["bare"], ["bare"])


@pytest.mark.parametrize(("slots", "ids"), [(2, []), (8, ["too-few-gpus"])])
def test_slots_for_gpus_are_a_finding_even_where_no_node_has_any(slots, ids):
    summary = summary_of([Run("hosts", outcomes=[survey("a")])], nodes=[Node("a", slots)])
    assert [each.id for each in summary.findings if each.is_fault] == ids


@pytest.mark.parametrize(
    ("required", "action"), [("gpu", "--gpus-per-node"), ("nccl", "--setup"), ("rdma", "/dev/infiniband")]
)
def test_a_requirement_that_no_other_finding_explains_says_what_to_do(required, action):
    summary = summary_of([Run("hosts", outcomes=[survey("a")])], required, [Node("a")])
    (fault,) = [each for each in summary.findings if each.is_fault]
    assert action in fault.fix.text


def test_nccl_must_have_run_and_passed():
    assert unmet([allreduce_run(H100, 2)], "nccl") == ""
    assert "below-ceiling" in unmet([allreduce_run(H100, 2, 0.3)], "nccl")
    over_mpi = allreduce_run(H100, 2)
    over_mpi.options["backend"] = "mpi"
    assert "ran without it" in unmet([over_mpi], "nccl")
    assert "did not run" in unmet([real_gpu_hosts()[0]], "nccl")


def test_rdma_needs_traffic_of_our_own_or_of_nccls_plugin():
    assert unmet([Fabric([H100] * 2).run, allreduce_run(H100, 2)], "rdma") == ""
    assert unmet([allreduce_run(P5, 2)], "rdma") == ""
    assert "no RDMA traffic" in unmet([allreduce_run(H100, 2)], "rdma")
    over_tcp = allreduce_run(H100, 2, via=lambda node: ["NET/Socket/0"])
    assert "TCP sockets" in unmet([Fabric([H100] * 2).run, over_tcp], "rdma")


def test_what_is_required_is_checked():
    assert checked("GPU, nccl,gpu") == ["gpu", "nccl"]
    for bad in ("", "gpus"):
        with pytest.raises(RingcheckError, match="gpu, nccl, rdma"):
            checked(bad)


@pytest.mark.parametrize(
    ("finding", "excluded"),
    [
        (Finding("x", "fail", "", "reachability", ["a"]), ["a"]),
        (Finding("x", "warn", "", "gpu-hardware", ["a", "b"]), ["a", "b"]),
        (Finding("x", "fail", "", "slow-link", ["a", "b"]), []),
        (Finding("x", "warn", "", "version-mismatch", ["a"]), []),
        (Finding("x", "fail", "", "interface", ["a"], fix=Fix("", {"NCCL_SOCKET_IFNAME": "eth0"})), []),
        (Finding("x", "fail", "", "stuck-rank", ["a"]), []),
        (Finding("hang", "fail", "", None, ["a"]), []),
    ],
)
def test_only_a_nodes_own_fault_leaves_it_out(finding, excluded):
    assert to_exclude([finding], [Node("a"), Node("b")]) == excluded


@pytest.fixture
def firewalled():
    cluster = [node_facts(number) for number in range(3)]
    run = network_run("connectivity", cluster, lambda source, peer, name: "dropped" if peer == "n1" else "ok")
    skipped = Run("allreduce", state="skipped", reason='a "<b>" & \x1b[0m\\')
    return summary_of([run, skipped], "nccl", [Node(f"n{number}", 8) for number in range(3)])


def test_the_nodes_to_leave_out_for_each_scheduler(firewalled, tmp_path):
    assert firewalled.export_exclude("slurm") == "n1\n"
    (tmp_path / "hosts").write_text(firewalled.export_exclude("hostfile"))
    assert named_hosts(None, tmp_path / "hosts").nodes == [Node("n0", 8), Node("n2", 8)]
    affinity = yaml.safe_load(firewalled.export_exclude("kubernetes"))["affinity"]["nodeAffinity"]
    (term,) = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    assert term["matchExpressions"] == [
        {"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["n1"]}
    ]


def test_junit_is_read_by_junitparser(firewalled):
    (suite,) = JUnitXml.fromstring(firewalled.to_junit())
    results = {case.name: [type(each) for each in case.result] for case in suite}
    assert results == {"connectivity": [Failure], "allreduce": [Skipped], "requirements": [Failure]}
    assert (suite.tests, suite.failures, suite.skipped) == (3, 2, 1)


def test_prometheus_text_is_read_by_its_client(firewalled):
    families = text_string_to_metric_families(firewalled.to_prometheus())
    ones = [
        (each.name, *each.labels.values())
        for family in families
        for each in family.samples
        if each.value == 1
    ]
    assert {("ringcheck_verdict", "fail"), ("ringcheck_node_excluded", "n1")} <= set(ones)
    assert sorted(own[1:] for own in ones if own[0] == "ringcheck_step_status") == [
        ("fail", "connectivity"),
        ("skipped", "allreduce"),
    ]
