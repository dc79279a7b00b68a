"""How a run left the bench. Every view says this, and it is worded only from what was observed."""

from collections.abc import Sequence
from typing import NamedTuple

from labd.core import events
from labd.core.text import counted, local_time, zone
from labd.records.amounts import amount
from labd.store.rows import FOR_EVER, Run, Trial
from labd.store.store import Store

HOT = 40.0  # °C from which a vessel's temperature is worth a mention
AFTERMATH = 2 * 3600.0  # s after a run's end for which a heater that is stuck on belongs to its outcome


class Safety(NamedTuple):
    safe: bool | None  # None if it is not known
    text: str


def safety(store: Store, run: Run) -> Safety:
    details = run.details
    if not run.started:
        return Safety(True if run.status.ended else None, "It has not touched the bench")
    if not run.status.ended:
        return Safety(None, "It still has its instruments")
    hot = [
        f"{name} at {amount(round(value, 1), 'degC')}"
        for name, value in details.temperatures.items()
        if value is not None and value >= HOT
    ]
    blind = [f"{name} unreadable" for name, value in details.temperatures.items() if value is None]
    seen = f", with {' and '.join(hot + blind)}" if hot or blind else ""
    wrong = [f"{', '.join(details.unconfirmed)} did not confirm the safe state"] if details.unconfirmed else []
    if wrong := wrong + (_found_since(store, run) or details.dangers):
        return Safety(False, f"CHECK THE BENCH: {'; '.join(wrong)}" + (f"; the run ended{seen[1:]}" if seen else ""))
    if details.unobserved:
        return Safety(None, "CHECK THE BENCH: no labd was driving it at this run's end, so its state is not known")
    return Safety(True, f"Its instruments were left in the safe state{seen}")


def _found_since(store: Store, run: Run) -> list[str]:
    """The latest report, before the next run began, of each of its heaters that has turned out to be stuck on."""
    found, ended = {}, run.ended or 0.0
    for event in store.events.since(
        run.bench, ended, [events.Trip, events.Found, events.RunStarted], ended + AFTERMATH
    ):
        if isinstance(event, events.Trip | events.Found):
            if event.stuck in run.details.claims:
                found[event.stuck] = f"{event.message} (at {local_time(event.at, '%H:%M')} {zone(event.at)})"
        elif (later := store.runs.get(event.run)) and set(later.details.claims) & set(run.details.claims):
            break
    return list(found.values())


def bench_line(store: Store, run: Run, trials: Sequence[Trial]) -> str:
    state = safety(store, run).text
    if not run.started:
        return state
    if doubtful := store.transfers.uncertain(run):
        state += f"; {counted(doubtful, 'uncertain dose')} to settle with `labd clear`"
    if run.details.not_ready:
        state += f"; it left {' and '.join(run.details.not_ready)} for a person to make ready"
    tally, words = store.events.tally(run), {kind: each.spec.counted_as for kind, each in events.KINDS.items()}
    counts = {word: tally[kind] for kind, word in words.items() if word and kind in tally}
    counts["failed cleanup"] = sum(bool(each.cleanup) for each in trials)
    counts["failed action"] = 0 if trials else store.journal.count(run.id, "failed")
    counts["bad reading"] = _bad_readings(store, run)
    mishaps = [counted(count, word) for word, count in counts.items() if count]
    if mishaps:
        return f"{state}; {', '.join(mishaps)} during the run"
    return state if any(each.status == "failed" for each in trials) else f"{state}; no trips, holds or refusals"


def _bad_readings(store: Store, run: Run) -> int:
    """Of the instruments that the run needed."""
    series = [
        each for each in store.readings.series(run.bench) if each.channel.split(".")[0] in run.details.instruments
    ]
    return sum(store.readings.count_bad(each, run.started or 0, run.ended or FOR_EVER) for each in series)
