"""Entries in a real Hive Metastore, by which Spark and Trino find our tables."""

import re
import socket
from datetime import datetime

import pyarrow as pa
import pytest

from compare import process
from compare.datasets import OP
from compare.simulator import DATABASE
from harness import readers, spark, trino_server
from harness.database import LOGICAL, Database
from harness.jobs import TABLE, job, pixels, until
from harness.rows import assert_same
from harness.table import PEOPLE, Table, deletes, upserts

PEOPLE_COLUMNS = [("id", "bigint"), ("name", "string"), ("team", "string")]


@pytest.fixture
def metastore(stopped_metastore):
    stopped_metastore.start()
    return stopped_metastore


def register(product, metastore, path, name, status=0):
    done = product.run("register", path, "--catalog", metastore.uri, "--name", name, status=status)
    return process.key_values(done.stdout)


def people(product, name, *flags):
    table = Table(product, *flags)
    table.path = product.new_path("lake") / name
    table.apply(upserts(range(20), "first"), [*upserts([1, 30], "second"), *deletes(2)])
    return table


def test_a_job_outlasts_the_metastore_and_keeps_its_entry_current(product, stopped_metastore):
    metastore, path = stopped_metastore, product.new_path("accounts")
    catalog = process.flags(catalog=metastore.uri, catalog_database="Bank")
    name = f"bank.{TABLE}"

    with pixels(product, changes=600) as source:
        command = source.merge(*catalog, target_path=path, trigger_mode="processing-time")
        with job(product, *command) as merge:
            merge.wait_for_commit()
            until("a warning", lambda: "WARN" in merge.log and str(metastore.port) in merge.log)
            assert register(product, metastore, path, name, status=1) == {}
            metastore.start()
            until("the entry", lambda: metastore.entry(name))
            until("the server to be drained", source.drained.done)
            merge.running.stop()
        source.drain(product, "--target-path", str(path))
        source.assert_all_in(readers.delta_rs(path))

    entry = metastore.entry(name)
    assert entry["tableType"] == "EXTERNAL_TABLE" and entry["parameters"]["EXTERNAL"] == "TRUE"
    assert entry["parameters"]["spark.sql.sources.provider"] == "delta"
    assert entry["sd"]["serdeInfo"]["parameters"]["path"].endswith(str(path))
    names = [column.lower() for column in readers.column_types(path)]
    assert [column for column, _ in metastore.columns(name)] == names
    printed = register(product, metastore, path, name.upper())
    assert (printed["table"], printed["entry"]) == (name, "unchanged")
    assert printed["location"].endswith(str(path))

    # Hive compares types by position, and by default refuses the shift that this drop causes.
    product.run("alter", path, "--drop", "userID", "--add", "tags array<string> first")
    assert register(product, metastore, path, name)["entry"] == "updated"
    names = ["tags", *(it for it in names if it != "userid")]
    assert [column for column, _ in metastore.columns(name)] == names

    entry = metastore.entry(name)
    other = people(product, TABLE, *catalog)
    register(product, metastore, other.path, name, status=1)
    assert metastore.entry(name) == entry
    assert register(product, metastore, other.path, "new.people")["entry"] == "created"
    assert metastore.columns("new.people") == PEOPLE_COLUMNS


@pytest.mark.slow
def test_a_metastore_that_hangs_does_not_stop_a_merge(product):
    # The kernel accepts connections to this, and nothing ever answers them.
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        table = people(product, "people", "--catalog", f"thrift://127.0.0.1:{port}")

    assert re.search("WARN .*metastore", product.transcript)
    table.assert_readers_match_model()


@pytest.mark.slow
def test_replicate_follows_the_source_through_a_restart(product, metastore, cluster):
    def wait_for(name, columns):
        until(f"{name} to have {columns}", lambda: metastore.columns(name) == columns)

    database = Database(cluster, "postgres", product)
    with cluster.running(*LOGICAL):
        database.sql("""CREATE TABLE item (id int PRIMARY KEY, name text);
            CREATE SCHEMA "Sales"; CREATE TABLE "Sales"."Order" (id int PRIMARY KEY);
            INSERT INTO item VALUES (1, 'a'); INSERT INTO "Sales"."Order" VALUES (1)""")
        with job(product, *database.command("--catalog", metastore.uri)):
            wait_for("public.item", [("id", "int"), ("name", "string")])
            wait_for("sales.order", [("id", "int")])
            database.sql("ALTER TABLE item ADD day date; INSERT INTO item VALUES (2)")
            wait_for("public.item", [("id", "int"), ("name", "string"), ("day", "date")])

            metastore.stop()
            database.sql("""ALTER TABLE item RENAME name TO title;
                ALTER TABLE item ALTER id TYPE bigint; INSERT INTO item VALUES (3)""")
            until("the new row", lambda: database.is_mirrored("item"))
            metastore.start()
            wait_for("public.item", [("id", "bigint"), ("title", "string"), ("day", "date")])


@pytest.mark.slow
def test_import_and_merge_name_their_entries(product, metastore):
    files, lake = product.new_path("csv"), product.new_path("lake")
    catalog = process.flags(catalog=metastore.uri)
    product.run("generate", *process.flags(scale=0.0001, tables="customer,company", out=files))
    tables = process.flags(csv_root=files, target_root=lake, tables="customer,company")
    product.run("import", *tables, *catalog)
    for table in ("customer", "company"):
        assert len(metastore.columns(f"default.{table}")) == len(readers.column_types(lake / table))

    with pixels(product, changes=10) as source:
        source.drain(product, *catalog, "--target-path", str(lake / "elsewhere"))
    assert metastore.entry(f"{DATABASE}.{TABLE}")


