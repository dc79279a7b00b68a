"""What a trial asked of the bench, beside what the bench did."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from labd.actions.variables import Variables
from labd.core.errors import InputError
from labd.core.expression import NoValue, parse
from labd.core.quantity import quantity
from labd.core.text import span
from labd.core.units import Quantity, unit
from labd.records.outcome import amount, volume
from labd.records.run_context import file_data
from labd.store.rows import Entry, Run, Trial
from labd.store.store import Store

REACHED = 2.0  # K from what was asked
HEATS = 12  # of one trial; the export has them all
CLOSE = 0.02  # of a volume


@dataclass(frozen=True)
class Condition:
    what: str
    requested: str
    actual: str
    met: bool


def conditions(store: Store, run: Run, trial: Trial, now: float) -> list[Condition]:
    """Of its procedure, without the cleanup."""
    variables, heats = variables_of(run, trial), []
    doses = defaultdict[str, list[float | str]](list)
    cleanup, end = f"{run.id}/{trial.place}/cleanup/", trial.ended or now
    for entry in store.journal.of_trial(trial):
        if entry.id.startswith(cleanup):
            end = min(end, entry.started)
        elif entry.trial and entry.kind == "dose":
            doses[_chosen(entry, "pump", trial)].append(requested(entry.arguments["volume"], "mL", variables))
        elif entry.trial and entry.kind in ("heat", "heat_off"):
            to = entry.arguments.get("to")
            heats.append((entry, None if to is None else requested(to, "degC", variables)))
        variables.adopt(entry.results)
    return [*_temperatures(store, run, trial, heats[: 2 * HEATS], end), *_volumes(store, trial, doses)]


def variables_of(run: Run, trial: Trial | None) -> Variables:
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
    """As it was typed if it is no number, such as `all`, or if it hung on a reading at that moment."""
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
    """From when a setpoint was reached until the next command to its heater."""
    series = {each.channel: each for each in store.readings.series(run.bench)}
    for index, (entry, to) in enumerate(heats):
        heater = _chosen(entry, "heater", trial)
        channel = entry.arguments.get("control") or f"{heater}.temperature"
        if to is None or channel not in series:
            continue
        later = (each.started for each, _ in heats[index + 1 :] if _chosen(each, "heater", trial) == heater)
        outline = store.readings.outline(series[channel], entry.started, until := next(later, end), 200)
        of = unit(series[channel].unit)
        good = [
            (at, Quantity(level, of).base)
            for at, level in zip(outline.times, outline.levels, strict=True)
            if not math.isnan(level)
        ]
        first = next(
            (n for n, (_, level) in enumerate(good) if not isinstance(to, str) and abs(level - to) <= REACHED), None
        )
        if first is not None:
            since = good[first][0]
            held = [
                Quantity(each.value, of).base
                for each in outline.extremes
                if each.at >= since and each.value is not None
            ]
            held.append(good[first][1])
            mean = statistics.fmean(level for _, level in good[first:])
            actual = f"{mean:.1f} °C ({min(held):.1f} to {max(held):.1f}) for {span(until - since)}"
        else:
            actual = (
                f"{'' if isinstance(to, str) else 'not reached; '}ended at {good[-1][1]:.1f} °C"
                if good
                else "no readings"
            )
        met = isinstance(to, str) or (first is not None and abs(mean - to) <= REACHED)
        yield Condition(channel, amount(to, "degC"), actual, met)


def _volumes(store: Store, trial: Trial, doses: dict[str, list[float | str]]) -> Iterator[Condition]:
    """A pump that was run by feedback, as in a pH-stat, had no volume asked of it."""
    rows = store.transfers.moved_in_procedure(trial)
    moved = dict.fromkeys(doses, (0.0, 0.0)) | {pump: (low, high) for pump, low, high in rows}
    for pump, (low, high) in moved.items():
        asked = doses.get(pump) or ["as needed"]
        if words := [each for each in asked if isinstance(each, str)]:
            yield Condition(pump, words[0], volume(low, high), low == high)
        else:
            total = sum(map(float, asked))
            yield Condition(
                pump, amount(total, "mL"), volume(low, high), max(total - low, high - total) <= CLOSE * total
            )
