"""PyIceberg and Iceberg on Spark read what `pixels-iceberg` writes, in their own tables too."""

import random
import time
from dataclasses import replace
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.transforms import BucketTransform, DayTransform, IdentityTransform, TruncateTransform

from compare import process
from compare.simulator import DATABASE
from harness.clicks import FILTERS, SCHEMA, clicks
from harness.iceberg import Writer, losing_replies, s3_properties
from harness.model import Model
from harness.rows import assert_same
from harness.stream import serving


def create_partitioned(writer):
    writer.catalog.create_namespace("web")
    with writer.catalog.create_table("web.clicks", SCHEMA).update_spec() as spec:
        spec.add_field("site", TruncateTransform(3))
        spec.add_field("at", DayTransform())
        spec.add_field("id", BucketTransform(2))
        spec.add_field("born", IdentityTransform())
        spec.add_field("at", IdentityTransform(), "1st-visit é")


def check(writer, spark, expected):
    expected = expected.to_pylist()
    name = spark.iceberg_table(writer)
    for where, holds in FILTERS.items():
        wanted = [row for row in expected if holds(row)]
        assert_same(f"PyIceberg, {where}", writer.rows(where), wanted)
        assert_same(f"Spark, {where}", spark.sql(f"SELECT * FROM {name} WHERE {where}"), wanted)
    (files,) = spark.sql(f"SELECT count(*) n, sum(file_size_in_bytes) size FROM {name}.data_files")
    summary = writer.table.current_snapshot().summary
    totals = [int(summary[f"total-{what}"]) for what in ("records", "data-files", "files-size")]
    assert totals == [len(expected), files["n"], files["size"]]


@pytest.mark.parametrize("mode", ["append", "complete"])
def test_kills_leave_every_row_once(writer, spark, mode):
    create_partitioned(writer)
    chance, trigger = random.Random(1), {"mode": "processingTime", "interval": "0 seconds"}
    command = [writer.product.binary, *writer.flags(writer.job(outputMode=mode, trigger=trigger))]
    for number in range(20):
        writer.arrive(f"{number:02}", clicks(range(number * 3, number * 3 + 3)))
        before = len(writer.table.snapshots())
        with process.start(command) as job:
            # So that commits land between the kills, however slow the machine is.
            while number % 5 == 1 and len(writer.table.snapshots()) == before:
                assert job.child.poll() is None
            time.sleep(chance.uniform(0, 0.15 if mode == "append" else 0.6))
            job.child.kill()
    writer.run(outputMode=mode)

    check(writer, spark, clicks(range(60)))
    operations = {snapshot.summary.operation.value for snapshot in writer.table.snapshots()}
    assert operations - {"replace"} == {"append" if mode == "append" else "overwrite"}
    assert "commits=0" in writer.run(outputMode=mode)


@pytest.mark.parametrize("version", [1, 2])
def test_a_table_of_spark_keeps_its_spec_through_both_modes(writer, spark, version):
    name = spark.iceberg_table(writer)
    spark.sql(f"""
        CREATE TABLE {name} (born DATE, id BIGINT NOT NULL, site STRING, at TIMESTAMP,
            price DECIMAL(9, 2))
        USING iceberg PARTITIONED BY (site, hours(at), truncate(200, price), months(born))
        TBLPROPERTIES ('format-version' = '{version}', 'write.spark.fanout.enabled' = 'true',
            'write.delete.mode' = '{"merge-on-read" if version == 2 else "copy-on-write"}')""")
    row = "(DATE '2000-01-01', {}, 's', TIMESTAMP '2000-01-01', 1)"
    spark.sql(f"INSERT INTO {name} VALUES {row.format(-1)}, {row.format(-2)}")
    spark.sql(f"DELETE FROM {name} WHERE id = -1")
    theirs = pa.Table.from_pylist(spark.sql(f"SELECT * FROM {name}"), SCHEMA)

    # Enough commits for manifests to be merged.
    for number in range(18):
        writer.arrive(f"{number:02}", clicks([number]))
        writer.run()
    ours = clicks(range(18))
    assert_same("Spark", spark.sql(f"SELECT * FROM {name}"), ours.to_pylist() + theirs.to_pylist())
    assert len(spark.sql(f"SELECT path FROM {name}.manifests")) < 10

    writer.arrive("last", clicks([18]))
    writer.run(outputMode="complete")
    check(writer, spark, clicks(range(19)))


