"""`replicate` from a real Postgres."""

import math
import os
import random
import shutil
import signal
import subprocess
import time
from datetime import date

import pytest
from deltalake import DeltaTable

from compare import postgres
from harness import readers, shop
from harness.database import LOGICAL, Database, until
from harness.edits import record_offset
from harness.tls import new_certificate

ITEMS = """CREATE TABLE item (id int PRIMARY KEY, name text);
INSERT INTO item SELECT g, 'n' || g FROM generate_series(1, 5) g;"""
SLOTS = "FROM pg_replication_slots WHERE database = current_database()"


@pytest.fixture
def stopped(cluster, product):
    """A new database, whose server the test starts itself."""
    name = product.scratch.name.lower()
    with cluster.running(*LOGICAL):
        Database(cluster, "postgres", product).sql(
            "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots;"
            f"CREATE DATABASE {name}"
        )
    return Database(cluster, name, product)


@pytest.fixture
def database(stopped):
    with stopped.server.running(*LOGICAL):
        yield stopped


def run_step(database, step):
    database.sql((shop.FOLDER / "sql" / f"{step}.sql").read_text())


def test_the_lake_is_true_after_each_step(database):
    copies = []
    for step in shop.STEPS:
        run_step(database, step)
        copies += [step[:2]] * database.catch_up().stderr.count("copying")
        shop.assert_mirrored(database.lake, step)
    assert copies == ["00", "00", "00", "08"], "only a new type calls for a second copy"
    assert "dropped_slot=pixels_delta_" in database.catch_up("--drop-slot").stdout
    assert database.sql(f"SELECT count(*) {SLOTS}; SELECT count(*) FROM pg_publication") == "0\n0"


def test_the_lake_is_true_after_all_steps_at_once(database):
    for step in shop.STEPS:
        run_step(database, step)
        if step in (shop.STEPS[0], shop.STEPS[-1]):
            database.catch_up()
    shop.assert_mirrored(database.lake, shop.STEPS[-1])


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE item DROP name, ADD name text",
        "ALTER TABLE item ADD x float8 DEFAULT random(); ALTER TABLE item ALTER x DROP DEFAULT",
        "ALTER TABLE item ADD b box DEFAULT '(1,1),(0,0)'",
        "ALTER TABLE item ALTER name TYPE varchar USING upper(name)",
        "ALTER TABLE item RENAME name TO old; ALTER TABLE item ADD name int DEFAULT 3",
        "ALTER TABLE item ADD tags int[] DEFAULT '{1}'",
        "ALTER TABLE item ALTER id TYPE bigint USING id * 10",
        "ALTER TABLE item RENAME id TO old; ALTER TABLE item RENAME old TO id",
        "ALTER TABLE item REPLICA IDENTITY FULL; UPDATE item SET id = 9 WHERE id = 1",
    ],
)
def test_old_rows_follow_a_change_that_sends_none_of_them(database, change):
    database.sql(ITEMS)
    database.catch_up()
    database.sql(f"{change}; INSERT INTO item (id) VALUES (100)")
    database.catch_up()
    assert database.is_mirrored("item")


def test_a_running_job_takes_in_new_tables_and_frees_the_wal(database):
    database.sql(ITEMS)
    with database.job() as job:
        until(job, lambda: database.is_mirrored("item"))
        database.sql(
            """CREATE TABLE "it's; odd" ("a b" text PRIMARY KEY, day int) PARTITION BY HASH ("a b");
            CREATE TABLE p0 PARTITION OF "it's; odd" FOR VALUES WITH (MODULUS 2, REMAINDER 0);
            CREATE TABLE p1 PARTITION OF "it's; odd" FOR VALUES WITH (MODULUS 2, REMAINDER 1);
            INSERT INTO "it's; odd" SELECT E'\\t\\\\N' || g, g FROM generate_series(1, 20) g;
            CREATE TABLE keyless AS SELECT generate_series(1, 9999) AS n"""
        )
        until(job, lambda: database.is_mirrored("it's; odd"))
        database.sql("""UPDATE "it's; odd" SET "a b" = day; UPDATE keyless SET n = 0""")
        end = database.sql("SELECT pg_current_wal_lsn()")
        until(job, lambda: database.is_mirrored("it's; odd"))
        until(job, lambda: database.sql(f"SELECT confirmed_flush_lsn >= '{end}' {SLOTS}") == "t")
        assert "is in use" in database.catch_up(status=1).stderr
        job.stop()
        assert "`public.keyless` has no key" in job.logged()


