"""What the user's setup line changed. The shell that started it is our parent, and has the old state."""

import json
import os
import re
from typing import Dict, List, Optional

from . import environment
from .events import Json, task_path
from .files import read_word

_FILE = "setup.json"
_MAX_OUTPUT_LINES = 40
# Beside the collected variables, only these have their values recorded.
_SHOWN = {"PATH", "PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "LOADEDMODULES"}
# Shells, Python and the module systems keep these for themselves.
_BOOKKEEPING = re.compile(r"_.*|SHLVL|PS[0-4]|(OLD)?PWD|BASH_FUNC_.*|LC_CTYPE|.*\W.*")


def save(home: str, shell: str, output: List[str]) -> None:
    """Keep the changes for the survey. Call this before anything else changes the environment."""
    facts: Json = {"shell": shell, "output": scrubbed(output)}
    before = _parent_environment()
    if before is not None:
        facts["changes"] = dict(_variables(before), limits=_limits(), folder=_folder())
    with open(os.path.join(home, _FILE), "w") as file:
        json.dump(facts, file)


def load() -> Optional[Json]:
    text = read_word(task_path(os.path.join(os.pardir, _FILE)))
    return json.loads(text) if text else None


def scrubbed(output: List[str]) -> List[str]:
    """Only the node knows the values of the secrets that the setup line has exported."""
    text = environment.scrub("\n".join(output), environment.secret_values(os.environ))
    return text.splitlines()[-_MAX_OUTPUT_LINES:]


def _parent_environment() -> Optional[Dict[str, str]]:
    try:
        with open("/proc/{}/environ".format(os.getppid()), "rb") as file:
            entries = [os.fsdecode(entry) for entry in file.read().split(b"\0") if entry]
    except OSError:
        return None
    return {name: value for name, _, value in (entry.partition("=") for entry in entries)}


def _variables(before: Dict[str, str]) -> Json:
    names = sorted(name for name in {*before, *os.environ} if not _BOOKKEEPING.fullmatch(name))
    changed = [name for name in names if before.get(name) != os.environ.get(name)]
    return {
        "variables": {name: _shown(name, before.get(name)) for name in changed if name in os.environ},
        "unset": [name for name in changed if name not in os.environ],
    }


def _shown(name: str, old: Optional[str]) -> str:
    """The new value, in which the old one stands as $NAME if it is a list that has grown."""
    if not (name in _SHOWN or environment.is_collected(name)):
        return environment.NOT_RECORDED
    value = os.environ[name]
    if old and name.endswith("PATH"):
        value = (":" + value + ":").replace(":" + old + ":", ":$" + name + ":")[1:-1]
    return environment.without_credentials(value.encode("utf-8", "replace").decode())


def _limits() -> Dict[str, str]:
    before, after = _soft_limits(os.getppid()), _soft_limits(os.getpid())
    return {name: value for name, value in after.items() if before.get(name, value) != value}


def _soft_limits(pid: int) -> Dict[str, str]:
    table = read_word("/proc/{}/limits".format(pid)) or ""
    return dict(re.findall(r"^Max (.+?)  +(\S+)", table, re.MULTILINE))


def _folder() -> Optional[str]:
    try:
        return None if os.path.samefile("/proc/{}/cwd".format(os.getppid()), ".") else os.getcwd()
    except OSError:
        return None
