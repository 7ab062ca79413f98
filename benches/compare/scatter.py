"""The headline's chart: commit time against scan time, on log scales."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from . import svg
from .engines import OURS
from .results import Point, Record, number
from .svg import MARGIN, WIDTH

LEFT, RIGHT, TOP, BOTTOM = 90, WIDTH - 2 * MARGIN, 100, 430
HEIGHT = BOTTOM + 100
COLOURS = (svg.BLUE, "#57606a", "#bc4c00", "#8250df")
RADIUS = 6
GAP = RADIUS + 4
# SVG cannot measure text, so these are a little above what common fonts need.
CHARACTER_WIDTH = 7
LABEL_HEIGHT = 28


@dataclass(frozen=True)
class Axis:
    """Whole powers of ten of milliseconds, from the pixel `start` to the pixel `end`."""

    lowest: int
    highest: int
    start: int
    end: int

    @classmethod
    def around(cls, seconds: Iterable[float], start: int, end: int) -> "Axis":
        powers = [math.log10(value * 1000) for value in seconds]
        return cls(math.floor(min(powers)), math.floor(max(powers)) + 1, start, end)

    def pixel(self, seconds: float) -> int:
        share = (math.log10(seconds * 1000) - self.lowest) / (self.highest - self.lowest)
        return round(self.start + share * (self.end - self.start))

    def ticks(self) -> list[tuple[int, str]]:
        values = (10.0**power for power in range(self.lowest, self.highest + 1))
        return [(self.pixel(value / 1000), number(value)) for value in values]


@dataclass(frozen=True)
class Box:
    left: int
    top: int
    width: int
    height: int

    def shared_area(self, other: "Box") -> int:
        width = min(self.left + self.width, other.left + other.width) - max(self.left, other.left)
        height = min(self.top + self.height, other.top + other.height) - max(self.top, other.top)
        return max(0, width) * max(0, height)


def draw(record: Record) -> str:
    points = record.outcome.points
    across = Axis.around((point.commit_seconds for point in points.values()), LEFT, RIGHT)
    up = Axis.around((point.scan_seconds for point in points.values()), BOTTOM, TOP)
    kinds = dict.fromkeys(point.kind for point in points.values())
    colours = dict(zip(kinds, COLOURS, strict=False))
    cores = record.environment["hardware"]["cores"]
    notes = (
        f"{cores} cores. {OURS}: the whole process, upkeep included, and its median scan.",
        "Others: their better warm mean, and a scan at the end. DuckDB reads Delta; other formats "
        "read their own.",
    )
    parts = [
        *svg.start("Commit time against scan time (lower left is better)", HEIGHT),
        svg.text(MARGIN, 52, record.outcome.workload.replace("`", ""), 13),
        *_legend(colours),
        *_grid(across, up),
        *_marks(points, across, up, colours),
        *(svg.text(MARGIN, HEIGHT - 32 + 16 * at, note, 12) for at, note in enumerate(notes)),
    ]
    return svg.finish(parts)


def _legend(colours: dict[str, str]) -> list[str]:
    parts, left = [], MARGIN
    for kind, colour in colours.items():
        if kind != OURS:
            parts += [
                f'<rect x="{left}" y="66" width="10" height="10" rx="5" fill="{colour}"/>',
                svg.text(left + 15, 75, kind[0].upper() + kind[1:], 12),
            ]
            left += 30 + CHARACTER_WIDTH * len(kind)
    return parts


def _grid(across: Axis, up: Axis) -> list[str]:
    parts = []
    for x, label in across.ticks():
        parts += [_rule(f"M{x} {TOP}V{BOTTOM}"), svg.text(x, BOTTOM + 18, label, 12, "middle")]
    for y, label in up.ticks():
        parts += [_rule(f"M{LEFT} {y}H{RIGHT}"), svg.text(LEFT - 8, y + 4, label, 12, "end")]
    scan_title = svg.text(-(TOP + BOTTOM) // 2, MARGIN + 10, "Scan, ms", 13, "middle")
    return [
        *parts,
        svg.text((LEFT + RIGHT) // 2, BOTTOM + 40, "Time per commit, ms", 13, "middle"),
        f'<g transform="rotate(-90)">{scan_title}</g>',
    ]


def _rule(path: str) -> str:
    return f'<path d="{path}" stroke="#d8dee4"/>'


def _marks(points: dict[str, Point], across: Axis, up: Axis, colours: dict[str, str]) -> list[str]:
    centres = [
        (across.pixel(it.commit_seconds), up.pixel(it.scan_seconds)) for it in points.values()
    ]
    taken = [Box(x - RADIUS, y - RADIUS, 2 * RADIUS, 2 * RADIUS) for x, y in centres]
    parts = []
    for (name, point), (x, y) in zip(points.items(), centres, strict=True):
        detail = f"{number(point.commit_seconds * 1000)} ms, {point.commits:,} commits"
        box, anchor = _place(x, y, CHARACTER_WIDTH * max(len(name), len(detail) - 2), taken)
        taken.append(box)
        left = box.left + {"start": 0, "middle": box.width // 2, "end": box.width}[anchor]
        parts += [
            f'<circle cx="{x}" cy="{y}" r="{RADIUS}" fill="{colours[point.kind]}"/>',
            svg.text(left, box.top + 12, name, 13, anchor),
            svg.text(left, box.top + 25, detail, 11, anchor),
        ]
    return parts


def _place(x: int, y: int, width: int, taken: list[Box]) -> tuple[Box, str]:
    """The spot beside a point where its label covers least, and how the text is anchored there."""
    level, above, below = y - LABEL_HEIGHT // 2, y - GAP - LABEL_HEIGHT, y + GAP
    lefts = {"start": x + GAP, "end": x - GAP - width, "middle": x - width // 2}
    spots = [
        (Box(lefts[anchor], top, width, LABEL_HEIGHT), anchor)
        for top in (level, above, below)
        for anchor in lefts
    ]
    plot = Box(LEFT, TOP, WIDTH - LEFT, BOTTOM - TOP)
    return min(
        spots, key=lambda spot: sum(map(spot[0].shared_area, taken)) - spot[0].shared_area(plot)
    )
