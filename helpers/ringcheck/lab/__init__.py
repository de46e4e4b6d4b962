"""Hosts made of Linux namespaces: a real network with no route out, for an ordinary user.

with Lab(build_scenario("healthy", nodes=3)) as lab:
    subprocess.run(lab.command("node1", ["hostname"]))
"""

from ringcheck.lab.handle import Lab, LabUnavailable
from ringcheck.lab.scenarios import build_scenario

__all__ = ["Lab", "LabUnavailable", "build_scenario"]
