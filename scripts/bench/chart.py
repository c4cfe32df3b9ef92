"""The start-up times as a bar chart."""

from core import Timing

ROW, LABELS, BARS, WIDTH = 30, 150, 430, 720


def draw(timings: dict[str, Timing]) -> str:
    """Bars are medians, and ticks the 99th percentile."""
    rows = sorted(timings.items(), key=lambda row: row[1].median)
    scale = BARS / max((timing.p99 for _, timing in rows), default=1)
    height = ROW * (len(rows) + 1) + 10
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
             'font-family="sans-serif" font-size="13" fill="#222">',
             f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
             '<text x="10" y="20" font-weight="bold">Start to exit of /bin/true: '
             'median (bar) and 99th percentile (tick)</text>']
    for index, (name, timing) in enumerate(rows):
        top, tick = ROW * (index + 1) + 5, LABELS + timing.p99 * scale
        colour = "#d9622b" if name.startswith("hutch") else "#9aa5b1"
        parts += [f'<text x="{LABELS - 10}" y="{top + 15}" text-anchor="end">{name}</text>',
                  f'<rect x="{LABELS}" y="{top}" width="{timing.median * scale:.1f}" height="20" '
                  f'fill="{colour}"/>',
                  f'<rect x="{tick:.1f}" y="{top}" width="2" height="20"/>',
                  f'<text x="{tick + 10:.1f}" y="{top + 15}">{timing.median:.2f} ms</text>']
    return "\n".join([*parts, "</svg>\n"])
