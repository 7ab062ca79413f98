"""The chart of a long run, on linear scales from zero."""

from . import svg
from .results import Record, number
from .svg import BLUE, MARGIN, WIDTH

LINE_LEFT = 70
PANEL = 120
PLOT = 80


def draw_lines(record: Record) -> str:
    """Each of a long run's measures over time, one below the other."""
    lines, minutes = record.outcome.lines, record.outcome.minutes or 0
    height, width = 70 + PANEL * len(lines), WIDTH - LINE_LEFT - MARGIN
    parts = svg.start(f"A steady stream for {number(minutes)} minutes", height)
    for panel, (name, values) in enumerate(lines.items()):
        bottom, highest = 40 + PANEL * (panel + 1), max(*values, 1)
        points = " ".join(
            f"{LINE_LEFT + width * step / len(values):.0f},{bottom - PLOT * value / highest:.0f}"
            for step, value in enumerate(values, 1)
        )
        parts += [
            svg.text(LINE_LEFT, bottom - PLOT - 10, name),
            svg.text(MARGIN, bottom - PLOT + 10, f"{highest:,}", size=12),
            svg.text(MARGIN, bottom, "0", size=12),
            f'<path d="M{LINE_LEFT} {bottom - PLOT}v{PLOT}h{width}" fill="none" stroke="#8c959f"/>',
            f'<polyline points="{points}" fill="none" stroke="{BLUE}" stroke-width="1.5"/>',
        ]
    for share in (0, 1 / 3, 2 / 3, 1):
        left = LINE_LEFT + round((width - 40) * share)
        parts.append(svg.text(left, height - 12, f"{number(minutes * share)} min", size=12))
    return svg.finish(parts)
