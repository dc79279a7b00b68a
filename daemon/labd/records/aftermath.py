"""What a run that was cut short left in its vessels, and how they cooled."""

from dataclasses import dataclass

from labd.core.units import Quantity, unit
from labd.records.amounts import volume
from labd.records.bench_outcome import HOT
from labd.records.rendering import clock
from labd.records.run_context import file_data
from labd.store.rows import Run, Trial
from labd.store.store import Store

LONGEST = 24 * 3600.0  # s after its end for which a run's plots may go on


@dataclass(frozen=True)
class Cooling:
    channel: str
    until: float  # when it was cold, or else of its last reading
    text: str


def cooling(store: Store, run: Run) -> list[Cooling]:
    """Of each heated vessel, up to the next run that uses any of the same things."""
    if not run.ended:
        return []
    later = (
        each.started for each in store.runs.next_starts(run, 20) if set(each.details.claims) & set(run.details.claims)
    )
    end, found = min(next(later, None) or run.ended + LONGEST, run.ended + LONGEST), []
    for series in (each for each in store.readings.series(run.bench) if each.channel in run.details.temperatures):
        readings = store.readings.outline(series, run.ended, end, 600).extremes
        good = [(each.at, Quantity(each.value, unit(series.unit)).base) for each in readings if each.value is not None]
        if (at_the_end := run.details.temperatures[series.channel]) is not None:
            good.insert(0, (run.ended, at_the_end))
        if not good:
            found.append(Cooling(series.channel, run.ended, "could not be read, so it may be hot"))
            continue
        hot = [number for number, (_, celsius) in enumerate(good) if celsius >= HOT]
        at, celsius = good[min(hot[-1] + 1, len(good) - 1) if hot else 0]
        if celsius >= HOT:
            text = f"was still at {celsius:.1f} °C at {clock(at)}, its last reading for this run"
        else:
            text = f"had cooled below {HOT:g} °C by {clock(at)}" if hot else f"was at {celsius:.1f} °C"
        found.append(Cooling(series.channel, at, text))
    return found


def vessels(store: Store, run: Run, trial: Trial | None) -> dict[str, str]:
    """What each held at the end, with what was pumped in and out in the last trial, or else in the whole run."""
    moved, found = store.transfers.consumption(run, trial.place if trial else ""), {}
    instruments = (file_data(run.lab).get("instruments") or {}).values()
    wanted = {each.get("vessel") for each in instruments} | {target for _, _, target, *_ in moved}
    for name in (each for each in run.details.claims if each in wanted and each in run.details.levels):
        flows = [
            f"{volume(low, high)} {f'came in from {source}' if target == name else f'went out to {target}'}"
            for _, source, target, _, low, high in moved
            if name in (source, target)
        ]
        when = f"In trial {trial.number}" if trial else "During the run"
        found[name] = f"held {volume(*run.details.levels[name])}. {when}, {'; '.join(flows) or 'nothing was dosed'}."
    return found
