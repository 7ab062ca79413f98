"""`changes`, Spark and delta-rs return the same feed, whoever wrote the table."""

import os
from datetime import UTC, datetime

import pytest

from compare import delta_log
from harness import readers
from harness.rows import assert_same, without
from harness.table import Table, deletes, upserts

TIME = "_commit_timestamp"
FEED = "delta.enableChangeDataFeed=true"
IN_COMMIT = "delta.enableInCommitTimestamps=true"
EVERY_KIND = {"insert", "delete", "update_preimage", "update_postimage"}


def properties(*settings):
    return [word for setting in settings for word in ("--table-property", setting)]


def age_the_log(table):
    """As a copy would, gives the log's files times that differ from those written in them."""
    for commit in delta_log.commits(table):
        seconds = 1_600_000_000 + 60 * commit.version
        os.utime(commit.path, (seconds, seconds))


@pytest.mark.parametrize(
    ("in_commit", "flags"),
    [
        (False, ()),
        (True, ()),
        (True, ("--partition-by", "team", "--enable-deletion-vectors", "false")),
        (True, ("--delete-mode", "soft")),
    ],
    ids=["file-times", "in-commit", "rewrites-partitioned", "soft"],
)
def test_others_read_our_feed(product, spark, in_commit, flags):
    table = Table(product, *flags, *properties(FEED, *[IN_COMMIT] * in_commit))
    table.apply(upserts(range(20), "first"), upserts([2, 20], "second") + deletes(3, 3), deletes(4))
    product.run("optimize", table.path)
    table.apply(upserts([3, 5], "third"), upserts([21], "fourth"))
    age_the_log(table.path)

    ours = product.feed(table.path)
    kinds = {row["_change_type"] for row in ours}
    assert kinds == EVERY_KIND - ({"delete"} if "soft" in flags else set())
    assert {row[TIME].year == 2020 for row in ours} == {not in_commit}
    assert_same("Spark", spark.feed(table.path), ours)
    theirs = readers.delta_rs_feed(table.path)
    if in_commit:
        assert_same("delta-rs", theirs, ours)
    else:
        # delta-rs takes the writer's note of the time, where the protocol names the file's.
        assert_same("delta-rs", without(theirs, TIME), without(ours, TIME))


@pytest.mark.parametrize(
    ("settings", "layout", "later"),
    [
        ("delta.enableDeletionVectors=true", "", IN_COMMIT),
        (IN_COMMIT, "PARTITIONED BY (team)", "delta.enableDeletionVectors=true"),
    ],
    ids=["in-commit-from-midway", "in-commit-partitioned"],
)
def test_we_read_sparks_feed(product, spark, settings, layout, later):
    table = Table(product)
    for statement in (
        f"""CREATE TABLE {{table}} USING delta {layout} TBLPROPERTIES ({FEED}, {settings})
        AS SELECT id, 'first' AS name, string(id % 2) AS team FROM range(0, 12, 1, 1)""",
        "DELETE FROM {table} WHERE id = 1",
        "UPDATE {table} SET name = 'second' WHERE id IN (2, 3)",
        f"ALTER TABLE {{table}} SET TBLPROPERTIES ({later})",
        "DELETE FROM {table} WHERE id = 4",
        """MERGE INTO {table} AS t
        USING (SELECT id, 'third' AS name, '2' AS team FROM range(11, 13)) AS s
        ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *""",
        "OPTIMIZE {table}",
        "RESTORE {table} TO VERSION AS OF 4",
    ):
        spark.sql(statement, table.path)
    table.apply(upserts([5, 20], "ours") + deletes(6))
    age_the_log(table.path)

    whole = spark.feed(table.path)
    assert {row["_change_type"] for row in whole} == EVERY_KIND
    assert_same("pixels-delta", product.feed(table.path), whole)

    middle = [row for row in whole if 2 <= row["_commit_version"] <= 4]
    versions = product.feed(table.path, "--starting-version", 2, "--ending-version", 4)
    assert_same("pixels-delta, by version,", versions, middle)
    start, end = (pick(row[TIME] for row in middle).replace(tzinfo=UTC) for pick in (min, max))
    bounds = ["--starting-timestamp", start.isoformat(), "--ending-timestamp", end.isoformat()]
    assert_same("pixels-delta, by time,", product.feed(table.path, *bounds), middle)


def test_we_read_the_reference_feed(product, spark, reference_tables):
    table = reference_tables / "cdc_ict_table"
    ours = product.feed(table)

    assert_same("Spark", spark.feed(table), ours)
    assert_same("delta-rs", readers.delta_rs_feed(table), ours)
    # Version 1 is older than version 0, and must be reported as it is.
    first = {row[TIME] for row in ours if row["_commit_version"] == 1}
    assert first == {datetime(2023, 5, 12, 6, 50, 6, 883000, UTC)}
