"""Each expression that we compute gives what Spark computes."""

import json
import math
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from harness import edits
from harness.spark_table import SparkTable

INPUTS = {
    "i": ("int", pa.int32(), [7, -7, 0, 1000, None, 3]),
    "l": ("bigint", pa.int64(), [2, 3, 5_000_000_000, 0, 1, None]),
    "f": ("double", pa.float64(), [1.005, -2.5, -0.0, 1e-7, None, 0.5]),
    "n": ("float", pa.float32(), [math.nan, 1.1, 0.0, None, -math.inf, 2.0]),
    "m": (
        "decimal(10,2)",
        pa.decimal128(10, 2),
        ["19.95", "-0.05", "0", "12345678.50", None, "2.50"],
    ),
    "w": ("decimal(38,10)", pa.decimal128(38, 10), ["3", "-7.1234567891", "1e9", None, "0", "0.3"]),
    "s": ("string", pa.string(), ["Straße 1", "  a_b% ", "", "x\ny", None, "日本語"]),
    "digits": ("string", pa.string(), ["12", " -3 ", "007", None, "0", "5"]),
    "iso": (
        "string",
        pa.string(),
        ["2024-02-29", "2024-1-5", "2024-03-10 23:59:59", None, None, None],
    ),
    "b": ("boolean", pa.bool_(), [True, False, None, True, False, None]),
    "d": (
        "date",
        pa.date32(),
        ["2024-02-29", "2021-01-03", "1969-12-31", None, "2000-12-31", "2024-03-10"],
    ),
    # The last two are in the hour that New York has twice.
    "t": (
        "timestamp",
        pa.timestamp("us", "UTC"),
        [
            "2024-01-01 02:03:04.5",
            "1969-12-31 23:59:59.999",
            None,
            "2024-06-30 23:00",
            "2024-11-03 05:30",
            "2024-11-03 06:30",
        ],
    ),
    "home": (
        "struct<zip: int>",
        pa.struct({"zip": pa.int32()}),
        [{"zip": 1}, None, {"zip": None}] * 2,
    ),
}

EXPRESSIONS = r"""
i > l; i <= 3; i != 7; i == 0; i <=> l; f = 0; n > 1e30; n = n; n = 1.1; f < m; m >= 2.5; i = '7'
s < 'a'; d >= '2024-01-01'; t < d; t > '2024-01-01 00:00:00'; d = DATE '2024-02-29'; b = true
t <= TIMESTAMP '2024-06-30 19:00:00'; b AND i > 0; b OR i > 0; NOT b; ! b; b IS TRUE
b IS NOT FALSE; s IS NULL; home.zip IS NOT NULL; home.zip + 1; i IS DISTINCT FROM 7
i IN (7, 0, 2.5); i NOT IN (7, NULL); s IN ('', "日本語"); m BETWEEN 0 AND 20
i NOT BETWEEN -7 AND l
s LIKE 'S%_1'; s LIKE '%\_b\%%'; s NOT LIKE 'x_y'; s ILIKE 'STRA%'; s LIKE '___'; s = 'x\ny'
i + l * 2; -i; i - 1L; i / l; i % 3; l % i; i DIV 2 + 1; pmod(i, 3); mod(l, 4); f * i; f / i
m + i; m - 0.001; m * m; m / 3; m / i; i / m; m % 2; w * w; w / m; w + w; m * 1.5e0; 1 + 2 * 3 - i
abs(i); abs(m); floor(f); ceil(f); floor(m); ceil(m); round(m); round(m, 1); round(f, 2); round(i)
floor(i / 2); isnan(n); greatest(i, l, 2); least(m, i); coalesce(i, l); nvl(s, 'none'); nullif(i, 7)
if(b, i, m); CASE WHEN i > 5 THEN 'big' WHEN i > 0 THEN 'small' END; CASE i WHEN 7 THEN 1 ELSE 0 END
CAST(f AS INT); CAST(m AS INT); CAST(f AS DECIMAL(10,2)); CAST(m AS DOUBLE); CAST(m AS DECIMAL(9,1))
CAST(i AS STRING); CAST(m AS STRING); CAST(b AS STRING); CAST(b AS INT); CAST(i AS BOOLEAN)
CAST(digits AS INT); CAST(digits AS DECIMAL(5,1)); CAST(iso AS DATE); CAST(d AS STRING)
CAST(t AS DATE); CAST(d AS TIMESTAMP); CAST(t AS STRING); CAST(t AS BIGINT); CAST(i AS LONG)
upper(s); lower(s); trim(s); ltrim(s); rtrim(s); length(s); concat(s, '-', i); s || 'x'
concat_ws('/', s, digits); replace(s, 'a', 'bb'); replace(s, ''); substring(s, 2, 3); substr(s, -2)
substring(s, 0, 2); substring(s, -9, 3); substring(s FROM 2 FOR 1); left(s, 2); right(s, 2)
right(s, 0); lpad(i, 3, '0'); rpad(s, 5); startswith(s, 'S'); endswith(s, ' '); contains(s, '_')
year(t); quarter(d); month(t); day(t); dayofmonth(d); dayofweek(d); weekday(d); dayofyear(t)
weekofyear(d); hour(t); minute(t); second(t); hour(d); extract(YEAR FROM d); date_part('month', t)
to_date(t); date(t); date_format(t, 'yyyy-MM-dd-HH'); date_format(d, 'yyyyMM')
date_format(t, "d/M/yy'T'H:mm:ss"); trunc(d, 'MM'); trunc(t, 'year'); trunc(d, 'week')
trunc(d, 'quarter'); date_trunc('HOUR', t); date_trunc('day', t); date_trunc('MONTH', d)
date_add(d, i); date_sub(d, 1); d + 1; datediff(d, t); d <= current_date(); t < current_timestamp()
"""


