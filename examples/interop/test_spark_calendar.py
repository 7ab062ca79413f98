"""Dates before 1582 and times before 1900, on which Spark's old and new calendars differ."""

from datetime import UTC, date, datetime

import pyarrow as pa
import pytest

from harness.rows import assert_same
from harness.spark_table import SparkTable
from harness.table import deletes

SCHEMA = pa.schema({"id": pa.int64(), "day": pa.date32(), "at": pa.timestamp("us", "UTC")})


def writing(mode, timestamps="INT96"):
    return {
        "spark.sql.parquet.datetimeRebaseModeInWrite": mode,
        "spark.sql.parquet.int96RebaseModeInWrite": mode,
        "spark.sql.parquet.outputTimestampType": timestamps,
    }


def rows_of(day, at):
    return f"SELECT id, date'{day}' AS day, timestamp'{at}' AS at FROM range(0, 4, 1, 2)"


def test_spark_reads_our_old_values_on_its_defaults(product, spark):
    table = SparkTable(product, spark, schema=SCHEMA)
    table.create("TBLPROPERTIES (delta.enableChangeDataFeed = true)", rows_of("2024", "2024"))
    table.start_model()
    old = [
        {"id": 0, "day": date(1500, 6, 15), "at": datetime(1500, 6, 15, 12, tzinfo=UTC)},
        # The old calendar has no such day.
        {"id": 9, "day": date(1582, 10, 10), "at": datetime(1899, 12, 31, 23, 59, 59, 1, UTC)},
    ]
    table.apply(old)
    # Otherwise Spark passes a feed's rows through java.sql.Date, which has the old calendar.
    with spark.using({"spark.sql.datetime.java8API.enabled": "true"}):
        feed = [it for it in spark.feed(table.path, "1") if it["_change_type"] != "update_preimage"]
    assert_same("Spark's feed", [{name: row[name] for name in SCHEMA.names} for row in feed], old)
    table.merge_and_tidy(deletes(1))


@pytest.mark.parametrize(
    ("settings", "day", "at"),
    [
        (writing("CORRECTED"), "1500-06-15", "1500-06-15 12:00:00"),
        (writing("LEGACY"), "1582-10-15", "1900-01-01 00:00:00"),
        (writing("LEGACY", "TIMESTAMP_MICROS"), "1582-10-15", "1900-01-01 00:00:00"),
    ],
    ids=["old-in-new-calendar", "modern-in-legacy-int96", "modern-in-legacy-int64"],
)
def test_values_that_need_no_conversion_are_kept(product, spark, settings, day, at):
    table = SparkTable(product, spark, schema=SCHEMA)
    with spark.using(settings):
        table.create(query=rows_of(day, at))
    table.start_model()
    assert_same("pixels-delta", product.rows(table.path), table.model.rows)
    table.merge_and_tidy(deletes(0))


@pytest.mark.parametrize(
    ("value", "timestamps"),
    [
        ("date'1500-06-15'", "INT96"),
        ("timestamp'1500-06-15 12:00:00'", "INT96"),
        ("timestamp'1500-06-15 12:00:00'", "TIMESTAMP_MICROS"),
        ("array(named_struct('day', date'1500-06-15'))", "INT96"),
    ],
    ids=["date", "int96", "int64", "nested"],
)
def test_old_values_in_legacy_files_are_refused(product, spark, value, timestamps):
    table = SparkTable(product, spark, schema=pa.schema({"id": pa.int64()}))
    with spark.using(writing("LEGACY", timestamps)):
        table.create(query=f"SELECT id, {value} AS old FROM range(0, 4, 1, 2)")
    table.start_model()

    assert "calendar" in table.refusal("optimize", table.path)
    assert "calendar" in table.refusal("preview", table.path)
    # Without deletion vectors, a delete copies the other rows of its file.
    assert "calendar" in table.refusal(*table.apply_command(deletes(0)))
    product.run("vacuum", table.path, "--retain-hours", 0)
    table.assert_spark_matches_model("the refusals")
