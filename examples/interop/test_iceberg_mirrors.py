"""`pixels-iceberg` keeps a copy of a table from Postgres, Kafka or Debezium's files."""

import json
import shutil
from dataclasses import replace

import pytest

from compare import kafka, postgres, process
from harness import shop
from harness.database import LOGICAL, Database, until
from harness.topics import Topics, event


def mirror(writer, view, *flags, status=0):
    job = writer.job(outputMode="update", options={})
    return writer.product.run(*writer.flags(job, view), *flags, status=status)


def assert_mirrors_shop(writer, view, step):
    for table in shop.KEYS:
        own = replace(writer, name=f"shop.{table}")
        mirror(own, view, "--tables", f"public.{table}")
        shop.assert_true(table, own.rows(), step)


@pytest.fixture
def database(product):
    with postgres.cluster() as server, server.running(*LOGICAL):
        yield Database(server, postgres.DATABASE, product)


def test_postgres_is_followed_through_each_step(writer, database):
    for step in shop.STEPS:
        database.sql((shop.FOLDER / "sql" / f"{step}.sql").read_text())
        if step == shop.STEPS[0]:
            assert "--tables" in mirror(writer, database.url(), status=2).stderr
            assert database.sql("SELECT count(*) FROM pg_publication") == "0"
        assert_mirrors_shop(writer, database.url(), step)
    orders = replace(writer, name="shop.orders")
    schemas = orders.table.schemas()
    assert (
        schemas[0].find_field("note").field_id
        == orders.table.schema().find_field("remark").field_id
    )
    assert "dropped_slot=pixels" in mirror(orders, database.url(), "--drop-slot").stdout


def test_the_only_table_of_a_database_needs_no_name(writer, database):
    database.sql("CREATE TABLE item (id int PRIMARY KEY); INSERT INTO item VALUES (1), (2)")
    mirror(writer, database.url())
    job = writer.job(outputMode="update", options={}, trigger={"mode": "processingTime"})
    with process.start([writer.product.binary, *writer.flags(job, database.url())]) as running:
        database.sql("CREATE TABLE other (id int PRIMARY KEY); UPDATE item SET id = 3 WHERE id = 1")
        until(running, lambda: sorted(row["id"] for row in writer.rows()) == [2, 3])
        running.stop()
    assert "commits=0" in mirror(writer, database.url()).stdout


def test_files_of_events_are_followed_until_a_rename(writer):
    for step in shop.STEPS:
        if "rename" in step:
            break
        shutil.copy(shop.FOLDER / "with-schema" / f"{step}.jsonl", writer.folder)
        assert_mirrors_shop(writer, writer.folder, step)
    shutil.copy(shop.FOLDER / "with-schema" / f"{step}.jsonl", writer.folder)
    orders = replace(writer, name="shop.orders")
    assert "`remark`" in mirror(orders, writer.folder, "--tables", "orders", status=1).stderr
    with orders.table.update_schema() as schema:
        schema.rename_column("note", "remark")
    assert_mirrors_shop(writer, writer.folder, step)


def test_a_topic_is_followed_and_its_bad_records_are_set_aside(writer, kafka_jars):
    broker = kafka.cluster(kafka_jars, writer.product.new_path("kafka"))
    with broker.running():
        topics = Topics(broker, writer.product)
        topics.create(topics.item, 1)
        topics.send([event("c", 1, "a"), event("c", 2, "b"), {"value": b"{"}, event("d", 1)])
        view = f"kafka://{broker.address}/{topics.item}"
        assert "offset 2" in mirror(writer, view, status=1).stderr
        assert "dead_letters=1" in mirror(writer, view, "--on-bad-record", "dead-letter").stdout
    assert writer.rows() == [{"id": 2, "name": "b"}]
    (letters,) = writer.product.scratch.glob("w/web/clicks/_dead_letters/*")
    assert "offset 2" in json.dumps(json.loads(letters.read_text()))


def test_a_new_key_in_the_source_is_refused(writer, database):
    database.sql("CREATE TABLE item (id int PRIMARY KEY, n int); INSERT INTO item VALUES (1, 1)")
    mirror(writer, database.url())
    database.sql("ALTER TABLE item DROP CONSTRAINT item_pkey, ADD PRIMARY KEY (id, n)")
    database.sql("INSERT INTO item VALUES (1, 2)")
    assert "`n` is in the source's key" in mirror(writer, database.url(), status=1).stderr
