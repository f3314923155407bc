"""The results as a Markdown table and as a chart."""

import math
from collections.abc import Sequence
from html import escape

from timing import Result

HEADER = "| Work | MapJob | Peer | Peer's time | Speed-up | Target | Met |\n|---|---|---|---|---|---|---|"


def row(result: Result) -> str:
    if result.peer:
        against = f"{result.peer} | {result.theirs:.2f} s | {result.ratio:.2f} | {result.limit:.3g} or more"
    else:
        against = f"| | | under {result.limit:g} {result.unit}"
    digits = 2 if result.unit == "s" else 0
    ours = f"{result.ours:.{digits}f} {result.unit}"
    work = result.work.replace("|", "\\|")
    return f"| {work} | {ours} | {against} | {'yes' if result.met else '**no**'} |"


def chart(results: Sequence[Result]) -> str:
    """A bar for each speed-up, from 1 on a logarithmic scale, with a tick at its target."""
    races = [result for result in results if result.peer]
    top, step, left, width = 64, 22, 560, 960
    bottom = top + step * len(races)

    def x(ratio: float) -> float:
        return round(left + 44 * math.log2(min(max(ratio, 0.25), 64) / 0.25), 1)

    def text(at: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{at}" y="{y}" {style}>{escape(words)}</text>'

    parts = [
        f'<rect width="{width}" height="{bottom + 16}" fill="#fff"/>',
        text(16, 26, "How many times faster MapJob is than each peer", 'font-size="16" font-weight="bold"'),
        text(16, 46, "A black tick is the target. An orange bar misses it.", 'fill="#555"'),
    ]
    for mark in (0.5, 1, 2, 4, 8, 16, 32):
        parts.append(f'<path d="M{x(mark)} {top - 6}V{bottom}" stroke="{"#777" if mark == 1 else "#e3e3e3"}"/>')
        parts.append(text(x(mark), top - 12, f"{mark:g}", 'text-anchor="middle" fill="#555"'))
    for index, race in enumerate(races):
        y = top + step * index
        start, end = sorted((x(1), x(race.ratio)))
        if index == 0 or races[index - 1].work != race.work:
            parts.append(text(16, y + 14, race.work))
        parts += [
            text(left - 8, y + 14, race.peer, 'text-anchor="end" fill="#555"'),
            f'<path d="M{start} {y + 10}H{end}" stroke-width="14" stroke="{"#2a6fbb" if race.met else "#e08214"}"/>',
            f'<path d="M{x(race.limit)} {y + 1}v18" stroke-width="2" stroke="#000"/>',
            text(max(end, x(race.limit)) + 5, y + 14, f"{race.ratio:.1f}"),
        ]
    size = f'viewBox="0 0 {width} {bottom + 16}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])
