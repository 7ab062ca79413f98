"""A table that Spark makes and reads, and that pixels-delta works on in between."""

import json
import shutil
from pathlib import Path
from typing import Any

from compare import process
from compare.datasets import OP

from .product import Product
from .rows import Row, assert_same
from .spark import Spark
from .table import PEOPLE, Table

# Two files of `PEOPLE`, so that there is something to compact.
FOUR_PEOPLE = "SELECT id, 'first' AS name, 'a' AS team FROM range(0, 4, 1, 2)"


class SparkTable(Table):
    def __init__(self, product: Product, spark: Spark, *flags: str, schema: Any = PEOPLE) -> None:
        super().__init__(product, *flags, schema=schema)
        self.spark = spark
        # What Spark selects.
        self.columns = "*"

    def sql(self, statement: str) -> list[Row]:
        return self.spark.sql(statement, self.path)

    def create(self, clauses: str = "", query: str = FOUR_PEOPLE) -> None:
        self.sql(f"CREATE TABLE {{table}} USING delta {clauses} AS {query}")

    def copy_from(self, original: Path) -> None:
        """Spark remembers the log of each path, so edits are made to a copy."""
        self.path = self.product.new_path("table")
        shutil.copytree(original, self.path)

    def spark_rows(self, version: int | None = None) -> list[Row]:
        when = "" if version is None else f"VERSION AS OF {version}"
        return self.sql(f"SELECT {self.columns} FROM {{table}} {when}")

    def start_model(self) -> None:
        """From what Spark reads before we touch the table."""
        self.model.apply(self.spark_rows())

    def assert_spark_matches_model(self, after: str) -> None:
        assert_same(f"Spark, after {after},", self.spark_rows(), self.model.rows)

    def preview(self) -> list[Row]:
        """As plain JSON, which needs no other engine to open the table."""
        printed = self.product.run("preview", self.path, "all", "--format", "jsonl").stdout
        return [json.loads(line) for line in printed.splitlines()]

    def tidy(self) -> None:
        self.product.run("optimize", self.path)
        self.product.run("vacuum", self.path, "--retain-hours", 0)

    def merge_and_tidy(self, changes: list[Row]) -> None:
        """Spark must find the model's rows after each."""
        self.apply(changes)
        self.assert_spark_matches_model("apply")
        self.tidy()
        self.assert_spark_matches_model("optimize and vacuum")

    def apply_command(self, changes: list[Row], *flags: str) -> list[process.Word]:
        target = process.flags(target_path=self.path, key="id", op_column=OP)
        file = self.product.change_file(self.schema, changes)
        return ["apply", *target, *self.flags, *flags, file]

    def refusal(self, *words: process.Word) -> str:
        """Runs a command that must fail and commit nothing, and returns its message."""
        version = self.version
        message = self.product.run(*words, status=1).stderr
        assert self.version == version, "a refused command made a commit"
        # The folder is named after the test, so it may hold the very word that is looked for.
        return message.replace(str(self.product.scratch).lstrip("/"), "")
