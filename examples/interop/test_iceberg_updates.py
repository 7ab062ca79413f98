"""Other engines read what `pixels-iceberg` merges by key, and write between its commits."""

import random
import subprocess
import time
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from compare import process
from compare.iceberg import rest_catalog
from harness import trino_server
from harness.clicks import FILTERS, SCHEMA, clicks
from harness.iceberg import Writer, s3_properties
from harness.model import Model
from harness.rows import assert_same

KEYED = {
    "primary-key": "id",
    "op-column": "op",
    "partition-by": "bucket(2, born), truncate(3, site)",
}
KEY_COUNT = 40


class Changes:
    """Random changes, most of which move their row to another partition."""

    def __init__(self, writer, version, options=KEYED):
        self.writer, self.model, self.chance = writer, Model(["id"]), random.Random(version)
        self.options, self.count = options, 0
        self.flags = ["--table-property", f"format-version={version}"]

    def arrive(self, count=12):
        rows = clicks(self.chance.sample(range(10_000), count)).to_pylist()
        for row in rows:
            op = self.chance.choice(["INSERT", "UPDATE", "UPDATE", "DELETE"])
            row.update(id=self.chance.randrange(KEY_COUNT), op=op)
        self.model.apply(rows)
        self.count += 1
        schema = SCHEMA.append(pa.field("op", pa.string()))
        self.writer.arrive(f"{self.count:04}", pa.Table.from_pylist(rows, schema))

    def words(self, **changed):
        return [*self.writer.flags(self.writer.update_job(self.options, **changed)), *self.flags]

    def commit(self, times=1):
        for _ in range(times):
            self.arrive(25)
            self.writer.product.run(*self.words())
        return self

    def check(self, **readers):
        for where, holds in FILTERS.items():
            for engine, read in readers.items():
                # The extra row lets a filter match none.
                wanted, extra = [row for row in self.model.rows if holds(row)], {"extra": 1}
                who = f"{engine}, {self.writer.catalog_name}.{self.writer.name}, {where},"
                assert_same(who, [*read(where), extra], [*wanted, extra])

    def check_in_process(self):
        self.check(
            PyIceberg=self.writer.rows, DuckDB=lambda it: self.writer.duckdb_rows(quoted(it))
        )


def quoted(where):
    return where.replace("at <", '"at" <')


def spark_reader(spark, writer):
    name = spark.iceberg_table(writer)
    return lambda where: spark.sql(f"SELECT * FROM {name} WHERE {where}")


@pytest.mark.parametrize("version", [2, 3])
def test_pyiceberg_and_duckdb_read_it_before_and_after_upkeep(writer, version):
    changes = Changes(writer, version).commit(4)
    changes.check_in_process()
    summary = writer.table.current_snapshot().summary
    assert int(summary["total-position-deletes"]) > 0 and summary["total-equality-deletes"] == "0"
    assert writer.table.schema().identifier_field_names() == {"id"}

    writer.product.run(*changes.words(), "--upkeep")
    changes.check_in_process()
    assert writer.table.current_snapshot().summary["total-delete-files"] == "0"


@pytest.mark.parametrize("version", [2, 3])
def test_kills_lose_and_repeat_nothing(writer, version):
    changes = Changes(writer, version, KEYED | {"partition-by": "bucket(2, born)"}).commit()
    changes.flags += ["--table-property", "history.expire.max-snapshot-age-ms=1"]
    trigger = {"mode": "processingTime", "interval": "1 millisecond"}
    command = [writer.product.binary, *changes.words(trigger=trigger)]
    for _ in range(50):
        changes.arrive()
        with process.start(command) as job:
            time.sleep(changes.chance.uniform(0, 0.25))
            assert job.child.poll() is None, job.logged()
            job.child.kill()
    changes.commit().check_in_process()
    assert len(writer.table.snapshots()) > 5, "commits must land between the kills"


def test_rows_that_do_not_fit_stop_the_job_or_become_dead_letters(writer):
    words = writer.flags(writer.update_job({"primary-key": "id", "op-column": "op"}))
    writer.arrive("1", pa.table({"id": [1], "op": ["c"]}))
    writer.product.run(*words)
    writer.arrive("2", pa.table({"id": [2, None, 3, 1], "op": ["c", "c", "upsrt", "d"]}))
    assert "2.parquet" in writer.product.run(*words, status=1).stderr
    assert writer.rows() == [{"id": 1}]
    assert "dead_letters=2" in writer.product.run(*words, "--on-bad-record", "dead-letter").stdout
    assert writer.rows() == [{"id": 2}]
    (letters,) = Path(writer.table.location().removeprefix("file://")).glob("_dead_letters/*")
    assert "upsrt" in letters.read_text()


