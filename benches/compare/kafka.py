"""A private Kafka broker on loopback, and Debezium's connectors in Kafka Connect."""

import subprocess
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, TopicPartition

from . import process
from .postgres import HOST, ROLE, Postgres

PATIENCE_SECONDS = 180
QUIET = {"log_level": 0}


@dataclass(frozen=True)
class Kafka:
    jars: Path
    folder: Path
    port: int

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    def java(self, main: str, *words: process.Word) -> list[process.Word]:
        options = ["-Xmx1g", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        return ["java", *options, "-cp", self.jars / "*", main, *words]

    def consumer(self, options: Mapping[str, str | int] | None = None) -> Consumer:
        own = {"bootstrap.servers": self.address, "group.id": "test", "enable.auto.commit": False}
        return Consumer({**own, **QUIET, **(options or {})})

    def ends(self) -> dict[str, list[int]]:
        """The end of each partition of each topic. Empty while the broker does not answer."""
        with self.consumer() as consumer:
            try:
                return {
                    name: [
                        consumer.get_watermark_offsets(TopicPartition(name, number), 5)[1]
                        for number in sorted(topic.partitions)
                    ]
                    for name, topic in consumer.list_topics(timeout=5).topics.items()
                    if not name.startswith("__")
                }
            except KafkaException:
                return {}

    def is_ready(self) -> bool:
        with self.consumer() as consumer:
            try:
                return bool(consumer.list_topics(timeout=1).brokers)
            except KafkaException:
                return False

    @contextmanager
    def running(self) -> Iterator[process.Running]:
        with process.start(self.java("kafka.Kafka", self.folder / "broker.properties")) as broker:
            until(broker, self.is_ready)
            yield broker

    @contextmanager
    def connect(
        self, connector: Mapping[str, process.Word], registry: str | None = None
    ) -> Iterator[process.Running]:
        """It writes JSON with schemas or, given a registry, Avro. Its offsets outlast it."""
        worker: dict[str, process.Word] = {
            "bootstrap.servers": self.address,
            "listeners": f"http://{HOST}:{process.free_port()}",
            "offset.storage.file.filename": self.folder / f"{connector['name']}.offsets",
            "offset.flush.interval.ms": 10_000,
            "plugin.discovery": "service_load",
            "producer.compression.type": "lz4",
            "producer.batch.size": 500_000,
        }
        for part in ("key", "value"):
            worker[f"{part}.converter"] = "org.apache.kafka.connect.json.JsonConverter"
            worker[f"{part}.converter.replace.null.with.default"] = "false"
            if registry:
                worker[f"{part}.converter"] = "io.apicurio.registry.utils.converter.AvroConverter"
                settings = {"url": registry, "auto-register": "true", "as-confluent": "true"}
                for key, value in (settings | {"headers.enabled": "false"}).items():
                    worker[f"{part}.converter.apicurio.registry.{key}"] = value
        files = [
            _write(self.folder / f"{connector['name']}-{name}.properties", settings)
            for name, settings in (("worker", worker), ("connector", connector))
        ]
        main = "org.apache.kafka.connect.cli.ConnectStandalone"
        with process.start(self.java(main, *files)) as running:
            yield running


def cluster(
    jars: Path, folder: Path, more: Mapping[str, process.Word] | None = None, *listeners: str
) -> Kafka:
    """A new broker that is yet to be started."""
    folder.mkdir(exist_ok=True)
    kafka, controller = Kafka(jars, folder, process.free_port()), f"{HOST}:{process.free_port()}"
    settings: dict[str, process.Word] = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@{controller}",
        "controller.listener.names": "CONTROLLER",
        "listeners": ",".join(
            [f"PLAINTEXT://{kafka.address}", f"CONTROLLER://{controller}", *listeners]
        ),
        "listener.security.protocol.map": (
            "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL"
        ),
        "log.dirs": folder / "data",
        "offsets.topic.num.partitions": 1,
        "offsets.topic.replication.factor": 1,
        "transaction.state.log.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        # So that a broker which was killed is soon let in again.
        "broker.session.timeout.ms": 3000,
        "broker.heartbeat.interval.ms": 500,
    }
    file = _write(folder / "broker.properties", {**settings, **(more or {})})
    command = kafka.java(
        "kafka.tools.StorageTool", "format", "-t", uuid.uuid4().hex[:22], "-c", file
    )
    subprocess.run([str(word) for word in command], check=True, capture_output=True)
    return kafka


def postgres_connector(
    server: Postgres, database: str, name: str, partitions: int
) -> dict[str, process.Word]:
    return connector(name, partitions) | {
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "plugin.name": "pgoutput",
        "slot.name": name,
        "database.port": server.port,
        "database.user": ROLE,
        "database.password": server.password,
        "database.dbname": database,
    }


def connector(name: str, partitions: int) -> dict[str, process.Word]:
    """`name` leads the names of its topics."""
    return {
        "name": name,
        "topic.prefix": name,
        "database.hostname": HOST,
        "skipped.operations": "none",
        "poll.interval.ms": 50,
        "retriable.restart.connector.wait.ms": 1000,
        "topic.creation.default.replication.factor": 1,
        "topic.creation.default.partitions": partitions,
    }


def until(running: process.Running, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if running.child.poll() is not None or time.monotonic() > deadline:
            raise running.failure("did not get there")
        time.sleep(0.2)


def _write(file: Path, settings: Mapping[str, process.Word]) -> Path:
    file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    return file
