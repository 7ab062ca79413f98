"""`pixels-iceberg` with its job file, and the catalogs that PyIceberg shares with it."""

import http.client
import json
import threading
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog

from compare import iceberg, process
from compare.stores import Minio

from .product import Product
from .rows import Row

S3_KEYS = ("access-key-id", "secret-access-key")


@dataclass
class Writer:
    """A job that writes the files of `folder` to the table `name`."""

    product: Product
    catalog_name: str
    uri: str
    warehouse: str
    properties: Mapping[str, str] = field(default_factory=dict)
    name: str = "web.clicks"

    @property
    def folder(self) -> Path:
        folder = self.product.scratch / "in" / f"{self.catalog_name}.{self.name}"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def catalog(self) -> Any:
        kind = RestCatalog if self.uri.startswith("http") else SqlCatalog
        return kind(self.catalog_name, uri=self.uri, warehouse=self.warehouse, **self.properties)

    @property
    def table(self) -> Any:
        return self.catalog.load_table(self.name)

    def rows(self, where: str = "true") -> list[Row]:
        return list(self.table.scan(row_filter=where).to_arrow().to_pylist())

    def duckdb_rows(self, where: str = "true") -> list[Row]:
        """DuckDB knows no SQLite catalog, so it is given that table's newest metadata."""
        with iceberg.connect() as connection:
            if endpoint := self.properties.get("s3.endpoint"):
                key, secret = (self.properties[f"s3.{it}"] for it in S3_KEYS)
                connection.execute(f"""CREATE SECRET (TYPE s3, KEY_ID '{key}', SECRET '{secret}',
                    ENDPOINT '{endpoint.removeprefix("http://")}', REGION 'us-east-1',
                    URL_STYLE 'path', USE_SSL false)""")
            table = f"iceberg_scan('{self.table.metadata_location}')"
            if self.uri.startswith("http"):
                iceberg.attach(connection, self.uri)
                table = f"lake.{self.name}"
            return list(connection.sql(f"FROM {table} WHERE {where}").to_arrow_table().to_pylist())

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
            "table": f"{self.catalog_name}.{self.name}",
            "view": "clicks",
            "trigger": {"mode": "once"},
            "options": {"checkpointLocation": str(self.product.scratch / "checkpoint")},
        }
        actor = {"type": "iceberg-stream-writer", "properties": properties | changed}
        file = self.product.new_path("job.json")
        file.write_text(json.dumps({"actor": actor}))
        return file

    def update_job(self, options: Mapping[str, str] = {}, **changed: Any) -> Path:
        checkpoint = {"checkpointLocation": str(self.product.scratch / "checkpoint")}
        return self.job(outputMode="update", options={**checkpoint, **options}, **changed)

    def run(self, status: int = 0, **changed: Any) -> str:
        """Returns what it printed or, if it is to fail, its log."""
        done = self.product.run(*self.flags(self.job(**changed)), status=status)
        return done.stderr if status else done.stdout


def s3_properties(store: Minio) -> dict[str, str]:
    return {
        "s3.endpoint": store.endpoint,
        "s3.region": "us-east-1",
        "client.region": "us-east-1",
        "s3.path-style-access": "true",
        "s3.access-key-id": store.user,
        "s3.secret-access-key": store.password,
    }


@contextmanager
def losing_replies(port: int, token: str, faults: list[str]) -> Iterator[str]:
    """A gateway with a prefix and a token. Each commit takes one of `faults` while they last:
    `hang up`, `504` or `repeat` after it has been passed on, or `refuse` before. For the credential
    `id:secret` it gives a token that lasts for two requests, and the first load then gets 503."""
    issued: list[str] = []
    was_busy = threading.Event()

    class Gateway(BaseHTTPRequestHandler):
        def forward(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            is_commit = self.command == "POST" and "/tables/" in self.path
            fault = faults.pop() if is_commit and faults else None
            if self.path.endswith("/oauth/tokens") and b"client_secret=secret" in body:
                issued.extend([f"Bearer {uuid.uuid4()}"] * 2)
                return self.reply(200, json.dumps({"access_token": issued[-1][7:]}).encode())
            if (given := self.headers.get("Authorization")) in issued:
                issued.remove(given)
                if "/tables/" in self.path and not was_busy.is_set():
                    was_busy.set()
                    return self.reply(503, b"")
            elif given != f"Bearer {token}":
                return self.reply(401, b"")
            if self.path.startswith("/v1/config"):
                return self.reply(200, b'{"defaults": {}, "overrides": {"prefix": "tenant"}}')
            if fault == "refuse" or not self.path.startswith("/v1/tenant/"):
                return self.reply(503, b"")
            for _ in range(2 if fault == "repeat" else 1):
                server = http.client.HTTPConnection("127.0.0.1", port)
                server.request(self.command, self.path.replace("/tenant", "", 1), body)
                reply = server.getresponse()
            if fault != "hang up":
                self.reply(504 if fault == "504" else reply.status, reply.read())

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
