"""The compared rates as one SVG bar chart. Each group is scaled to its own fastest broker."""

from xml.sax.saxutils import escape

from bench.report import text_of
from bench.rounds import RATE

COLOURS = {"busbridge": "#1f6feb", "RabbitMQ": "#e8833a", "Artemis": "#8b949e"}
WIDTH, MARGIN, BAR_LEFT, BAR_WIDTH, LINE = 760, 20, 100, 560, 17


def render(rows):
    shapes = [
        f'<text x="{MARGIN}" y="30" font-size="16" font-weight="600">Messages a second</text>'
    ]
    y = 40
    for row in rows:
        if row.unit != RATE or len(row.figures) < 2:
            continue
        y += LINE + 6
        shapes.append(f'<text x="{MARGIN}" y="{y}" font-weight="600">{escape(row.title)}</text>')
        fastest = max(figure.value for figure in row.figures.values())
        for name, figure in row.figures.items():
            y += LINE
            width = max(1, round(BAR_WIDTH * figure.value / fastest))
            shapes += [
                f'<text x="{MARGIN}" y="{y}" fill="#57606a">{name}</text>',
                f'<rect x="{BAR_LEFT}" y="{y - 11}" width="{width}" height="13" rx="2" '
                f'fill="{COLOURS[name]}"/>',
                f'<text x="{BAR_LEFT + width + 6}" y="{y}">{text_of(figure.value, RATE)}</text>',
            ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + MARGIN}" '
        'font-family="sans-serif" font-size="12" fill="#1f2328">'
    )
    return "\n".join(
        [opening, '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>\n"]
    )
