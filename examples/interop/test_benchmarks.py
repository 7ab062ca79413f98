"""Each benchmark end to end: generate, import, stream changes to every table, compare."""

import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

from compare import process
from compare.bench import ROOT
from compare.datasets import OP
from harness import readers
from harness.model import Model
from harness.rows import assert_same
from harness.stream import stream

CHANGES = 300


def definitions(benchmark):
    text = (ROOT / f"pixels-benchdefs/definitions/{benchmark}.properties").read_text()
    return dict(re.findall(r"^([\w.-]+)=(.*)$", text, re.MULTILINE))


def read_generated(file, delimiter, schema):
    """The files have no header, no time zone and no `freshness_ts`."""
    types = {
        f.name: pa.timestamp("us") if pa.types.is_timestamp(f.type) else f.type for f in schema
    }
    rows = csv.read_csv(
        file,
        csv.ReadOptions(column_names=schema.names[:-1]),
        csv.ParseOptions(delimiter=delimiter),
        csv.ConvertOptions(
            column_types=types,
            null_values=[""],
            strings_can_be_null=True,
            include_columns=schema.names,
            include_missing_columns=True,
        ),
    )
    return rows.cast(schema).to_pylist()


def row_counts(output):
    lines = map(process.key_values, output.splitlines())
    return {line["table"]: int(line["row_count"]) for line in lines if "table" in line}


@pytest.mark.parametrize(
    ("benchmark", "scale", "table_count", "catalog"),
    [("hybench", 0.002, 8, "the metadata service"), ("chbenchmark", 0.02, 12, "the definitions")],
)
def test_every_table_equals_the_model(product, benchmark, scale, table_count, catalog):
    files, lake = product.new_path("csv"), product.new_path("lake")
    named = process.flags(benchmark=benchmark)
    data = [*named, *process.flags(scale=scale, seed=7)]
    generated = row_counts(product.run("generate", *data, "--out", files).stdout)
    imported = product.run("import", *named, "--csv-root", files, "--target-root", lake)
    assert len(generated) == table_count
    assert row_counts(imported.stdout) == generated

    merge = process.flags(tables="all", target_root=lake)
    record = stream(
        product,
        [*data, *process.flags(tables="all", changes=CHANGES)],
        [*merge, *named] if catalog == "the definitions" else merge,
    )

    defined = definitions(benchmark)
    for table, row_count in generated.items():
        file, delimiter, key = (
            defined[f"table.{table}.{name}"] for name in ("file", "delimiter", "primary-keys")
        )
        changes = pq.read_table(record / f"{table}.parquet")
        base = read_generated(files / file, delimiter, changes.drop_columns(OP).schema)
        assert (len(base), len(changes)) == (row_count, CHANGES), table
        model = Model(key.split(","))
        model.apply(base + changes.to_pylist())
        assert_same(f"DuckDB's {table}", readers.duckdb(lake / table), model.rows)
    product.run("check-pk", *named, "--target-root", lake)
