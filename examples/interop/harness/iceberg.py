"""`pixels-iceberg` with its job file, and the catalogs that PyIceberg shares with it."""

import http.client
import json
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog

from compare import process

from .product import Product
from .rows import Row

START_SECONDS = 120


@dataclass
class Writer:
    """A job that writes the files of `folder` to `web.clicks`."""

    product: Product
    catalog_name: str
    uri: str
    warehouse: str
    properties: Mapping[str, str] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        (self.product.scratch / "in").mkdir(exist_ok=True)
        return self.product.scratch / "in"

    @property
    def catalog(self) -> Any:
        kind = RestCatalog if self.uri.startswith("http") else SqlCatalog
        return kind(self.catalog_name, uri=self.uri, warehouse=self.warehouse, **self.properties)

    @property
    def table(self) -> Any:
        return self.catalog.load_table("web.clicks")

    def rows(self, where: str = "true") -> list[Row]:
        return list(self.table.scan(row_filter=where).to_arrow().to_pylist())

    def arrive(self, name: str, rows: Any) -> None:
        pq.write_table(rows, self.folder / ".arriving")
        (self.folder / ".arriving").rename(self.folder / f"{name}.parquet")

    def flags(self, job: Path, view: str | None = None) -> list[str]:
        source = f"clicks={view or self.folder}"
        words = process.flags(
            config=job, catalog_uri=self.uri, warehouse=self.warehouse, view=source
        )
        return words + [f"--catalog-property={k}={v}" for k, v in self.properties.items()]

    def job(self, **changed: Any) -> Path:
        properties = {
            "table": f"{self.catalog_name}.web.clicks",
            "view": "clicks",
            "trigger": {"mode": "once"},
            "options": {"checkpointLocation": str(self.product.scratch / "checkpoint")},
        }
        actor = {"type": "iceberg-stream-writer", "properties": properties | changed}
        file = self.product.new_path("job.json")
        file.write_text(json.dumps({"actor": actor}))
        return file

    def run(self, status: int = 0, **changed: Any) -> str:
        """Returns what it printed or, if it is to fail, its log."""
        done = self.product.run(*self.flags(self.job(**changed)), status=status)
        return done.stderr if status else done.stdout


@contextmanager
def rest_server(tools: Path, folder: Path) -> Iterator[int]:
    """Runs Apache Iceberg's own REST catalog, and gives its port."""
    port = process.free_port()
    variables = {
        "CATALOG_REST_PORT": str(port),
        "CATALOG_WAREHOUSE": f"file://{folder}/warehouse",
        "CATALOG_URI": f"jdbc:sqlite:{folder}/catalog.db",
    }
    main = "org.apache.iceberg.rest.RESTCatalogServer"
    with process.start(["java", "-cp", f"{tools}/iceberg-rest/*", main], variables) as server:
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                socket.create_connection(("127.0.0.1", port)).close()
                break
            except OSError as error:
                if server.child.poll() is not None or time.monotonic() > deadline:
                    raise server.failure("did not become ready") from error
                time.sleep(0.1)
        yield port


@contextmanager
def losing_replies(port: int, token: str, faults: list[str]) -> Iterator[str]:
    """A gateway with a prefix and a token. Each commit takes one of `faults` while they last:
    `hang up` or `504` after it has been passed on, or `refuse` before."""

    class Gateway(BaseHTTPRequestHandler):
        def forward(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            is_commit = self.command == "POST" and "/tables/" in self.path
            fault = faults.pop() if is_commit and faults else None
            if self.headers.get("Authorization") != f"Bearer {token}":
                return self.reply(401, b"")
            if self.path.startswith("/v1/config"):
                return self.reply(200, b'{"defaults": {}, "overrides": {"prefix": "tenant"}}')
            if fault == "refuse" or not self.path.startswith("/v1/tenant/"):
                return self.reply(503, b"")
            server = http.client.HTTPConnection("127.0.0.1", port)
            server.request(self.command, self.path.replace("/tenant", "", 1), body)
            reply = server.getresponse()
            if fault != "hang up":
                self.reply(504 if fault else reply.status, reply.read())

        def reply(self, status: int, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_HEAD = do_POST = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as gateway:
        threading.Thread(target=gateway.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{gateway.server_port}"
        finally:
            gateway.shutdown()
