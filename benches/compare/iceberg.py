"""Apache Iceberg's own REST catalog, and DuckDB as a reader of Iceberg."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import duckdb
import duckdb_extensions

from . import process


@contextmanager
def rest_catalog(jars: Path, folder: Path, properties: Mapping[str, str] = {}) -> Iterator[int]:
    """Gives its port. The warehouse is in `folder`, unless `properties` name another."""
    folder.mkdir(exist_ok=True)
    settings = {
        "type": "jdbc",
        "uri": f"jdbc:sqlite:{folder}/catalog.db",
        "clients": "1",
        "warehouse": f"file://{folder}/warehouse",
        "io-impl": "org.apache.iceberg.io.ResolvingFileIO",
        **properties,
    }
    port, program = process.free_port(), Path(__file__).with_name("LoopbackCatalog.java")
    pairs = [f"{name}={value}" for name, value in settings.items()]
    with process.start(["java", "-cp", jars / "*", program, port, *pairs]) as server:
        server.wait_for("listening")
        yield port


def connect() -> duckdb.DuckDBPyConnection:
    _install()
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    return connection.execute(
        "LOAD avro; LOAD httpfs; LOAD iceberg; SET enable_progress_bar = false"
    )


def attach(connection: duckdb.DuckDBPyConnection, uri: str) -> None:
    """Makes a REST catalog known as `lake`."""
    options = f"TYPE iceberg, ENDPOINT '{uri}', AUTHORIZATION_TYPE 'none'"
    connection.execute(f"ATTACH '' AS lake ({options}, ACCESS_DELEGATION_MODE 'none')")


@cache
def _install() -> None:
    for name in ("avro", "httpfs", "iceberg"):
        duckdb_extensions.import_extension(name)
