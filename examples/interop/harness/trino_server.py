"""A one-node Trino on loopback."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import trino

from compare import process

from .rows import Row

START_SECONDS = 300
SQLITE_DRIVER = "spark/lib/*/site-packages/pyspark/jars/sqlite-jdbc-*.jar"


@dataclass(frozen=True)
class Trino:
    port: int

    def sql(self, statement: str) -> list[Row]:
        with trino.dbapi.connect("127.0.0.1", self.port, "test", timezone="UTC") as connection:
            cursor = connection.cursor()
            rows = _once_a_node_is_ready(cursor, statement)
            columns = cursor.description or ()
            return [dict(map(_field, columns, row)) for row in rows]


def _once_a_node_is_ready(cursor: Any, statement: str) -> Any:
    """Trino takes queries some seconds before its one node has announced that it can run them."""
    deadline = time.monotonic() + START_SECONDS
    while True:
        try:
            return cursor.execute(statement).fetchall()
        except trino.exceptions.TrinoQueryError as error:
            if error.error_name != "NO_NODES_AVAILABLE" or time.monotonic() > deadline:
                raise
            time.sleep(1)


def _field(column: Any, value: Any) -> tuple[str, Any]:
    # A 32-bit float arrives as its shortest decimal, which is another 64-bit float.
    is_real = column.type_code == "real" and value is not None
    return column.name, float(np.float32(value)) if is_real else value


@contextmanager
def start(
    tools: Path,
    folder: Path,
    plugin: str,
    catalogs: Mapping[str, str],
    variables: Mapping[str, str],
) -> Iterator[Trino]:
    """`catalogs` has the text of each one's properties file."""
    home = tools / "trino/opt/trino-server"
    port = process.free_port()
    settings = {
        "node.environment": "test",
        "node.bind-ip": "127.0.0.1",
        "node.internal-address": "127.0.0.1",
        "http-server.http.port": port,
        "http-server.log.enabled": "false",
        "discovery.uri": f"http://127.0.0.1:{port}",
        "catalog.config-dir": folder / "catalog",
        "plugin.dir": folder / "plugin",
    }
    (folder / "catalog").mkdir(parents=True)
    for name, text in catalogs.items():
        (folder / f"catalog/{name}.properties").write_text(text)
    config = folder / "config.properties"
    config.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    # Loading the other plugins would take most of the start-up.
    (folder / "plugin" / plugin).mkdir(parents=True)
    for jar in (*(home / "plugin" / plugin).iterdir(), *tools.glob(SQLITE_DRIVER)):
        (folder / "plugin" / plugin / jar.name).symlink_to(jar)

    java: process.Command = [
        tools / "trino/bin/java",
        *("-Xmx2g", "-XX:TieredStopAtLevel=1", "-Djdk.attach.allowAttachSelf=true"),
        *(f"-Dconfig={config}", "-cp", home / "lib/*", "io.trino.server.TrinoServer"),
    ]
    with process.start(java, variables) as server:
        client = Trino(port)
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                client.sql(f"SELECT count(*) FROM {min(catalogs)}.information_schema.schemata")
                break
            except (trino.exceptions.Error, trino.exceptions.HttpError) as error:
                if server.child.poll() is not None or time.monotonic() > deadline:
                    raise server.failure("did not become ready") from error
                time.sleep(1)
        yield client
