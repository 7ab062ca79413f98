"""`replicate` from Debezium's own connectors, running in Kafka Connect."""

import os
import random
import signal
import subprocess
import time
from contextlib import ExitStack
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from compare import kafka, registry
from harness import mysql, readers, shop
from harness.database import LOGICAL, Database
from harness.topics import Topics


@pytest.fixture
def topics(kafka_jars, kafka_product):
    return Topics(kafka.cluster(kafka_jars, kafka_product.new_path("kafka")), kafka_product)


@pytest.fixture(params=["json", "avro"])
def registry_url(request, topics):
    with registry.serving() as schemas:
        topics.flags = ["--schema-registry", schemas.url]
        yield schemas.url if request.param == "avro" else None
        assert bool(schemas.schemas) == (request.param == "avro")


def wait_for_connector(connect, topics, database, schema="public"):
    """Until all that the database has is in Kafka, as a row written after it shows."""

    def count():
        return sum(topics.kafka.ends().get(f"{topics.prefix}.{schema}.tick", []))

    for _ in range(2):
        earlier = count()
        database.sql(f"INSERT INTO {schema}.tick VALUES ({time.time_ns()})")
        kafka.until(connect, lambda earlier=earlier: count() > earlier)


def new_database(cluster, topics):
    Database(cluster, "postgres", topics.product).sql(f"CREATE DATABASE {topics.prefix}")
    database = Database(cluster, topics.prefix, topics.product)
    database.sql("CREATE TABLE tick (id bigint PRIMARY KEY)")
    return database, kafka.postgres_connector(cluster, database.name, topics.prefix, 3)


def test_postgres_steps(cluster, topics, registry_url):
    with cluster.running(*LOGICAL), topics.kafka.running():
        database, connector = new_database(cluster, topics)
        database.sql((shop.FOLDER / "sql" / f"{shop.STEPS[0]}.sql").read_text())
        with topics.kafka.connect(connector, registry_url) as connect:
            for step in shop.STEPS:
                if step != shop.STEPS[0]:
                    database.sql((shop.FOLDER / "sql" / f"{step}.sql").read_text())
                wait_for_connector(connect, topics, database)
                if "rename" in step:
                    assert "`remark`" in topics.catch_up(status=1).stderr
                    orders = topics.lake / "public/orders"
                    topics.product.run("alter", orders, "--rename", "note=remark")
                topics.catch_up()
                shop.assert_mirrored(topics.lake, step)


# A type, a value in SQL, and that value as DuckDB must read it.
MYSQL_VALUES = [
    ("tinyint", "-128", -128),
    ("tinyint unsigned", "255", 255),
    ("int unsigned", "4294967295", 4294967295),
    ("bigint", "-9223372036854775808", -(2**63)),
    ("bigint unsigned", "18446744073709551615", Decimal(2**64 - 1)),
    ("decimal(10,2)", "-1.5", Decimal("-1.50")),
    ("decimal(65,5)", "1e40", "1" + "0" * 40 + ".00000"),
    ("float", "0.5", 0.5),
    ("double", "0.1", 0.1),
    ("bit(1)", "1", True),
    ("bit(12)", "258", b"\x02\x01"),
    ("date", "'1000-01-01'", date(1000, 1, 1)),
    ("datetime", "'1969-12-31 23:59:59'", datetime(1969, 12, 31, 23, 59, 59)),
    ("datetime(6)", "'9999-12-31 00:00:00.000001'", datetime(9999, 12, 31, microsecond=1)),
    ("timestamp(3)", "'2024-02-29 12:00:00.5'", datetime(2024, 2, 29, 12, 0, 0, 500_000, UTC)),
    ("time(6)", "'838:59:58.5'", (838 * 3600 + 3598) * 10**6 + 500_000),
    ("year", "2155", 2155),
    ("enum('a','b')", "'b'", "b"),
    ("set('a','b')", "'a,b'", "a,b"),
    ("json", "'[1]'", "[1]"),
    ("text", "'Zoë \"😀\"'", 'Zoë "😀"'),
    ("blob", "x'00ff'", b"\x00\xff"),
]


