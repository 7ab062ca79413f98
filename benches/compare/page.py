"""The parts of docs/performance.md that hold figures, written from the stored results.

Each part stands between a line `<!-- NAME -->` and a line `<!-- end -->`.
"""

import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass

from .engines import OURS
from .errors import BenchmarkError
from .results import Figure, Record, number, table
from .simulator import RATE

WIDTH = 125
OUR_COMMIT = f"Per commit, {OURS} (*"
PEER_COMMIT = "Per commit, * (warm*"
WORKLOADS = {
    "large": "Ten times the rows",
    "billion": "A hundred times the rows",
    "change-feed": "The change data feed is on",
    "uuid-key": "A UUID in text is the key",
    "four-column-key": "CH-benCHmark's `orderline`",
    "wide": "CH-benCHmark's `stock`, with a tenth of the rows",
    "skewed": "Most changes fall on few keys",
    "small-batches": "A hundred changes a commit",
    "large-batches": "A million changes a commit",
    "soft-deletes": "Deletes only mark their rows",
    "partitioned": "128 partitions",
    "minio": "An object store on loopback",
    "distant-minio": "The same store, 30 ms away",
}
VERSIONS = {
    "pysail": "Sail",
    "deltalake": "delta-rs",
    "pyspark": "Spark",
    "io.delta:delta-spark_2.12": "Delta on Spark",
    "org.apache.paimon:paimon-bundle": "Paimon",
    "lakesoul": "LakeSoul",
    "duckdb": "DuckDB and its DuckLake",
}


@dataclass(frozen=True)
class Stored:
    records: dict[str, Record]

    def record(self, scenario: str) -> Record:
        if scenario not in self.records:
            raise BenchmarkError(f"the page needs the results of `{scenario}`")
        return self.records[scenario]

    def matching(self, scenario: str, pattern: str) -> list[Figure]:
        """The figures whose measure fits `pattern`, in which `*` stands for any text."""
        expression = re.escape(pattern).replace(r"\*", ".*")
        figures = self.record(scenario).outcome.figures
        return [figure for figure in figures if re.fullmatch(expression, figure.measure)]

    def one(self, scenario: str, pattern: str) -> Figure:
        found = self.matching(scenario, pattern)
        if len(found) != 1:
            raise BenchmarkError(f"`{scenario}` has {len(found)} figures like {pattern!r}, not one")
        return found[0]


def _machine(stored: Stored) -> str:
    environment = stored.record("headline").environment
    days = sorted({record.day for record in stored.records.values()})
    when = f"on {days[0]}" if len(days) == 1 else f"between {days[0]} and {days[-1]}"
    machine = "{cores} cores of {processor} and {memory_gib} GiB".format_map(
        environment["hardware"]
    )
    peers = ", ".join(f"{name} {environment['versions'][key]}" for key, name in VERSIONS.items())
    return _prose(f"The scenarios ran {when}, on Linux with {machine}. The peers are {peers}.")


def _headline(stored: Stored) -> str:
    outcome = stored.record("headline").outcome
    ours = outcome.points[OURS].commit_seconds
    rows = [
        (
            name,
            f"{point.commits:,}",
            f"{number(point.commit_seconds * 1000)} ms",
            "" if name == OURS else _times(point.commit_seconds / ours),
            f"{number(point.scan_seconds * 1000)} ms",
            "".join(map(str, stored.matching("headline", f"Written per commit, {name}*"))),
        )
        for name, point in outcome.points.items()
    ]
    fresh = stored.one("headline", "DuckDB scan, fresh table")
    return _paragraphs(
        _prose(f"There are {outcome.workload}. A fresh table scans in {fresh}."),
        table("Engine | Commits: | Commit: | Our speed: | Scan: | Written a commit:", rows),
    )


def _workloads(stored: Stored) -> str:
    rows = []
    for name, difference in WORKLOADS.items():
        has_feed = name == "change-feed"
        ours = stored.one(name, f"Per commit, {OURS}, feed on *" if has_feed else OUR_COMMIT)
        peers = [it for it in stored.matching(name, PEER_COMMIT) if "feed off" not in it.measure]
        beside = ["", "", ""]
        if peers:
            best = min(peers, key=lambda figure: figure.value)
            beside = [_engine(best), str(best), _times(best.value / ours.value)]
        rows.append((f"`{name}`", difference, ours, *beside))
    heads = "Scenario | What differs | Our commit: | Best peer | Its commit: | Our speed:"
    return table(heads, rows)


