"""Time the whole `check` and a proved fix beside a bare torchrun smoke test, on three ssh hosts or a GPU."""

import argparse
import contextlib
import shlex
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from timing import BIN, compare, timed

from ringcheck.lab import Lab, build_scenario
from ringcheck.lab.sshd import serve_ssh

PORT = 10000
HOSTS = ["node1", "node2", "node3"]
RINGCHECK = str(BIN / "ringcheck")
SMOKE_TEST = """\
import torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.ones(1)
dist.all_reduce(total)
assert total.item() == dist.get_world_size()
dist.destroy_process_group()
"""


@contextlib.contextmanager
def ssh_hosts(scenario: str) -> Iterator[tuple[list[str], list[str]]]:
    """The commands for `check` and for the smoke test, each started on the first host."""
    lab = Lab(build_scenario(scenario, nodes=len(HOSTS)))
    with lab, tempfile.TemporaryDirectory() as folder, serve_ssh(lab, Path(folder), PORT) as config:
        (script := Path(folder, "smoke_test.py")).write_text(SMOKE_TEST)
        torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nnodes={len(HOSTS)}"]
        torchrun += [f"--master-addr={HOSTS[0]}"]
        ssh = ["ssh", "-F", str(config), "-p", str(PORT)]
        logins = [
            [*ssh, host, shlex.join([*torchrun, f"--node-rank={rank}", str(script)])]
            for rank, host in enumerate(HOSTS)
        ]
        started = "".join(f'{shlex.join(login)} & jobs="$jobs $!"; ' for login in logins)
        where = ["--hosts", ",".join(HOSTS), "--ssh-port", str(PORT), "--ssh-config", str(config)]
        yield (
            lab.command(HOSTS[0], [RINGCHECK, "check", *where]),
            lab.command(HOSTS[0], ["sh", "-c", started + "for job in $jobs; do wait $job || exit; done"]),
        )


def on_ssh_hosts(repeats: int) -> None:
    ipcluster = [str(BIN / "ipcluster"), "--help"]
    compare("--help", [RINGCHECK, "--help"], "ipcluster --help", ipcluster, 15, "0.3 s")
    with ssh_hosts("healthy") as (check, smoke_test):
        compare("check on three ssh hosts", check, "a bare torchrun", smoke_test, repeats, "1.5 x", "PASS")
    with ssh_hosts("link-local-veth") as (check, smoke_test):
        proving = [*check, "--try-fixes"]
        compare(
            "A link-local veth to a proved fix",
            proving,
            "a bare torchrun",
            smoke_test,
            repeats,
            "3 x",
            "erified by",
        )


def on_gpu(repeats: int) -> None:
    for title, options, expected, target_s in (
        ("check on two GPU lab hosts", ["healthy"], "PASS", 20),
        ("A link-local veth to a fix proved by NCCL", ["link-local-veth", "--try-fixes"], "real NCCL:", 25),
    ):
        command = [RINGCHECK, "check", "--lab", *options]
        first_s, *times_s = [timed(command, expected) for _ in range(1 + repeats)]
        print(
            f"{title}: median {statistics.median(times_s):.1f} s, worst {max(times_s):.1f} s of {repeats}, "
            f"after a first run of {first_s:.1f} s that filled the caches. The target is {target_s} s."
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true", help="Use two lab hosts that share this machine's GPU.")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    (on_gpu if arguments.gpu else on_ssh_hosts)(arguments.repeats)
