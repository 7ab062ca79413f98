"""`replicate` from a real Kafka broker."""

import json
import os
import random
import shutil
import time

import pytest
from confluent_kafka import TopicCollection, TopicPartition
from confluent_kafka.admin import NewPartitions

from compare import kafka, process, registry
from harness import crashes, shop
from harness.database import until
from harness.edits import record_offset
from harness.tls import new_certificate
from harness.topics import UNCHANGED, Topics, event


@pytest.fixture(scope="module")
def broker(kafka_jars, tmp_path_factory):
    server = kafka.cluster(kafka_jars, tmp_path_factory.mktemp("kafka"))
    with server.running():
        yield server


@pytest.fixture
def topics(broker, kafka_product):
    return Topics(broker, kafka_product)


def send_step(topics, step):
    lines = (shop.FOLDER / "with-schema" / f"{step}.jsonl").read_text().splitlines()
    records = [json.loads(line) for line in lines]
    topics.send(it | {"topic": f"{topics.prefix}.{it['topic']}"} for it in records)


@pytest.mark.parametrize("each_step", [True, False])
def test_the_recorded_steps_are_true_when_spread_over_partitions(topics, each_step):
    for table in shop.KEYS:
        topics.create(f"{topics.prefix}.shop.public.{table}", 4)
    topics.send([{"topic": f"{topics.prefix}.heartbeat", "value": {"ts_ms": 1}}])
    for step in shop.STEPS:
        send_step(topics, step)
        if "rename" in step:
            assert "`remark`" in topics.catch_up(status=1).stderr
            topics.product.run("alter", topics.lake / "public/orders", "--rename", "note=remark")
        if each_step or step == shop.STEPS[-1]:
            topics.catch_up()
            shop.assert_mirrored(topics.lake, step)
    assert "\ncommits=0" in topics.catch_up().stdout


def test_only_committed_transactions_are_read(topics):
    topics.create(topics.item, 2)
    producer = topics.new_producer({"transactional.id": topics.prefix})
    producer.init_transactions()
    for key, end in [(1, producer.commit_transaction), (2, producer.abort_transaction), (3, None)]:
        producer.begin_transaction()
        topics.send([event("c", key * 10 + at, "x", partition=at) for at in (0, 1)], producer)
        if end:
            end()
    topics.catch_up()
    assert set(topics.items()) == {10, 11}
    with topics.job() as job:
        producer.commit_transaction()
        until(job, lambda: set(topics.items()) == {10, 11, 30, 31})
        job.stop()
    # Retention that takes only what the table has, and the markers after it, is no gap.
    topics.catch_up()
    delete_records(topics, [-1, -1])
    topics.catch_up()


def delete_records(topics, offsets):
    places = [TopicPartition(topics.item, *place) for place in enumerate(offsets)]
    for deletion in topics.admin.delete_records(places).values():
        deletion.result()


def test_a_running_job_takes_in_new_topics_and_partitions(topics):
    with topics.job() as job:
        until(job, lambda: "waiting for one" in job.logged())
        topics.create(topics.item, 1)
        topics.send([event("c", 1, "old")])
        until(job, lambda: topics.items() == {1: "old"})
        topics.admin.create_partitions([NewPartitions(topics.item, 3)])[topics.item].result()
        changes = [event("u", 1, "older", 1, partition=0), event("u", 1, "new", 2, partition=2)]
        topics.send(reversed(changes), topics.new_producer({}))
        until(job, lambda: topics.items() == {1: "new"})
        job.stop()


def test_a_change_of_key_waits_for_its_second_half(topics):
    topics.create(topics.item, 2)
    topics.send([event("c", 1, "large", 1, partition=0)])
    with topics.job() as job:
        until(job, lambda: topics.items() == {1: "large"})
        topics.send([event("d", 1, sent=2, partition=0, headers={"__debezium.newkey": "2"})])
        time.sleep(2)
        topics.send([event("c", 2, UNCHANGED, 3, partition=1)])
        until(job, lambda: topics.items() == {2: "large"})


