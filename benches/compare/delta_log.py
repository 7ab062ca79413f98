"""The little of Delta's log that the benchmark writes and reads for itself."""

import json
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow.parquet as pq
from deltalake import Schema


def create(
    table: Path, arrow_schema: Any, partition_by: Sequence[str], *, vectors: bool, feed: bool
) -> None:
    """Writes version 0 over the Parquet files in `table`.

    No engine under test writes it, so none starts from a layout of its own choosing.
    """
    schema = Schema.from_arrow(arrow_schema).to_json()
    features = [
        *(["deletionVectors"] if vectors else []),
        *(["timestampNtz"] if '"timestamp_ntz"' in schema else []),
    ]
    protocol: dict[str, Any] = {"minReaderVersion": 1, "minWriterVersion": 4 if feed else 2}
    if features:
        protocol = {
            "minReaderVersion": 3,
            "minWriterVersion": 7,
            "readerFeatures": features,
            "writerFeatures": [*features, *(["changeDataFeed"] if feed else [])],
        }
    metadata = {
        "id": str(uuid.uuid4()),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": schema,
        "partitionColumns": list(partition_by),
        "configuration": {
            "delta.enableDeletionVectors": str(vectors).lower(),
            "delta.enableChangeDataFeed": str(feed).lower(),
        },
        "createdTime": time.time_ns() // 1_000_000,
    }
    actions = [
        {"protocol": protocol},
        {"metaData": metadata},
        *({"add": _add(table, file)} for file in sorted(table.rglob("*.parquet"))),
    ]
    (table / "_delta_log").mkdir()
    lines = "".join(json.dumps(action) + "\n" for action in actions)
    (table / "_delta_log" / f"{0:020}.json").write_text(lines)


@dataclass(frozen=True)
class Commit:
    """One file of the log."""

    path: Path

    @property
    def version(self) -> int:
        return int(self.path.stem)

    @property
    def landed(self) -> float:
        """When the file got its name, which is later than the timestamp written inside it."""
        return self.path.stat().st_ctime

    @property
    def is_merge(self) -> bool:
        return any(info.get("operation") == "MERGE" for info in self.actions("commitInfo"))

    def actions(self, kind: str) -> list[dict[str, Any]]:
        lines = filter(None, self.path.read_text().splitlines())
        return [action for line in lines if (action := json.loads(line).get(kind))]

    def new_files(self, kind: str) -> list[Path]:
        """The `add` or `cdc` files that it wrote. An old file comes back with a deletion vector."""
        written = (action for action in self.actions(kind) if not action.get("deletionVector"))
        return [self.path.parents[1] / unquote(action["path"]) for action in written]


def commits(table: Path) -> list[Commit]:
    """Oldest first."""
    return [Commit(path) for path in sorted((table / "_delta_log").glob("[0-9]" * 20 + ".json"))]


def merges(table: Path) -> list[Commit]:
    """The commits that applied changes, without the upkeep between them."""
    return [commit for commit in commits(table) if commit.is_merge]


def _add(table: Path, file: Path) -> dict[str, Any]:
    path = file.relative_to(table)
    return {
        "path": str(path),
        "partitionValues": dict(folder.split("=") for folder in path.parent.parts),
        "size": file.stat().st_size,
        "modificationTime": file.stat().st_mtime_ns // 1_000_000,
        "dataChange": True,
        "stats": json.dumps(_statistics(file), default=_time_as_text),
    }


def _statistics(file: Path) -> dict[str, Any]:
    footer = pq.read_metadata(file)
    lowest, highest, nulls = {}, {}, {}
    for index, name in enumerate(footer.schema.names):
        groups = [
            footer.row_group(g).column(index).statistics for g in range(footer.num_row_groups)
        ]
        nulls[name] = sum(group.null_count for group in groups)
        if bounded := [group for group in groups if group.has_min_max]:
            lowest[name] = min(group.min for group in bounded)
            highest[name] = max(group.max for group in bounded)
    return {
        "numRecords": footer.num_rows,
        "minValues": lowest,
        "maxValues": highest,
        "nullCount": nulls,
    }


def _time_as_text(value: date) -> str:
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return value.isoformat()
