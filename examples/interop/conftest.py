"""Fixtures. A missing engine fails the tests that need it: a skip would hide a broken setup."""

import os
from pathlib import Path

import pytest

from compare import postgres, stores
from compare.iceberg import rest_catalog
from harness import azurite as azurite_process
from harness import iceberg
from harness import metastore as metastore_process
from harness import spark as spark_process
from harness.product import Product


def existing(variable, advice, inside=""):
    if not os.environ.get(variable):
        pytest.fail(f"{variable} is not set; {advice}", pytrace=False)
    path = Path(os.environ[variable]).resolve()
    if not (path / inside).exists():
        pytest.fail(f"{path / inside} is missing; {advice}", pytrace=False)
    return path


def tools_with(engine):
    advice = f"run `source scripts/folders.sh; scripts/install-engines {engine}`"
    return existing("PIXELS_DELTA_TOOLS", advice, f"{engine}/installed.txt")


@pytest.fixture
def product(tmp_path):
    return Product(existing("PIXELS_DELTA", "set it to a built pixels-delta"), tmp_path)


@pytest.fixture
def reference_tables():
    advice = "set it to a folder with delta-rs's test tables cdc_ict_table and table-with-dv-small"
    return existing("REFERENCE_TABLES", advice)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    with spark_process.start(tools_with("spark"), tmp_path_factory.mktemp("spark")) as session:
        yield session


@pytest.fixture(scope="session")
def spark4(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("spark4")
    with spark_process.start(tools_with("delta4"), scratch, "delta4") as session:
        yield session


@pytest.fixture
def minio(product):
    """A MinIO with the empty bucket `lake`, which `product` is set up to reach."""
    with stores.minio(tools_with("minio"), product.new_path("minio")) as store:
        product.variables = store.options
        yield store


@pytest.fixture
def azurite(product):
    """An Azurite with the empty container `lake`, which `product` is set up to reach."""
    with azurite_process.start(tools_with("azurite")) as store:
        product.variables = store.options
        yield store


@pytest.fixture
def stopped_metastore(tmp_path):
    """A Hive Metastore that the test starts itself."""
    with metastore_process.stopped(tools_with("spark"), tmp_path / "metastore") as server:
        yield server


@pytest.fixture(scope="module")
def cluster():
    """A Postgres that is yet to be started."""
    with postgres.cluster() as server:
        yield server


@pytest.fixture
def trino_tools():
    return tools_with("trino")


@pytest.fixture(scope="session")
def spark_tools():
    return tools_with("spark")


@pytest.fixture
def iceberg_product(product):
    return Product(product.binary.with_name("pixels-iceberg"), product.scratch)


@pytest.fixture
def kafka_product(product):
    """pixels-delta as it is built with every feature."""
    return Product(product.binary.with_name("pixels-delta-all"), product.scratch)


@pytest.fixture(scope="session")
def kafka_jars():
    return tools_with("kafka") / "kafka"


@pytest.fixture
def mysql_tools():
    return tools_with("mysql") / "mysql"


@pytest.fixture
def writer(iceberg_product):
    """A job on a SQLite catalog, named so that Spark can tell it from those of other tests."""
    folder = iceberg_product.scratch
    name = "lake_" + folder.name
    return iceberg.Writer(
        iceberg_product, name, f"sqlite:///{folder}/catalog.db", f"file://{folder}/w"
    )


@pytest.fixture
def rest_jars():
    return tools_with("iceberg-rest") / "iceberg-rest"


@pytest.fixture
def rest_port(rest_jars, tmp_path):
    with rest_catalog(rest_jars, tmp_path / "rest") as port:
        yield port


@pytest.fixture
def flink_jars():
    return tools_with("flink") / "flink"


# Of the checks that start Spark or Trino, or wait out a failure, .ci/run has only these.
QUICK = {
    "test_spark.py::test_we_merge_into_sparks_table_of_buckets",
    "test_iceberg.py::test_a_table_of_spark_keeps_its_spec_through_both_modes[2]",
    "test_trino.py::test_trino_follows_a_registered_table",
    "test_outages.py::test_runs_on_a_nearly_full_disk_lose_nothing",
}
SLOW_FIXTURES = {"spark", "spark4", "spark_tools", "trino_tools", "flink_jars", "reference_tables"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        is_slow = SLOW_FIXTURES & set(item.fixturenames) or item.path.name == "test_outages.py"
        if is_slow and f"{item.path.name}::{item.name}" not in QUICK:
            item.add_marker(pytest.mark.slow)
