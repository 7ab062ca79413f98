"""Keeps a keyed table with DuckLake or LakeSoul, and prints the seconds of each commit and scan.

peer_formats.py ducklake|lakesoul FOLDER ROWS_OUT KEY SCANS BASE_FOLDER CHANGE_FILE...

Each engine imports its own modules, because it has a Python environment of its own.
"""

import os
import sys
from pathlib import Path
from typing import Any

from . import timing


class DuckLake:
    """A DuckDB file is the catalog. Nothing compacts the table."""

    def __init__(self, folder: Path, key: str, base: list[Path]) -> None:
        import duckdb
        import duckdb_extensions

        duckdb_extensions.import_extension("ducklake")
        self.key = key
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "temp_directory": str(folder / "spill"),
        }
        self.db = duckdb.connect(config=settings)
        self.db.execute("LOAD ducklake; SET enable_progress_bar = false")
        quoted = str(folder).replace("'", "''")
        self.db.execute(f"ATTACH 'ducklake:{quoted}/catalog' AS lake (DATA_PATH '{quoted}/data')")
        self.db.execute("CALL lake.set_option('write_deletion_vectors', true)")
        self.db.execute("CREATE TABLE lake.t AS FROM read_parquet(?)", [list(map(str, base))])

    def commit(self, file: str) -> None:
        changed = f'SELECT "{self.key}" FROM read_parquet(?)'
        upserts = "SELECT * EXCLUDE (op) FROM read_parquet(?) WHERE op <> 'DELETE'"
        self.db.begin()
        self.db.execute(f'DELETE FROM lake.t WHERE "{self.key}" IN ({changed})', [file])
        self.db.execute(f"INSERT INTO lake.t {upserts}", [file])
        self.db.commit()

    def scan(self) -> tuple[int, float]:
        ((rows, total),) = self.db.execute("SELECT count(*), sum(balance) FROM lake.t").fetchall()
        return rows, total

    def export(self, file: str) -> None:
        self.db.sql("FROM lake.t").write_parquet(file)


class LakeSoul:
    """A delete is appended as a row with a mark. `LAKESOUL_PG_*` variables name the catalog."""

    def __init__(self, folder: Path, key: str, base: list[Path]) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq
        from lakesoul import LakeSoulCatalog  # type: ignore[import-not-found]

        rows = pq.read_table(base)
        rows = self._marked(rows.append_column("op", pa.repeat("INSERT", len(rows))))
        self.catalog = LakeSoulCatalog.from_env()
        self.table = self.catalog.create_table(
            "t",
            path=(folder / "data").as_uri(),
            schema=rows.schema,
            primary_keys=[key.lower()],
            hash_bucket_num=os.cpu_count(),
            properties={"lakesoul_cdc_change_column": "op"},
        )
        self.schema = self.table.schema
        self._append(rows)

    def commit(self, file: str) -> None:
        import pyarrow.parquet as pq

        self._append(self._marked(pq.read_table(file)))

    def scan(self) -> tuple[int, float]:
        import pyarrow.compute as pc

        rows = self._live_rows(["balance", "op"])
        return len(rows), pc.sum(rows["balance"]).as_py()

    def export(self, file: str) -> None:
        import pyarrow.parquet as pq

        pq.write_table(self._live_rows(None), file)

    def _append(self, rows: Any) -> None:
        # It commits and scans Parquet faster than its default format, Vortex.
        self.table.write_arrow(rows.cast(self.schema), format="parquet")

    def _live_rows(self, columns: list[str] | None) -> Any:
        import pyarrow.compute as pc

        scan = self.catalog.scan("t", columns=columns, batch_size=8192, thread_count=os.cpu_count())
        rows = scan.to_arrow_table()
        return rows.filter(pc.not_equal(rows["op"], "delete"))

    @staticmethod
    def _marked(rows: Any) -> Any:
        """LakeSoul wants names and marks in lower case."""
        import pyarrow.compute as pc

        rows = rows.drop_columns("op").append_column("op", pc.ascii_lower(rows["op"]))
        return rows.rename_columns([name.lower() for name in rows.column_names])


def main(engine: str, folder: str, out: str, key: str, scans: str, base: str, *files: str) -> None:
    create = DuckLake if engine == "ducklake" else LakeSoul
    table = create(Path(folder), key, sorted(Path(base).glob("*.parquet")))
    # Or the first syncs would pay for writing out the load.
    os.sync()
    timing.each("seconds", table.commit, files)
    rows, total = timing.each("scan_seconds", lambda _: table.scan(), range(int(scans)))
    table.export(out)
    print(f"scan_rows={rows} scan_total={total}")


if __name__ == "__main__":
    main(*sys.argv[1:])
