"""Time the whole `check` on three ssh hosts, and `--help`, each beside a peer in the same run."""

import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ringcheck.lab import Lab, build_scenario
from ringcheck.lab.sshd import serve_ssh

PORT = 10000
HOSTS = ["node1", "node2", "node3"]
BIN = Path(sys.executable).parent


def seconds(command: list[str]) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def compare(
    title: str, ours: list[str], peer_title: str, peer: list[str], repeats: int, target_s: float
) -> None:
    """Runs alternate, so that both meet the same load."""
    ours_s, peer_s = zip(*((seconds(ours), seconds(peer)) for _ in range(repeats)), strict=True)
    median_s, peer_median_s = statistics.median(ours_s), statistics.median(peer_s)
    print(
        f"{title}: median {median_s:.2f} s, worst {max(ours_s):.2f} s of {repeats} (target {target_s:g} s); "
        f"{median_s / peer_median_s:.2f} x {peer_title} ({peer_median_s:.2f} s)"
    )


def main() -> None:
    ringcheck = str(BIN / "ringcheck")
    compare("--help", [ringcheck, "--help"], "ipcluster --help", [str(BIN / "ipcluster"), "--help"], 15, 0.3)
    lab = Lab(build_scenario("healthy", nodes=len(HOSTS)))
    with lab, tempfile.TemporaryDirectory() as folder, serve_ssh(lab, Path(folder), PORT) as config:
        where = ["--hosts", ",".join(HOSTS), "--ssh-port", str(PORT), "--ssh-config", str(config)]
        load_engine = shlex.join([sys.executable, "-c", "import ipyparallel.engine.app"])
        logins = [
            shlex.join(["ssh", "-F", str(config), "-p", str(PORT), host, load_engine]) for host in HOSTS
        ]
        compare(
            "check on three ssh hosts",
            lab.command(HOSTS[0], [ringcheck, "check", *where]),
            "ssh to each in parallel, only importing ipyparallel",
            lab.command(HOSTS[0], ["sh", "-c", " & ".join([*logins, "wait"])]),
            repeats=5,
            target_s=30,
        )


if __name__ == "__main__":
    main()
