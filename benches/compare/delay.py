"""A relay on loopback that makes a server seem far away."""

import queue
import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

CHUNK_BYTES = 1 << 20


@contextmanager
def delayed(port: int, seconds: float) -> Iterator[int]:
    """Gives a port that passes all on to `port`, each request `seconds` late."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(("127.0.0.1", port)) as server:
                threading.Thread(target=_copy, args=(server, self.request, 0), daemon=True).start()
                _copy(self.request, server, seconds)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay.server_address[1]
        finally:
            relay.shutdown()


def _copy(source: socket.socket, target: socket.socket, seconds: float) -> None:
    """Reading goes on while chunks wait, so a large request is no later than a small one."""
    chunks: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def read() -> None:
        with suppress(OSError):
            while chunk := source.recv(CHUNK_BYTES):
                chunks.put((time.monotonic() + seconds, chunk))
        chunks.put((0, b""))

    threading.Thread(target=read, daemon=True).start()
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for due, chunk in iter(chunks.get, (0, b"")):
            time.sleep(max(0, due - time.monotonic()))
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)
