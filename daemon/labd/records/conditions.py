"""What a trial asked of the bench, beside what the bench did."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from labd.actions.variables import Variables
from labd.config.lab import parse_lab
from labd.core.errors import InputError
from labd.core.expression import NoValue, parse
from labd.core.quantity import define_units, quantity
from labd.core.text import span
from labd.core.units import Quantity, Unit, unit
from labd.records.amounts import amount, volume
from labd.records.run_context import file_data
from labd.store.readings import Outline
from labd.store.rows import Entry, Run, Trial
from labd.store.store import Store

TEMPERATURE_TOLERANCE = 2.0  # K from the setpoint
VOLUME_TOLERANCE = 0.02  # as a fraction of the requested volume
MAX_HEATS = 12  # heating steps listed for one trial; the export has them all


@dataclass(frozen=True)
class Condition:
    what: str
    requested: str
    actual: str
    met: bool


def conditions(store: Store, run: Run, trial: Trial, now: float) -> list[Condition]:
    """The temperatures, setpoints and volumes of a trial's procedure, leaving out its cleanup."""
    variables, heats, sets = variables_of(run, trial), [], []
    doses: dict[str, tuple[str, float | str]] = {}  # by action: the pump and the volume
    beside_do: list[str] = []  # the backgrounds that end with a `do` list
    cleanup, end = f"{run.id}/{trial.place}/cleanup/", trial.ended or now
    for entry in store.journal.of_trial(trial):
        if entry.id.startswith(cleanup):
            end = min(end, entry.started)
        elif entry.kind == "together" and entry.arguments.get("do"):
            beside_do.append(f"{entry.id}/background/")
        elif entry.trial and entry.kind == "dose":
            cut_off = entry.status in ("open", "stopped") and entry.id.startswith(tuple(beside_do))
            doses[entry.id] = _chosen(entry, "pump", trial), _volume_asked(entry.arguments, variables, cut_off)
        elif entry.trial and entry.kind in ("heat", "heat_off"):
            to = entry.arguments.get("to")
            to = None if to is None else requested(to, "degC", variables)
            heats.append(
                (entry, f"towards {amount(to, 'degC')}" if to is not None and "until" in entry.arguments else to)
            )
        elif entry.trial and entry.kind == "set":
            until = f", or until {entry.arguments['until']}" if "until" in entry.arguments else ""
            sets.append((entry, variables.fill_in(entry.arguments["to"] + until)))
        variables.adopt(entry.results)
    return [
        *_temperatures(store, run, trial, heats[: 2 * MAX_HEATS], end),
        *_setpoints(store, run, trial, sets[: MAX_HEATS + 1], end),
        *_volumes(store, trial, doses),
    ]


def variables_of(run: Run, trial: Trial | None) -> Variables:
    if units := file_data(run.lab).get("units"):
        define_units(units)
    results = file_data(run.experiment).get("results") or {}
    variables = Variables({name: parse(each["is"]) for name, each in results.items() if each.get("is") is not None})
    for name, value in trial.parameters.items() if trial else ():
        try:
            typed = quantity(value) if isinstance(value, str) else Quantity(value, unit(run.details.units[name]))
        except InputError:  # a choice that is a word
            continue
        variables.values[name] = typed
    return variables


def requested(text: str, wanted: str, variables: Variables) -> float | str:
    """An argument as a number in the unit `wanted`. It stays text if it is a word (`all`) or depends on a reading."""
    try:
        return parse(text).quantity(variables).to(wanted)
    except (InputError, NoValue):
        return text


def _chosen(entry: Entry, role: str, trial: Trial) -> str:
    name = entry.arguments[role]
    return str(trial.parameters.get(name[1:], name) if name.startswith("$") else name)


def _temperatures(
    store: Store, run: Run, trial: Trial, heats: list[tuple[Entry, float | str | None]], end: float
) -> Iterator[Condition]:
    """For each setpoint, the temperature from when it was reached until the next command to that heater."""
    series = {each.channel: each for each in store.readings.series(run.bench)}
    for index, (entry, to) in enumerate(heats):
        heater = _chosen(entry, "heater", trial)
        channel = entry.arguments.get("control") or f"{heater}.temperature"
        if to is None or channel not in series:
            continue
        later = (each.started for each, _ in heats[index + 1 :] if _chosen(each, "heater", trial) == heater)
        outline = store.readings.outline(series[channel], entry.started, until := next(later, end), 200)
        yield Condition(channel, amount(to, "degC"), *_held_at(to, outline, unit(series[channel].unit), until))


