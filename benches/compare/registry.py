"""A mock of a schema registry, written from the documentation of two.

Apicurio's converter registers its schemas here, and they are served as Confluent's registry does.
"""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .postgres import HOST


@dataclass
class Registry:
    url: str = ""
    schemas: list[str] = field(default_factory=list)
    # Statuses with which to answer the next questions for a schema.
    failures: list[int] = field(default_factory=list)

    def register(self, schema: str) -> int:
        if schema not in self.schemas:
            self.schemas.append(schema)
        return self.schemas.index(schema) + 1


@contextmanager
def serving() -> Iterator[Registry]:
    registry = Registry()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            text = self.rfile.read(int(self.headers["Content-Length"])).decode()
            if "extended" in self.headers["Content-Type"]:
                text = json.loads(text)["content"]
            number, name = registry.register(text), self.headers["X-Registry-ArtifactId"]
            ids = {"globalId": number, "contentId": number, "version": str(number)}
            self.reply(200, {"id": name, "type": "AVRO", **ids})

        def do_GET(self) -> None:
            number = self.path.removeprefix("/schemas/ids/")
            if registry.failures:
                self.reply(registry.failures.pop(), {"message": "the test made this fail"})
            elif number.isdigit() and 0 < int(number) <= len(registry.schemas):
                self.reply(200, {"schema": registry.schemas[int(number) - 1]})
            else:
                self.reply(404, {"error_code": 40403, "message": "Schema not found"})

        def reply(self, status: int, body: dict[str, Any]) -> None:
            content = json.dumps(body).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        registry.url = f"http://{HOST}:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield registry
        finally:
            server.shutdown()
