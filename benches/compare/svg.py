"""What the manual's charts have in common."""

from html import escape

WIDTH = 760
MARGIN = 20
BLUE = "#0969da"


def start(title: str, height: int) -> list[str]:
    return [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" role="img" font-family="sans-serif" fill="#1f2328">',
        f"<title>{title}</title>",
        # Its own background keeps the text legible on a dark page.
        f'<rect width="{WIDTH}" height="{height}" rx="6" fill="#ffffff"/>',
        text(MARGIN, 30, title, size=17),
    ]


def text(x: int, y: int, words: str, size: int = 14, anchor: str = "start") -> str:
    anchored = "" if anchor == "start" else f' text-anchor="{anchor}"'
    return f'<text x="{x}" y="{y}" font-size="{size}"{anchored}>{escape(words)}</text>'


def finish(parts: list[str]) -> str:
    return "\n".join([*parts, "</svg>", ""])