@pytest.mark.slow
def test_mysql_types(mysql_tools, topics, registry_url):
    names = [f"c{number}" for number in range(len(MYSQL_VALUES))]
    types, values, expected = zip(*MYSQL_VALUES, strict=True)
    columns, values = ", ".join(map(" ".join, zip(names, types, strict=True))), ", ".join(values)
    full = dict(zip(names, expected, strict=True))
    folder = topics.product.new_path("mysql")
    with mysql.running(mysql_tools, folder) as server, topics.kafka.running():
        server.sql(
            f"""CREATE DATABASE shop CHARACTER SET utf8mb4;
            CREATE TABLE shop.tick (id bigint PRIMARY KEY);
            CREATE TABLE shop.item (id int PRIMARY KEY, {columns});
            INSERT INTO shop.item VALUES (1, {values}); INSERT INTO shop.item (id) VALUES (2)"""
        )
        connector = server.connector(topics.prefix, topics.product.scratch)
        connector["bigint.unsigned.handling.mode"] = "precise"

        def rows_after(script):
            server.sql(f"USE shop; {script}")
            wait_for_connector(connect, topics, server, "shop")
            topics.catch_up()
            return {row.pop("id"): row for row in readers.duckdb(topics.lake / "shop/item")}

        with topics.kafka.connect(connector, registry_url) as connect:
            assert rows_after("SELECT 1") == {1: full, 2: dict.fromkeys(names)}
            changes = f"INSERT INTO item VALUES (3, {values}); UPDATE item SET id = 9 WHERE id = 1;"
            assert rows_after(f"{changes} DELETE FROM item WHERE id = 2") == {3: full, 9: full}
            added = "ALTER TABLE item ADD n decimal(5,2) DEFAULT 1.5; DELETE FROM item WHERE id = 3"
            assert rows_after(added) == {9: full | {"n": Decimal("1.50")}}
            assert list(rows_after("TRUNCATE item; INSERT INTO item (id) VALUES (4)")) == [4]


LOAD = """\\set a random(1, 200)
\\set b random(1, 1000000000)
BEGIN; LOCK item;
UPDATE item SET n = n + 1 WHERE id = :a;
UPDATE item SET id = -id WHERE abs(id) = :b % 200;
DELETE FROM item WHERE abs(id) = :b % 1000;
INSERT INTO item SELECT :a, 0, repeat(md5(:b::text), 80)
    WHERE NOT EXISTS (SELECT FROM item WHERE abs(id) = :a);
END;"""


@pytest.mark.slow
def test_kills_of_every_part(cluster, topics):
    """Debezium sends some events again after each kill. Keys change, with large values."""
    seeded, script = random.Random(1), topics.product.new_path("load.sql")
    script.write_text(LOAD)
    with cluster.running(*LOGICAL):
        database, connector = new_database(cluster, topics)
        database.sql(
            """CREATE TABLE item (id int PRIMARY KEY, n int, large text);
            ALTER TABLE item ALTER large SET STORAGE EXTERNAL"""
        )
    load = [cluster.programs / "pgbench", database.url(), "--no-vacuum", f"--file={script}"]
    turns = 10 if os.environ.get("LONG_TESTS") else 2
    for turn in range(turns + 1):
        with ExitStack() as running:
            running.enter_context(cluster.running(*LOGICAL, stop=signal.SIGQUIT))
            broker = running.enter_context(topics.kafka.running())
            connect = running.enter_context(topics.kafka.connect(connector))
            wait_for_connector(connect, topics, database)
            if turn == turns:
                topics.catch_up()
                assert sum(topics.kafka.ends()[topics.item]) > 1000
                assert database.is_mirrored("item")
                break
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            writer = subprocess.Popen([*load, "--rate=100", "--time=600"], **quiet)
            for _ in range(10):
                with topics.job("--trigger-interval", "50ms") as job:
                    time.sleep(seeded.uniform(0.3, 2.5))
                    assert job.child.poll() is None, job.logged()
                    job.child.kill()
            for server in seeded.sample([connect, broker], 2):
                server.child.kill()
        writer.wait()
