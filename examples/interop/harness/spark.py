"""Spark, in a worker process, because pyspark needs an environment of its own."""

import json
import pickle
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from compare import process
from compare.bench import ROOT

from .iceberg import Writer
from .rows import Row


@dataclass(frozen=True)
class Spark:
    worker: process.Running

    def sql(self, statement: str, table: Path | None = None) -> list[Row]:
        """`{table}` in the statement stands for `table`."""
        request = json.dumps(statement.replace("{table}", f"delta.`{table}`"))
        print(request, file=self.worker.child.stdin, flush=True)
        reply = pickle.loads(bytes.fromhex(self.worker.wait_for("reply")["reply"]))
        assert isinstance(reply, list), f"Spark failed on {request}:\n{reply}"
        return reply

    @contextmanager
    def using(self, settings: Mapping[str, str]) -> Iterator[None]:
        """Puts the old values back afterwards, as all tests share one Spark."""
        old = {name: self.sql(f"SET {name}")[0]["value"] for name in settings}
        try:
            for name, value in settings.items():
                self.sql(f"SET {name}={value}")
            yield
        finally:
            for name, value in old.items():
                self.sql(f"SET {name}={value}")

    def iceberg_table(self, writer: Writer) -> str:
        """Adds the writer's catalog, and returns the name of its table."""
        settings = {
            "type": "rest" if writer.uri.startswith("http") else "jdbc",
            "uri": writer.uri.replace("sqlite:///", "jdbc:sqlite:"),
            "warehouse": writer.warehouse,
            "io-impl": "org.apache.iceberg.io.ResolvingFileIO",
            "cache-enabled": "false",
            **writer.properties,
        }
        if Path(writer.uri.removeprefix("sqlite:///")).exists():
            # Its look for the catalog's tables would keep the file locked.
            settings["jdbc.init-catalog-tables"] = "false"
        catalog = f"spark.sql.catalog.{writer.catalog_name}"
        self.sql(f"SET `{catalog}`=org.apache.iceberg.spark.SparkCatalog")
        for key, value in settings.items():
            self.sql(f"SET `{catalog}.{key}`={value}")
        return f"{writer.catalog_name}.{writer.name}"

    def rows(self, table: Path, where: str = "true") -> list[Row]:
        return self.sql(f"SELECT * FROM {{table}} WHERE {where}", table)

    def feed(self, table: Path, bounds: str = "0") -> list[Row]:
        return self.sql(f"SELECT * FROM table_changes_by_path('{table}', {bounds})", table)


@contextmanager
def start(
    tools: Path, scratch: Path, engine: str = "spark", settings: Mapping[str, str] | None = None
) -> Iterator[Spark]:
    """`settings` is for those that cannot change once Spark runs."""
    script = Path(__file__).with_name("spark_worker.py")
    command: process.Command = [tools / engine / "bin/python", "-P", script, scratch]
    flags = [word for item in (settings or {}).items() for word in ("--conf", "=".join(item))]
    variables = {
        "PYTHONPATH": str(ROOT / "benches"),
        "PYSPARK_SUBMIT_ARGS": shlex.join([*flags, "pyspark-shell"]),
        "TZ": "UTC",
    }
    with process.start(command, variables) as worker:
        yield Spark(worker)