def test_spark_finds_our_tables_and_we_accept_its_entries(product, metastore, spark_tools):
    catalog = process.flags(catalog=metastore.uri)
    folder = product.new_path("spark")
    with spark.start(spark_tools, folder, settings=metastore.spark_settings) as session:
        table = people(product, "People", *catalog, "--partition-by", "team")
        assert_same("Spark", session.sql("SELECT * FROM default.people"), table.model.rows)

        odd = product.new_path("lake") / "odd"
        schema = (
            "id int not null, gone string, old double, at timestamp_ntz, `a b,c` decimal(9,2), "
            "home struct<`zip code`: string, tags: array<int>>, extra map<string, date>"
        )
        product.run("create", odd, "--key", "id", "--schema", schema, *catalog)
        session.sql("""INSERT INTO odd VALUES (1, 'x', 0.5, TIMESTAMP_NTZ '2024-01-02 03:04:05',
            1.25, struct('z', array(7)), map('k', DATE '2024-01-02'))""")
        (row,) = session.sql("SELECT * FROM odd")
        steps = process.flags(drop="gone", rename="old=New", widen="id=bigint", add="late binary")
        product.run("alter", odd, *steps, *catalog)
        row |= {"New": row.pop("old"), "late": None}
        del row["gone"]
        session.sql("REFRESH TABLE odd")
        assert_same("Spark, after `alter`,", session.sql("SELECT * FROM odd"), [row])
        columns = dict(metastore.columns("default.odd"))
        assert list(columns) == ["id", "new", "at", "a b,c", "home", "extra", "late"]
        assert (columns["id"], columns["extra"]) == ("bigint", "map<string,date>")

        spaced = people(product, "a b%20é")
        register(product, metastore, spaced.path, "default.spaced")
        assert_same("Spark", session.sql("SELECT * FROM spaced"), spaced.model.rows)
        session.sql(f"CREATE TABLE twin USING delta LOCATION '{spaced.path}'")
        register(product, metastore, spaced.path, "default.twin")

        theirs = people(product, "theirs")
        session.sql(f"CREATE TABLE theirs USING delta LOCATION '{theirs.path}'")
        assert register(product, metastore, theirs.path, "default.theirs")["entry"] != "created"
        theirs.flags = (*catalog, "--new-columns", "add")
        theirs.schema = PEOPLE.append(pa.field("age", pa.int32()))
        theirs.apply([row | {"age": 3} for row in upserts(range(40), "third")])
        session.sql("REFRESH TABLE theirs")
        assert_same("Spark, by its entry,", session.sql("SELECT * FROM theirs"), theirs.model.rows)
        assert metastore.columns("default.theirs") == [*PEOPLE_COLUMNS, ("age", "int")]

        session.sql(f"CREATE TABLE plain (id bigint) USING parquet LOCATION '{table.path}'")
        for name in ("default.plain", "default.theirs"):
            entry = metastore.entry(name)
            register(product, metastore, table.path, name, status=1)
            assert metastore.entry(name) == entry

        session.sql("DROP TABLE people")
        table.assert_readers_match_model()


def test_trino_finds_our_tables(product, metastore, trino_tools):
    catalog = process.flags(catalog=metastore.uri, catalog_database="lake")
    table = people(product, "people", *catalog)
    catalogs = {"delta": f"connector.name=delta_lake\nhive.metastore.uri={metastore.uri}\n"}
    folder, everything = product.new_path("trino"), "SELECT * FROM delta.lake.people"
    with trino_server.start(trino_tools, folder, "delta-lake", catalogs, {}) as trino:
        assert trino.sql("SHOW TABLES FROM delta.lake") == [{"Table": "people"}]
        assert_same("Trino", trino.sql(everything), table.model.rows)

        steps = process.flags(drop="name", rename="team=home team", add="at timestamp_ntz")
        product.run("alter", table.path, *steps, *catalog)
        rows = [{"id": it["id"], "home team": it["team"], "at": None} for it in table.model.rows]
        rows.append({"id": 99, "home team": "d", "at": datetime(2024, 1, 2, 3, 4, 5)})
        table.schema = pa.Table.from_pylist(rows).schema
        table.apply(rows[-1:])
        assert_same("Trino, after `alter`,", trino.sql(everything), rows)


def test_a_table_in_a_bucket_needs_no_driver_in_the_metastore(
    product, metastore, minio, trino_tools
):
    changes = upserts(range(3), "first")
    flags = process.flags(target_path="s3://lake/people", key="id", op_column=OP)
    product.run("apply", *flags, product.change_file(PEOPLE, changes))
    assert register(product, metastore, "s3://lake/people", "lake.people")["entry"] == "created"
    assert register(product, metastore, "s3a://lake/people", "lake.people")["entry"] == "unchanged"
    settings = f"""connector.name=delta_lake
        hive.metastore.uri={metastore.uri}
        fs.hadoop.enabled=false
        fs.native-s3.enabled=true
        s3.endpoint=${{ENV:AWS_ENDPOINT_URL}}
        s3.region=${{ENV:AWS_REGION}}
        s3.aws-access-key=${{ENV:AWS_ACCESS_KEY_ID}}
        s3.aws-secret-key=${{ENV:AWS_SECRET_ACCESS_KEY}}
        s3.path-style-access=true"""
    folder, catalogs = product.new_path("trino"), {"delta": settings}
    with trino_server.start(trino_tools, folder, "delta-lake", catalogs, minio.options) as trino:
        assert [it["id"] for it in trino.sql("SELECT id FROM delta.lake.people ORDER BY id")] == [
            0,
            1,
            2,
        ]
