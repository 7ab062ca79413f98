"""Trino reads our table from MinIO, with the catalog and the SQL that the guide gives."""

import re
from datetime import datetime, timedelta

from compare.bench import ROOT
from harness import trino_server
from harness.model import Model
from harness.rows import assert_same
from harness.stream import stream_accounts

TABLE = "s3://lake/hybench/savingaccount"


def from_the_guide(language):
    guide = (ROOT / "docs/benchmark-tables.md").read_text()
    (block,) = re.findall(rf"^```{language}\n(.*?)^```", guide, re.MULTILINE | re.DOTALL)
    return block


def as_trino_gives(name, value):
    """Names in lower case, and times rounded to the millisecond."""
    if isinstance(value, datetime):
        value += timedelta(microseconds=500)
        value -= timedelta(microseconds=value.microsecond % 1000)
    return name.lower(), value


def test_trino_follows_a_registered_table(product, minio, trino_tools):
    model = Model(["accountID"])

    def merge(seed):
        model.apply(stream_accounts(product, TABLE, seed=seed))
        return [dict(map(as_trino_gives, row, row.values())) for row in model.rows]

    merge(seed=1)
    expected = merge(seed=2)
    assert any("deletion_vector" in entry.key for entry in minio.bucket.objects.all())
    catalogs, folder = {"delta": from_the_guide("properties")}, product.new_path("trino")
    with trino_server.start(trino_tools, folder, "delta-lake", catalogs, minio.options) as trino:
        *setup, count, _ = from_the_guide("sql").split(";")
        for statement in setup:
            trino.sql(statement)
        assert trino.sql(count)[0]["accounts"] == len(expected)

        everything = "SELECT * FROM delta.hybench.savingaccount"
        assert_same("Trino", trino.sql(everything), expected)
        expected = merge(seed=3)
        assert_same("Trino, after more commits,", trino.sql(everything), expected)