def typed(value, kind):
    if value is None:
        return None
    if pa.types.is_decimal(kind):
        return Decimal(value)
    if pa.types.is_timestamp(kind):
        return datetime.fromisoformat(value).replace(tzinfo=UTC)
    return date.fromisoformat(value) if pa.types.is_date(kind) else value


@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
def test_generated_columns_have_sparks_values(product, spark, zone):
    expressions = [it.strip() for it in EXPRESSIONS.replace("\n", ";").split(";") if it.strip()]
    schema = pa.schema({"id": pa.int64()} | {name: it[1] for name, it in INPUTS.items()})
    columns = ", ".join(["id bigint", *(f"{name} {it[0]}" for name, it in INPUTS.items())])
    table = SparkTable(product, spark, schema=schema)
    inputs = product.new_path("inputs")
    product.run("create", inputs, "--key", "id", "--schema", columns)
    described = spark.sql(f"DESCRIBE QUERY SELECT {', '.join(expressions)} FROM {{table}}", inputs)
    columns += "".join(f", e{at} {it['data_type']}" for at, it in enumerate(described))
    in_zone = ["--table-property", f"deltaMerge.partitionTimeZone={zone}"]
    product.run("create", table.path, "--key", "id", "--schema", columns, *in_zone)
    with edits.editing(table.path, 0, "metaData") as (metadata,):
        stored = json.loads(metadata["schemaString"])
        for field, text in zip(stored["fields"][len(schema) :], expressions, strict=True):
            field["metadata"] = {"delta.generationExpression": text}
        metadata["schemaString"] = json.dumps(stored)
    with edits.editing(table.path, 0, "protocol") as (protocol,):
        protocol["writerFeatures"].append("generatedColumns")

    values = {name: [typed(it, kind) for it in given] for name, (_, kind, given) in INPUTS.items()}
    table.apply([{"id": id} | {name: values[name][id] for name in INPUTS} for id in range(6)])
    pairs = [
        f"IF(e{at} <=> ({text}), NULL, array(string(e{at}), string({text}))) AS e{at}"
        for at, text in enumerate(expressions)
    ]
    with spark.using({"spark.sql.session.timeZone": zone}):
        rows = table.sql(f"SELECT {', '.join(pairs)} FROM {{table}}")
    assert len(rows) == 6
    wrong = [(text, row[f"e{at}"]) for at, text in enumerate(expressions) for row in rows]
    assert [(text, ours_and_sparks) for text, ours_and_sparks in wrong if ours_and_sparks] == []
