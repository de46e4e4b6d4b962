"""Rules on what a node allows a job: shared memory, cores and locked memory."""

from collections.abc import Iterator

from ringcheck.checks.kind import Kind, listed
from ringcheck.checks.predict.rdma import active_ports
from ringcheck.record import Finding, Run

# NCCL 2.28 failed for want of this much with one rank on a node.
_SHM_BYTES_PER_RANK = 34 * 10**6
SMALL_SHM = Kind(
    "shm-too-small",
    "fail",
    "shm",
    "/dev/shm has under 34 MB free for each GPU. A warning on a node with no GPU, or with room for one rank.",
    "NCCL keeps buffers there, and Docker gives only 64 MB. Start the container with --shm-size=8g or "
    "--ipc=host; in Kubernetes, mount an emptyDir with medium: Memory there. Remove what dead jobs left.",
    request="give my job a /dev/shm of at least 8 GB",
)


def small_shm(run: Run) -> Iterator[Finding]:
    short = {
        node: facts
        for node, facts in run.by_node("survey").items()
        if facts.get("shm_free_bytes") is not None
        and facts["shm_free_bytes"] < _SHM_BYTES_PER_RANK * max(1, len(facts["gpus"]))
    }
    if short:
        is_certain = any(
            each["gpus"] and each["shm_free_bytes"] < _SHM_BYTES_PER_RANK for each in short.values()
        )
        evidence = [
            f"{node}: {each['shm_free_bytes'] / 1e6:.3g} MB free in /dev/shm" for node, each in short.items()
        ]
        summary = f"/dev/shm is too small for NCCL on {listed(short)}."
        yield SMALL_SHM.finding(summary, short, evidence, status="fail" if is_certain else "warn")


ONE_CORE = Kind(
    "too-few-cores",
    "warn",
    "cpu-binding",
    "The job may use just one core, or one for each GPU, on a machine with at least twice that many.",
    "A rank's data loader and NCCL's network thread then fight for one core. Give mpirun --bind-to none, "
    "Slurm --cpus-per-task=8, or the container a wider --cpuset-cpus.",
)


def too_few_cores(run: Run) -> Iterator[Finding]:
    bound = {
        node: f"{node}: {facts['cpus']} of {facts['machine_cpus']} cores"
        for node, facts in run.by_node("survey").items()
        if facts.get("machine_cpus")
        and facts["cpus"] <= min(max(1, len(facts["gpus"])), facts["machine_cpus"] / 2)
    }
    if bound:
        yield ONE_CORE.finding(
            f"The job is bound to too few cores on {listed(bound)}.", bound, bound.values()
        )


# Linux's usual defaults are 64 KiB and 8 MiB, and NCCL's buffers for a single peer are larger.
_LOW_MEMLOCK_BYTES = 64 * 2**20
LOW_MEMLOCK = Kind(
    "memlock-too-low",
    "warn",
    "memlock",
    "A node has an active RDMA port, and the job may lock no more than 64 MiB.",
    "RDMA locks its buffers in memory, and NCCL fails when it cannot. Start the container with --ulimit "
    "memlock=-1, or try 'ulimit -l unlimited' in the job's script.",
    request="set an unlimited memlock for jobs on these nodes",
)


def low_memlock(run: Run) -> Iterator[Finding]:
    low = {
        node: f"{node}: ulimit -l is {facts['memlock_bytes'] // 1024}"
        for node, facts in run.by_node("survey").items()
        if facts.get("memlock_bytes") is not None
        and facts["memlock_bytes"] <= _LOW_MEMLOCK_BYTES
        and active_ports(facts)
    }
    if low:
        yield LOW_MEMLOCK.finding(
            f"Too little memory may be locked for RDMA on {listed(low)}.", low, low.values()
        )


def judge(run: Run) -> list[Finding]:
    return [*small_shm(run), *low_memlock(run), *too_few_cores(run)]
