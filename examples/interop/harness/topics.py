"""The topics of one test on a real broker, and their mirror."""

import json
import subprocess
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from compare import process
from compare.kafka import QUIET, Kafka

from . import readers
from .product import Product

COLUMNS = [{"field": "id", "type": "int32"}, {"field": "name", "type": "string", "optional": True}]
UNCHANGED = "__debezium_unavailable_value"
SCHEMA = {"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": COLUMNS}]}


@dataclass
class Topics:
    kafka: Kafka
    product: Product
    flags: list[process.Word] = field(default_factory=list)

    @property
    def prefix(self) -> str:
        return self.product.scratch.name.lower()

    @property
    def item(self) -> str:
        return f"{self.prefix}.public.item"

    @property
    def lake(self) -> Path:
        return self.product.scratch / "lake"

    @cached_property
    def admin(self) -> AdminClient:
        return AdminClient({"bootstrap.servers": self.kafka.address, **QUIET})

    @cached_property
    def producer(self) -> Producer:
        return self.new_producer({"compression.type": "zstd", "enable.idempotence": True})

    def new_producer(self, options: dict[str, Any]) -> Producer:
        return Producer({"bootstrap.servers": self.kafka.address, **QUIET, **options})

    def create(self, topic: str, partitions: int) -> None:
        self.admin.create_topics([NewTopic(topic, partitions)])[topic].result()

    def send(self, records: Iterable[dict[str, Any]], producer: Producer | None = None) -> None:
        """A key or a value that is not bytes goes as JSON. The topic is `item` unless named."""
        producer = self.producer if producer is None else producer
        for record in records:
            parts: dict[str, Any] = {
                name: part if isinstance(part, bytes | None) else json.dumps(part)
                for name, part in record.items()
                if name in ("key", "value")
            }
            arguments: dict[str, Any] = {"topic": self.item, **record, **parts}
            producer.produce(**arguments)
        assert producer.flush(60) == 0

    def items(self, table: str = "item") -> dict[int, str]:
        path = self.lake / "public" / table
        if not (path / "_delta_log" / f"{0:020}.json").exists():
            return {}
        return {row["id"]: row["name"] for row in readers.duckdb(path)}

    def command(self, *more: process.Word) -> list[process.Word]:
        source = f"kafka://{self.kafka.address}/{self.prefix}\\..*"
        return ["replicate", "--source", source, "--target-root", self.lake, *self.flags, *more]

    def catch_up(self, *more: process.Word, status: int = 0) -> subprocess.CompletedProcess[str]:
        command = self.command("--trigger-mode", "available-now", *more)
        return self.product.run(*command, status=status)

    def job(self, *more: process.Word) -> AbstractContextManager[process.Running]:
        return process.start([self.product.binary, *self.command(*more)])


def event(
    op: str, key: int, name: Any = None, sent: int = 0, lsn: int | None = None, **more: Any
) -> dict[str, Any]:
    """A record of `item`. `sent` is the connector's time, and `more` is for the producer."""
    after = {"id": key, "name": name} if op in "cur" else None
    source = {"schema": "public", "table": "item", "lsn": lsn or 1}
    if lsn is not None:
        source["sequence"] = f'["1","{lsn}"]'
    payload = {"op": op, "after": after, "source": source, "ts_ns": sent}
    return {"key": {"id": key}, "value": {"schema": SCHEMA, "payload": payload}, **more}
