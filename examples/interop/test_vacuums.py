"""Other engines' vacuums on a table that has our default retention of one hour."""

from deltalake import DeltaTable

from harness import edits
from harness.rows import assert_same
from harness.table import Table, deletes, upserts

HOUR_IN_DAYS = 1 / 24


def table_with_history(product):
    """Returns the table, and the rows of each version that was current within the last hour."""
    table = Table(product, "--table-property", "delta.enableChangeDataFeed=true")
    table.apply(upserts(range(20), "first"), deletes(1), deletes(2), upserts([3], "second"))
    last_old, rows = table.version, {table.version: table.model.rows}
    edits.age(3 * HOUR_IN_DAYS, *table.path.rglob("*.parquet"), *table.path.glob("*.bin"))
    for version in range(last_old + 1):
        edits.age_removals(table.path, 2 * HOUR_IN_DAYS, version)
    edits.age_log(table.path, 2 * HOUR_IN_DAYS, *range(last_old + 1))

    table.flags = ("--table-property", "delta.checkpointInterval=1")
    for changes in (deletes(4), upserts([5], "third")):
        table.apply(changes)
        rows[table.version] = table.model.rows
    product.run("optimize", table.path)
    return table, rows


def test_every_version_of_the_last_hour_survives_sparks_vacuum(product, spark):
    table, rows = table_with_history(product)
    feed = product.feed(table.path, "--starting-version", min(rows) + 1)
    stray = table.path / "part-stray.parquet"
    stray.touch()
    edits.age(2 * HOUR_IN_DAYS, stray)

    spark.sql("VACUUM {table}", table.path)
    assert not stray.exists(), "Spark did not take the table's retention"
    for version, expected in rows.items():
        found = spark.sql(f"SELECT * FROM {{table}} VERSION AS OF {version}", table.path)
        assert_same(f"Spark, at version {version},", found, expected)
    assert_same("The feed", product.feed(table.path, "--starting-version", min(rows) + 1), feed)


def test_the_vacuum_of_delta_rs_leaves_the_latest_version_whole(product):
    table, _ = table_with_history(product)
    table.apply(deletes(6))
    edits.age(2 * HOUR_IN_DAYS, *table.path.glob("*.parquet"), *table.path.glob("*.bin"))
    for is_full in (False, True):
        DeltaTable(table.path).vacuum(dry_run=False, full=is_full)
        table.assert_readers_match_model()
