"""Full disks, stores that fail, stall or crawl, and jobs that freeze. A poll cannot be repeated."""

import random
import shutil
import signal
import time
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pyarrow as pa
import pytest

from compare import process
from harness import readers
from harness.jobs import DEADLINE_SECONDS, job, pixels, until
from harness.relay import relay
from harness.rows import assert_same
from harness.small_disk import small_disk

TABLE = "s3://lake/table"
SPOOL = "s3://lake/checkpoint"
PAIRS = pa.schema({"id": pa.int64(), "value": pa.binary()})
LOG_PUT = r"PUT .*/_delta_log/\d+\.json"
SEGMENT_PUT = r"PUT .*\.seg"
# So that a request is still open however long it is held.
PATIENT = ["--storage-option", f"aws_timeout={DEADLINE_SECONDS}s"]

# Longer than the lease, and than the S3 client's own retries.
OUTAGE_SECONDS = 40


def link_to(minio, connected=True):
    return relay(urlsplit(minio.endpoint).port, connected)


def through(link):
    return ["--storage-option", f"aws_endpoint={link.endpoint}"]


def places(table, spool):
    return process.flags(target_path=table, checkpoint_location=spool)


def rows_of(table, minio):
    return readers.delta_rs(table, storage=minio.options if str(table).startswith("s3:") else None)


def apply(product, rows):
    file = product.change_file(PAIRS, rows)
    return ["apply", *process.flags(target_path=TABLE, key="id", op_column="op"), file]


def pair(number):
    return {"id": number, "value": b"value"}


def test_runs_on_a_nearly_full_disk_lose_nothing(product):
    table = product.new_path("table")
    with small_disk(product) as disk, pixels(product, changes=20_000) as source:
        where = places(table, disk.path)
        # Room for the manifest alone, for one reply, and for the least reserve and little more.
        for kibibytes in (16, 96, 288):
            disk.fill(leaving=kibibytes << 10)
            with job(disk.product, *source.merge(*where, give_up_after="2s")) as run:
                assert run.wait() in (0, 1)

        disk.make_room()
        source.drain(disk.product, *where)
        source.assert_all_in(readers.delta_rs(table))


@pytest.mark.parametrize("table_disk", ["another", "the same"])
def test_a_stop_after_the_disk_has_filled_loses_nothing(product, table_disk):
    table = product.new_path("table")
    with small_disk(product) as disk, pixels(product, changes=8000, rate=1000) as source:
        is_shared = table_disk == "the same"
        where = places(disk.path / "table" if is_shared else table, disk.path / "checkpoint")
        merge = source.merge(*where, trigger_mode="processing-time", give_up_after="5s")
        with job(disk.product, *merge) as run:
            run.wait_for_commit()
            warnings = run.log.count("WARN")
            disk.fill()
            until("a warning", lambda: run.log.count("WARN") > warnings or source.drained.done())
            # Lets every poll come back with records, if the job still polls.
            time.sleep(1)
            run.signal(signal.SIGTERM)
            assert run.wait() in (0, 1)

        disk.make_room()
        source.drain(disk.product, *where)
        if is_shared:
            shutil.copytree(disk.from_outside / "table", table)
        source.assert_all_in(readers.delta_rs(table))


@contextmanager
def cut_off_with_replies_in_hand(product, minio, where, trigger):
    """Runs a job whose link to the store is cut as it writes its first segment."""
    with link_to(minio) as link, pixels(product, changes=5000) as source:
        let_through = link.hold(SEGMENT_PUT)
        with job(product, *source.merge(*where, *through(link), trigger_mode=trigger)) as run:
            until("the first segment", lambda: link.matching(SEGMENT_PUT))
            link.cut()
            let_through.set()
            yield link, source, run


def test_jobs_outlast_an_outage_of_the_spools_store(product, minio, subtests):
    with ExitStack() as stack:
        # Side by side, to wait for one outage only.
        cases = []
        for trigger in ("once", "processing-time"):
            for table in (product.new_path("table"), f"{TABLE}-{trigger}"):
                where = places(table, f"{SPOOL}-{len(cases)}")
                case = cut_off_with_replies_in_hand(product, minio, where, trigger)
                link, source, run = stack.enter_context(case)
                if trigger == "processing-time":
                    run.signal(signal.SIGTERM)
                cases.append((trigger, table, where, link, source, run))
        time.sleep(OUTAGE_SECONDS)
        for *_, link, _, _ in cases:
            link.mend()

        for trigger, table, where, _, source, run in cases:
            with subtests.test(trigger=trigger, is_table_in_store=isinstance(table, str)):
                status = run.wait()
                source.drain(product, *where)
                source.assert_all_in(rows_of(table, minio))
                assert status == 0