def test_every_engine_reads_through_each_catalog_and_store(
    iceberg_product, minio, spark, rest_jars, trino_tools
):
    folder, tables, catalogs = iceberg_product.scratch, [], {}
    with ExitStack() as servers:
        for store, warehouse, s3 in [
            ("disk", f"file://{folder}/w", {}),
            ("s3", "s3://lake/w", s3_properties(minio)),
        ]:
            served = s3 | {"warehouse": f"{warehouse}-rest"}
            port = servers.enter_context(rest_catalog(rest_jars, folder / store, served))
            for kind, uri in [
                ("sqlite", f"sqlite:///{folder}/{store}.db"),
                ("rest", f"http://127.0.0.1:{port}"),
            ]:
                writer = Writer(iceberg_product, f"{kind}_{store}", uri, warehouse, s3)
                catalogs[writer.catalog_name] = trino_catalog(writer, minio)
                for version in (2, 3):
                    changes = Changes(replace(writer, name=f"web.v{version}"), version).commit(3)
                    changes.check_in_process()
                    changes.check(Spark=spark_reader(spark, changes.writer))
                    tables += [changes] * (version == 2)

        trino = trino_server.start(trino_tools, folder / "trino", "iceberg", catalogs, {})
        sql = servers.enter_context(trino).sql
        for changes in tables:
            query = f"SELECT * FROM {changes.writer.catalog_name}.web.v2 WHERE "
            changes.check(Trino=lambda where, query=query: sql(query + for_trino(where)))


def for_trino(where):
    where = quoted(where).replace("'1970-01-01T00:00:00+00:00'", "TIMESTAMP '1970-01-01 00:00 UTC'")
    return where.replace("born = ", "born = DATE ")


def trino_catalog(writer, minio):
    settings = {"catalog.type": "rest", "rest-catalog.uri": writer.uri}
    if writer.uri.startswith("sqlite"):
        settings = {
            "catalog.type": "jdbc",
            "jdbc-catalog.driver-class": "org.sqlite.JDBC",
            "jdbc-catalog.connection-url": writer.uri.replace("sqlite:///", "jdbc:sqlite:"),
            "jdbc-catalog.catalog-name": writer.catalog_name,
            "jdbc-catalog.default-warehouse-dir": writer.warehouse,
        }
    lines = [
        "connector.name=iceberg",
        f"hive.s3.endpoint={minio.endpoint}",
        f"hive.s3.aws-access-key={minio.user}",
        f"hive.s3.aws-secret-key={minio.password}",
        "hive.s3.path-style-access=true",
    ]
    return "\n".join(lines + [f"iceberg.{name}={value}" for name, value in settings.items()])


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("mode", ["merge-on-read", "copy-on-write"])
def test_spark_merges_and_compacts_between_the_commits_of_one_run(writer, spark, version, mode):
    changes = Changes(writer, version)
    changes.flags += ["--table-property", f"write.merge.mode={mode}"]
    changes.commit()
    name, system = spark.iceberg_table(writer), f"{writer.catalog_name}.system"
    merge = f"""MERGE INTO {name} t USING (SELECT id FROM range({KEY_COUNT}) WHERE id % 3 < 2) s
        ON t.id = s.id WHEN MATCHED AND s.id % 6 = 0 THEN DELETE
        WHEN MATCHED THEN UPDATE SET price = -7"""
    everything = "map('rewrite-all', 'true')"
    rewrite = f"CALL {system}.rewrite_data_files(table => 'web.clicks', options => {everything})"
    others = [merge, rewrite, merge, f"CALL {system}.rewrite_manifests('web.clicks')"]

    def offsets():
        return [it for name, it in writer.table.properties.items() if ".offset." in name]

    command = [writer.product.binary, *changes.words(trigger={"mode": "processingTime"})]
    with process.start(command) as job:
        for statement in [*others, None]:
            before = offsets()
            changes.arrive(25)
            while offsets() == before:
                assert job.child.poll() is None, job.logged()
            if statement:
                spark.sql(statement)
            if statement == merge:
                matched = [row for row in changes.model.rows if row["id"] % 3 < 2]
                changes.model.apply(
                    row | {"price": -7, "op": "UPDATE" if row["id"] % 6 else "DELETE"}
                    for row in matched
                )
        job.stop()
    changes.check(Spark=spark_reader(spark, writer))
    changes.check_in_process()


