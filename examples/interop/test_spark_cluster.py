"""The launcher on a real Spark cluster, with the table and the spools in MinIO."""

import json
import subprocess
from collections import defaultdict

import pyarrow.parquet as pq
import pytest

from compare import process
from harness import cluster as clusters
from harness import readers
from harness.cluster import shards_on, wait_until
from harness.stream import serving

TABLE = "s3://lake/accounts"
CHANGES = 20_000


@pytest.fixture(scope="module")
def cluster(spark_tools, tmp_path_factory):
    with clusters.start(spark_tools, tmp_path_factory.mktemp("cluster")) as running:
        yield running


def test_import_is_dealt_among_the_tasks(product, minio, cluster):
    csv = product.new_path("csv")
    product.run("generate", *process.flags(scale=0.0001, out=csv))
    command = [*cluster.submit(product.binary, 2, minio.options), "import", csv, "s3://lake/all"]
    variables = process.environment(cluster.variables)
    done = subprocess.run(command, capture_output=True, text=True, env=variables, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    lines = [line for line in done.stdout.splitlines() if line.startswith("shard=")]
    assert [line.count("table=") for line in lines] == [4, 4]
    product.run("check-pk", "--benchmark", "hybench", "--target-root", "s3://lake/all")


def test_a_killed_worker_loses_only_its_replies_in_flight(product, minio, cluster):
    def commits():
        return len(list(minio.bucket.objects.filter(Prefix="accounts/_delta_log/")))

    record = product.new_path("record")
    serve = process.flags(tables="savingaccount", rows=2000, changes=CHANGES, rate=400)
    with serving(product, [*serve, *process.flags(record=record)]) as (server, source):
        job = [*source, *process.flags(table="savingaccount", target_path=TABLE)]
        trigger = process.flags(trigger_mode="processing-time", trigger_interval="500ms")
        command = [*cluster.submit(product.binary, 2, minio.options), "merge", *job, *trigger]
        with process.start(command, cluster.variables) as driver:
            # By then the shards are through what piled up while Spark started.
            wait_until(lambda: commits() > 30)
            victim, survivor = sorted(cluster.workers, key=lambda it: -len(shards_on(it)))
            killed = len(shards_on(victim))
            clusters.kill_machine(victim)
            assert not server.child.poll() and killed > 0
            server.wait_for("drained")
            shards = shards_on(survivor)
            assert len(shards) == 2
            driver.child.terminate()
            wait_until(lambda: not any(map(clusters.is_running, shards)))

        # The stop was clean, so there is nothing to replay and no gap to count.
        last = process.key_values(product.run("merge", *job).stdout)
        assert (last["changes"], last["possible_gaps"]) == ("0", "0")
        server.stop()
    gaps = (cluster.folder / "ab"[cluster.workers.index(survivor)]).glob("*/*/stderr")
    assert sum(log.read_text().count("possible gap") for log in gaps) >= killed

    replies = json.loads((record / "unconfirmed.json").read_text())
    in_flight = {serial for reply in replies for serial in reply}
    assert len(in_flight) < CHANGES / 4
    changes = pq.read_table(record / "savingaccount.parquet").to_pylist()
    # A key is as its last sure change left it, or as a later one that was in flight did.
    allowed = defaultdict(lambda: [None])
    for serial, change in enumerate(changes):
        state = None if change.pop("op") == "DELETE" else change
        key = change["accountID"]
        allowed[key] = [*allowed[key], state] if serial in in_flight else [state]
    rows = readers.delta_rs(TABLE, storage=minio.options)
    stored = {row["accountID"]: row for row in rows}
    assert len(stored) == len(rows)
    assert stored.keys() <= allowed.keys()
    assert [key for key, states in allowed.items() if stored.get(key) not in states] == []
