"""The first process on a node: it starts the engine, links it to the controller, and clears up after it."""

import contextlib
import importlib.util
import json
import os
import queue
import signal
import subprocess
import sys
import time
from typing import IO, Optional, cast

from .events import Json
from .processes import clear_node
from .tunnel import GREETING, Tunnel

# A cut link closes no pipe, so a long silence counts as the owner having gone.
MAX_SILENCE_S = 30.0
NO_ENGINE = "no ipyparallel in "
_CHANNELS = ("registration", "control", "mux", "task", "iopub", "hb_ping", "hb_pong")


def main(home: str) -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: sys.exit(1))
    try:
        _serve(home)
    finally:
        clear_node(home)
    # The tunnel's threads hold the standard streams, which a normal exit would wait for.
    os._exit(0)


def _serve(home: str) -> None:
    messages: "queue.Queue[Json]" = queue.Queue()
    tunnel = Tunnel(sys.stdin.buffer, sys.stdout.buffer, messages.put)
    sys.stdout.buffer.write(b"\n" + GREETING)
    tunnel.start()
    engine: "Optional[subprocess.Popen[bytes]]" = None
    try:
        while _owner_is_there(tunnel) and (engine is None or engine.poll() is None):
            with contextlib.suppress(queue.Empty):
                engine = _start_engine(home, messages.get(timeout=0.1), tunnel)
    except LookupError as error:
        print(error, file=sys.stderr, flush=True)
    finally:
        if engine is not None:
            engine.kill()
            engine.wait()


def _owner_is_there(tunnel: Tunnel) -> bool:
    return not tunnel.closed.is_set() and time.monotonic() - tunnel.last_heard_s < MAX_SILENCE_S


def _start_engine(home: str, config: Json, tunnel: Tunnel) -> "subprocess.Popen[bytes]":
    connection = config["connection"]
    connection.update({channel: tunnel.forward(connection[channel]) for channel in _CHANNELS})
    connection["broadcast"] = [tunnel.forward(port) for port in connection["broadcast"]]
    command = [_engine_python(config["client_python"]), home, "engine"]
    engine = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=sys.stderr)
    # Keys travel by pipe: a command line is readable by every user of the node.
    pipe = cast(IO[bytes], engine.stdin)
    pipe.write(json.dumps(dict(config, python=sys.executable)).encode() + b"\n")
    pipe.flush()
    return engine


def _engine_python(client_python: str) -> str:
    """Tasks run in the job's Python. The engine may borrow ringcheck's own, where this node has it."""
    if sys.version_info >= (3, 10) and importlib.util.find_spec("ipyparallel"):
        return sys.executable
    if client_python != sys.executable and os.access(client_python, os.X_OK):
        return client_python
    raise LookupError("{}{} (Python {}.{})".format(NO_ENGINE, sys.executable, *sys.version_info[:2]))
