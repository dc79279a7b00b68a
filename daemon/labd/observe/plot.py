"""Channels with their events drawn on them, as one HTML page that needs no network."""

import html
from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from labd.core.observation import Event, Observation
from labd.observe.dropouts import find_invalid
from labd.observe.log import Channel
from labd.observe.robust import Floats

_POINTS = 4000  # a channel; more than a screen has pixels
_HEIGHT = 260  # px a channel
_STYLES = {  # colours that stay apart for colour-blind readers (Okabe and Ito), and a symbol each
    "settled": ("#009E73", "circle"),
    "overshoot": ("#E69F00", "triangle-up"),
    "drift": ("#56B4E9", "triangle-right"),
    "oscillation": ("#CC79A7", "star"),
    "step": ("#000000", "square"),
    "spike": ("#D55E00", "x"),
    "dropout": ("#D55E00", "triangle-down"),
    "stuck": ("#E69F00", "hourglass"),
    "gap": ("#777777", "diamond"),
}


def plot(title: str, observed: Sequence[tuple[Channel, Observation]]) -> str:
    span = max(float(np.ptp(channel.times)) for channel, _ in observed)
    unit, seconds = ("s", 1) if span < 3600 else ("h", 3600) if span < 4 * 86400 else ("d", 86400)
    titles = [f"<b>{_text(channel.name)}</b><br>{_text(seen.text)}" for channel, seen in observed]
    figure = make_subplots(
        len(observed), shared_xaxes=True, subplot_titles=titles, vertical_spacing=0.3 / len(observed)
    )
    in_legend: set[str] = set()
    for row, (channel, seen) in enumerate(observed, 1):
        t, y = channel.times, np.where(find_invalid(channel.values, channel.unit), np.nan, channel.values)
        shown = _extremes(y)
        line = {"color": "#0072B2", "width": 1}
        figure.add_scatter(x=t[shown] / seconds, y=y[shown], line=line, name="", showlegend=False, row=row, col=1)
        for kind in _STYLES:
            if events := [event for event in seen.events if event.kind == kind]:
                trace = _markers(events, t, y, seconds).update(showlegend=kind not in in_legend)
                figure.add_trace(trace, row=row, col=1)
                in_legend.add(kind)
        figure.update_yaxes(title_text=_text(channel.unit), row=row, col=1)
    figure.update_xaxes(showticklabels=True)
    figure.update_xaxes(title_text=f"time from the first row ({unit})", row=len(observed), col=1)
    figure.update_annotations(font_size=13, x=0, xanchor="left", align="left")
    figure.update_layout(title_text=_text(title), template="plotly_white", height=_HEIGHT * len(observed) + 180)
    return str(figure.to_html(include_plotlyjs=True, div_id="plot", config={"displaylogo": False}))


def _text(text: str) -> str:
    """Plotly reads tags in labels."""
    return html.escape(text, quote=False)


def _extremes(y: Floats) -> np.ndarray:
    """Which readings to draw: the lowest and highest of each stretch, so that no spike is lost."""
    size = len(y) // (_POINTS // 2)
    if size < 2:
        return np.arange(len(y))
    whole = len(y) // size * size
    starts = np.arange(0, whole, size)
    lows = np.nan_to_num(y[:whole], nan=np.inf).reshape(-1, size).argmin(axis=1)
    highs = np.nan_to_num(y[:whole], nan=-np.inf).reshape(-1, size).argmax(axis=1)
    return np.unique(np.concatenate((starts + lows, starts + highs, np.arange(whole, len(y)))))


def _markers(events: list[Event], t: Floats, y: Floats, seconds: float) -> go.Scatter:
    """Events of one kind, each on the signal, with a bar for as long as it lasts."""
    kind = events[0].kind
    colour, symbol = _STYLES[kind]
    at = np.array([event.at for event in events])
    valid = np.isfinite(y)
    return go.Scatter(
        x=at / seconds,
        y=np.interp(at, np.maximum.accumulate(t[valid]), y[valid]) if valid.any() else np.zeros(len(at)),
        error_x={
            "array": [max(event.duration or 0, 0) / seconds for event in events],
            "arrayminus": [0] * len(events),
            "color": colour,
            "width": 0,
        },
        mode="markers",
        marker={"color": colour, "symbol": symbol, "size": 9},
        name=kind,
        legendgroup=kind,
        hovertext=[
            "<br>".join(f"{k} {v:.6g}" for k, v in event.model_dump(exclude={"kind"}).items()) for event in events
        ],
    )