def test_progress_survives_expiry_and_a_long_chain_of_lists(writer):
    trigger = {"mode": "processingTime", "interval": "1 millisecond"}
    with process.start([writer.product.binary, *writer.flags(writer.job(trigger=trigger))]) as job:
        lists = writer.product.scratch / "checkpoint/files" / f"{writer.catalog_name}.web.clicks"
        for number in range(1, 104):
            writer.arrive(str(number), clicks([number]))
            while not (lists / f"{number:020}.json").exists():
                assert job.child.poll() is None
                time.sleep(0.002)
        assert job.stop()["rows"] == "103"
    assert len(list(lists.iterdir())) == 4
    writer.table.maintenance.expire_snapshots().older_than(datetime.now(UTC)).commit()
    writer.table.append(clicks([0]))
    writer.table.maintenance.expire_snapshots().older_than(datetime.now(UTC)).commit()
    assert len(writer.table.snapshots()) == 1

    writer.arrive("later", clicks([104]))
    assert "rows=1" in writer.run()
    assert_same("PyIceberg", writer.rows(), clicks(range(105)).to_pylist())


def test_rest_commits_land_once_though_their_replies_are_lost(iceberg_product, rest_port):
    faults = ["hang up", "repeat", "refuse", "504", "hang up"]
    with losing_replies(rest_port, "a-secret-token", faults) as uri:
        writer = Writer(iceberg_product, "lake", uri, "any", {"token": "a-secret-token"})
        for number, mode in enumerate(["append", "append", "complete", "append"]):
            writer.arrive(str(number), clicks([number]))
            assert "commits=1" in writer.run(outputMode=mode)
        assert not faults
        writer.arrive("4", clicks([4]))
        assert "commits=1" in replace(writer, properties={"credential": "id:secret"}).run()
        assert "401" in replace(writer, properties={"token": "a-wrong-token"}).run(status=1)

    direct = replace(writer, uri=f"http://127.0.0.1:{rest_port}", properties={})
    assert_same("PyIceberg", direct.rows(), clicks(range(5)).to_pylist())
    assert len(direct.table.snapshots()) == 5
    assert "-token" not in iceberg_product.transcript


def test_table_files_and_checkpoint_may_be_in_s3(writer, minio):
    writer.product.variables = minio.options
    writer.warehouse = "s3://lake/warehouse"
    for number in range(2):
        writer.arrive("new", clicks(range(number * 7, number * 7 + 7)))
        minio.bucket.upload_file(str(writer.folder / "new.parquet"), f"in/{number}.parquet")
        job = writer.job(options={"checkpointLocation": "s3a://lake/checkpoint"})
        assert "rows=7" in writer.product.run(*writer.flags(job, "s3://lake/in")).stdout
    writer.properties = s3_properties(minio)
    assert_same("PyIceberg", writer.rows(), clicks(range(14)).to_pylist())


