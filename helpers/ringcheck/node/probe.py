"""Task: listen for the peers, and dial the addresses that they reported."""

import errno
import hashlib
import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from .events import Json, emit, phase, receive
from .interfaces import list_interfaces, network_identity
from .listener import IDENTITY, REPLY_TIMEOUT_S, Listener, receive_exactly

# Linux repeats a lost SYN after 1 s, so one lost packet is not called a fault.
CONNECT_TIMEOUT_S = 2.5
_PARALLEL_DIALS = 128
_ROUND_TRIPS = 5
_RESULTS = {
    errno.ECONNREFUSED: "refused",
    errno.ECONNRESET: "refused",
    errno.EHOSTUNREACH: "no route",
    errno.ENETUNREACH: "no route",
    errno.EADDRNOTAVAIL: "no route",
    errno.EAFNOSUPPORT: "no route",
    errno.ENODEV: "no route",
    errno.EINVAL: "no route",
    errno.EACCES: "blocked",
    errno.EPERM: "blocked",
}


def run(token: str, identity: int, loopback_only: bool) -> None:
    phase("listen")
    listener = Listener(token.encode(), identity, loopback_only)
    network = hashlib.sha256(network_identity().encode()).hexdigest()[:16]
    emit("listening", port=listener.port, interfaces=list_interfaces(), network=network)
    targets = receive()["targets"]
    with ThreadPoolExecutor(_PARALLEL_DIALS) as pool:
        dials = []
        for start in range(0, len(targets), _PARALLEL_DIALS):
            phase("dial peers")
            batch = targets[start : start + _PARALLEL_DIALS]
            dials += list(pool.map(lambda target: dial(target, token.encode()), batch))
    emit("dialled", dials=dials)
    phase("answer peers")
    receive()


def dial(target: Json, token: bytes) -> Json:
    result = {key: target[key] for key in ("peer", "interface", "ip")}
    try:
        with socket.socket(socket.AF_INET6 if ":" in target["ip"] else socket.AF_INET) as connection:
            connection.settimeout(CONNECT_TIMEOUT_S)
            scope = (0, target["scope"]) if ":" in target["ip"] else ()
            connection.connect((target["ip"], target["port"], *scope))
            result["source_ip"] = connection.getsockname()[0].partition("%")[0]
            result.update(_greet(connection, token, target["identity"]))
    except socket.timeout:
        result["result"] = "dropped"
    except EOFError:
        result["result"] = "wrong host"
    except OSError as error:
        result.update(result=_RESULTS.get(error.errno or 0, "error"), detail=error.strerror)
    return result


def _greet(connection: socket.socket, token: bytes, identity: int) -> Json:
    connection.settimeout(REPLY_TIMEOUT_S)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.sendall(token)
    if receive_exactly(connection, IDENTITY.size) != IDENTITY.pack(identity):
        return {"result": "wrong host"}
    round_trips_s = [_round_trip_s(connection) for _ in range(_ROUND_TRIPS)]
    return {"result": "ok", "round_trip_us": round(statistics.median(round_trips_s) * 1e6, 1)}


def _round_trip_s(connection: socket.socket) -> float:
    started = time.perf_counter()
    connection.sendall(b".")
    receive_exactly(connection, 1)
    return time.perf_counter() - started
