"""A run's CPU times as a bar chart in SVG."""

from collections.abc import Mapping
from html import escape

from .contenders import OURS

WIDTH, LABELS, BARS, ROW = 760, 110, 570, 19
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #24292f }
.title { font-weight: 600 } .name { text-anchor: end }
.page { fill: #fff } .bar { fill: #afb8c1 } .ours { fill: #0b6bcb }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } .bar { fill: #57606a } .ours { fill: #58a6ff }
}
"""
TITLE = "CPU microseconds for a request; shorter is better. Each group has its own scale."


def draw(groups: Mapping[str, Mapping[str, float]]) -> str:
    """Draw a group of bars for each title, the shortest first."""
    shapes, top = [f'<text x="12" y="22">{TITLE}</text>'], 30
    for title, costs in groups.items():
        top += ROW + 8
        shapes.append(f'<text class="title" x="12" y="{top}">{escape(title)}</text>')
        for name, cost in sorted(costs.items(), key=lambda pair: pair[1]):
            top += ROW
            length = round(BARS * cost / max(costs.values()))
            kind = "ours" if name == OURS else "bar"
            shapes += [
                f'<text class="name" x="{LABELS - 8}" y="{top}">{escape(name)}</text>',
                f'<rect class="{kind}" x="{LABELS}" y="{top - 12}" width="{length}" height="14"/>',
                f'<text x="{LABELS + length + 6}" y="{top}">{cost:,.1f}</text>',
            ]
    size = f'width="{WIDTH}" height="{top + ROW}"'
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img">',
        f"<title>{TITLE}</title>",
    ]
    page = [f"<style>{STYLE}</style>", f'<rect class="page" {size}/>']
    return "\n".join([*head, *page, *shapes, "</svg>", ""])
