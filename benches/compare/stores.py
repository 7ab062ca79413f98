"""Where the engines' copies of a table live: local disk, or a MinIO on loopback."""

import os
import re
import secrets
import shutil
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import boto3

from . import process
from .delay import delayed

BUCKET = "lake"
START_SECONDS = 30
DELAY_SECONDS = 0.03
BEHIND_RELAY = f"behind a relay that delays each request by {DELAY_SECONDS * 1000:.0f} ms"


class Store(Protocol):
    @property
    def options(self) -> dict[str, str]:
        """What a client needs to reach the store, as `AWS_*` variables."""

    def put(self, table: Path, name: str) -> str:
        """Copies a table in and returns its location."""

    def take(self, name: str, table: Path) -> None:
        """Moves a table out to local disk."""

    def requests(self) -> int:
        """Requests served so far. A disk serves none."""


@dataclass(frozen=True)
class Disk:
    root: Path

    @property
    def options(self) -> dict[str, str]:
        return {}

    def put(self, table: Path, name: str) -> str:
        # Delta never changes a file, so hard links are as good as copies.
        shutil.copytree(table, self.root / name, copy_function=os.link)
        return str(self.root / name)

    def take(self, name: str, table: Path) -> None:
        (self.root / name).rename(table)

    def requests(self) -> int:
        return 0


class Minio:
    def __init__(self, port: int) -> None:
        self.port = port
        self.endpoint = f"http://127.0.0.1:{port}"
        self.user = "benchmark"
        self.password = secrets.token_hex(16)
        self.options = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.user,
            "AWS_SECRET_ACCESS_KEY": self.password,
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
        }
        self.bucket = boto3.resource(
            "s3",
            endpoint_url=self.endpoint,
            aws_access_key_id=self.user,
            aws_secret_access_key=self.password,
            region_name=self.options["AWS_REGION"],
        ).Bucket(BUCKET)

    def put(self, table: Path, name: str) -> str:
        for file in table.rglob("*"):
            if file.is_file():
                self.bucket.upload_file(str(file), f"{name}/{file.relative_to(table)}")
        return f"s3://{BUCKET}/{name}"

    def take(self, name: str, table: Path) -> None:
        for entry in self.bucket.objects.filter(Prefix=f"{name}/"):
            file = table / Path(entry.key).relative_to(name)
            file.parent.mkdir(parents=True, exist_ok=True)
            self.bucket.download_file(entry.key, str(file))
            entry.delete()

    def requests(self) -> int:
        return self.requests_by_name().total()

    def requests_by_name(self) -> Counter[str]:
        # Version 2 of the metrics is cached for ten seconds; version 3 is live.
        metrics = self.get("/minio/metrics/v3/api/requests")
        pattern = r'^minio_api_requests_total\{.*?\bname="(\w+)".*\} (\S+)$'
        counts = re.findall(pattern, metrics, re.MULTILINE)
        return Counter({name: round(float(count)) for name, count in counts})

    def get(self, path: str) -> str:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self.endpoint + path, timeout=START_SECONDS) as reply:
            return str(reply.read().decode())


@contextmanager
def minio(tools: Path, data: Path) -> Iterator[Minio]:
    """Runs a MinIO with one empty bucket, keeping its files in `data`."""
    port = process.free_port()
    store = Minio(port)
    options = process.flags(address=f"127.0.0.1:{port}", certs_dir=data / "certs")
    variables = {
        "MINIO_ROOT_USER": store.user,
        "MINIO_ROOT_PASSWORD": store.password,
        "MINIO_PROMETHEUS_AUTH_TYPE": "public",
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    command: process.Command = [
        tools / "minio/bin/minio",
        "server",
        "--quiet",
        *options,
        data / "objects",
    ]
    with process.start(command, variables) as server:
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                store.get("/minio/health/cluster")
                break
            except OSError as error:
                if server.child.poll() is not None or time.monotonic() > deadline:
                    raise server.failure("did not become ready") from error
                time.sleep(0.1)
        store.bucket.create()
        yield store


@contextmanager
def distant_minio(tools: Path, data: Path) -> Iterator[Minio]:
    """Engines reach this one through a relay. The benchmark's own copying and counting do not."""
    with minio(tools, data) as store, delayed(store.port, DELAY_SECONDS) as port:
        store.options["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{port}"
        yield store