def _setpoints(store: Store, run: Run, trial: Trial, sets: list[tuple[Entry, str]], end: float) -> Iterator[Condition]:
    """What was read from the end of each `set` until the next: its effect if it has one, such as the measured flow."""
    series = {each.channel: each for each in store.readings.series(run.bench)}
    for index, (entry, to) in enumerate(sets[:MAX_HEATS]):
        name = _chosen(entry, "setpoint", trial)
        setpoint, done = setpoints_of(run.lab).get(name), entry.status == "done"
        actual: str = "read back" if done else entry.status
        channel = setpoint and f"{name.partition('.')[0]}.{setpoint.effect or setpoint.readback or 'temperature'}"
        if done and entry.ended and setpoint and channel in series:
            until = next(
                (each.started for each, _ in sets[index + 1 :] if _chosen(each, "setpoint", trial) == name), end
            )
            outline = store.readings.outline(series[channel], entry.ended, until, 200)
            if seen := sorted({each.value for each in outline.extremes if each.value is not None}):
                shown = dict.fromkeys(map(setpoint.show, (seen[0], seen[-1])))
                actual = f"{(' and ' if setpoint.positions else ' to ').join(shown)} for {span(until - entry.ended)}"
        yield Condition(name, to, actual, done and name not in trial.unmet)


@lru_cache(maxsize=4)
def setpoints_of(lab: str) -> Mapping[str, Any]:
    try:
        return parse_lab(lab).setpoints
    except InputError:  # a plug-in that it names has been removed since
        return {}


def _held_at(to: float | str, outline: Outline, sensor_unit: Unit, until: float) -> tuple[str, bool]:
    """What the temperature did, in words, and whether that met the setpoint `to`."""
    readings = zip(outline.times, outline.levels, strict=True)
    good = [(at, Quantity(level, sensor_unit).base) for at, level in readings if not math.isnan(level)]
    ending = f"ended at {good[-1][1]:.1f} °C" if good else "no readings"
    if isinstance(to, str):
        return ending, True
    first = next((n for n, (_, level) in enumerate(good) if abs(level - to) <= TEMPERATURE_TOLERANCE), None)
    if first is None:
        return f"not reached; {ending}" if good else ending, False
    since, level = good[first]
    later = (each.value for each in outline.extremes if each.at >= since and each.value is not None)
    held = [level, *(Quantity(value, sensor_unit).base for value in later)]
    mean = statistics.fmean(level for _, level in good[first:])
    actual = f"{mean:.1f} °C ({min(held):.1f} to {max(held):.1f}) for {span(until - since)}"
    return actual, abs(mean - to) <= TEMPERATURE_TOLERANCE


def _volume_asked(given: Mapping[str, Any], variables: Variables, cut_off: bool) -> float | str:
    """A number only if the dose was meant to give all of it. One that is `cut_off` ends with what it runs beside."""
    open_ended = cut_off or "until" in given or {"every", "duration"} <= given.keys()
    if "volume" in given:
        asked = requested(given["volume"], "mL", variables)
        return f"up to {amount(asked, 'mL')}" if open_ended else asked
    rate, minutes = requested(given["rate"], "mL/min", variables), requested(given["duration"], "min", variables)
    if open_ended or isinstance(rate, str) or isinstance(minutes, str):
        return variables.fill_in(f"{given['rate']} for {given['duration']}")
    return rate * minutes


def _volumes(store: Store, trial: Trial, doses: dict[str, tuple[str, float | str]]) -> Iterator[Condition]:
    """For each pump, the volume of its fixed doses, and apart from that what it gave by feedback or to some end."""
    moved = {(action, pump): (low, high) for action, pump, low, high in store.transfers.moved_in_procedure(trial)}
    groups = defaultdict[tuple[str, bool], list[tuple[float | str, float, float]]](list)
    for action, pump in dict.fromkeys([*((action, pump) for action, (pump, _) in doses.items()), *moved]):
        asked = doses[action][1] if action in doses else "as needed"
        groups[pump, isinstance(asked, str)].append((asked, *moved.get((action, pump), (0.0, 0.0))))
    for (pump, in_words), rows in groups.items():
        low, high = sum(row[1] for row in rows), sum(row[2] for row in rows)
        if in_words:
            yield Condition(pump, str(rows[0][0]) if len(rows) == 1 else "as needed", volume(low, high), low == high)
        else:
            total = sum(float(row[0]) for row in rows)
            met = max(total - low, high - total) <= VOLUME_TOLERANCE * total
            yield Condition(pump, amount(total, "mL"), volume(low, high), met)
