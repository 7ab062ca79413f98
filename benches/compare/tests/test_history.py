"""A rebuilt table is what a reader would have found, and samples favour no part of the log."""

import json
import os
from itertools import pairwise

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from compare import check, history

# When each file of the log was written. The checkpoint of version 2 came after version 3, and that
# of version 5 within the same tick of the clock as versions 4 and 5.
COMMIT_TIMES = [10, 20, 30, 40, 50, 50, 70]
CHECKPOINT_TIMES = {2: 45, 5: 50}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Version N holds the numbers 0 to N. All tests share it, as all samples of a run do."""
    table = tmp_path_factory.mktemp("table")
    for version in range(len(COMMIT_TIMES)):
        write_deltalake(table, pa.table({"id": [version]}), mode="append")
        if version in CHECKPOINT_TIMES:
            DeltaTable(table).create_checkpoint()
    # Only now, or delta-rs would clean up these old files.
    for version, time in enumerate(COMMIT_TIMES):
        os.utime(table / f"_delta_log/{version:020}.json", (time, time))
    for version, time in CHECKPOINT_TIMES.items():
        os.utime(table / f"_delta_log/{version:020}.checkpoint.parquet", (time, time))
    return table


@pytest.mark.parametrize(
    ("version", "checkpoints"), [(6, [2, 5]), (1, []), (2, []), (3, []), (4, [2]), (5, [2, 5])]
)
def test_a_rebuilt_table_has_only_what_was_written_by_then(table, tmp_path, version, checkpoints):
    past = history.rebuild(table, version, tmp_path / "past")

    log = past / "_delta_log"
    assert {file.name for file in log.iterdir()} == {
        *(f"{number:020}.json" for number in range(version + 1)),
        *(f"{number:020}.checkpoint.parquet" for number in checkpoints),
        *(["_last_checkpoint"] if checkpoints else []),
    }
    if checkpoints:
        assert json.loads((log / "_last_checkpoint").read_text())["version"] == checkpoints[-1]
    assert check.of_columns(past, ["id"]).rows == version + 1
    assert json.loads((table / "_delta_log/_last_checkpoint").read_text())["version"] == 5


def test_a_version_that_the_table_never_had_is_refused(table, tmp_path):
    with pytest.raises(FileNotFoundError):
        history.rebuild(table, len(COMMIT_TIMES), tmp_path / "past")


def test_samples_cover_the_run_and_the_checkpoint_interval():
    for last in range(1500, 2000):
        versions = history.sampled_versions(last)

        (step,) = {later - earlier for earlier, later in pairwise(versions)}
        assert 13 <= len(versions) <= 17
        assert versions[0] <= step and versions[-1] == last
        fifths = {version % history.CHECKPOINT_INTERVAL // 20 for version in versions}
        assert len(fifths) == 5
        assert {version % 10 for version in versions} == set(range(10))


def test_a_short_run_is_sampled_at_every_version():
    assert history.sampled_versions(6) == [1, 2, 3, 4, 5, 6]
