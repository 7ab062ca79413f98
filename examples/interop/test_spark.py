"""Delta on Spark and pixels-delta take turns on one table."""

import numpy as np
import pytest

from compare.datasets import BUCKET, bucket_of
from harness import readers
from harness.model import Model
from harness.rows import assert_same, without
from harness.stream import stream_accounts
from harness.table import Table, actions, deletes, has_vectors, upserts


def test_spark_reads_a_soft_delete_table(product, spark):
    table = product.new_path("table")
    for seed in (1, 2):
        stream_accounts(product, table, "--delete-mode", "soft", seed=seed)
    assert has_vectors(table)
    assert_same("Spark", spark.rows(table), product.rows(table))


@pytest.mark.parametrize(
    "flags",
    [(), ("--enable-deletion-vectors", "false", "--partition-by", "team")],
    ids=["vectors", "rewrites-partitioned"],
)
def test_we_carry_on_after_each_of_sparks_commands(product, spark, flags):
    table = Table(product, *flags)
    rounds = iter(range(10))

    def we_write():
        turn = next(rounds)
        # Among these are keys that Spark has just deleted, updated or inserted.
        table.apply(upserts([3, 11, 21, 100, 30 + turn], f"turn {turn}") + deletes(50 + turn))
        table.assert_readers_match_model()

    def spark_runs(statement, operation, effect=()):
        spark.sql(statement, table.path)
        assert table.actions("commitInfo")[-1]["operation"] == operation
        table.model.apply(effect)
        we_write()

    table.apply(upserts(range(40), "first"), upserts(range(40, 80), "first"), deletes(0))
    assert_same("Spark", spark.rows(table.path), table.model.rows)

    spark_runs("OPTIMIZE {table}", "OPTIMIZE")
    spark_runs("DELETE FROM {table} WHERE id IN (2, 3)", "DELETE", deletes(2, 3))
    renamed = [row | {"name": "renamed"} for row in table.model.rows if row["id"] in (10, 11)]
    spark_runs("UPDATE {table} SET name = 'renamed' WHERE id IN (10, 11)", "UPDATE", renamed)

    restored_version, restored_rows = table.version, table.model.rows
    spark_runs(
        """MERGE INTO {table} AS t
        USING (SELECT id, 'merged' AS name, 'a' AS team FROM VALUES 20L, 21L, 101L AS v(id)) AS s
        ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *""",
        "MERGE",
        [{"id": id, "name": "merged", "team": "a"} for id in (20, 21, 101)],
    )
    table.model = Model(["id"])
    spark_runs(f"RESTORE {{table}} TO VERSION AS OF {restored_version}", "RESTORE", restored_rows)

    files = set(table.path.rglob("*.parquet"))
    spark.sql("VACUUM {table} RETAIN 0 HOURS", table.path)
    assert files - set(table.path.rglob("*.parquet")), "the vacuum removed nothing"
    we_write()
    assert_same("Spark", spark.rows(table.path), table.model.rows)


def test_the_spool_survives_sparks_vacuum(product, spark):
    table = product.new_path("table")
    model = Model(["accountID"])
    model.apply(stream_accounts(product, table, seed=1))
    spark.sql("VACUUM {table} RETAIN 0 HOURS", table)
    model.apply(stream_accounts(product, table, seed=2))

    assert len({txn["appId"] for txn in actions(table, "txn")}) == 1
    assert_same("Spark", spark.rows(table), model.rows)


def test_we_merge_into_sparks_table_of_buckets(product, spark):
    table = product.new_path("table")
    # Not the server's buckets: a stored id may come from another count, and must be kept.
    spark.sql(
        f"""CREATE TABLE {{table}} USING delta PARTITIONED BY ({BUCKET})
        TBLPROPERTIES (delta.enableDeletionVectors = true)
        AS SELECT int(id) AS accountID, int(id) AS userID, float(id / 4) AS balance,
            0 AS Isblocked, timestamp_seconds(id) AS ts, timestamp(NULL) AS freshness_ts,
            int(200 + id % 4) AS {BUCKET}
        FROM range(1, 301, 1, 1)""",
        table,
    )
    before = spark.rows(table)
    changes = stream_accounts(product, table, seed=1)

    model = Model(["accountID"])
    model.apply(without(before, BUCKET) + changes)
    after = spark.rows(table)
    assert_same("Spark", without(after, BUCKET), model.rows)
    assert_same("pixels-delta", product.rows(table), after)
    assert_same("DuckDB", readers.duckdb(table), after)

    stored = {row["accountID"]: row[BUCKET] for row in before}
    for row in after:
        key = row["accountID"]
        assert row[BUCKET] == stored.get(key, bucket_of(np.array([key], np.int32))[0]), row


def test_we_read_a_reference_table_with_a_vector(product, reference_tables):
    table = reference_tables / "table-with-dv-small"
    assert_same("pixels-delta", product.rows(table), [{"value": n} for n in range(1, 9)])
