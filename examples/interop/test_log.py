"""Deletes and compaction, as an outside reader finds them in the JSON log and in a checkpoint."""

import pytest

from compare import delta_log
from harness.rows import assert_same
from harness.table import Table, deletes, has_vectors, upserts


def keep_only_the_last_checkpoint(table):
    """Removes the commits before it, so that no reader can fall back on them."""
    checkpoints = sorted((table.path / "_delta_log").glob("*.checkpoint*.parquet"))
    assert checkpoints, "no checkpoint was written"
    version = int(checkpoints[-1].name[:20])
    for commit in delta_log.commits(table.path):
        if commit.version < version:
            commit.path.unlink()
    return version


@pytest.mark.parametrize("compacted", [False, True])
@pytest.mark.parametrize("source", ["json", "checkpoint"])
def test_deleted_rows_stay_deleted(product, spark, source, compacted):
    interval = 1 if source == "checkpoint" else 1000
    table = Table(product, "--table-property", f"delta.checkpointInterval={interval}")
    table.apply(upserts(range(1, 11), "first"), deletes(5), deletes(9))
    assert has_vectors(table.path)
    if compacted:
        product.run("optimize", table.path)
        assert not table.actions("add")[-1].get("deletionVector")

    if source == "checkpoint":
        assert keep_only_the_last_checkpoint(table) == table.version
    else:
        assert not list(table.path.glob("_delta_log/*checkpoint*"))
    assert len(table.model.rows) == 8
    table.assert_readers_match_model()
    assert_same("Spark", spark.rows(table.path), table.model.rows)


def test_vacuum_leaves_what_readers_need(product):
    table = Table(product, "--table-property", "delta.deletedFileRetentionDuration=interval 0 days")
    table.apply(upserts(range(100), "first"), deletes(5))
    product.run("optimize", table.path)
    table.apply(deletes(6), deletes(7))
    product.run("vacuum", table.path, "--retain-hours", 0)

    assert not (table.path / table.actions("add")[0]["path"]).exists()
    table.assert_readers_match_model()
