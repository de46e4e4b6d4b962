"""What `--require` asks for: that GPUs, NCCL or RDMA were really tested, and passed, on every node."""

from collections.abc import Iterable, Iterator, Mapping

from ringcheck.analysis.facts import job_of
from ringcheck.analysis.standing import FindingsOf
from ringcheck.errors import RingcheckError
from ringcheck.events.options import Options
from ringcheck.events.survey import Survey
from ringcheck.findings import Cause, Finding, FindingType
from ringcheck.node.probes.peer_copies import COPIED
from ringcheck.record import Node, Run
from ringcheck.steps.hosts.gpus import matrices, visible_gpus
from ringcheck.steps.rdma.rules import WORKS
from ringcheck.steps.shared.asking import one_of
from ringcheck.steps.shared.job import ranks
from ringcheck.text import join_words, pluralize

_NAMES = {"gpu": "GPUs", "nccl": "NCCL", "rdma": "RDMA"}
_GPU_CAUSES = (
    Cause.GPU_HARDWARE,
    Cause.GPU_MEMORY,
    Cause.NVSWITCH,
    Cause.P2P,
    Cause.DRIVER,
    Cause.DUPLICATE_GPU,
)
# The node that falls short, or None where the whole step does, and why.
Shortfall = tuple[str | None, str]

NOT_MET = FindingType(
    "required-not-met",
    "fail",
    None,
    "Something named in --require was not tested on every node, or did not pass. A warning does not pass.",
    "Fix the other findings first, or leave their nodes out. {advice}",
    blocking=False,
)
# A job that was given no GPU, NCCL or card has no other finding to explain it.
_IF_MISSING = {
    "gpu": "If GPUs are missing, ask for them with --gpus-per-node in Slurm, or nvidia.com/gpu in a pod.",
    "nccl": "If NCCL did not run, use --setup or --python to give the nodes the job's PyTorch or CuPy.",
    "rdma": "If RDMA was not used, check that the job sees /dev/infiniband, and unset NCCL_IB_DISABLE.",
}


def checked(required: str | Iterable[str]) -> list[str]:
    words = required.replace(",", " ").split() if isinstance(required, str) else list(required)
    if isinstance(required, str) and not words:
        raise RingcheckError(f"name what is required, from: {', '.join(_NAMES)}")
    return list(dict.fromkeys(str(one_of("what is required", word, _NAMES)) for word in words))


def judge(standing: Mapping[str, Run], nodes: list[Node], findings_of: FindingsOf) -> Iterator[Finding]:
    required = {name for run in standing.values() for name in Options.of(run).required}
    checks = {"gpu": _gpus, "nccl": _nccl, "rdma": _rdma}
    for name in sorted(required):
        known = checks.get(name, lambda *_: iter([(None, "this release cannot test it")]))
        if shortfalls := list(known(standing, nodes, findings_of)):
            yield _finding(name, shortfalls)


def _finding(name: str, shortfalls: list[Shortfall]) -> Finding:
    nodes_with: dict[str, list[str]] = {}
    for node, reason in shortfalls:
        nodes_with.setdefault(reason, []).extend([node] if node else [])
    lines = [f"on {join_words(own)}, {reason}" if own else reason for reason, own in nodes_with.items()]
    blamed = [node for node, _ in shortfalls if node]
    summary = f"You required {_NAMES.get(name, name)}, but {lines[0]}."
    return NOT_MET.finding(summary, blamed, lines, advice=_IF_MISSING.get(name, ""))


def _gpus(standing: Mapping[str, Run], nodes: list[Node], findings_of: FindingsOf) -> Iterator[Shortfall]:
    if (run := standing.get("hosts")) is None:
        yield None, "the hosts step did not run"
        return
    surveys, read = Survey.by_node(run), {(gpu.node, gpu.name) for gpu in visible_gpus(run)}
    # By UUID, since a GPU that two nodes share is tried through only one of them.
    copied = {
        gpu.uuid
        for node, matrix in matrices(run).items()
        for index, gpu in enumerate(surveys[node].gpus if node in surveys else [])
        if matrix.get((index, index)) == COPIED
    }
    for node in nodes:
        gpus = surveys[node.name].gpus if node.name in surveys else None
        if gpus is None:
            yield node.name, "nothing could be started"
        elif len(gpus) < (node.slots or 1):
            yield node.name, f"the job sees {pluralize(len(gpus), 'GPU')}" if gpus else "there is no GPU"
        elif any((node.name, f"GPU {index}") not in read for index in range(len(gpus))):
            yield node.name, "the GPUs' health could not be read"
        elif any(gpu.uuid not in copied for gpu in gpus):
            yield node.name, "a GPU made no verified copy"
    for finding in findings_of(run):
        if finding.is_fault and finding.cause in _GPU_CAUSES:
            yield from ((node, f"{finding.id} was found") for node in finding.nodes)


def _did_not_pass(step: str, run: Run | None, findings_of: FindingsOf) -> str:
    if run is None or run.state == "skipped":
        return f"the {step} step did not run"
    first = findings_of(run)[0]
    return "" if first.status == "pass" else f"the {step} step ended with {first.id}"


def _nccl(standing: Mapping[str, Run], nodes: list[Node], findings_of: FindingsOf) -> Iterator[Shortfall]:
    run = standing.get("allreduce")
    if run and job_of(run).backend and not job_of(run).is_nccl:
        yield None, "the allreduce step ran without it"
    elif reason := _did_not_pass("allreduce", run, findings_of):
        yield None, reason


def _rdma(standing: Mapping[str, Run], nodes: list[Node], findings_of: FindingsOf) -> Iterator[Shortfall]:
    """EFA and Slingshot have no verbs traffic to test, so there NCCL's own is the evidence."""
    job, run = standing.get("allreduce"), standing.get("rdma")
    transports = ranks.transports_by_node(job) if job else {}
    yield from ((node, "NCCL used TCP sockets") for node, own in transports.items() if "Socket" in own)
    if run and any(finding.id == WORKS.id for finding in findings_of(run)):
        surveys = Survey.by_node(standing["hosts"]) if "hosts" in standing else {}
        yield from (
            (node, "there is no active port") for node in surveys if not surveys[node].rdma.active_ports
        )
        if reason := _did_not_pass("rdma", run, findings_of):
            yield None, reason
    elif not (job and _went_through_plugin(job, nodes) and not _did_not_pass("allreduce", job, findings_of)):
        has_run = run and run.state != "skipped" and not findings_of(run)[0].is_caveat
        yield None, _did_not_pass("rdma", run, findings_of) if has_run else "no RDMA traffic was sent"


def _went_through_plugin(job: Run, nodes: list[Node]) -> bool:
    surveys, transports = Survey.by_node(job), ranks.transports_by_node(job)
    return all(
        node.name in surveys
        and any(port.fabric and port.fabric.needs_plugin for port in surveys[node.name].rdma.active_ports)
        and any("Libfabric" in name or name == "OFI" for name in transports.get(node.name, []))
        for node in nodes
    )
