import subprocess
import sys
from pathlib import Path

import pytest

import ringcheck
from ringcheck.guide import copy_notebooks
from support import ROOT

NOTEBOOKS = sorted(path.name for path in (ROOT / "notebooks").glob("*.ipynb"))
OWN = {"command": "pass"}


def nbval(*names):
    copy_notebooks(Path())
    command = [sys.executable, "-m", "pytest", "--nbval-lax", "--nbval-current-env", "-q", *names]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    (record,) = Path("ringcheck-records").glob("2*.json")
    return ringcheck.load(record).summary().steps


def test_all_notebooks_in_turn_fill_one_record():
    assert nbval(*NOTEBOOKS) == {name[3:-6].replace("start", "hosts"): "pass" for name in NOTEBOOKS} | OWN


@pytest.mark.parametrize("name", NOTEBOOKS[1:])
def test_each_notebook_runs_alone(name):
    assert nbval(name) == {"hosts": "pass", name[3:-6]: "pass"} | (OWN if "training" in name else {})