def test_a_copy_and_a_transaction_larger_than_memory_each_land_as_one_version(database):
    database.sql(
        """CREATE TABLE item (id int PRIMARY KEY, name text);
        INSERT INTO item SELECT g, repeat(md5(g::text), 30) FROM generate_series(1, 40000) g"""
    )
    flags = ["--memory-limit", "256MiB", "--table-property", "delta.enableChangeDataFeed=true"]
    database.catch_up(*flags)
    database.sql(
        """BEGIN; UPDATE item SET name = upper(name); ALTER TABLE item ADD n int DEFAULT 7;
        UPDATE item SET id = -id WHERE id % 9 = 0; DELETE FROM item WHERE id % 5 = 0; COMMIT"""
    )
    assert "copying" not in database.catch_up(*flags).stderr
    assert database.is_mirrored("item")
    path = database.lake / "public/item"
    assert [it["operation"] for it in DeltaTable(path).history()].count("MERGE") == 2
    signs = {"insert": 1, "delete": -1}
    assert sum(signs[row["_change_type"]] for row in readers.delta_rs_feed(path)) == 32000


def test_values_that_delta_cannot_hold_stop_the_job_unless_the_column_is_text(database):
    database.sql(
        """CREATE DOMAIN price AS numeric(6, 2);
        CREATE TABLE item (id int PRIMARY KEY, day date, costs price[], x real, n numeric);
        INSERT INTO item VALUES (1, '2024-02-29', '{1.5,NULL}', 'NaN', 'Infinity')"""
    )
    database.catch_up()
    path = database.lake / "public/item"
    [row] = readers.duckdb(path)
    assert math.isnan(row.pop("x"))
    assert row == {"id": 1, "day": date(2024, 2, 29), "costs": [1.5, None], "n": "Infinity"}
    database.sql("INSERT INTO item VALUES (2, 'infinity')")
    assert "`day` is `infinity`" in database.catch_up(status=1).stderr
    database.sql("UPDATE item SET day = 'infinity' WHERE id = 1")
    assert "dead_letters=2" in database.catch_up("--on-bad-record", "dead-letter").stdout
    assert readers.duckdb(path) == []
    kept = "".join(file.read_text() for file in (path / "_dead_letters").iterdir())
    assert kept.count('"day":"infinity"') == 2
    database.sql("UPDATE item SET day = '2024-02-29' WHERE id = 1")
    database.product.run("alter", path, "--drop", "day", "--add", "day string")
    database.catch_up("--resnapshot", "item")
    assert {row["day"] for row in readers.duckdb(path)} == {"2024-02-29", "infinity"}


def test_jobs_with_a_slot_each_share_a_lake(database):
    database.sql(ITEMS + "CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (1)")
    first, second = (["--tables", it, "--slot", it] for it in ("item", "other"))
    with database.job(*first) as one, database.job(*second) as two:
        until(one, lambda: database.is_mirrored("item") and database.is_mirrored("other"))
        database.sql("DELETE FROM item WHERE id = 1; INSERT INTO other VALUES (2)")
        until(one, lambda: database.is_mirrored("item"))
        one.stop()
        database.catch_up(*first, "--drop-slot")
        database.sql("INSERT INTO other VALUES (3)")
        until(two, lambda: database.is_mirrored("other"))
        two.stop()
    assert database.sql("SELECT string_agg(tablename, ',') FROM pg_publication_tables") == "other"


def test_a_lake_that_has_moved_goes_on_with_its_old_slot(database):
    database.sql(ITEMS)
    database.catch_up()
    slot, moved = database.sql(f"SELECT slot_name {SLOTS}"), database.lake.with_name("moved")
    database.sql("DELETE FROM item WHERE id = 1")
    database.lake.rename(moved)
    assert "copying" not in database.catch_up("--target-root", moved, "--slot", slot).stderr
    moved.rename(database.lake)
    assert database.is_mirrored("item")


def test_a_slot_that_is_moved_on_during_the_copy_is_noticed(database):
    database.sql(
        "CREATE TABLE item AS SELECT g AS id, md5(g::text) FROM generate_series(1, 999999) g"
    )
    database.sql("ALTER TABLE item ADD PRIMARY KEY (id)")
    with database.job() as job:
        until(job, lambda: database.sql("SELECT count(*) FROM pg_stat_progress_copy") == "1")
        job.child.send_signal(signal.SIGSTOP)
        database.sql("DELETE FROM item WHERE id = 1")
        advance = "pg_replication_slot_advance(slot_name, pg_current_wal_lsn())"
        database.sql(f"SELECT {advance} {SLOTS} AND NOT temporary")
        job.child.send_signal(signal.SIGCONT)
        assert job.child.wait(timeout=120) == 1
        assert "another reader has moved it on" in job.logged()


