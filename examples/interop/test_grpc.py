"""Outside readers find what we find in tables that `merge` wrote over gRPC."""

import pytest

from compare.datasets import BUCKET, DELETED_AT, IS_DELETED, OP
from harness import readers
from harness.model import Model
from harness.rows import assert_same, without
from harness.stream import stream_accounts
from harness.table import actions, has_vectors


@pytest.mark.parametrize(
    ("delete_mode", "vectors", "partition"),
    [
        *((mode, vectors, None) for mode in ("hard", "soft", "ignore") for vectors in (1, 0)),
        ("hard", 1, BUCKET),
        ("hard", 0, "Isblocked"),
        ("soft", 1, "Isblocked"),
    ],
)
def test_readers_agree_with_us_and_the_model(product, delete_mode, vectors, partition):
    table = product.new_path("table")
    flags = ["--delete-mode", delete_mode, "--enable-deletion-vectors", ("false", "true")[vectors]]
    flags += ["--partition-by", partition] if partition else []
    model = Model(["accountID"], delete_mode)
    for seed in (1, 2):
        changes = stream_accounts(product, table, *flags, seed=seed)
        assert {change[OP] for change in changes} == {"INSERT", "UPDATE", "DELETE"}
        model.apply(changes)

    assert has_vectors(table) == bool(vectors)
    assert actions(table, "metaData")[-1]["partitionColumns"] == ([partition] if partition else [])
    ours = product.rows(table)
    assert_same("delta-rs", readers.delta_rs(table), ours)
    assert_same("DuckDB", readers.duckdb(table), ours)
    assert_same("pixels-delta", without(without(ours, DELETED_AT), BUCKET), model.rows)
    if delete_mode == "soft":
        marks = {(row[IS_DELETED], row[DELETED_AT] is not None) for row in ours}
        assert marks == {(True, True), (False, False)}
