"""summary.py [CHART]: lists the targets that the run missed, and draws its comparisons as SVG."""

import sys
from html import escape
from pathlib import Path

from figures import Figure, recorded, short

COLUMNS, PANEL_WIDTH, BAR_LEFT, BAR_WIDTH, ROW = 2, 440, 140, 190, 20
OURS, OTHERS, INK = "#1f6feb", "#9aa4b0", "#1f2328"


def panel(figure: Figure, left: int, top: int) -> list[str]:
    bars = {"sublet": figure.value} | figure.beside
    target = figure.at_most or figure.at_least
    scale = BAR_WIDTH / (max(*bars.values(), target or 0) or 1)
    title = escape(figure.what[0].upper() + figure.what[1:])
    parts = [f'<text x="{left}" y="{top + 12}" font-weight="bold">{title}</text>']
    for row, (name, value) in enumerate(bars.items(), 1):
        x, y, colour = left + BAR_LEFT, top + row * ROW, OURS if row == 1 else OTHERS
        parts += [
            f'<text x="{x - 6}" y="{y + 12}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{x}" y="{y}" width="{value * scale:.1f}" height="15" fill="{colour}"/>',
            f'<text x="{x + BAR_WIDTH + 8}" y="{y + 12}">{short(value)} {figure.unit}</text>',
        ]
    if target:
        x_mark = left + BAR_LEFT + target * scale
        parts.append(
            f'<path d="M{x_mark:.1f} {top + ROW - 2}v19" stroke="{INK}" stroke-width="2"/>'
        )
    return parts


def chart(figures: list[Figure]) -> str:
    pitch = (max(len(figure.beside) for figure in figures) + 2) * ROW + 12
    width, height = COLUMNS * PANEL_WIDTH + 20, -(-len(figures) // COLUMNS) * pitch + 40
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'font-family="sans-serif" font-size="12" fill="{INK}">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
    ]
    for index, figure in enumerate(figures):
        row, column = divmod(index, COLUMNS)
        parts += panel(figure, 12 + column * PANEL_WIDTH, 12 + row * pitch)
    parts.append(f'<text x="12" y="{height - 10}">The upright mark is the target.</text>')
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    figures = recorded()
    missed = [figure for figure in figures if figure.missed()]
    print(f"\n{len(figures)} figures, {len(missed)} short of their targets", *missed, sep="\n")
    for path in sys.argv[1:]:
        Path(path).write_text(chart([figure for figure in figures if figure.beside]))
        print(f"drew {path}")