def test_a_gap_is_refused_until_a_new_copy_mends_it(database):
    database.sql(ITEMS + "CREATE TABLE other (id int PRIMARY KEY)")
    database.catch_up()
    database.sql("DELETE FROM item WHERE id = 1; INSERT INTO other VALUES (1)")
    database.catch_up("--tables", "public.other")
    assert "moved on without this table" in database.catch_up(status=1).stderr
    database.catch_up("--resnapshot", "public.item")
    assert database.is_mirrored("item")
    database.sql(f"SELECT pg_drop_replication_slot(slot_name) {SLOTS}; TRUNCATE other")
    assert "pg_create_logical_replication_slot" in database.catch_up(status=1).stderr
    database.catch_up("--resnapshot", "all")
    database.sql("DROP TABLE item; CREATE TABLE item (name text, id int PRIMARY KEY)")
    database.sql("INSERT INTO item VALUES ('again', 8)")
    assert "made again" in database.catch_up(status=1).stderr
    database.catch_up("--resnapshot", "item")
    assert database.is_mirrored("item") and database.is_mirrored("other")
    database.sql("ALTER TABLE item DROP name; INSERT INTO item VALUES (9)")
    assert "has been dropped" in database.catch_up("--on-schema-change", "stop", status=1).stderr


def test_each_refusal_gives_the_sql_that_ends_it(stopped):
    with stopped.server.running():
        assert "ALTER SYSTEM SET wal_level = logical;" in stopped.catch_up(status=1).stderr
    with stopped.server.running(*LOGICAL):
        stopped.sql(f"{ITEMS} CREATE TABLE log (line text)")
        assert "`public.log` has no key" in stopped.catch_up(status=1).stderr
        assert (
            stopped.sql(f"SELECT count(*) {SLOTS}; SELECT count(*) FROM pg_publication") == "0\n0"
        )
        stopped.sql(f"CREATE ROLE guest LOGIN PASSWORD '{stopped.server.password}'")
        as_guest = ["--source", stopped.url("guest"), "--tables", "item"]
        for _ in ("replication", "select", "publication"):
            refusal = stopped.catch_up(*as_guest, status=1).stderr
            stopped.sql(refusal.rpartition("run: ")[2].splitlines()[0])
        stopped.catch_up(*as_guest)
        assert stopped.is_mirrored("item")
        assert stopped.server.password not in stopped.product.transcript


def test_a_publication_of_partitions_is_refused_until_it_names_their_table(database):
    database.sql(
        """CREATE TABLE item (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE rest PARTITION OF item DEFAULT; INSERT INTO item VALUES (1);
        CREATE PUBLICATION "our's" FOR ALL TABLES"""
    )
    flags = ["--publication", "our's", "--slot", "ours"]
    database.sql(database.catch_up(*flags, status=1).stderr.rpartition("run: ")[2])
    for change in ("SELECT", "INSERT INTO item VALUES (2)"):
        database.sql(change)
        database.catch_up(*flags)
        assert database.is_mirrored("item")


def test_a_change_to_one_partition_is_noticed(database):
    database.sql(
        """CREATE TABLE item (id int PRIMARY KEY) PARTITION BY LIST (id);
        CREATE TABLE p1 PARTITION OF item FOR VALUES IN (1); INSERT INTO item VALUES (1)"""
    )
    database.catch_up()
    attach = "ALTER TABLE item ATTACH PARTITION p3 FOR VALUES IN (3)"
    for changes, is_copied in [
        ("CREATE TABLE p2 PARTITION OF item FOR VALUES IN (2); INSERT INTO item VALUES (2)", False),
        (f"CREATE TABLE p3 (id int PRIMARY KEY); INSERT INTO p3 VALUES (3); {attach}", True),
        ("TRUNCATE p1", True),
        ("VACUUM FREEZE; INSERT INTO item VALUES (1)", False),
        ("ALTER TABLE item DETACH PARTITION p2; DROP TABLE p2", True),
    ]:
        database.sql(changes)
        assert ("copying" in database.catch_up().stderr) == is_copied, changes
        assert database.is_mirrored("item")
    with database.job() as job:
        database.sql("DELETE FROM item WHERE id = 1")
        until(job, lambda: database.is_mirrored("item"))
        database.sql("DROP TABLE p3")
        until(job, lambda: database.is_mirrored("item"))