def test_a_half_that_never_comes_is_not_awaited_for_ever(topics):
    def lone_delete(key, **more):
        headers = {"__debezium.newkey": "9"}
        return event("d", key, sent=key + 3, lsn=key + 3, partition=0, headers=headers, **more)

    topics.create(topics.item, 2)
    old = {"timestamp": int(time.time() - 3700) * 1000}
    topics.send(event("c", key, "a", key, key, partition=0, **old) for key in (1, 2, 3))
    topics.send([lone_delete(1, **old), lone_delete(2), event("u", 3, "b", 6, 6, partition=0)])
    topics.catch_up()
    assert topics.items() == {2: "a", 3: "a"}
    topics.send([event("c", 4, "c", 7, 7, partition=1)])
    topics.catch_up()
    assert topics.items() == {3: "b", 4: "c"}


def test_a_restart_after_a_late_truncate_applies_its_rows_again(topics):
    def first_partition(sent):
        inserts = [event("c", key, "a", sent + key, key, partition=0) for key in range(2, 20)]
        return [event("t", 0, sent=sent, lsn=1, partition=0) | {"key": None}, *inserts]

    def second_partition(sent):
        return [event("c", key, "a", sent + key, key, partition=1) for key in (20, 21)]

    topics.create(topics.item, 2)
    for part in [
        second_partition(0),
        first_partition(100),
        second_partition(100),
    ]:
        topics.send(part)
        topics.catch_up()
    assert set(topics.items()) == set(range(2, 22))


def test_crashes_of_debezium_with_restarts_of_the_job_change_no_row(topics):
    """Each seed is a table, and the job starts again at any point of each table's records."""
    seeds = range(300 if os.environ.get("LONG_TESTS") else 40)
    streams = {seed: crashes.Stream(random.Random(seed), f"t{seed}") for seed in seeds}
    for stream in streams.values():
        topics.create(f"{topics.prefix}.public.{stream.table}", stream.partition_count)
    for parts in zip(*(it.parts(12) for it in streams.values()), strict=True):
        for stream, part in zip(streams.values(), parts, strict=True):
            topics.send(it | {"topic": f"{topics.prefix}.public.{stream.table}"} for it in part)
        topics.catch_up()
    for seed, stream in streams.items():
        assert topics.items(stream.table) == stream.rows, f"seed {seed}"


def test_a_gap_or_another_topic_of_the_same_name_is_refused(topics):
    topics.create(topics.item, 1)
    topics.send([event("c", 1, "a")])
    topics.catch_up()
    topics.send([event("c", key, "b") for key in (2, 3)])
    delete_records(topics, [2])
    earliest = ["--kafka-option", "auto.offset.reset=earliest"]
    assert "removed the offsets 1 to 1 of" in topics.catch_up(*earliest, status=1).stderr
    delete_records(topics, [3])
    assert "removed the offsets 1 to 2 of" in topics.catch_up(status=1).stderr
    with topics.job() as job:
        assert job.child.wait(60) == 1 and "removed the offsets" in job.logged()
    assert topics.items() == {1: "a"}

    shutil.rmtree(topics.lake)
    topics.send([event("r", 4, "c")])
    assert earliest[1] in topics.catch_up(status=1).stderr
    with topics.job(*earliest) as job:
        until(job, lambda: topics.items() == {4: "c"})
        topics.admin.delete_topics([topics.item])[topics.item].result()
        topics.create(topics.item, 1)
        topics.send([event("c", key, "d") for key in range(9)], topics.new_producer({}))
        assert job.child.wait(60) == 1 and "was deleted and made again" in job.logged()
    assert "was deleted and made again" in topics.catch_up(status=1).stderr
    assert topics.items() == {4: "c"}


def test_an_offset_that_was_stored_in_the_documented_form_is_resumed(topics):
    topics.send(event("c", key, "a") for key in (1, 2, 3))
    path = topics.lake / "public/item"
    topics.product.run("create", path, "--key", "id", "--schema", "id int, name string")
    [described] = topics.admin.describe_topics(TopicCollection([topics.item])).values()
    topic_id = str(described.result().topic_id).translate(str.maketrans("+/", "-_"))
    record_offset(path, f"kafka/{topics.item}/{topic_id}/0", 2)
    topics.catch_up()
    assert topics.items() == {3: "a"}


