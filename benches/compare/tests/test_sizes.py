"""The largest table shrinks to the disk, and says so when nothing fits."""

import pytest

from compare.errors import BenchmarkError
from compare.scenarios.billion import SPARE_DISK_BYTES, files_that_fit


@pytest.mark.parametrize(("room", "files"), [(10**12, 1000), (11 * 10**9, 500), (43 * 10**6, 1)])
def test_the_table_leaves_the_spare_room_free(room, files):
    assert files_that_fit(SPARE_DISK_BYTES + room, row_bytes=22) == files


def test_a_full_disk_fails_the_scenario():
    with pytest.raises(BenchmarkError, match="disk"):
        files_that_fit(SPARE_DISK_BYTES, row_bytes=22)
