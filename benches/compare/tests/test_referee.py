"""The checks behind every figure accept a right table and reject a wrong one."""

import os
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from compare import check, datasets
from compare.bench import Bench
from compare.datasets import OP, Dataset, Workload
from compare.engines import DELTA_RS, SAIL, merge_with

COMMITS = [
    {1: "UPDATE", 2: "DELETE", 50: "INSERT"},
    {1: "DELETE", 3: "UPDATE", 50: "UPDATE"},
    {4: "UPDATE"},
]


def rows(ids, balance):
    time = datetime(2024, 1, 1, tzinfo=UTC)
    return pa.table(
        {
            "accountID": pa.array(ids, pa.int32()),
            "balance": pa.array([balance] * len(ids), pa.float32()),
            "ts": pa.array([time] * len(ids), pa.timestamp("us", "UTC")),
        }
    )


@pytest.fixture
def bench(tmp_path):
    tools = Path(os.environ["PIXELS_DELTA_TOOLS"])
    bench = Bench(tmp_path, tools, tmp_path, builds=False, quick=True, peer="sail", peer_commits=1)
    with bench.scenario():
        yield bench


@pytest.fixture
def data(tmp_path):
    (tmp_path / "base").mkdir()
    pq.write_table(rows(range(20), 0), tmp_path / "base/00000.parquet")
    changes = [tmp_path / f"{number}.parquet" for number in range(len(COMMITS))]
    for number, commit in enumerate(COMMITS):
        batch = rows(list(commit), number + 1).append_column(OP, [list(commit.values())])
        pq.write_table(batch, changes[number])
    return Dataset(Workload(), ["accountID"], tmp_path / "base", changes)


@pytest.mark.parametrize("peer", [DELTA_RS, SAIL], ids=lambda peer: peer.engine)
@pytest.mark.parametrize("shape", ["plain", "soft", "buckets"])
def test_a_peer_matches_the_model_only_with_every_commit(bench, data, peer, shape):
    if shape == "soft":
        data = datasets.with_soft_deletes(data, bench.new_path("soft"))
    elif shape == "buckets":
        data = datasets.with_buckets(data, bench.new_path("buckets"))
    run = merge_with(bench, peer, data)

    assert check.of_table(run.table, data) == check.of_model(data)
    assert check.of_model(data).rows == (21 if shape == "soft" else 19)
    # The last commit changes one value and no count.
    assert check.of_table(run.table, data, version=2) != check.of_model(data)


def test_the_feed_is_read_up_to_the_last_commit_asked_for(bench, data):
    data = replace(data, feed=True)
    table = merge_with(bench, DELTA_RS, data).table

    # An update is two rows.
    assert [check.of_feed(table, data.first(commits)).rows for commits in (1, 3)] == [4, 11]


def test_rows_read_out_by_a_peer_match_the_model_only_with_every_commit(bench, data, tmp_path):
    table, file = merge_with(bench, DELTA_RS, data).table, tmp_path / "rows.parquet"
    found = DeltaTable(table).to_pyarrow_table(engine="datafusion")
    # LakeSoul keeps its names in lower case.
    pq.write_table(found.rename_columns([name.lower() for name in found.column_names]), file)

    assert check.of_file(file, data) == check.of_model(data)
    assert check.of_file(file, data) != check.of_model(data.first(2))
    assert check.scan_answer(file) == (19, 2 + 2 + 3)


def test_buckets_are_those_of_pixels():
    assert list(datasets.bucket_of(np.array([0, 1, 1426550659], np.int32))) == [94, 36, 0]
