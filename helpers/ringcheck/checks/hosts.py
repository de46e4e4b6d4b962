"""The hosts step: did an engine start on each node, and what does the node offer a job?"""

import re
from collections.abc import Iterator

from ringcheck.checks import host_limits, host_settings
from ringcheck.checks.kind import Kind, counted, listed
from ringcheck.checks.outcomes import is_complete
from ringcheck.checks.runner import Runner
from ringcheck.node.relay import NO_ENGINE
from ringcheck.record import Event, Finding, Node, Run


def measure(runner: Runner, run: Run, nodes: list[Node]) -> None:
    for node in nodes:
        runner.start(node.name, "survey", {})
    runner.wait()


def gpus_text(survey: Event) -> str:
    gpus = survey["gpus"]
    return f"{len(gpus)} x {listed(gpu['name'] for gpu in gpus)}" if gpus else "none"


UNKNOWN_HOST = Kind(
    "unknown-host",
    "fail",
    "name-resolution",
    "ssh cannot resolve the host's name.",
    "Check the spelling, or give the host's address.",
)
NO_SSH = Kind(
    "ssh-unreachable",
    "fail",
    "ssh",
    "ssh's connection is refused, times out or has no route.",
    "Check that the host is up, and give sshd's port with --ssh-port (ssh_port=) if it is not 22.",
)
SSH_DENIED = Kind(
    "ssh-denied",
    "fail",
    "ssh",
    "sshd accepts none of your keys.",
    "ringcheck cannot type a password: load your key with ssh-add, or install it with ssh-copy-id.",
)
HOST_KEY = Kind(
    "ssh-host-key",
    "fail",
    "ssh",
    "The host's key is unknown, or has changed.",
    "Log in once with ssh yourself, and check the key before you accept it.",
)
NO_PYTHON = Kind(
    "no-python",
    "fail",
    "build",
    "The node has no such interpreter, or it is older than 3.6.",
    "Give the full path of the job's Python on the nodes with --python (python=).",
)
NO_IPYPARALLEL = Kind(
    "no-ipyparallel",
    "fail",
    "build",
    "Only in older records: the node could run no engine. Such nodes now work without one.",
    "Run 'python -m pip install ipyparallel' there in a Python 3.10 or newer, and name it with --python.",
)
STALLED = Kind(
    "login-stalled",
    "fail",
    "ssh",
    "The launcher neither failed nor brought an engine up in time.",
    "Try 'ssh HOST python3 -V': a login script may be waiting for input, or a file system may hang. If ssh "
    "itself stalls, suspect an MTU black hole: 'ping -M do -s 1472 HOST' then gets no answer.",
)
NO_START = Kind(
    "engine-did-not-start",
    "fail",
    "ssh",
    "The launcher or the engine ended in another way.",
    "Check that 'ssh HOST python3 -V' works with no prompt, and that the node's temporary folder has room.",
)

VIA_FAILED = Kind(
    "exec-prefix-failed",
    "fail",
    "ssh",
    "The command given as --via ended before the node's Python had started.",
    "Try 'echo hello | PREFIX cat', with the host's name in the prefix: it must print hello. docker exec and "
    "kubectl exec need -i, and must not have -t.",
)

_LAUNCH_FAILURES = [
    ("Could not resolve hostname", UNKNOWN_HOST, "the name does not resolve"),
    ("Host key verification failed", HOST_KEY, "ssh does not trust the host key"),
    (r"Permission denied \(|Too many authentication failures", SSH_DENIED, "ssh was not let in"),
    ("Connection refused", NO_SSH, "nothing listens on the ssh port"),
    ("connect to host .* port|Connection timed out", NO_SSH, "ssh cannot connect"),
    ("no Python .*at .*", NO_PYTHON, ""),
    (NO_ENGINE + ".*", NO_IPYPARALLEL, ""),
    ("no engine started within .*|the node was silent .*", STALLED, ""),
    (r".+\Z", NO_START, ""),
]


