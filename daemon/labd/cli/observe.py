"""`labd observe`: the observer, on any sensor log."""

import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from labd.cli.common import JsonOption
from labd.core.errors import InputError
from labd.core.observation import Observation
from labd.core.quantity import convert
from labd.core.text import plain, span
from labd.observe import observe as observe_channel
from labd.observe.log import Channel, Log, read_log
from labd.observe.log.setpoints import at_times_of, find_setpoints
from labd.records import output

_HINT = "If the file is ambiguous"

Observed = list[tuple[Channel, Observation]]
Dates = Literal["dmy", "mdy", "ymd"]
TimeUnit = Literal["ms", "s", "min", "h", "d"]
Decimal = Literal["point", "comma"]


def observe(
    file: Annotated[Path, typer.Argument(help="A log: delimited text or .xlsx.")],
    column: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this column; can be repeated.")] = None,
    interval: Annotated[str | None, typer.Option(metavar="1s", help="The time between rows.")] = None,
    setpoint: Annotated[
        str | None, typer.Option(metavar="VALUE|NAME", help="A number or a column to compare with.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Draw the signals with their events.")] = None,
    table: Annotated[str | None, typer.Option(metavar="N|NAME", help="The table or sheet to read.")] = None,
    as_json: JsonOption = False,
    time: Annotated[str | None, typer.Option(metavar="NAME", help="The time column.", rich_help_panel=_HINT)] = None,
    time_unit: Annotated[TimeUnit | None, typer.Option(help="The time column's unit.", rich_help_panel=_HINT)] = None,
    dates: Annotated[Dates | None, typer.Option(help="The order of day and month.", rich_help_panel=_HINT)] = None,
    decimal: Annotated[Decimal | None, typer.Option(help="The decimal mark.", rich_help_panel=_HINT)] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The sheet to read.", rich_help_panel=_HINT)] = None,
) -> None:
    """Say what happened in a sensor log: levels, settling, drift, oscillation, steps, spikes and faults."""
    if plot and plot.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--plot writes a web page, so name it {plot.stem}.html, and print it from a browser")
    seconds = None if interval is None else _seconds(interval)
    mark = decimal and {"point": ".", "comma": ","}[decimal]
    log = read_log(
        file, interval=seconds, time=time, time_unit=time_unit, dates=dates, decimal=mark, sheet=sheet, which=table
    )
    observed, setpoints = _observe_all(log, column or [], setpoint)
    if plot:
        _write_plot(plot, log, observed)
    typer.echo((_as_json if as_json else _as_text)(log, observed, setpoints))


def _seconds(interval: str) -> float:
    try:
        seconds = convert(interval, "s")
    except InputError as error:
        raise InputError(f"--interval: {error}") from None
    if not 1e-6 <= seconds <= 1e8:
        raise InputError(f"--interval must be a time between a microsecond and three years, such as 1s, not {interval}")
    return seconds


def _observe_all(log: Log, names: list[str], setpoint: str | None) -> tuple[Observed, dict[str, str]]:
    """Each channel's observation, and the name of its setpoint column if it has one."""
    number, target = _setpoint(log, setpoint)
    channels = [log.channel(name) for name in names] or [channel for channel in log.channels if channel is not target]
    if setpoint is not None and not names and len(channels) != 1:
        raise InputError("--setpoint needs --column, to say which channel follows it")
    found = find_setpoints(log) if setpoint is None else {}
    observed, setpoints = [], {}
    for channel in {channel.name: channel for channel in channels}.values():
        if column := found.get(channel.name, target):
            setpoints[channel.name] = column.name
        goal = at_times_of(channel, column) if column else number
        seen = observe_channel(channel.times, channel.values, unit=channel.unit, setpoint=goal)
        for event in seen.events:
            event.at = round(event.at + float(channel.times[0]), 6)
        observed.append((channel, seen))
    return observed, setpoints


def _setpoint(log: Log, text: str | None) -> tuple[float | None, Channel | None]:
    """Read `--setpoint` as a number in the channel's unit or, failing that, as a column's name."""
    if text is None:
        return None, None
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number, None
    try:
        return None, log.channel(text)
    except InputError as error:
        raise InputError(f"--setpoint takes a bare number in the channel's unit, or a column. {error}") from None


def _write_plot(path: Path, log: Log, observed: Observed) -> None:
    from labd.records.log_plot import plot

    if path.resolve() == log.path.resolve():
        raise InputError(f"--plot would overwrite the log {path}; give another name")
    output.write(path, plot(log.path.name, observed), force=True)


def _as_json(log: Log, observed: Observed, setpoints: dict[str, str]) -> str:
    channels = {
        channel.name: {"unit": channel.unit, **seen.model_dump(mode="json", exclude={"responses"})}
        for channel, seen in observed
    }
    about = {
        "time": log.time,
        "setpoints": setpoints,
        "title_rows": log.above,
        "skipped_rows": len(log.skipped),
        "skipped_lines": log.skipped[:100],
        "ignored_columns": log.ignored,
        "empty_cells": {channel.name: channel.unlogged for channel, _ in observed if channel.unlogged},
        "table": log.table or None,
        "other_tables": log.other_tables,
    }
    return json.dumps({"channels": channels, **about}, indent=2)


def _as_text(log: Log, observed: Observed, setpoints: dict[str, str]) -> str:
    seconds = max(float(channel.times.max()) for channel, _ in observed)
    count = max(seen.count for _, seen in observed)
    names = [plain(channel.name, 60) for channel, _ in observed]
    width = min(max(map(len, names)), 30)
    lines = [f"{name:<{width}}  {seen.text}" for name, (_, seen) in zip(names, observed, strict=True)]
    notes = [f"Readings: {count:,} over {span(seconds)}. Time: {log.time}."]
    notes += [f"Setpoint of {name!r}: {column!r}." for name, column in setpoints.items()]
    if log.table:
        more = f"; and {len(log.other_tables) - 5} more" if len(log.other_tables) > 5 else ""
        notes += [f"Table: {log.table}.", f"Not read (see --table): {'; '.join(log.other_tables[:5])}{more}."]
    if unlogged := [f"{channel.unlogged:,} of {channel.name!r}" for channel, _ in observed if channel.unlogged]:
        notes.append(f"Empty cells taken as not logged, rather than as lost: {', '.join(unlogged)}.")
    if log.above:
        notes.append(f"Rows above the table: {log.above}.")
    if log.skipped:
        listed = ", ".join(map(str, log.skipped[:5])) + (", ..." if len(log.skipped) > 5 else "")
        notes.append(f"Rows skipped, with no time or no reading: {len(log.skipped)} (line {listed}).")
    if log.ignored:
        notes.append(f"Columns without readings: {', '.join(map(repr, log.ignored))}.")
    return "\n".join([*lines, "", *(plain(note, 300) for note in notes)])
