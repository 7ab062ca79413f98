"""A column is found in a file by its name or by its field id, as the mapping mode says."""

import json

import pyarrow as pa
import pyarrow.parquet as pq

from harness import edits
from harness.rows import assert_same
from harness.spark_table import SparkTable
from harness.table import deletes

HOMES = "SELECT id, 'first' AS name, struct('Rome' AS city, 'IT' AS land) AS home"
HOME = pa.struct({"city": pa.string(), "land": pa.string()})
SCHEMA = pa.schema({"id": pa.int64(), "name": pa.string(), "home": HOME})


def test_physical_names_are_ignored_while_mapping_is_off(product, spark):
    table = SparkTable(product, spark, schema=SCHEMA)
    table.create(query=f"{HOMES} FROM range(0, 4, 1, 2)")
    table.copy_from(table.path)
    with edits.editing(table.path, 0, "metaData") as (metadata,):
        schema = json.loads(metadata["schemaString"])
        for id, field in enumerate([*schema["fields"], *schema["fields"][-1]["type"]["fields"]], 1):
            field["metadata"] = {
                "delta.columnMapping.id": id,
                "delta.columnMapping.physicalName": f"col-{id}",
            }
        metadata["schemaString"] = json.dumps(schema)
    table.start_model()
    assert {row["home"]["city"] for row in table.model.rows} == {"Rome"}

    assert_same("pixels-delta", table.preview(), table.model.rows)
    new = {"id": 9, "name": "ours", "home": {"city": "Oslo", "land": "NO"}}
    table.merge_and_tidy([new, *deletes(0)])


def renamed(field):
    """Keeps the field id, which is in the metadata."""
    if pa.types.is_struct(field.type):
        field = field.with_type(pa.struct(map(renamed, field.type)))
    return field.with_name(f"other-{field.name}")


def with_other_names(file):
    """And in another order, so that neither a name nor a position finds a column."""
    rows = pq.read_table(file)
    fields = [renamed(field) for field in rows.schema]
    columns = [
        column.combine_chunks().view(field.type) for column, field in zip(rows, fields, strict=True)
    ]
    content = pa.BufferOutputStream()
    pq.write_table(pa.table(columns[::-1], pa.schema(fields[::-1])), content)
    return content.getvalue().to_pybytes()


def test_mode_id_reads_by_field_id(product, spark):
    table = SparkTable(product, spark, schema=SCHEMA)
    table.create(
        "TBLPROPERTIES (delta.columnMapping.mode = 'id')", f"{HOMES} FROM range(0, 4, 1, 2)"
    )
    table.copy_from(table.path)
    with edits.editing(table.path, 0, "add") as adds:
        for add in adds:
            file = table.path / add["path"]
            edits.overwrite(file, with_other_names(file))
            add["size"] = file.stat().st_size
    table.start_model()
    assert {row["home"]["city"] for row in table.model.rows} == {"Rome"}

    assert_same("pixels-delta", table.preview(), table.model.rows)
    new = {"id": 9, "name": "ours", "home": {"city": "Oslo", "land": "NO"}}
    table.merge_and_tidy([new, *deletes(0)])
