"""End a task with all that it started, and remove what a node was sent."""

import contextlib
import glob
import os
import shutil
import signal
import subprocess
import time
from typing import List

SESSION_FILE = "session"
# Long enough for mpirun to remove its shared memory; short enough that stopping feels immediate.
_TERM_GRACE_S = 0.5


def end_session(session_id: int) -> None:
    """By session, not by process group: MPI launchers give each rank a group of its own."""
    for ending in (signal.SIGTERM, signal.SIGKILL):
        give_up = time.monotonic() + _TERM_GRACE_S
        for pid in _members(session_id):
            with contextlib.suppress(OSError):
                os.kill(pid, ending)
        while _members(session_id) and time.monotonic() < give_up:
            time.sleep(0.02)


def _members(session_id: int) -> List[int]:
    members = []
    for pid in _all_pids():
        with contextlib.suppress(OSError):
            if os.getsid(pid) == session_id and not _is_zombie(pid):
                members.append(pid)
    return members


def _all_pids() -> List[int]:
    if os.path.isdir("/proc/self"):
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]
    return [int(word) for word in subprocess.check_output(["ps", "-A", "-o", "pid="]).split()]


def _is_zombie(pid: int) -> bool:
    with contextlib.suppress(FileNotFoundError), open("/proc/{}/stat".format(pid), "rb") as file:
        return file.read().rpartition(b")")[2].split()[:1] == [b"Z"]
    return False


def clear_node(home: str) -> None:
    """Both the engine and its relay call this as they go, so killing either leaves nothing behind."""
    for path in glob.glob(os.path.join(glob.escape(home), "*", SESSION_FILE)):
        with contextlib.suppress(OSError, ValueError), open(path) as file:
            end_session(int(file.read()))
    shutil.rmtree(home, ignore_errors=True)
