"""Figures and their targets, kept as JSON and shown as Markdown."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

MIB = 1 << 20


@dataclass(frozen=True)
class Figure:
    measure: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self) -> str:
        return f"{number(self.value)} {self.unit}"

    @property
    def target(self) -> str:
        if self.at_least is not None:
            return f"at least {self.at_least:,g}"
        return "" if self.at_most is None else f"at most {self.at_most:,g}"

    @property
    def is_missed(self) -> bool:
        if self.at_least is not None:
            return not self.value >= self.at_least
        return self.at_most is not None and not self.value <= self.at_most

    @property
    def verdict(self) -> str:
        """The target and whether it is met, or nothing for a figure without one."""
        return self.target and f"{self.target}: {'**missed**' if self.is_missed else 'met'}"


@dataclass(frozen=True)
class Point:
    """An engine on the headline's chart."""

    kind: str
    commits: int
    commit_seconds: float
    scan_seconds: float


@dataclass(frozen=True)
class Outcome:
    """What a scenario measured.

    For the charts, `points` holds one for each engine, and `lines` holds values at even steps over
    `minutes`.
    """

    workload: str
    figures: list[Figure]
    points: dict[str, Point] = field(default_factory=dict)
    lines: dict[str, list[int]] = field(default_factory=dict)
    minutes: float | None = None


@dataclass(frozen=True)
class Record:
    """Scenarios can be run one at a time, so each keeps its own circumstances.

    `seconds` is the wall time, with the data generation, the checks and any build.
    """

    outcome: Outcome
    environment: dict[str, Any]
    notes: dict[str, str] = field(default_factory=dict)
    seconds: int | None = None

    @property
    def day(self) -> str:
        return str(self.environment["date"]).partition("T")[0]


def milliseconds(measure: str, seconds: float, at_most: float | None = None) -> Figure:
    return Figure(measure, seconds * 1000, "ms", at_most=at_most)


def mebibytes(measure: str, size: float, at_most: float | None = None) -> Figure:
    return Figure(measure, size / MIB, "MiB", at_most=at_most)


def number(value: float) -> str:
    """Three significant digits, and never an exponent for a large value."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def load(path: Path) -> dict[str, Record]:
    if not path.exists():
        return {}
    records = {}
    for name, stored in json.loads(path.read_text()).items():
        outcome = stored["outcome"]
        outcome["figures"] = [Figure(**figure) for figure in outcome["figures"]]
        outcome["points"] = {key: Point(**it) for key, it in outcome.get("points", {}).items()}
        records[name] = Record(**stored | {"outcome": Outcome(**outcome)})
    return records


def save(path: Path, records: dict[str, Record]) -> None:
    stored = {
        name: asdict(record, dict_factory=_without_blanks) for name, record in records.items()
    }
    # The values of a chart's line stay on one line of the file.
    text = re.sub(r"\[[\d,\s]+\]", lambda it: "".join(it[0].split()), json.dumps(stored, indent=1))
    # A full disk or a kill must not cost the earlier results.
    draft = path.with_suffix(".tmp")
    draft.write_text(text + "\n")
    draft.replace(path)


def markdown(name: str, record: Record) -> str:
    """All that is stored of a scenario, less the values of its chart."""
    machine = "{cores} cores of {processor}".format_map(record.environment["hardware"])
    took = "" if record.seconds is None else f", in {record.seconds:,} s"
    rows = [(figure.measure, figure, figure.verdict) for figure in record.outcome.figures]
    versions = ", ".join(map(" ".join, record.environment["versions"].items()))
    notes = record.notes | {"Versions": f"{versions}."}
    paragraphs = [
        f"### {name}",
        f"{record.outcome.workload}. On {machine}. Run on {record.day}{took}.",
        table("Measure | Figure: | Target", rows),
        "\n".join(f"- **{topic}.** {text}" for topic, text in notes.items()),
    ]
    return "\n\n".join(paragraphs) + "\n"


def table(heads: str, rows: Iterable[Iterable[object]]) -> str:
    """`heads` are parted by ` | `. One that ends in a colon is aligned to the right."""
    names = heads.split(" | ")
    rule = "".join("|--:" if name.endswith(":") else "|---" for name in names) + "|"
    head, *body = (
        f"| {' | '.join(map(str, cells))} |"
        for cells in ([name.removesuffix(":") for name in names], *rows)
    )
    return "\n".join([head, rule, *body])


def _without_blanks(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if value is not None and value != {}}
