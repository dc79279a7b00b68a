"""Plots of points with their errors, a fitted model and its residuals: titrations, fits and comparisons."""

from collections.abc import Mapping

from labd.core.text import figure, with_error
from labd.records.amounts import symbol
from labd.records.chart import COLOURS, Chart, number_axis
from labd.store.rows import Curve

MARKED = 150  # more points than this are too many for a mark each


def curve_charts(curves: Mapping[str, Curve], *, joined: bool = False) -> list[Chart]:
    """Curves by name, in one plot, and their residuals in another. With `joined`, a line goes through the points."""
    every, first = [point for each in curves.values() for point in each.points], next(iter(curves.values()))
    x = number_axis((point[0] for point in every), symbol(first.x))
    heights = [y + side * error for _, y, error in every for side in (-1, 1)]
    y = number_axis(heights + [y for each in curves.values() for _, y in each.line])
    chart = Chart(symbol(first.y), x, y, "square wider")
    left = [abs(value) for each in curves.values() for value in each.residuals]
    reach = max(left, default=0.0) or 1.0
    residuals = Chart("Residuals", x, number_axis([-reach, reach], max_ticks=4), "low wider")
    for number, (name, curve) in enumerate(curves.items()):
        colour = f"c{number % COLOURS}"
        _scatter(chart, name, colour, curve.points, joined=joined)
        if curve.line:
            chart.line(f"{name} fit".strip(), f"{colour} wanted", [[(x, y) for x, y in curve.line]])
            off = [[point[0], each, 0] for point, each in zip(curve.points, curve.residuals, strict=True)]
            _scatter(residuals, "", colour, off, joined=False)
        for at in curve.endpoints:
            chart.line(f"endpoint at {figure(at)}", "c1 wanted", [[(at, y.low), (at, y.high)]])
    return [chart, residuals] if left else [chart]


def _scatter(chart: Chart, name: str, colour: str, points: list[list[float]], *, joined: bool) -> None:
    if joined:
        chart.line(name, colour, [[(x, y) for x, y, _ in points]])
    else:
        chart.line(name, f"{colour} dots", [[(x, y)] for x, y, _ in points] if len(points) > MARKED else [])
    if len(points) <= MARKED:
        chart.line("", f"{colour} whisker", [[(x, y - error), (x, y + error)] for x, y, error in points if error])
        for x, y, error in points:
            chart.mark(f"{colour} point", x, y, f"{name} {with_error(y, '', error)} at {figure(x)}".strip())
