"""The README's chart: time per commit by engine, as bars on a linear scale."""

from html import escape

from .engines import OURS
from .results import Record, number

WIDTH = 760
MARGIN = 20
BARS_LEFT = 140
LONGEST_BAR = 500
BARS_TOP = 72
ROW = 34


def draw(record: Record) -> str:
    bars = sorted(record.outcome.bars.items(), key=lambda bar: bar[1])
    height = BARS_TOP + ROW * len(bars) + 36
    title = "Time per commit (shorter is better)"
    note = (
        f"{record.environment['hardware']['cores']} cores. {OURS}: the whole process, upkeep "
        "included. Others: their first merges, after start-up and a warm-up."
    )
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" role="img" font-family="sans-serif" fill="#1f2328">',
        f"<title>{title}</title>",
        # Its own background keeps the text legible on a dark page.
        f'<rect width="{WIDTH}" height="{height}" rx="6" fill="#ffffff"/>',
        _text(MARGIN, 30, title, size=17),
        _text(MARGIN, 52, record.outcome.workload.replace("`", ""), size=13),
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


def _text(x: int, y: int, text: str, size: int = 14) -> str:
    return f'<text x="{x}" y="{y}" font-size="{size}">{escape(text)}</text>'
