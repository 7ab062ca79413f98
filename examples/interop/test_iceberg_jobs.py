"""The job file of `pixels-iceberg`, its folders and its errors."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.transforms import IdentityTransform, TruncateTransform

from harness.rows import assert_same

SAMPLES = Path(__file__).parents[1] / "tests/samples/v1"

YAML = """
    actor:
      type: iceberg-stream-writer
      properties:
        table: NAME.web.clicks   # a comment
        view: clicks
        outputMode: complete
        trigger:
          mode: processingTime
          interval: 5 seconds
        options:
          fanout-enabled: "true"
          checkpointLocation: CHECKPOINT
        test.waittimeMS: 1000
"""
JSON = """{"actor": {"type": "com.qwshen.etl.sink.IcebergStreamWriter", "properties": {
    "table": "NAME.web.clicks", "view": "clicks", "outputMode": "complete",
    "trigger": {"mode": "processingTime", "interval": "5 seconds"},
    "options": {"fanout-enabled": true, "checkpointLocation": "CHECKPOINT"},
    "test.waittimeMS": "1000"}}}"""
XML = """<?xml version="1.0"?>
<actor type="delta-writer"><properties>
    <table>NAME.web.clicks</table> <view>clicks</view> <outputMode>complete</outputMode>
    <!-- a comment -->
    <trigger><mode>processingTime</mode><interval>5 seconds</interval></trigger>
    <options>
        <fanout-enabled>true</fanout-enabled><checkpointLocation>CHECKPOINT</checkpointLocation>
    </options>
    <test.waittimeMS>1000</test.waittimeMS>
</properties></actor>"""
JOBS = {"job.yaml": YAML, "job.json": JSON, "job.xml": XML}


def run_text(writer, name, text, status=0, encoding="utf-8"):
    file = writer.product.scratch / name
    text = text.replace("NAME", writer.catalog_name).replace("CHECKPOINT", str(file.parent / "c"))
    file.write_text(text, encoding, newline="\r\n")
    return writer.product.run(*writer.flags(file), status=status)


def test_yaml_json_and_xml_are_one_job(writer):
    for number, (name, text) in enumerate(JOBS.items(), 1):
        (writer.folder / f"{number}.csv").write_text(f"id,name\n{number},a\n")
        encoding = ["utf-8", "utf-8-sig", "utf-16"][number - 1]
        assert f"rows={number}\ncommits=1" in run_text(writer, name, text, 0, encoding).stdout
    assert [it.summary.operation.value for it in writer.table.snapshots()] == ["overwrite"] * 3


@pytest.mark.parametrize("name", JOBS)
def test_a_mistake_in_the_job_is_named(writer, name):
    for right, wrong, named in [
        ("outputMode", "outputMod", "outputMod`"),
        ("complete", "upsert", "`upsert`"),
        ("processingTime", "continuous", "`continuous`"),
        ("5 seconds", "soon", "`soon`"),
        ("true", '"yes"' if name == "job.json" else "yes", "fanout-enabled"),
        ("1000", "-1", "waittimeMS"),
        ("clicks", "taps", "`taps`"),
        ("NAME.", "", "catalog.namespace.table"),
    ]:
        assert named in run_text(writer, name, JOBS[name].replace(right, wrong), status=2).stderr
    assert not list(writer.product.scratch.glob("w/*"))


def test_files_of_every_format_are_read_and_others_passed_over(writer):
    (writer.folder / "sub").mkdir()
    for name, text in {
        "1.csv": "id,name\n1,007\n",
        "sub/2.jsonl": '{"NAME": "b", "id": 2}\n{"id": 3}\n',
        "_SUCCESS": "x",
        ".4.csv": "x",
        "5.csv.tmp": "x",
        "6.csv": "",
    }.items():
        (writer.folder / name).write_text(text)
    writer.run()
    expected = [{"id": 1, "name": "007"}, {"id": 2, "name": "b"}, {"id": 3, "name": None}]
    assert_same("PyIceberg", writer.rows(), expected)


def test_a_file_that_does_not_fit_commits_nothing_and_waits(writer):
    (writer.folder / "1.csv").write_text("id,name\n1,a\n")
    writer.run()
    (writer.folder / "2.csv").write_text("id,name\n2,b\n")
    for text, named in [("id,name\nx,c\n", "`id`"), ("id,name,age\n3,c,9\n", "`age`")]:
        (writer.folder / "3.csv").write_text(text)
        error = writer.run(status=1)
        assert "3.csv" in error
        assert named in error
    assert len(writer.table.snapshots()) == 1

    (writer.folder / "3.csv").write_text("id,name\n3,c\n")
    assert "rows=2" in writer.run()
    (writer.folder / "3.csv").write_text("id,name\n3,c\n4,d\n")
    assert "3.csv has changed" in writer.run(status=1)
    (writer.folder / "3.csv").rename(writer.folder / "4.csv")
    assert "3.csv has gone" in writer.run(status=1, outputMode="complete")
    assert len(writer.rows()) == 3


def test_the_sample_checkpoint_opens_and_a_newer_one_is_refused(writer):
    for name in ("1.csv", "2.csv", "3.csv"):
        (writer.folder / name).write_text(f"id\n{name[0]}\n")
    lists = writer.product.scratch / f"checkpoint/files/{writer.catalog_name}.web.clicks"
    shutil.copytree(SAMPLES / "folder-checkpoint", lists)
    source = json.loads((lists / "source.json").read_text()) | {"folder": str(writer.folder)}
    (lists / "source.json").write_text(json.dumps(source))
    offset = {f"iceberg-sink.offset.{source['id']}": '{"version":1,"offset":2,"writer":"w"}'}
    writer.run(options={})
    writer.table.transaction().set_properties(offset).commit_transaction()
    assert "rows=1" in writer.run()

    (lists / "source.json").write_text(json.dumps(source | {"version": 2}))
    assert "format version 2" in writer.run(status=1)


@pytest.mark.parametrize(
    ("kind", "transform"), [(pa.uuid(), IdentityTransform()), (pa.binary(), TruncateTransform(2))]
)
def test_bytes_may_be_a_partition(writer, kind, transform):
    rows = pa.table({"c": pa.array([bytes(range(16)), bytes(16)], kind)})
    writer.catalog.create_namespace("web")
    with writer.catalog.create_table("web.clicks", rows.schema).update_spec() as spec:
        spec.add_field("c", transform)
    writer.arrive("1", rows)
    writer.run()
    assert_same(
        "DuckDB",
        writer.duckdb_rows(),
        rows.to_pylist() if kind != pa.uuid() else [{"c": str(it["c"])} for it in rows.to_pylist()],
    )
    assert writer.table.current_snapshot().summary["total-data-files"] == "2"