@pytest.mark.parametrize("mode", ["append", "update"])
def test_a_pixels_table_becomes_a_change_log_or_a_copy(writer, product, mode):
    record = product.new_path("record")
    serve = process.flags(tables="savingaccount", rows=100, changes=500, record=record)
    with serving(product, serve) as (server, source):
        flags = dict(zip(source[::2], source[1::2], strict=True))
        view = f"pixels://127.0.0.1:{flags['--rpc-port']}/{DATABASE}/savingaccount"

        def run(status=0, **changed):
            words = writer.flags(writer.job(**{"outputMode": mode} | changed), view)
            metadata = process.flags(metadata_port=flags["--metadata-port"])
            return writer.product.run(*words, *metadata, status=status)

        assert "must be append" in run(status=2, outputMode="complete").stderr
        assert "checkpointLocation" in run(status=2, options={}).stderr
        trigger = {"mode": "processingTime", "interval": "100 milliseconds"}
        assert "rows=500" in run(trigger=trigger, **{"test.waittimeMS": "3000"}).stdout
        assert "rows=0" in run().stdout
        server.stop()

    sent = pq.read_table(record / "savingaccount.parquet")
    if mode == "update":
        model = Model(["accountID"])
        model.apply(sent.to_pylist())
        return assert_same("PyIceberg", writer.rows(), model.rows)
    logged = sorted(writer.rows(), key=lambda row: (row["accountID"], row["_pixels_offset"]))
    in_order = sorted(sent.to_pylist(), key=lambda row: row["accountID"])
    assert [(it["accountID"], it["_pixels_op"]) for it in logged] == [
        (it["accountID"], it["op"]) for it in in_order
    ]


@pytest.mark.parametrize("version", ["1", "2"])
def test_tags_and_branches_outlast_commits_and_upkeep(writer, version):
    properties = {"format-version": version, "history.expire.max-snapshot-age-ms": "1"}
    writer.catalog.create_namespace("web")
    writer.catalog.create_table("web.clicks", SCHEMA, properties=properties).append(clicks([0]))
    first = writer.table.current_snapshot().snapshot_id
    writer.table.manage_snapshots().create_tag(first, "tag").create_branch(first, "side").commit()
    writer.table.append(clicks([1]), branch="side")
    for number in (2, 3):
        writer.arrive(str(number), clicks([number]))
        writer.run(outputMode="complete")
    writer.product.run(*writer.flags(writer.job()), "--upkeep")

    assert len(writer.table.snapshots()) == 3
    for name, ids in {"tag": [0], "side": [0, 1], "main": [2, 3]}.items():
        rows = writer.table.scan().use_ref(name).to_arrow().to_pylist()
        assert_same(name, rows, clicks(ids).to_pylist())


def test_a_partition_name_that_avro_cannot_spell_is_read_and_written(writer):
    rows = pa.table({"región": ["norte", "sur"]})
    writer.catalog.create_namespace("web")
    with writer.catalog.create_table("web.clicks", rows.schema).update_spec() as spec:
        spec.add_identity("región")
    writer.table.append(rows)
    writer.arrive("1", rows[:1])
    writer.run(outputMode="complete")
    assert writer.rows() == [{"región": "norte"}]


def test_a_version_1_table_takes_rows_after_its_partition_field_was_dropped(writer, spark):
    name = spark.iceberg_table(writer)
    spark.sql(f"""
        CREATE TABLE {name} (born DATE, id BIGINT NOT NULL, site STRING, at TIMESTAMP,
            price DECIMAL(9, 2))
        USING iceberg PARTITIONED BY (site) TBLPROPERTIES ('format-version' = '1')""")
    writer.arrive("before", clicks(range(5)))
    writer.run()
    with writer.table.update_spec() as spec:
        spec.remove_field("site")
    writer.arrive("after", clicks(range(5, 10)))
    writer.run()
    check(writer, spark, clicks(range(10)))


@pytest.mark.parametrize("mode", ["append", "update"])
def test_debeziums_marker_keeps_a_value_only_in_update_mode(writer, mode):
    marker = "__debezium_unavailable_value"
    for number, text in enumerate(["long", marker]):
        writer.arrive(str(number), pa.table({"id": [1], "text": [text], "n": [number]}))
        job = writer.update_job({"primary-key": "id"}) if mode == "update" else writer.job()
        writer.product.run(*writer.flags(job))
    kept = {"append": [(0, "long"), (1, marker)], "update": [(1, "long")]}
    assert sorted((row["n"], row["text"]) for row in writer.rows()) == kept[mode]
