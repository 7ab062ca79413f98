"""Tables and spools in Azurite and in a mock of GCS, and S3 credentials from `~/.aws`."""

import json
import random
import re
import shlex
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pyarrow as pa
import pytest

from compare import delta_log, process
from compare.datasets import OP
from compare.simulator import DATABASE
from harness import gcs as gcs_mock
from harness import readers
from harness.azurite import ACCOUNT, new_key
from harness.iceberg import Writer
from harness.jobs import until
from harness.model import Model
from harness.product import as_flags
from harness.relay import relay
from harness.rows import assert_same
from harness.stream import stream_accounts
from harness.table import PEOPLE, actions, deletes, has_vectors, upserts


@pytest.fixture
def gcs(product):
    with gcs_mock.start() as store:
        product.variables = store.options
        yield store


@pytest.fixture(params=["azurite", "gcs"])
def store(request):
    return request.getfixturevalue(request.param)


def copy_out(product, store, name):
    copy = product.new_path("copy")
    for key in store.names(f"{name}/"):
        (copy / key).parent.mkdir(parents=True, exist_ok=True)
        (copy / key).write_bytes(store.read(key))
    return copy / name


def apply(product, table, changes, *flags):
    file = product.change_file(PEOPLE, changes)
    product.run("apply", *process.flags(target_path=table, key="id", op_column=OP), *flags, file)
    return changes


def assert_in_table(product, store, rows):
    copy = copy_out(product, store, "people")
    assert_same("delta-rs", readers.delta_rs(copy), rows)
    printed = product.run("preview", f"{store.root}/people", "all", "--format", "jsonl").stdout
    assert_same("pixels-delta", map(json.loads, printed.splitlines()), rows)
    return copy


def assert_merge_resumes(product, store, *roots):
    """A run for each root. The first has its options in variables, and the others in flags."""
    model, flags = Model(["accountID"]), []
    for seed, root in enumerate(roots, start=1):
        spool = ["--checkpoint-location", f"{root}/checkpoint"]
        model.apply(stream_accounts(product, f"{root}/accounts", *spool, *flags, seed=seed))
        product.variables = {}
        flags = as_flags({name.lower(): value for name, value in store.options.items()})

    assert store.names(f"checkpoint/spool/{DATABASE}/savingaccount/")
    copy = copy_out(product, store, "accounts")
    assert has_vectors(copy)
    assert_same("DuckDB", readers.duckdb(copy), model.rows)
    assert store.key not in product.transcript
    return model.rows


def test_merge_resumes_with_table_and_spool_in_azure(product, azurite):
    hadoop_root = f"abfss://lake@{ACCOUNT}.dfs.core.windows.net"
    rows = assert_merge_resumes(product, azurite, azurite.root, hadoop_root, azurite.root)

    storage = azurite.options | {"allow_http": "true"}
    assert_same("delta-rs", readers.delta_rs(f"{azurite.root}/accounts", storage=storage), rows)


def test_merge_resumes_with_table_and_spool_in_gcs(product, gcs):
    assert_merge_resumes(product, gcs, gcs.root, gcs.root)


def test_writers_that_race_for_a_commit_lose_nothing(product, store):
    table, model = f"{store.root}/people", Model(["id"])
    model.apply(apply(product, table, upserts(range(90), "first")))
    contested = len(delta_log.commits(copy_out(product, store, "people")))
    commit = rf"PUT \S*{contested:020}(\.|%2E)json"
    # Each changes rows of the same file, and adds one.
    shares = [[*upserts([n, 100 + n], f"writer {n}"), *deletes(10 + n)] for n in range(3)]

    with ThreadPoolExecutor(len(shares)) as pool, relay(store.port) as link:
        product.variables = store.options_at(link.port)
        start = link.hold(commit)
        writers = [pool.submit(apply, product, table, changes) for changes in shares]
        until(
            "every writer to try the same commit",
            lambda: len(link.matching(commit)) == len(shares) or any(it.done() for it in writers),
        )
        start.set()
        for writer in writers:
            model.apply(writer.result())
        assert len(link.matching(commit)) >= len(shares)
        copy = assert_in_table(product, store, model.rows)
    assert len(delta_log.commits(copy)) >= contested + len(shares)


def test_a_large_file_goes_up_in_parts_and_vacuum_deletes_old_ones(product, store):
    table, model, noise = f"{store.root}/people", Model(["id"]), random.Random(1)
    large = [{"id": id, "name": noise.randbytes(4096).hex(), "team": "a"} for id in range(3000)]
    with relay(store.port) as link:
        product.variables = store.options_at(link.port)
        model.apply(apply(product, table, large))
        assert len(link.matching(r"PUT \S*(comp=block&|partNumber=)\S*")) > 1
        copy = assert_in_table(product, store, model.rows)
        assert max(add["size"] for add in actions(copy, "add")) > 8 << 20

        for name in ("second", "third"):
            changes = [*upserts(range(5), name), *deletes(*range(5, 3000))]
            model.apply(apply(product, table, changes, "--enable-deletion-vectors", "false"))
        copy = copy_out(product, store, "people")
        removed = {f"people/{unquote(it['path'])}" for it in actions(copy, "remove")}
        assert len(removed) > 1 and removed <= set(store.names("people/"))
        product.run("vacuum", table, "--retain-hours", 0)
        assert link.matching(r"POST \S*comp=batch\S*|DELETE \S*parquet")
        assert not removed & set(store.names("people/"))
        assert_in_table(product, store, model.rows)


