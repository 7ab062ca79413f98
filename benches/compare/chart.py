"""The manual's charts, all on linear scales from zero."""

from html import escape

from .engines import OURS
from .results import Record, number

WIDTH = 760
MARGIN = 20
BARS_LEFT = 140
LONGEST_BAR = 500
BARS_TOP = 72
ROW = 34
LINE_LEFT = 70
PANEL = 120
PLOT = 80


def draw(record: Record) -> str:
    """Time per commit by engine."""
    bars = sorted(record.outcome.bars.items(), key=lambda bar: bar[1])
    height = BARS_TOP + ROW * len(bars) + 36
    title = "Time per commit (shorter is better)"
    note = (
        f"{record.environment['hardware']['cores']} cores. {OURS}: the whole process, upkeep "
        "included. Others: their first merges, after start-up and a warm-up."
    )
    parts = [
        *_start(title, height),
        _text(MARGIN, 52, record.outcome.workload.replace("`", ""), 13),
    ]
    for row, (engine, value) in enumerate(bars):
        top = BARS_TOP + ROW * row
        length = max(1, round(LONGEST_BAR * value / bars[-1][1]))
        colour = "#0969da" if engine == OURS else "#8c959f"
        parts += [
            _text(MARGIN, top + 16, engine),
            f'<rect x="{BARS_LEFT}" y="{top}" width="{length}" height="22" fill="{colour}"/>',
            _text(BARS_LEFT + length + 8, top + 16, f"{number(value)} ms"),
        ]
    return "\n".join([*parts, _text(MARGIN, height - 16, note, size=12), "</svg>", ""])


def draw_lines(record: Record) -> str:
    """Each of a long run's measures over time, one below the other."""
    lines, minutes = record.outcome.lines, record.outcome.minutes or 0
    height, width = 70 + PANEL * len(lines), WIDTH - LINE_LEFT - MARGIN
    parts = _start(f"A steady stream for {number(minutes)} minutes", height)
    for panel, (name, values) in enumerate(lines.items()):
        bottom, highest = 40 + PANEL * (panel + 1), max(*values, 1)
        points = " ".join(
            f"{LINE_LEFT + width * step / len(values):.0f},{bottom - PLOT * value / highest:.0f}"
            for step, value in enumerate(values, 1)
        )
        parts += [
            _text(LINE_LEFT, bottom - PLOT - 10, name),
            _text(MARGIN, bottom - PLOT + 10, f"{highest:,}", size=12),
            _text(MARGIN, bottom, "0", size=12),
            f'<path d="M{LINE_LEFT} {bottom - PLOT}v{PLOT}h{width}" fill="none" stroke="#8c959f"/>',
            f'<polyline points="{points}" fill="none" stroke="#0969da" stroke-width="1.5"/>',
        ]
    for share in (0, 1 / 3, 2 / 3, 1):
        left = LINE_LEFT + round((width - 40) * share)
        parts.append(_text(left, height - 12, f"{number(minutes * share)} min", size=12))
    return "\n".join([*parts, "</svg>", ""])


def _start(title: str, height: int) -> list[str]:
    return [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" role="img" font-family="sans-serif" fill="#1f2328">',
        f"<title>{title}</title>",
        # Its own background keeps the text legible on a dark page.
        f'<rect width="{WIDTH}" height="{height}" rx="6" fill="#ffffff"/>',
        _text(MARGIN, 30, title, size=17),
    ]


def _text(x: int, y: int, text: str, size: int = 14) -> str:
    return f'<text x="{x}" y="{y}" font-size="{size}">{escape(text)}</text>'