def test_a_position_that_was_stored_in_the_documented_form_is_resumed(database):
    database.sql(ITEMS)
    database.catch_up()
    stream = database.sql(
        """SELECT concat_ws('/', 'postgres', system_identifier, prrelid::oid, oid)
        FROM pg_control_system(), pg_publication_rel"""
    )
    database.sql("DELETE FROM item WHERE id = 1")
    position = int(database.sql("SELECT pg_current_wal_lsn() - '0/0'"))
    database.sql("DELETE FROM item WHERE id = 2")
    record_offset(database.lake / "public/item", stream, position)
    database.catch_up()
    assert {row["id"] for row in readers.duckdb(database.lake / "public/item")} == {1, 3, 4, 5}


def test_tls_and_the_password_file_are_set_as_for_libpq(stopped):
    server, product = stopped.server, stopped.product
    certificate, key = (
        shutil.copy(file, server.folder) for file in new_certificate(product, postgres.HOST)
    )
    shutil.chown(key, postgres.USER or os.geteuid())
    passwords = product.new_path("pgpass")
    passwords.write_text(f"elsewhere:*:*:*:wrong\n*:{server.port}:*:*:{server.password}\n")
    source = ["--source", stopped.url().replace(f":{server.password}", "")]
    with server.running(
        *LOGICAL, "--ssl=on", f"--ssl-cert-file={certificate}", f"--ssl-key-file={key}"
    ):
        stopped.sql(ITEMS)
        product.variables = {"PGPASSFILE": str(passwords), "PGSSLMODE": "verify-full"}
        product.variables["PGSSLROOTCERT"] = str(new_certificate(product, postgres.HOST)[0])
        assert "TLS failed" in stopped.catch_up(*source, status=1).stderr
        product.variables["PGSSLROOTCERT"] = certificate
        stopped.catch_up(*source)
        assert stopped.is_mirrored("item")


def test_the_lake_equals_pgbench_after_kills_and_restarts(stopped):
    server, seeded = stopped.server, random.Random(1)
    pgbench = [server.programs / "pgbench", stopped.url()]
    with server.running(*LOGICAL):
        subprocess.run([*pgbench, "--initialize"], check=True, capture_output=True)
        stopped.sql("ALTER TABLE pgbench_history ADD id serial PRIMARY KEY, DROP mtime")
    script = stopped.product.new_path("transfer.sql")
    script.write_text(
        """\\set a random(1, 100000)
        BEGIN; UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :a;
        INSERT INTO pgbench_history (aid) VALUES (:a);
        UPDATE pgbench_tellers SET tbalance = tbalance + 1;
        END;"""
    )
    load = [*pgbench, "--no-vacuum", f"--file={script}", "--client=2", "--rate=300", "--time=600"]
    tellers = stopped.lake / "public/pgbench_tellers"
    for turn in range(25 if os.environ.get("LONG_TESTS") else 2):
        with server.running(*LOGICAL, stop=(signal.SIGINT, signal.SIGQUIT)[turn % 2]):
            writer = subprocess.Popen(load, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            for _ in range(4):
                with stopped.job("--trigger-interval", "50ms") as job:
                    time.sleep(seeded.uniform(0.1, 2))
                    assert job.child.poll() is None, job.logged()
                    job.child.kill()
                if (tellers / "_delta_log" / f"{1:020}.json").exists():
                    balances = {row["tbalance"] for row in readers.duckdb(tellers)}
                    assert len(balances) == 1, "a commit has split a transaction"
        writer.wait()
    with server.running(*LOGICAL):
        stopped.catch_up()
        assert len(stopped.rows("pgbench_history")) > 100
        for table in ("accounts", "history", "tellers", "branches"):
            assert stopped.is_mirrored(f"pgbench_{table}"), table


def test_a_job_lets_its_server_shut_down_and_goes_on_after(stopped):
    with stopped.job() as job:
        for stop in (signal.SIGINT, signal.SIGQUIT, signal.SIGINT):
            with stopped.server.running(*LOGICAL, stop=stop):
                stopped.sql("CREATE TABLE IF NOT EXISTS item (id serial PRIMARY KEY)")
                for _ in range(2):
                    stopped.sql("INSERT INTO item DEFAULT VALUES")
                    until(job, lambda: stopped.is_mirrored("item"))
                stopped.sql("CREATE TEMPORARY TABLE noise ()")
        job.stop()
