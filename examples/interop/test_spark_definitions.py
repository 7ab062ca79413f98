"""What Spark declared of a column still holds after we write: length, NOT NULL and comment."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from compare import delta_log, process
from harness.rows import assert_same
from harness.spark_table import SparkTable
from harness.table import upserts

LIMITED = pa.schema(
    {
        "id": pa.int64(),
        "varying": pa.string(),
        "fixed": pa.string(),
        "record": pa.struct({"price": pa.decimal128(5, 2), "code": pa.string()}),
        "items": pa.list_(pa.string()),
        "lookup": pa.map_(pa.string(), pa.string()),
    }
)


@pytest.fixture(scope="module")
def limited(spark, tmp_path_factory):
    table = tmp_path_factory.mktemp("limited")
    spark.sql(
        """CREATE TABLE {table} (id LONG, varying VARCHAR(3), fixed CHAR(3),
            record STRUCT<price: DECIMAL(5, 2), code: VARCHAR(3)>, items ARRAY<CHAR(3)>,
            lookup MAP<VARCHAR(3), VARCHAR(3)>) USING delta""",
        table,
    )
    spark.sql(
        """INSERT INTO {table}
        VALUES (0, 'a ', 'a', struct(NULL, 'é😀é'), array('a', NULL), map('abc', 'abc'))""",
        table,
    )
    return table


TOO_LONG = {
    "varchar": {"varying": "abcd"},
    "char": {"fixed": "abcd"},
    # Delta on Spark rejects these too, where Spark's other formats would trim them.
    "varchar-spaces": {"varying": "ab   "},
    "char-spaces": {"fixed": "ab   "},
    "struct": {"record": {"code": "abcd"}},
    "array": {"items": ["a", "abcd"]},
    "map-key": {"lookup": {"abcd": "a"}},
    "map-value": {"lookup": {"a": "abcd"}},
}


@pytest.mark.parametrize("case", TOO_LONG)
def test_a_value_that_is_too_long_is_rejected(product, spark, limited, case):
    table = SparkTable(product, spark, schema=LIMITED)
    table.copy_from(limited)
    (column,) = TOO_LONG[case]
    assert column in table.refusal(*table.apply_command([{"id": 1} | TOO_LONG[case]]))


def test_a_value_that_fits_is_stored_as_spark_stores_it(product, spark, limited):
    """Lengths count characters. Spark pads a CHAR as it reads, and not as it writes."""
    table = SparkTable(product, spark, schema=LIMITED)
    table.copy_from(limited)
    (read,) = table.spark_rows()
    (stored,) = pq.read_table(table.path / table.actions("add")[0]["path"]).to_pylist()
    assert (stored["fixed"], read["fixed"]) == ("a", "a  ")

    table.apply([stored | {"id": 1}])
    (ours,) = delta_log.merges(table.path)[-1].new_files("add")
    assert pq.read_table(ours).to_pylist() == [stored | {"id": 1}]
    table.tidy()
    # This checks the length of every value that it copies.
    table.sql("UPDATE {table} SET id = 2 WHERE id = 0")
    assert_same("Spark", table.spark_rows(), [read | {"id": id} for id in (1, 2)])


def test_import_keeps_not_null_and_comments(product, spark):
    table, files = SparkTable(product, spark), product.new_path("csv")
    table.path = product.new_path("lake") / "people"
    table.sql(
        """CREATE TABLE {table} (id LONG NOT NULL COMMENT 'the key', name STRING NOT NULL,
            team STRING COMMENT 'if any') USING delta COMMENT 'everyone'"""
    )
    table.sql("INSERT INTO {table} VALUES (0, 'first', 'a')")
    declared = table.sql("DESCRIBE {table}")

    files.mkdir()
    (files / "people.properties").write_text(
        "tables=people\n"
        "table.people.primary-keys=id\n"
        "table.people.schema=id:bigint,name:string,team:string\n"
    )
    flags = process.flags(
        benchmark=files / "people.properties", csv_root=files, target_root=table.path.parent
    )
    (files / "people.csv").write_text("1,imported,\n")
    product.run("import", *flags)
    table.model.apply([{"id": 1, "name": "imported", "team": None}])
    table.merge_and_tidy(upserts([2], "ours"))

    assert table.sql("DESCRIBE {table}") == declared
    metadata = table.actions("metaData")[-1]
    assert metadata["description"] == "everyone"
    fields = json.loads(metadata["schemaString"])["fields"]
    assert [field["nullable"] for field in fields] == [False, False, True]
    (files / "people.csv").write_text("1,,a\n")
    assert "name" in table.refusal("import", *flags)
