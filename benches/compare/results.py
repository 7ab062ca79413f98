"""Figures and their targets, kept as JSON and shown as Markdown."""

import json
import re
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

    @property
    def verdict(self) -> str:
        """The target and whether it is met, or nothing for a figure without one."""
        if self.at_least is not None:
            bound, met = f"at least {self.at_least:,g}", self.value >= self.at_least
        elif self.at_most is not None:
            bound, met = f"at most {self.at_most:,g}", self.value <= self.at_most
        else:
            return ""
        return f"{bound}: {'met' if met else '**missed**'}"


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
    """Scenarios can be run one at a time, so each keeps its own circumstances."""

    outcome: Outcome
    environment: dict[str, Any]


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
        records[name] = Record(Outcome(**outcome), stored["environment"])
    return records


def save(path: Path, records: dict[str, Record]) -> None:
    stored = {
        name: asdict(record, dict_factory=_without_blanks) for name, record in records.items()
    }
    # The values of a chart's line stay on one line of the file.
    text = re.sub(r"\[[\d,\s]+\]", lambda it: "".join(it[0].split()), json.dumps(stored, indent=1))
    path.write_text(text + "\n")


def markdown(records: dict[str, Record]) -> str:
    lines = []
    for name, record in records.items():
        machine = "{cores} cores of {processor}".format_map(record.environment["hardware"])
        lines += [f"### {name}", "", f"{record.outcome.workload}. On {machine}.", ""]
        lines += ["| Measure | Figure | Target |", "|---|--:|---|"]
        lines += [
            f"| {figure.measure} | {number(figure.value)} {figure.unit} | {figure.verdict} |"
            for figure in record.outcome.figures
        ]
        lines.append("")
    return "\n".join(lines)


def _without_blanks(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if value is not None and value != {}}
