"""A checkpoint of no bytes, as a writer leaves when it dies, is passed over and repaired."""

import json

import pyarrow.parquet as pq
import pytest

from harness import edits
from harness.spark_table import SparkTable
from harness.table import upserts

HINT = "_delta_log/_last_checkpoint"


@pytest.fixture(scope="module")
def checkpointed(spark, tmp_path_factory):
    """Versions 0 to 4, each of one file, with checkpoints at 2 and 4."""
    table = tmp_path_factory.mktemp("checkpointed")
    spark.sql(
        """CREATE TABLE {table} USING delta TBLPROPERTIES (delta.checkpointInterval = 2)
        AS SELECT 0L id, 'v0' name, 'a' team""",
        table,
    )
    for version in range(1, 5):
        spark.sql(f"INSERT OVERWRITE {{table}} VALUES (0, 'v{version}', 'a')", table)
    return table


def checkpoint(table, version):
    return table.path / f"_delta_log/{version:020}.checkpoint.parquet"


def emptied(product, spark, original, version, hint):
    table = SparkTable(product, spark)
    table.copy_from(original)
    assert checkpoint(table, version).exists()
    edits.overwrite(checkpoint(table, version), b"")
    size = pq.read_metadata(original / checkpoint(table, hint).relative_to(table.path)).num_rows
    edits.overwrite(table.path / HINT, json.dumps({"version": hint, "size": size}).encode())
    return table


def assert_has_a_sound_checkpoint(table, since):
    version = json.loads((table.path / HINT).read_text())["version"]
    assert version >= since, "no checkpoint was written"
    assert checkpoint(table, version).stat().st_size, "the empty checkpoint is still the last"
    assert pq.read_table(checkpoint(table, version))["add"].drop_null()


@pytest.mark.parametrize(
    ("empty", "hint"), [(4, 4), (4, 2), (2, 4)], ids=["named", "not-named", "earlier"]
)
def test_clean_up_does_not_rely_on_an_empty_checkpoint(product, spark, checkpointed, empty, hint):
    table = emptied(product, spark, checkpointed, empty, hint)
    # Its version was the current one when the retention period began, so it must still open.
    edits.age_log(table.path, 40, *range(empty + 1))
    table.start_model()

    table.apply(upserts([1], "ours"), upserts([2], "ours"))
    assert_has_a_sound_checkpoint(table, since=5)
    product.run("optimize", table.path)
    product.run("vacuum", table.path)
    table.assert_spark_matches_model("apply, optimize and vacuum")
    assert table.spark_rows(version=empty) == [{"id": 0, "name": f"v{empty}", "team": "a"}]


@pytest.mark.parametrize("hint", [4, 2], ids=["named", "not-named"])
def test_an_empty_checkpoint_of_the_last_version_is_replaced(product, spark, checkpointed, hint):
    table = emptied(product, spark, checkpointed, 4, hint)
    product.run("optimize", table.path)
    assert table.version == 4
    assert_has_a_sound_checkpoint(table, since=4)
    assert table.spark_rows() == [{"id": 0, "name": "v4", "team": "a"}]
