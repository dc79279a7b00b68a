"""The page that `labd observe --plot` writes: each channel of a log, with the observer's events marked on it."""

from collections.abc import Sequence

import numpy as np

from labd.core.observation import Observation
from labd.core.text import span
from labd.observe.dropouts import find_invalid
from labd.observe.log import Channel
from labd.records.chart import Chart, number_axis
from labd.records.rendering import render
from labd.records.timeline import COLUMNS, FAULTS, KEY, describe
from labd.tables.cells import name_and_unit


def plot(title: str, observed: Sequence[tuple[Channel, Observation]]) -> bytes:
    end = max(float(channel.times.max()) for channel, _ in observed)
    unit, seconds = ("s", 1) if end < 3600 else ("h", 3600) if end < 4 * 86400 else ("days", 86400)
    x = number_axis([0, end / seconds], f"time from the first row ({unit})", margin=0)
    charts = []
    for channel, seen in observed:
        valid = ~find_invalid(channel.values, channel.unit)
        times, values = channel.times[valid] / seconds, channel.values[valid]
        # The lowest and the highest reading of each column, so that no spike is lost.
        columns = np.array_split(np.arange(len(values)), min(2 * COLUMNS, len(values))) if len(values) else []
        drawn = np.unique([each[pick(values[each])] for each in columns for pick in (np.argmin, np.argmax)]).astype(int)
        label = "" if name_and_unit(channel.name)[1] else channel.unit
        chart = Chart(channel.name, x, number_axis(values[drawn].tolist()), "time", label)
        invalid_so_far = np.cumsum(~valid)[valid][drawn]
        pieces = np.split(drawn, np.flatnonzero(np.diff(invalid_so_far)) + 1)  # the line breaks at invalid readings
        chart.line(seen.text, "c0", (np.c_[times[piece], values[piece]].tolist() for piece in pieces))
        for event in seen.events:
            level = float(np.interp(event.at / seconds, np.maximum.accumulate(times), values)) if len(values) else None
            text = f"At {span(event.at)}: {describe(event, channel.unit)}"
            chart.mark("fault" if event.kind in FAULTS else "event", event.at / seconds, level, text)
        chart.key = [(kind, KEY[kind]) for kind in dict.fromkeys(mark.kind for mark in chart.marks)]
        charts.append(chart)
    return render("log.html", title=title, generator="labd observe", plots=charts)