def _sources(stored: Stored) -> str:
    rows = []
    for name, work, ours, baseline, theirs in (
        ("grpc", "Pixels' stream", "Spooled and committed", "Polling and decoding", "Polled, *"),
        ("postgres", "The first copy", "First copy", "`COPY` by psql", "`COPY` to *"),
        ("postgres", "The stream", "Stream", "`pg_recvlogical`", "`pg_recvlogical` to *"),
        ("kafka", "JSON with schemas", "JSON, committed", "librdkafka", "JSON, consumed *"),
        ("kafka", "Avro", "Avro, committed", "librdkafka", "Avro, consumed *"),
    ):
        rate, limit = stored.one(name, ours), stored.one(name, theirs)
        rows.append((f"`{name}`", work, rate, baseline, limit, _times(rate.value / limit.value)))
    return table("Scenario | Input | We commit: | Baseline | It discards: | Our speed:", rows)


def _streams(stored: Stored) -> str:
    wait = stored.one("steady", "Arrival to commit, p99")
    written = stored.one("steady", "Against the changes as Parquet")
    requests = stored.one("distant-store", "All requests")
    shards = stored.one("shards", "8 of them, * in all")
    return _prose(
        f"In `steady`, {RATE:,} changes a second arrive over gRPC, and 99% are committed within "
        f"{wait}. The job writes {written} their size as Parquet. In `distant-store`, its requests "
        f"to S3 come to {requests}. In `shards`, eight workers that never pause reach {shards}. "
        "The chart shows `soak`, a longer run at the same rate with a short retention."
    )


def _iceberg(stored: Stored) -> str:
    name, rows = "iceberg-upserts", []
    for commit in stored.matching(name, "Per commit, iceberg-sink, *"):
        case = _engine(commit).removeprefix("iceberg-sink, ")
        rows.append((_engine(commit), commit, stored.one(name, f"DuckDB scan after them, {case}")))
    for commit in stored.matching(name, PEER_COMMIT):
        scan = stored.one(name, f"DuckDB scan after those, {_engine(commit)}")
        rows.append((f"{_engine(commit)}, REST", commit, scan))
    record = stored.record(name)
    return _paragraphs(
        _prose(f"There are {record.outcome.workload}. {record.notes['Allocator']}"),
        table("Engine, format and catalog | Commit: | DuckDB scan afterwards:", rows),
    )


def _memory(stored: Stored) -> str:
    rows = []
    for name, work, pattern in (
        ("headline", "Serial keys", "Peak resident memory, *"),
        ("billion", "A hundred times as many serial keys", "Peak resident memory"),
        ("uuid-key", "UUID keys, with the index in memory", f"Peak resident memory, {OURS}"),
        ("uuid-key", "UUID keys, with the index on disk", "Peak resident memory, limited *"),
    ):
        peak = stored.one(name, pattern)
        rows.append((f"`{name}`", work, f"{peak.at_most:,g} MiB" if peak.at_most else "None", peak))
    return table("Scenario | Table | `--memory-limit`: | Peak resident memory:", rows)


def _missed(stored: Stored) -> str:
    rows = [
        (f"`{name}`", figure.measure, figure, figure.target)
        for name, record in stored.records.items()
        for figure in record.outcome.figures
        if figure.is_missed
    ]
    return table("Scenario | Measure | Figure: | Target", rows) if rows else "Every target is met."


PARTS: dict[str, Callable[[Stored], str]] = {
    "machine": _machine,
    "headline": _headline,
    "workloads": _workloads,
    "sources": _sources,
    "streams": _streams,
    "iceberg": _iceberg,
    "memory": _memory,
    "missed": _missed,
}


def parts(records: dict[str, Record]) -> dict[str, str]:
    return {name: write(Stored(records)) for name, write in PARTS.items()}


def rewritten(page: str, records: dict[str, Record]) -> str:
    for name, text in parts(records).items():
        before, start, rest = page.partition(f"<!-- {name} -->\n")
        old, end, after = rest.partition("<!-- end -->")
        if not end or "<!--" in old:
            raise BenchmarkError(f"the page lacks `<!-- {name} -->` or its `<!-- end -->`")
        page = f"{before}{start}{text}\n{end}{after}"
    return page


def _engine(commit: Figure) -> str:
    return commit.measure.removeprefix("Per commit, ").partition(" (")[0]


def _times(ratio: float) -> str:
    return f"{number(ratio)} times"


def _prose(text: str) -> str:
    return textwrap.fill(text, WIDTH, break_on_hyphens=False)


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(texts)
