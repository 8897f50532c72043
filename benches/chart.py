"""Draws a race as panels of horizontal bars."""

from collections.abc import Mapping, Sequence

PANEL, BAR, LABELS, ROW = 250, 165, 60, 28


def draw(titles: Sequence[str], figures: Mapping[str, Sequence[float]]) -> str:
    """The first contender is highlighted."""
    width, height = LABELS + PANEL * len(titles), 44 + ROW * len(figures)
    shapes = [f'<rect width="{width}" height="{height}" fill="#fff"/>']
    shapes += [f'<text x="8" y="{50 + ROW * line}">{name}</text>' for line, name in enumerate(figures)]
    for panel, title in enumerate(titles):
        left, most = LABELS + PANEL * panel, max(values[panel] for values in figures.values())
        shapes.append(f'<text x="{left}" y="22" font-weight="bold">{title}</text>')
        for line, values in enumerate(figures.values()):
            top, length, colour = 36 + ROW * line, round(BAR * values[panel] / most), "#9aa5b1" if line else "#1f6feb"
            shapes.append(f'<rect x="{left}" y="{top}" width="{length}" height="18" fill="{colour}"/>')
            shapes.append(f'<text x="{left + length + 6}" y="{top + 14}">{float(f"{values[panel]:.3g}"):,.0f}</text>')
    frame = (
        f'xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="13"'
    )
    return "\n".join([f"<svg {frame}>", *shapes, "</svg>", ""])
