"""Each scenario's method, reasons and limits, by topic.

A run stores them beside its figures, so that a change of method shows only once it is measured.
"""

Notes = dict[str, str]

MERGES = {
    "Workload": "A commit holds 80% updates, 10% inserts and 10% deletes. No key is in a commit "
    "twice, since SQL `MERGE` refuses that. Every engine starts from the same base files and reads "
    "the same Parquet change files.",
    "Our time": "It is that of the whole process, divided by its commits. It includes start-up, "
    "the index build, syncs to disk, statistics, checkpoints and compaction.",
}
PEERS = MERGES | {
    "A peer's time": "It is the mean of its commits, without start-up and without its first. "
    "Nothing compacts the tables of Sail and Spark, and Spark has a shuffle partition a core."
}
FLOORS = {
    "Floors": "They say what a commit would still cost if one resource were free. Without the "
    "disk, it is our processor time divided by the cores. Without computing, it is the time to "
    "write and sync files like those of our merges again, eight at a time. Where the first is "
    "above what a target allows, a faster disk alone would not reach it."
}
SERIAL_KEYS = {
    "Keys": "They are serial, and the index holds them as a bitmap, so it stays far below the "
    "memory limit. It is `uuid-key` that shows an index in temporary files."
}
STREAM = {
    "The changes as Parquet": "They are the number of changes times the size of a row in the "
    "files that the commits write."
}
REPLICATION = {
    "Servers": "The whole `replicate` process is timed, beside a real Postgres or Kafka broker on "
    "the same cores. Kafka's records come from Debezium's own connector."
}
ICEBERG = {
    "Program": "Ours hands each change file to `iceberg-sink`, with upkeep on.",
    "Allocator": "Our program runs with the allocator settings that `pixels-iceberg "
    "--memory-limit` would make, given to it as `MALLOC_*` variables.",
}


def _profile(shares: str, parts: str) -> Notes:
    return {"Profile": f"A separate run under `perf` spent {shares}. Largest parts: {parts}."}


NOTES: dict[str, Notes] = {
    "headline": PEERS
    | FLOORS
    | {
        "Runs": "Every base file is rewritten in each of our runs. Where a peer is timed over a "
        "short and a long run, its better mean counts.",
        "Scans": "They count the rows and total one column, the reading of the log included. After "
        "each of our runs, about 15 of its versions are rebuilt as a reader would have found them, "
        "and DuckDB scans each in turns with a fresh table.",
        "Other formats": "They load the base files untimed. We have not checked whether they sync "
        "their files.",
        "Paimon": "It runs in Java, with deletion vectors and a bucket for each core. A commit "
        "waits for its compaction.",
        "DuckLake": "It runs `DELETE` and `INSERT` in one transaction, with deletion vectors and "
        "no compaction.",
        "LakeSoul": "It writes Parquet, which it does faster than its default format, with a "
        "bucket for each core and no compaction. Its catalog is a local Postgres with only the "
        "tables that it needs.",
    }
    | _profile(
        "46% in our code, 38% in the kernel and 16% in libc",
        "allocating inodes 10%, looking keys up 10%, copying memory 7%, malloc 6%",
    ),
    "large": PEERS | SERIAL_KEYS,
    "billion": MERGES | SERIAL_KEYS,
    "change-feed": PEERS,
    "table-features": MERGES,
    "uuid-key": PEERS,
    "four-column-key": PEERS,
    "wide": PEERS
    | FLOORS
    | _profile(
        "45% in our code, 27% in the kernel and 29% in libc, and two thirds of all in compaction",
        "copying memory 12%, statistics 8%, looking keys up 8%, Snappy 8%",
    ),
    "skewed": PEERS,
    "small-batches": PEERS,
    "large-batches": PEERS
    | FLOORS
    | _profile(
        "61% in our code, 27% in the kernel and 12% in libc",
        "copying memory 7%, folding 5%, gathering rows 5%, sorting 4%",
    ),
    "soft-deletes": PEERS | FLOORS,
    "partitioned": PEERS | FLOORS | _profile("47% in the kernel", "malloc 13%, looking keys up 9%"),
    "minio": PEERS,
    "distant-minio": PEERS,
    "steady": STREAM,
    "soak": STREAM,
    "import": {"Floor": "It is our processor time divided by the cores."},
    "postgres": REPLICATION,
    "kafka": REPLICATION,
    "many-tables": REPLICATION,
    "iceberg-upserts": PEERS
    | ICEBERG
    | {
        "Peers": "Spark runs a `MERGE`, and DuckDB a `DELETE` and an `INSERT` in one transaction. "
        "Both delete by position, and nothing compacts their tables. Spark on version 3 is left "
        "out, because DuckDB 1.5.5 misreads its vectors."
    },
    "iceberg-upkeep": ICEBERG,
}
