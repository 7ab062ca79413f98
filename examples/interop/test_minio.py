"""The main job with its table and its spool in a real MinIO."""

from compare import process
from compare.simulator import DATABASE
from harness import readers
from harness.model import Model
from harness.product import as_flags
from harness.rows import assert_same
from harness.stream import serving, stream_accounts
from harness.table import has_vectors

TABLE = "s3://lake/accounts"


def test_merge_resumes_with_table_and_spool_in_minio(product, minio):
    model = Model(["accountID"])
    spool = ["--checkpoint-location", "s3a://lake/checkpoint"]
    model.apply(stream_accounts(product, TABLE, *spool, seed=1))
    model.apply(stream_accounts(product, TABLE, *spool, seed=2))

    assert list(minio.bucket.objects.filter(Prefix=f"checkpoint/spool/{DATABASE}/savingaccount/"))
    assert_same("delta-rs", readers.delta_rs(TABLE, storage=minio.options), model.rows)
    checked = process.key_values(product.run("check-pk", "--key", "accountID", TABLE).stdout)
    assert int(checked["row_count"]) == int(checked["distinct_pk_count"]) == len(model.rows)
    copy = product.new_path("copy")
    minio.take("accounts", copy)
    assert has_vectors(copy)
    assert_same("DuckDB", readers.duckdb(copy), model.rows)
    assert minio.password not in product.transcript


def test_storage_options_override_the_environment(product, minio):
    product.variables = minio.options | {"AWS_SECRET_ACCESS_KEY": "the-wrong-secret"}
    model = Model(["accountID"])
    model.apply(stream_accounts(product, TABLE, *as_flags(minio.options), seed=1))

    assert_same("delta-rs", readers.delta_rs(TABLE, storage=minio.options), model.rows)
    assert minio.password not in product.transcript


def test_print_config_hides_credentials(product, minio):
    secrets = {"aws_secret_access_key": "secret-in-a-flag", "aws_session_token": "token-in-a-flag"}
    job = process.flags(table="savingaccount", target_path=TABLE)
    serve = process.flags(benchmark="hybench", tables="savingaccount", rows=1, changes=1)
    with serving(product, serve) as (_, source):
        printed = product.run("merge", *source, *job, *as_flags(secrets), "--print-config").stdout

    assert TABLE in printed
    for secret in (minio.password, *secrets.values()):
        assert secret not in product.transcript


def test_a_refused_credential_stays_out_of_the_error(product, minio):
    secrets = {"AWS_SECRET_ACCESS_KEY": "the-wrong-secret", "AWS_SESSION_TOKEN": "the-wrong-token"}
    product.variables = minio.options | secrets
    error = product.run("preview", TABLE, status=1).stderr

    assert "accounts" in error
    for secret in secrets.values():
        assert secret not in product.transcript