def test_a_refused_azure_key_gives_a_plain_error_without_the_key(product, azurite):
    wrong = new_key()
    flags = as_flags({"azure_storage_account_key": wrong})
    error = product.run("preview", f"{azurite.root}/people", *flags, status=1).stderr

    assert "people" in error and "AuthorizationFailure" in error
    assert "<Error>" not in error and "<?xml" not in error
    assert wrong not in product.transcript and azurite.key not in product.transcript


def test_a_refused_s3_secret_gives_a_plain_error(product, minio):
    product.variables = minio.options | {"AWS_SECRET_ACCESS_KEY": "the-wrong-secret"}
    error = product.run("preview", "s3://lake/people", status=1).stderr

    assert "SignatureDoesNotMatch" in error
    assert "<Error>" not in error and "<?xml" not in error


def test_s3_credentials_come_from_profiles(kafka_product, minio):
    product, table = kafka_product, "s3://lake/people"
    folder = product.new_path("home") / ".aws"
    folder.mkdir(parents=True)
    keys = f"aws_access_key_id = {minio.user}\naws_secret_access_key = {minio.password}\n"
    wrong_keys = keys.replace(minio.password, "the-wrong-secret")
    issued = {"Version": 1, "AccessKeyId": minio.user, "SecretAccessKey": minio.password}
    (folder / "issue.py").write_text(f"print({json.dumps(issued)!r})")
    issue = shlex.join([sys.executable, str(folder / "issue.py")])

    with relay(minio.port) as metadata:
        (folder / "config").write_text(f"[profile issued]\ncredential_process = {issue}\n")
        home = {"HOME": str(folder.parent), "AWS_METADATA_ENDPOINT": metadata.endpoint}

        def preview(*flags, status=0, **variables):
            product.variables = home | {"AWS_ENDPOINT_URL": minio.endpoint} | variables
            return product.run("preview", table, *flags, status=status).stderr

        (folder / "credentials").write_text(f"[default]\n{keys}")
        product.variables = home | {"AWS_ENDPOINT_URL": minio.endpoint}
        rows = apply(product, table, upserts(range(3), "first"))
        assert_same("delta-rs", readers.delta_rs(table, storage=minio.options), rows)

        # From here on, only what takes the place of the default profile can succeed.
        (folder / "credentials").write_text(f"[default]\n{wrong_keys}[named]\n{keys}")
        refusal = preview(status=1)
        assert "SignatureDoesNotMatch" in refusal and "<Error>" not in refusal
        preview(AWS_PROFILE="named")
        preview(*as_flags({"aws_profile": "named"}), AWS_PROFILE="default")
        preview(AWS_PROFILE="issued")
        preview(AWS_ACCESS_KEY_ID=minio.user, AWS_SECRET_ACCESS_KEY=minio.password)
        assert "absent" in preview(AWS_PROFILE="absent", status=2)
        assert "absent" in preview(*as_flags({"aws_profile": "absent"}), status=2)

        elsewhere = product.new_path("credentials")
        elsewhere.write_text(f"[default]\n{keys}")
        preview(AWS_SHARED_CREDENTIALS_FILE=str(elsewhere))
        assert not metadata.requests
    assert minio.password not in product.transcript


def test_endpoint_and_region_come_from_a_profile(kafka_product):
    signatures = []

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            signatures.append(self.headers["Authorization"])
            self.send_error(403)

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        config = kafka_product.new_path("config")
        config.write_text(
            f"[default]\nendpoint_url = {endpoint}\nregion = eu-north-1\n"
            "aws_access_key_id = user\naws_secret_access_key = secret\n"
        )
        kafka_product.variables = {
            "HOME": str(kafka_product.scratch),
            "AWS_CONFIG_FILE": str(config),
            "AWS_METADATA_ENDPOINT": endpoint,
            # If the profile's endpoint were missed, this would keep the request on loopback.
            "AWS_PROXY_URL": endpoint,
        }
        try:
            kafka_product.run("preview", "s3://lake/people", status=1)
        finally:
            server.shutdown()

    assert signatures
    assert all(re.search(r"Credential=user/\d+/eu-north-1/s3/", it) for it in signatures)


def test_an_iceberg_table_in_azure_is_merged_and_tended(iceberg_product, azurite):
    iceberg_product.variables = {
        "AZURE_STORAGE_ENDPOINT": azurite.options["AZURE_STORAGE_ENDPOINT"]
    }
    properties = {"adls.account-name": ACCOUNT, "adls.account-key": azurite.key}
    properties["py-io-impl"] = "pyiceberg.io.pyarrow.PyArrowFileIO"
    for service in ("blob", "dfs"):
        properties[f"adls.{service}-storage-authority"] = f"127.0.0.1:{azurite.port}"
        properties[f"adls.{service}-storage-scheme"] = "http"
    catalog = f"sqlite:///{iceberg_product.scratch}/catalog.db"
    writer = Writer(iceberg_product, "lake", catalog, "abfss://lake/warehouse", properties)
    flags = writer.flags(writer.update_job({"primary-key": "id"}))
    for name, ids in [("first", [1, 2]), ("second", [2, 3])]:
        writer.arrive(name, pa.table({"id": ids, "name": [name] * 2}))
        iceberg_product.run(*flags)
    expected = [{"id": 1, "name": "first"}, *({"id": it, "name": "second"} for it in (2, 3))]
    assert_same("PyIceberg", writer.rows(), expected)
    iceberg_product.run(*flags, "--upkeep")
    assert_same("PyIceberg, after upkeep,", writer.rows(), expected)