def test_a_bad_record_stops_the_job_or_is_kept_with_its_place(topics):
    topics.create(topics.item, 2)
    bad = [{"key": {"id": 2}, "value": b"\xff"}, event("c", 3, 7), event("u", 4, UNCHANGED)]
    topics.send(it | {"partition": 1} for it in [event("c", 1, "a"), *bad, event("c", 5, "b")])
    place = f"topic `{topics.item}` partition 1 offset"
    assert f"{place} 1: " in topics.catch_up(status=1).stderr
    assert topics.items() == {1: "a"}
    assert "dead_letters=3" in topics.catch_up("--on-bad-record", "dead-letter").stdout
    assert topics.items() == {1: "a", 5: "b"}
    files = (topics.lake / "public/item/_dead_letters").iterdir()
    letters = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    records = {letter["place"]: letter["record"] for letter in letters}
    assert sorted(records) == [f"{place} {offset}" for offset in (1, 2, 3)]
    assert records[f"{place} 1"] == {"key": '{"id": 2}', "value": {"base64": "/w=="}}


def test_a_registry_that_is_away_makes_no_dead_letter(topics):
    with registry.serving() as schemas:
        columns = [{"name": "id", "type": "int"}, {"name": "name", "type": "string"}]
        row = {"type": "record", "name": "Value", "fields": columns}
        fields = [{"name": "after", "type": row}, {"name": "op", "type": "string"}]
        schemas.register(json.dumps({"type": "record", "name": "Envelope", "fields": fields}))
        values = [b"\0\0\0\0\1\2\2a\2c", b"\0\0\0\0\1\2\2a\2", b"\0\0\0\0\x09"]
        topics.send({"key": {"id": 1}, "value": value} for value in values)
        assert "--schema-registry" in topics.catch_up(status=1).stderr
        topics.flags = ["--schema-registry", schemas.url, "--on-bad-record", "dead-letter"]
        schemas.failures = [401]
        assert "401" in topics.catch_up(status=1).stderr
        schemas.failures = [503, 500]
        assert "dead_letters=2" in topics.catch_up().stdout
        assert topics.items() == {1: "a"}


def test_wrong_settings_are_named(topics):
    assert "no topic" in topics.catch_up(status=1).stderr
    for option in ("isolation.level=read_uncommitted", "sasl.pasword=secret"):
        refusal = topics.catch_up("--kafka-option", option, status=1).stderr
        assert option.partition("=")[0] in refusal and "secret" not in refusal


def test_tls_and_a_password_are_set_as_options(kafka_jars, kafka_product):
    certificate, key = new_certificate(kafka_product, kafka.HOST)
    store = kafka_product.new_path("store.pem")
    store.write_text(key.read_text() + certificate.read_text())
    address = f"{kafka.HOST}:{process.free_port()}"
    login = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_me="secret";'
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": store,
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": login,
    }
    folder = kafka_product.new_path("kafka")
    server = kafka.cluster(kafka_jars, folder, settings, f"SASL_SSL://{address}")
    topics = Topics(server, kafka_product)
    topics.flags = ["--source", f"kafka://{address}/{topics.item}"]
    options = ["security.protocol=SASL_SSL", "sasl.mechanism=PLAIN", "sasl.username=me"]
    for option in [*options, f"ssl.ca.location={certificate}"]:
        topics.flags += ["--kafka-option", option]
    with server.running():
        topics.send([event("c", 1, "a")])
        refusal = topics.catch_up("--kafka-option", "sasl.password=wrong", status=1).stderr
        assert "Invalid username or password" in refusal
        topics.catch_up("--kafka-option", "sasl.password=secret")
    assert topics.items() == {1: "a"} and "secret" not in kafka_product.transcript


def test_a_tombstone_whose_delete_was_compacted_away_keeps_its_turn(topics):
    topics.create(topics.item, 2)
    tombstone = {"key": {"id": 1}, "partition": 1, "timestamp": 2000}
    inserts = [event("c", key, "a", sent=10**9, partition=0) for key in (1, 2)]
    topics.send([*inserts, tombstone])
    topics.catch_up()
    assert topics.items() == {2: "a"}


def test_a_topic_that_starts_with_strays_is_neither_hidden_nor_stops_the_job(topics):
    topics.create(topics.item, 1)
    topics.send([{"value": {"ts_ms": 1}}, {"value": b"{"}])
    with topics.job("--on-bad-record", "dead-letter") as job:
        until(job, lambda: "first sound event" in job.logged())
        topics.send([event("c", 1, "a")])
        until(job, lambda: topics.items() == {1: "a"})
        assert job.stop()["dead_letters"] == "2"
