"""A run's metric history, and the self-contained HTML report that charts it."""

import json
from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from engine.files import check_replaceable, write_atomically

History = dict[str, list[tuple[float, float]]]  # (position count, value) points, by metric

FILE_NAME = "report.html"
SIGNATURE = rb"<p>[\d,]+ positions from .*, and [\d,]+ learner steps,"  # in every release's reports
MAX_POINTS = 400  # a series of this length is downsampled to half
WIDTH = 340  # of a chart, in SVG units
HEIGHT = 170
LEFT_MARGIN = 46
BOTTOM_MARGIN = 22
COLOURS = ("#1b6fc2", "#c26a14", "#2e8b57", "#b03a8c", "#7a5bd0", "#8a8a8a")
STYLE = """
:root { color-scheme: light dark; }
body { max-width: 1120px; margin: auto; padding: 16px; font: 14px/1.4 system-ui, sans-serif; }
main { display: grid; grid-template-columns: repeat(auto-fill, minmax(300px, 1fr)); gap: 16px; }
h1 { font-size: 20px; overflow-wrap: anywhere; } h2 { margin: 0; font-size: 14px; }
section, pre { padding: 12px; border: 1px solid #8884; border-radius: 6px; overflow-x: auto; }
small span { white-space: nowrap; }
text { fill: #888; font-size: 10px; } path { stroke: #8884; } polyline { fill: none; }
"""


def append_metrics(history: History, position_count: int, metrics: Mapping[str, float]) -> None:
    for name, value in metrics.items():
        series = history.setdefault(name, [])
        series.append((position_count, float(value)))
        if len(series) >= MAX_POINTS:
            # Bins of equal width keep the resolution of the early points.
            x, y = np.array(series).T
            bins = np.unique((x * (MAX_POINTS / 2 / x.max())).astype(int), return_inverse=True)[1]
            means = (np.bincount(bins, column) / np.bincount(bins) for column in (x, y))
            series[:] = zip(*(mean.tolist() for mean in means), strict=True)


def format_number(number: float) -> str:
    """Return three significant digits, with the suffix k or M."""
    unit, suffix = next(
        pair for pair in [(1e6, "M"), (1e3, "k"), (0, "")] if abs(number) >= pair[0]
    )
    return f"{number / (unit or 1):.3g}{suffix}"


def render_chart(title: str, series: History) -> str:
    """Return an HTML section with an SVG line chart that follows the page's colour scheme."""
    x, y = np.concatenate(list(series.values())).T
    low, high = (y.min(), y.max()) if np.ptp(y) else (y[0] - 1, y[0] + 1)
    scale = np.array(
        [(WIDTH - LEFT_MARGIN - 14) / max(x.max(), 1), (BOTTOM_MARGIN + 8 - HEIGHT) / (high - low)]
    )
    elements = []
    legend = []
    for tick in np.linspace(low, high, 4):
        top = HEIGHT - BOTTOM_MARGIN + (tick - low) * scale[1]
        label = format_number(tick)
        elements.append(f'<path d="M{LEFT_MARGIN} {top:.0f}H{WIDTH - 14}"/>')
        elements.append(
            f'<text x="{LEFT_MARGIN - 5}" y="{top + 3:.0f}" text-anchor="end">{label}</text>'
        )
    for tick in np.linspace(0, x.max(), 4):
        left = LEFT_MARGIN + tick * scale[0]
        label = format_number(tick)
        elements.append(
            f'<text x="{left:.0f}" y="{HEIGHT - 6}" text-anchor="middle">{label}</text>'
        )
    for index, (name, points) in enumerate(series.items()):
        colour = COLOURS[index % len(COLOURS)]
        coordinates = (np.array(points) - (0, low)) * scale + (LEFT_MARGIN, HEIGHT - BOTTOM_MARGIN)
        line = " ".join(f"{left:.1f},{top:.1f}" for left, top in coordinates)
        elements.append(f'<polyline points="{line}" stroke="{colour}" stroke-width="1.5"/>')
        left, top = coordinates[-1]
        elements.append(f'<circle cx="{left:.1f}" cy="{top:.1f}" r="2.5" fill="{colour}"/>')
        label = escape(name.rpartition("/")[2] if len(series) > 1 else "latest")
        legend.append(
            f'<span style="color:{colour}">{label}: {format_number(points[-1][1])}</span>'
        )
    svg = f'<svg viewBox="0 0 {WIDTH} {HEIGHT}">{"".join(elements)}</svg>'
    caption = " &ensp; ".join(legend)
    return f"<section><h2>{escape(title)}</h2>{svg}<small>{caption}</small></section>"


def check_report_replaceable(directory: Path) -> None:
    check_replaceable(directory / FILE_NAME, SIGNATURE, "a training report")


def write_report(directory: Path, history: History, run: Mapping[str, Any]) -> None:
    """`run` is the run's entry in the model's manifest, with any other settings to show."""
    settings = run["settings"]
    titles = {
        "score": f"Strength: score against the {settings['opponent']} player",
        "return": "Strength: the return of self-play episodes",
        "reward": "Strength: the reward of a self-play step",
        "accuracy/": "Policy accuracy by unroll step",
        **{name: f"Loss: {name[5:].replace('_', ' ')}" for name in history if name[:5] == "loss/"},
        "loss/gradient": "Gradient norm",
        "speed/": "Throughput per second",
    }
    groups = {
        title: {name: points for name, points in history.items() if name.startswith(prefix)}
        for prefix, title in titles.items()
    }
    charts = [render_chart(title, series) for title, series in groups.items() if series]
    heading = escape(f"{directory.resolve().name}: {settings.get('env', settings['game'])}")
    page = f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{heading}</title><style>{STYLE}</style><h1>{heading}</h1>
<p>{run["positions"]:,} positions from {escape(run["source"])}, and {run["steps"]:,} learner steps,
in {run["minutes"]} minutes. The x-axes count positions.</p>
<main>{"".join(charts)}</main>
<h1>Settings</h1><pre>{escape(json.dumps(settings, indent=2, ensure_ascii=False))}</pre>
"""
    check_report_replaceable(directory)
    with write_atomically(directory / FILE_NAME) as file:
        file.write(page.encode(errors="replace"))
