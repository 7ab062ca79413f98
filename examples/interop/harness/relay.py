"""A loopback link in front of a server, which a test can watch, hold up, slow down or cut."""

import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

HOST = "127.0.0.1"
CHUNK_BYTES = 1 << 16

# An HTTP/1 client waits for each reply, so every request starts a chunk.
REQUEST_LINE = re.compile(rb"([A-Z]+ \S+) HTTP/1\.1\r\n")


class Relay:
    """Passes bytes on unchanged, so signatures stay valid. Refuses connections until `connect`."""

    def __init__(self, server_port: int) -> None:
        # Each as `PUT /bucket/key?query`, from the moment that it arrives.
        self.requests: list[str] = []
        # For each connection, towards the server.
        self.bytes_per_second = float("inf")
        self._server_port = server_port
        self._is_cut = False
        self._holds: dict[str, threading.Event] = {}
        self._clients: set[socket.socket] = set()
        self._listener = socket.socket()
        self._listener.bind((HOST, 0))
        self.port: int = self._listener.getsockname()[1]
        self.endpoint = f"http://{HOST}:{self.port}"

    def matching(self, pattern: str) -> list[str]:
        return [request for request in self.requests if re.fullmatch(pattern, request)]

    def hold(self, pattern: str) -> threading.Event:
        """Holds the requests that match, until the event is set."""
        return self._holds.setdefault(pattern, threading.Event())

    def connect(self) -> None:
        self._listener.listen()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self) -> None:
        """Drops every connection, and each new one until `mend`."""
        self._is_cut = True
        _shut(*self._clients.copy())

    def mend(self) -> None:
        self._is_cut = False

    def close(self) -> None:
        self.cut()
        for let_through in self._holds.values():
            let_through.set()
        _shut(self._listener)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        self._clients.add(client)
        with (
            suppress(OSError),
            client,
            socket.create_connection((HOST, self._server_port)) as server,
        ):
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=_pass_replies, args=[server, client], daemon=True)
            replies.start()
            self._pass_requests(client, server)
            replies.join()
        self._clients.discard(client)

    def _pass_requests(self, client: socket.socket, server: socket.socket) -> None:
        with suppress(OSError):
            while chunk := client.recv(CHUNK_BYTES):
                if found := REQUEST_LINE.match(chunk):
                    self._admit(found[1].decode())
                time.sleep(len(chunk) / self.bytes_per_second)
                if self._is_cut:
                    break
                server.sendall(chunk)
        _shut(client, server)

    def _admit(self, request: str) -> None:
        self.requests.append(request)
        for pattern, let_through in self._holds.copy().items():
            if re.fullmatch(pattern, request):
                let_through.wait()


def _pass_replies(server: socket.socket, client: socket.socket) -> None:
    with suppress(OSError):
        while chunk := server.recv(CHUNK_BYTES):
            client.sendall(chunk)
    _shut(client, server)


def _shut(*sockets: socket.socket) -> None:
    """Unlike closing, this wakes the threads that wait on them."""
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


@contextmanager
def relay(server_port: int, connected: bool = True) -> Iterator[Relay]:
    link = Relay(server_port)
    try:
        if connected:
            link.connect()
        yield link
    finally:
        link.close()