@pytest.mark.parametrize("away", ["table", "spool", "rpc_port", "metadata_port"])
def test_a_job_waits_for_what_is_away_at_its_start(product, minio, away):
    table = TABLE if away == "table" else product.new_path("table")
    where = places(table, SPOOL if away == "spool" else product.new_path("checkpoint"))
    with pixels(product, changes=1000) as source:
        is_store = away in ("table", "spool")
        port = urlsplit(minio.endpoint).port if is_store else getattr(source, away)
        with relay(port, connected=False) as link:
            detour = through(link) if is_store else []
            ports = {} if is_store else {away: link.port}
            merge = source.merge(*where, *detour, trigger_mode="available-now", **ports)
            with job(product, *merge) as run:
                # The S3 client's own retries come first, and do not warn.
                until("a warning", lambda: "WARN" in run.log or run.has_ended)
                time.sleep(2)
                link.connect()
                assert run.wait() == 0

        source.assert_all_in(rows_of(table, minio))


def test_a_job_that_wakes_without_its_lease_leaves_the_table_to_the_holder(product, minio):
    with (
        pixels(product, changes=5000, rate=200) as source,
        link_to(minio) as first_link,
        link_to(minio) as second_link,
    ):
        merge = source.merge(*places(TABLE, SPOOL), trigger_mode="processing-time")
        # It freezes between two commits with changes in hand, and the next is due when it wakes.
        with job(product, *merge, *through(first_link), "--trigger-interval", "15s") as first:
            first.wait_for_commit()
            segments = len(first_link.matching(SEGMENT_PUT))
            until("more segments", lambda: len(first_link.matching(SEGMENT_PUT)) > segments + 1)
            first.signal(signal.SIGSTOP)

            # Until the holder has committed, nothing in the table tells that it took over.
            let_through = second_link.hold(LOG_PUT)
            with job(product, *merge, *through(second_link), *PATIENT) as second:
                until("the holder's commit", lambda: second_link.matching(LOG_PUT))
                commits = len(first_link.matching(LOG_PUT))
                first.signal(signal.SIGCONT)
                assert first.wait() == 1
                let_through.set()

                second.wait_for_commit()
                assert first_link.matching(LOG_PUT)[commits:] == []
                until("the last change", lambda: source.drained.done() or second.has_ended)
                assert not second.has_ended
                second.signal(signal.SIGTERM)
                assert second.wait() == 0

        source.assert_all_in_but_unconfirmed(rows_of(TABLE, minio))


def test_a_commit_into_a_cleaned_log_is_reported_only_if_it_is_in_the_table(product, minio):
    properties = ["delta.logRetentionDuration=interval 0 seconds", "delta.checkpointInterval=2"]
    rows = [pair(0)]
    product.run(*apply(product, rows), *(f"--table-property={each}" for each in properties))

    def commit_and_find_cleaned(entry):
        rows.append(pair(len(rows)))
        product.run(*apply(product, rows[-1:]))
        return not list(minio.bucket.objects.filter(Prefix=entry))

    with link_to(minio) as link:
        let_through = link.hold(LOG_PUT)
        with job(product, *apply(product, [pair(-1)]), *through(link), *PATIENT) as late:
            until("the put", lambda: link.matching(LOG_PUT))
            entry = link.matching(LOG_PUT)[0].removeprefix("PUT /lake/")
            until("the log to be cleaned", lambda: commit_and_find_cleaned(entry))
            let_through.set()
            status = late.wait()

    found = rows_of(TABLE, minio)
    assert status in (0, 1)
    # A commit that is reported as failed may have landed all the same.
    if status == 0 or pair(-1) in found:
        rows.append(pair(-1))
    assert_same("delta-rs", found, rows)


def test_a_file_too_large_for_one_request_goes_up_in_parts(product, minio):
    chance = random.Random(1)
    rows = [{"id": number, "value": chance.randbytes(25_000)} for number in range(1000)]
    with link_to(minio) as link:
        # The file takes 6.3 seconds, and a part of 5 MiB takes 1.3.
        link.bytes_per_second = 4_000_000
        product.run(*apply(product, rows), *through(link), "--storage-option", "aws_timeout=6s")

    assert link.matching(r"PUT .*partNumber=2.*")
    assert not list(minio.bucket.multipart_uploads.all())
    assert_same("delta-rs", rows_of(TABLE, minio), rows)


@pytest.mark.parametrize("token", [{}, {"AWS_SESSION_TOKEN": "other"}], ids=["keys", "token"])
def test_an_explicit_store_wins_over_the_one_in_the_environment(product, minio, token):
    explicit = {
        "aws_endpoint": minio.endpoint,
        "aws_access_key_id": minio.user,
        "aws_secret_access_key": minio.password,
    }
    options = [f"--storage-option={name}={value}" for name, value in explicit.items()]
    with link_to(minio) as other:
        product.variables = token | {
            "AWS_ENDPOINT_URL_S3": other.endpoint,
            "AWS_ACCESS_KEY_ID": "other",
            "AWS_SECRET_ACCESS_KEY": "other",
        }
        with job(product, *apply(product, [pair(1)]), *options) as run:
            status = run.wait()

    assert other.requests == []
    assert status == 0
    assert_same("delta-rs", rows_of(TABLE, minio), [pair(1)])