def engine_did_not_start(run: Run) -> Iterator[Finding]:
    groups: dict[tuple[Kind, str], dict[str, str]] = {}
    for outcome in run.of("engine"):
        kind, reason = _classify(outcome.error)
        kind = VIA_FAILED if run.options.get("via") and kind is NO_START else kind
        groups.setdefault((kind, reason), {})[outcome.node] = outcome.error
    for (kind, reason), errors in groups.items():
        evidence = [f"{node}: {line}" for node, error in errors.items() for line in error.splitlines()[-4:]]
        yield kind.finding(f"Cannot start on {listed(errors)}: {reason.rstrip('.')}.", errors, evidence)


def _classify(error: str) -> tuple[Kind, str]:
    for pattern, kind, reason in _LAUNCH_FAILURES:
        if match := re.search(pattern, error.strip()):
            return kind, reason or match[0]
    return NO_START, "no reason was given"


CUDA_BROKEN = Kind(
    "cuda-does-not-start",
    "fail",
    "driver",
    "The driver's library is there, and cuInit returns an error.",
    "Run nvidia-smi on the node. A driver upgraded without a reboot, or a stopped fabric manager, needs "
    "an administrator; a container needs its GPU devices.",
    request="check the NVIDIA driver and the fabric manager there",
)


def cuda_does_not_start(run: Run) -> Iterator[Finding]:
    errors = {
        node: facts["cuda_error"] for node, facts in run.by_node("survey").items() if facts["cuda_error"]
    }
    if errors:
        evidence = [f"{node}: cuInit returned {error}" for node, error in errors.items()]
        yield CUDA_BROKEN.finding(f"CUDA does not start on {listed(errors)}.", errors, evidence)


TOO_FEW_GPUS = Kind(
    "too-few-gpus",
    "warn",
    "rendezvous",
    "In a cluster with GPUs, a node shows none, or fewer than its slots.",
    "Lower the slot count, or look at CUDA_VISIBLE_DEVICES and at the GPUs that the container was given.",
)


def too_few_gpus(run: Run, nodes: list[Node]) -> Iterator[Finding]:
    gpus = {node: len(facts["gpus"]) for node, facts in run.by_node("survey").items()}
    short = [node for node in nodes if node.name in gpus and gpus[node.name] < (node.slots or 1)]
    if short and any(gpus.values()):
        names = [node.name for node in short]
        evidence = [
            f"{n.name}: {counted(gpus[n.name], 'GPU')}, {counted(n.slots or 1, 'slot')}" for n in short
        ]
        yield TOO_FEW_GPUS.finding(f"There are fewer GPUs than slots on {listed(names)}.", names, evidence)


READY = Kind("hosts-ready", "pass", None, "Every node started and answered.")


def ready(run: Run) -> Iterator[Finding]:
    if is_complete(run):
        surveys = run.by_node("survey")
        gpus = {gpu["uuid"] for facts in surveys.values() for gpu in facts["gpus"]}
        having = counted(len(gpus), "GPU") if gpus else "no GPU, so NCCL cannot be tested"
        yield READY.finding(f"{counted(len(surveys), 'node')} ready, with {having}.", evidence=_piped(run))


def _piped(run: Run) -> Iterator[str]:
    nodes_for: dict[str, list[str]] = {}
    for node, reason in run.options.get("piped", {}).items():
        nodes_for.setdefault(reason, []).append(node)
    for reason, nodes in nodes_for.items():
        yield f"on {listed(nodes)} the same tasks run over the launcher's pipe, with no engine: {reason}"
    if nodes_for:
        yield "an engine needs loopback, and 'python -m pip install ipyparallel' in a Python 3.10 or newer"


def judge(run: Run, nodes: list[Node]) -> list[Finding]:
    return [
        *engine_did_not_start(run),
        *cuda_does_not_start(run),
        *too_few_gpus(run, nodes),
        *host_limits.judge(run),
        *host_settings.judge(run),
        *ready(run),
    ]
