"""The table as a chart: a bar for each row's ratio, on a logarithmic scale around 1."""

from __future__ import annotations

from html import escape
from math import log2

from .measure import Result

LINE, TOP, ONE, OCTAVE, WIDTH = 16, 44, 560, 90, 900
LEAST, MOST = 0.25, 8


def place(ratio: float) -> float:
    return round(ONE + OCTAVE * log2(min(max(ratio, LEAST), MOST)), 1)


def draw(title: str, results: list[Result]) -> str:
    bottom = TOP + LINE * len(results)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 24}" font-family="sans-serif"'
        ' font-size="11">\n<rect width="100%" height="100%" fill="white"/>',
        f'<text x="8" y="16" font-size="13">{escape(title)}</text>',
        '<text x="8" y="33">Bar: the peer\'s time over Weft\'s, tuned. Circle: untuned. Stroke: the target.</text>',
    ]
    for ratio in (0.25, 0.5, 1, 2, 4, 8):
        parts.append(f'<path d="M{place(ratio)} {TOP}V{bottom}" stroke="{"black" if ratio == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{place(ratio)}" y="{bottom + 14}" text-anchor="middle">{ratio:g}</text>')
    for line, result in enumerate(results):
        y, end = TOP + LINE * line + LINE // 2, place(result.ratio)
        colour = "#2b7bba" if result.ratio >= 1 else "#d9822b"
        parts += [
            f'<text x="8" y="{y + 4}">{escape(f"{result.row.name} {result.row.title}")}</text>',
            f'<path d="M{ONE} {y}H{end}" stroke="{colour}" stroke-width="{LINE - 5}"/>',
            f'<circle cx="{place(result.peer_us / result.untuned_us)}" cy="{y}" r="2.5" fill="white" stroke="black"/>',
            f'<text x="{WIDTH - 12}" y="{y + 4}" text-anchor="end">{result.ratio:.2f}</text>',
        ]
        if result.row.must:
            parts.append(f'<path d="M{place(result.row.must)} {y - 7}v14" stroke="black" stroke-width="2"/>')
    return "\n".join([*parts, "</svg>\n"])