def test_a_row_keeps_its_id_through_updates_and_upkeep(writer, spark):
    words = writer.flags(writer.update_job({"primary-key": "id"}))

    def lineage(*more, **columns):
        if columns:
            writer.arrive(str(len(list(writer.folder.iterdir()))), pa.table(columns))
        writer.product.run(*words, "--table-property", "format-version=3", *more)
        name = spark.iceberg_table(writer)
        rows = spark.sql(f"SELECT id, _row_id, _last_updated_sequence_number FROM {name}")
        return sorted(tuple(row.values()) for row in rows)

    assert lineage(id=[10, 20], n=[0, 0]) == [(10, 0, 1), (20, 1, 1)]
    *old, (_, new_id, _) = after = lineage(id=[30, 20], n=[1, 1])
    assert old == [(10, 0, 1), (20, 1, 2)] and new_id > 1
    assert lineage("--upkeep") == after
    assert lineage(id=[10], n=[2]) == [(10, 0, 4), *after[1:]]


def test_flink_reads_version_2_and_its_equality_deletes_are_refused(writer, flink_jars):
    changes = Changes(writer, 2, {"primary-key": "id", "op-column": "op"}).commit(4)
    catalog = f"""CREATE CATALOG {writer.catalog_name} WITH ('type' = 'iceberg',
        'catalog-impl' = 'org.apache.iceberg.jdbc.JdbcCatalog', 'warehouse' = '{writer.warehouse}',
        'uri' = '{writer.uri.replace("sqlite:///", "jdbc:sqlite:")}')"""
    name, program = f"{writer.catalog_name}.web.clicks", Path(trino_server.__file__).parent
    printed = subprocess.run(
        [
            *("java", "-cp", flink_jars / "*", program / "FlinkSql.java", catalog),
            f"""INSERT INTO {name} /*+ OPTIONS('upsert-enabled' = 'true') */
                SELECT id + 1000, site, `at`, price, born FROM {name} WHERE price < 0""",
            f"""SELECT id, price FROM {name}
                /*+ OPTIONS('snapshot-id' = '{writer.table.current_snapshot().snapshot_id}') */""",
        ],
        capture_output=True,
        text=True,
    )
    expected = [f"+I[{row['id']}, {row['price']}]" for row in changes.model.rows]
    assert sorted(printed.stdout.splitlines()) == sorted(expected), printed.stderr[-4000:]
    changes.arrive()
    assert "equality deletes" in writer.product.run(*changes.words(), status=1).stderr


def test_a_folder_may_widen_a_column_and_a_rename_keeps_the_old_name_working(writer):
    words = writer.flags(writer.update_job({"primary-key": "id"}))
    writer.arrive("1", pa.table({"id": [1], "n": pa.array([1], pa.int32())}))
    writer.product.run(*words)
    writer.arrive("2", pa.table({"id": [2], "n": [2**40]}))
    assert "2.parquet" in writer.product.run(*words, status=1).stderr
    with writer.table.update_schema() as schema:
        schema.rename_column("n", "number")
    writer.product.run(*words, "--on-schema-change", "follow")
    assert_same("PyIceberg", writer.rows(), [{"id": 1, "number": 1}, {"id": 2, "number": 2**40}])


def test_upkeep_keeps_the_far_times_of_an_int96_file(writer, spark):
    name, file = spark.iceberg_table(writer), writer.product.scratch / "old/0.parquet"
    rows = [{"at": datetime(year, 1, 1, tzinfo=UTC)} for year in (1600, 9999, 2020)]
    file.parent.mkdir()
    pq.write_table(pa.Table.from_pylist(rows[:2]), file, use_deprecated_int96_timestamps=True)
    spark.sql(f"CREATE TABLE {name} (at TIMESTAMP) USING iceberg")
    spark.sql(
        f"CALL {writer.catalog_name}.system.add_files('web.clicks', '`parquet`.`{file.parent}`')"
    )
    writer.arrive("1", pa.Table.from_pylist(rows[2:]))
    writer.run()
    assert "added_files=1" in writer.product.run(*writer.flags(writer.job()), "--upkeep").stdout
    assert_same("PyIceberg", writer.rows(), rows)


def test_duckdb_tells_a_small_vector_from_a_large_one_in_the_same_file(writer):
    words = writer.flags(writer.update_job({"primary-key": "id", "op-column": "op"}))
    for name, ids, op in [
        ("1", range(10_000), "c"),
        ("2", range(10_000, 10_010), "c"),
        ("3", [*range(0, 10_000, 5), 10_001], "d"),
    ]:
        writer.arrive(name, pa.table({"id": ids, "op": [op] * len(ids)}))
        writer.product.run(*words, "--table-property", "format-version=3")
    assert writer.table.current_snapshot().summary["total-delete-files"] == "2"
    assert_same("DuckDB", writer.duckdb_rows(), writer.rows())
