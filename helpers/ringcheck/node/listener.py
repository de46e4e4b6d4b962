"""A short-lived TCP listener that answers only those who know the run's token."""

import contextlib
import hmac
import socket
import struct
import threading

IDENTITY = struct.Struct(">I")
REPLY_TIMEOUT_S = 8.0


def receive_exactly(connection: socket.socket, size_bytes: int) -> bytes:
    data = b""
    while len(data) < size_bytes:
        chunk = connection.recv(size_bytes - len(data))
        if not chunk:
            raise EOFError("the connection was closed")
        data += chunk
    return data


class Listener:
    """On an ephemeral port, as NCCL's and MPI's are. It ends with the task's process."""

    def __init__(self, token: bytes, identity: int, loopback_only: bool) -> None:
        self._token = token
        self._identity = identity
        self._socket = _bind(loopback_only)
        self._socket.listen(1024)
        self.port: int = self._socket.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            with contextlib.suppress(OSError, RuntimeError):
                threading.Thread(target=self._answer, args=self._socket.accept()[:1], daemon=True).start()

    def _answer(self, connection: socket.socket) -> None:
        with contextlib.suppress(OSError, EOFError), connection:
            connection.settimeout(REPLY_TIMEOUT_S)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if hmac.compare_digest(receive_exactly(connection, len(self._token)), self._token):
                connection.sendall(IDENTITY.pack(self._identity))
                while True:
                    connection.sendall(receive_exactly(connection, 1))


def _bind(loopback_only: bool) -> socket.socket:
    if not loopback_only:
        with contextlib.suppress(OSError):  # IPv6 may be turned off.
            both_families = socket.socket(socket.AF_INET6)
            both_families.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            both_families.bind(("::", 0))
            return both_families
    ipv4 = socket.socket()
    ipv4.bind(("127.0.0.1" if loopback_only else "0.0.0.0", 0))
    return ipv4
