"""The engine's side of tasks: start each in a fresh child, collect its events, kill it at its deadline.

Deadlines are kept here, on the node, so they hold even when the notebook has gone.
"""

import contextlib
import io
import json
import math
import os
import re
import shutil
import subprocess
import threading
import time
from typing import IO, Any, Dict, List, Optional, cast

from ..collectives import nccl_library
from . import environment
from .events import TASK_FOLDER_VARIABLE, Json
from .output import Output
from .processes import SESSION_FILE, end_session
from .start_up import StartUp

# A network failure closes no pipe, so a long silence means that the daemon has gone.
MAX_SILENCE_S = 10.0
# A task is looked at less often the longer it has been quiet, which delays its news by this share at most.
_TICK_SHARE, _MIN_TICK_S, _MAX_TICK_S, _IDLE_TICK_S = 0.1, 0.01, 0.1, 0.5
# The client acts on these while the task goes on. Other events wait for its next pause, or for its end.
_URGENT_EVENTS = {"daemon wanted", "unique id", "library", "software", "failed", "unavailable"}
# A task that waits may be sent a message at any time, which a long poll would hold up.
_SHORT_WAIT_S = 0.1
# An ended task is kept this long after the client has been told, in case that reply was lost.
_KEPT_S = 60.0
# Steps connect to these, so a variable such as AUTH_HOST=node1 must not erase them.
_NAME_OR_ADDRESS = re.compile(r"[\w.:%-]*")
# How long a task waits for a client that may have gone.
_MAX_WAITING_S = 600.0


