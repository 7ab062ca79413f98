"""Vacuum, log clean-up and checkpoints read the table's retention properties as Spark does."""

import pyarrow.parquet as pq
import pytest

from compare import delta_log
from harness import edits
from harness.rows import assert_same
from harness.spark_table import SparkTable
from harness.table import upserts

FILES = "delta.deletedFileRetentionDuration"
LOG = "delta.logRetentionDuration"
CLEAN_UP = "delta.enableExpiredLogCleanup"
# With each checkpoint, `apply` cleans the log and vacuums.
ALWAYS_CHECKPOINT = {"delta.checkpointInterval": "1"}

DAYS = {"30 days": 30, "90 DAYS": 90, "interval 1 week 6 days": 13}


def person(name):
    return {"id": 0, "name": name, "team": "a"}


@pytest.fixture(scope="module")
def overwritten(spark, tmp_path_factory):
    """Three versions, each of which has only a file of its own."""
    table = tmp_path_factory.mktemp("overwritten")
    spark.sql("CREATE TABLE {table} USING delta AS SELECT 0L id, 'v0' name, 'a' team", table)
    for version in (1, 2):
        spark.sql(f"INSERT OVERWRITE {{table}} VALUES (0, 'v{version}', 'a')", table)
    return table


def copy_with(product, spark, original, properties):
    table = SparkTable(product, spark)
    table.copy_from(original)
    with edits.editing(table.path, 0, "metaData") as (metadata,):
        metadata["configuration"] |= ALWAYS_CHECKPOINT | properties
    return table


def age_files(table, days):
    """Returns a file that was removed more than `days` ago, and one that was removed since."""
    edits.age(days + 5, *table.path.glob("*.parquet"))
    edits.age_removals(table.path, days + 1, version=1)
    edits.age_removals(table.path, days - 1, version=2)
    return [table.path / removal["path"] for removal in table.actions("remove")]


def age_log(table, days):
    """Adds versions 3 to 5. Version 4 was the current one `days` ago."""
    for id in (3, 4, 5):
        table.apply(upserts([id], "ours"))
    edits.age_log(table.path, days + 1, 0, 1, 2, 3, 4)
    edits.age_log(table.path, days - 1, 5)


def tombstones(table):
    """Of the last checkpoint."""
    checkpoint = max(table.path.glob("_delta_log/*.checkpoint.parquet"))
    removals = pq.read_table(checkpoint)["remove"].drop_null().to_pylist()
    return {table.path / removal["path"] for removal in removals}


def first_version(table):
    return delta_log.commits(table.path)[0].version


@pytest.mark.parametrize("value", DAYS)
def test_vacuum_keeps_files_for_the_retention(product, spark, overwritten, value):
    table = copy_with(product, spark, overwritten, {FILES: value})
    expired, retained = age_files(table, DAYS[value])
    table.start_model()

    product.run("vacuum", table.path)
    assert (expired.exists(), retained.exists()) == (False, True)
    table.apply(upserts([1], "ours"))
    product.run("optimize", table.path)
    product.run("vacuum", table.path)
    table.assert_spark_matches_model("apply, optimize and vacuum")
    assert table.spark_rows(version=1) == [person("v1")]


@pytest.mark.parametrize("command", ["apply", "optimize"])
@pytest.mark.parametrize("value", DAYS)
def test_a_checkpoint_keeps_removals_for_the_retention(product, spark, overwritten, value, command):
    table = copy_with(product, spark, overwritten, {FILES: value})
    _, retained = age_files(table, DAYS[value])
    if command == "apply":
        table.apply(upserts([1], "ours"))
    else:
        product.run("optimize", table.path)
    assert tombstones(table) == {retained}
    assert retained.exists()


def test_sparks_vacuum_keeps_retained_files_after_our_checkpoint(product, spark, overwritten):
    """It deletes an old file that the checkpoint does not name."""
    table = copy_with(product, spark, overwritten, {FILES: "30 days"})
    expired, retained = age_files(table, 30)
    product.run("optimize", table.path)
    table.sql("VACUUM {table}")
    assert (expired.exists(), retained.exists()) == (False, True)


@pytest.mark.parametrize("value", DAYS)
def test_the_log_is_kept_for_the_retention(product, spark, overwritten, value):
    table = copy_with(product, spark, overwritten, {LOG: value})
    table.start_model()
    age_log(table, DAYS[value])
    then = [row for row in table.model.rows if row["id"] != 5]

    table.apply(upserts([6], "ours"))
    product.run("optimize", table.path)
    product.run("vacuum", table.path)
    assert first_version(table) == 4
    table.assert_spark_matches_model("apply, optimize and vacuum")
    assert_same("Spark, at the oldest retained version,", table.spark_rows(version=4), then)


def test_the_log_is_kept_if_clean_up_is_off(product, spark, overwritten):
    table = copy_with(product, spark, overwritten, {CLEAN_UP: "False"})
    table.start_model()
    age_log(table, 400)

    table.apply(upserts([6], "ours"))
    assert first_version(table) == 0
    assert table.spark_rows(version=0) == [person("v0")]
    table.tidy()
    table.assert_spark_matches_model("apply, optimize and vacuum")


# Spark refuses to set these, but another writer may have.
@pytest.mark.parametrize("value", ["1 fortnight", "interval 2 months", "interval 1 day or so"])
def test_an_unreadable_retention_deletes_no_file(product, spark, overwritten, value):
    table = copy_with(product, spark, overwritten, {FILES: value})
    removed = age_files(table, 400)

    product.run("vacuum", table.path, status=None)
    product.run(*table.apply_command(upserts([1], "ours")), status=None)
    assert all(file.exists() for file in removed)
    if any(table.path.glob("_delta_log/*.checkpoint.parquet")):
        assert tombstones(table) == set(removed)


@pytest.mark.parametrize(("name", "value"), [(LOG, "interval 1 day or so"), (CLEAN_UP, "no")])
def test_an_unreadable_property_deletes_no_log_entry(product, spark, overwritten, name, value):
    table = copy_with(product, spark, overwritten, {name: value})
    for id in (3, 4):
        edits.age_log(table.path, 400, *range(table.version + 1))
        product.run(*table.apply_command(upserts([id], "ours")), status=None)
    assert first_version(table) == 0