class Task:
    """`changed` is set whenever it has news."""

    def __init__(
        self,
        folder: str,
        command: List[str],
        env: Dict[str, str],
        deadline_s: float,
        changed: threading.Event,
    ) -> None:
        self.folder = folder
        self.events: List[Json] = []
        self.end: Optional[Json] = None
        self.forget_at_s = math.inf
        self._changed, self._woken = changed, threading.Event()
        self._is_stop_wanted = False
        self._deadline_s = deadline_s
        self._due_s = time.monotonic() + deadline_s
        self._env = env
        self._secrets = environment.values_pattern(environment.secret_values(env))
        self._read_bytes = 0
        self._active_s = time.monotonic()
        self._messages_sent = 0
        # By rank, since a launcher hosts several.
        self._messages_taken: Dict[Optional[int], Optional[int]] = {}
        self._wants_whole_log = nccl_library.is_verbose(env.get("NCCL_DEBUG"))
        self._process = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        with open(os.path.join(folder, SESSION_FILE), "w") as file:
            file.write(str(self._process.pid))
        self._start_up = StartUp(self._process.pid, os.path.join(folder, nccl_library.LOG_FILE))
        # How often the start was seen to advance.
        self.start_signs = 0
        self._stdin = cast(IO[bytes], self._process.stdin)
        self._output = Output(cast(IO[bytes], self._process.stdout), env)
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def left_s(self) -> float:
        """The time until the deadline. Once that has passed, it says how long ago."""
        return self._due_s - time.monotonic()

    @property
    def is_waiting(self) -> bool:
        """Whether all its ranks have taken every message, and wait for another."""
        is_alive = self.end is None and not self._is_stop_wanted
        return is_alive and set(self._messages_taken.copy().values()) == {self._messages_sent}

    def stop(self) -> None:
        self._is_stop_wanted = True
        self._woken.set()

    def wait_for_peers(self) -> None:
        """Restart the deadline of a rank that may only be waiting for a peer's slow start."""
        if self._start_up.is_under_way:
            self._active_s = time.monotonic()

    def send(self, message: Json) -> None:
        self._active_s = time.monotonic()
        self._messages_sent += 1
        self._woken.set()
        # In a thread, because a frozen task never empties its pipe.
        threading.Thread(target=self._write, args=(json.dumps(message) + "\n",), daemon=True).start()

    def _write(self, line: str) -> None:
        with contextlib.suppress(OSError, ValueError):
            self._stdin.write(line.encode())
            self._stdin.flush()

    def _watch(self) -> None:
        state = self._wait()
        end_session(self._process.pid)
        self._read_events()
        with contextlib.suppress(OSError):
            self._stdin.close()
        output = self._nccl_log() + self._output.lines()
        shutil.rmtree(self.folder, ignore_errors=True)
        # poll, not wait: a process stuck in the GPU driver outlives SIGKILL.
        self.end = {"state": state, "exit_code": self._process.poll(), "output": output}
        self._changed.set()

    def _nccl_log(self) -> List[str]:
        """What NCCL would have printed, had it not been told to log to a file."""
        lines = nccl_library.read_lines(os.path.join(self.folder, nccl_library.LOG_FILE))
        shown = [line + "\n" for line in lines if line and (self._wants_whole_log or " NCCL WARN " in line)]
        return Output(io.BytesIO("".join(shown).encode()), self._env).lines() if shown else []

    def _wait(self) -> str:
        while self._process.poll() is None:
            if self._read_events():
                self._active_s = time.monotonic()
                self._changed.set()
            if self._start_up.has_advanced():
                self._active_s = time.monotonic()
                self.start_signs += 1
            is_waiting = self.is_waiting
            allowed_s = self._deadline_s + _MAX_WAITING_S if is_waiting else self._deadline_s
            self._due_s = self._active_s + allowed_s
            if self.left_s < 0:
                return "timed out"
            tick_s = min(max((time.monotonic() - self._active_s) * _TICK_SHARE, _MIN_TICK_S), _MAX_TICK_S)
            self._woken.wait(_IDLE_TICK_S if is_waiting else tick_s)
            self._woken.clear()
            if self._is_stop_wanted:
                return "stopped"
        return "exited"

    def _read_events(self) -> bool:
        data = b""
        with contextlib.suppress(OSError), open(os.path.join(self.folder, "events"), "rb") as file:
            file.seek(self._read_bytes)
            data = file.read()
        whole_lines = data[: data.rfind(b"\n") + 1]
        self._read_bytes += len(whole_lines)
        for line in whole_lines.splitlines():
            with contextlib.suppress(ValueError):  # A full disk cuts a line short.
                self._note(json.loads(line.decode()))
        return bool(whole_lines)

    def _note(self, event: Json) -> None:
        if event["event"] == "waiting":
            self._messages_taken[event.get("rank")] = event["messages"]
            return
        if event["event"] == "phase":
            self._start_up.phase = event["name"]
        if "rank" in event:
            self._messages_taken[event["rank"]] = None
        self.events.append(self._without_secrets(event))

    def _without_secrets(self, value: Any) -> Any:
        """Strike the node's secrets from an event. A lone name or address is left as it is."""
        if isinstance(value, dict):
            return {key: self._without_secrets(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._without_secrets(item) for item in value]
        if isinstance(value, str) and not _NAME_OR_ADDRESS.fullmatch(value):
            return self._secrets.sub(environment.REMOVED, value)
        return value


class Supervisor:
    """Called through ipyparallel with JSON text: pickled functions do not survive a change of Python."""

    def __init__(self, home: str, python: str, base_env: Dict[str, str]) -> None:
        self._home = home
        self._python = python
        self._base_env = base_env
        self._tasks: Dict[str, Task] = {}
        self._changed = threading.Event()

    def __call__(self, request_json: str) -> str:
        request = json.loads(request_json)
        return json.dumps(getattr(self, request.pop("call"))(**request))

    def answer(self, request_json: str) -> Json:
        try:
            return {"result": self(request_json)}
        except Exception as error:  # Report it and keep running, as an engine would.
            return {"failure": "{}: {}".format(type(error).__name__, error)}

    def start(self, task_id: str, spec: Json, env: Dict[str, Optional[str]], deadline_s: float) -> None:
        folder = os.path.join(self._home, task_id)
        os.mkdir(folder)
        with open(os.path.join(folder, "task.json"), "w") as file:
            json.dump(spec, file)
        merged = {**self._base_env, **env, TASK_FOLDER_VARIABLE: folder}
        child_env = {name: value for name, value in merged.items() if value is not None}
        command = [self._python, self._home, "runtime.worker"]
        self._tasks[task_id] = Task(folder, command, child_env, deadline_s, self._changed)

    def send(self, task_id: str, message: Json) -> None:
        self._tasks[task_id].send(message)

    def wait_for_peers(self, task_ids: List[str]) -> None:
        for task_id in set(task_ids) & set(self._tasks):
            self._tasks[task_id].wait_for_peers()

    def stop(self, task_ids: List[str]) -> None:
        for task_id in set(task_ids) & set(self._tasks):
            self._tasks[task_id].stop()

    def exchange(self, orders: List[Json], seen: Dict[str, int], wait_s: float) -> Json:
        """Carry out the orders, and return the events after each task's first `seen`.

        A call through an engine is costly, so the reply waits up to `wait_s` for news that the client
        would act on. The caller counts the events, so a lost reply loses nothing.
        """
        self._tasks = {key: task for key, task in self._tasks.items() if time.monotonic() < task.forget_at_s}
        for order in orders:
            getattr(self, order.pop("call"))(**order)
        started_s = time.monotonic()
        while True:
            self._changed.clear()
            news = {task_id: self._news(task_id, count) for task_id, count in seen.items()}
            left_s = started_s + _may_wait_s(list(news.values()), wait_s) - time.monotonic()
            if left_s <= 0:
                return news
            self._changed.wait(left_s)

    def _news(self, task_id: str, seen: int) -> Json:
        task = self._tasks[task_id]
        # Read first: once either is set, the events up to it are complete.
        end, is_waiting = task.end, task.is_waiting
        if end:
            task.forget_at_s = time.monotonic() + _KEPT_S
        return {
            "events": task.events[seen:],
            "end": end,
            "is_waiting": is_waiting,
            "left_s": task.left_s,
            "signs": task.start_signs,
        }


def _may_wait_s(news: List[Json], wait_s: float) -> float:
    waiting = [item["is_waiting"] for item in news]
    is_urgent = any(event["event"] in _URGENT_EVENTS for item in news for event in item["events"])
    if is_urgent or all(waiting) or any(item["end"] for item in news):
        return 0.0
    return min(wait_s, _SHORT_WAIT_S) if any(waiting) else wait_s
