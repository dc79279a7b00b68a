"""When and where a run took place, from the record alone: an old run reads the same without its drivers."""

from functools import lru_cache
from typing import Any

from labd.store.rows import Run
from labd.store.store import Store

FOR_EVER = 1e12  # UTC, s
# Of the events of a run's bench: its own, and those of no run that came while it had begun.
DURING = "(run = ? OR (run IS NULL AND bench = ? AND at BETWEEN ? AND ?))"


@lru_cache(maxsize=16)
def file_data(text: str) -> dict[str, Any]:
    """A stored file as plain data, which callers must not change."""
    from labd.config.document import Document  # the three lines, which `labd show` prints, do without pydantic

    return Document(text, "the stored file").data


def period(store: Store, run: Run) -> tuple[float, float] | None:
    """Start and end; of an unfinished run, up to the newest reading, since a simulated bench has its own clock."""
    if run.started is None:
        return None
    if run.ended is not None:
        return run.started, run.ended
    newest = (store.readings.at(series, FOR_EVER) for series in store.readings.series(run.bench))
    return run.started, max([run.started, *(reading.at for reading in newest if reading)])


def during(run: Run) -> tuple[str, str, float, float]:
    """The values for `DURING`."""
    return run.id, run.bench, run.started or FOR_EVER, run.ended or FOR_EVER


def lab_name(run: Run) -> str:
    return str(file_data(run.lab).get("name") or "lab")


def stamp(run: Run) -> str:
    """Tells this run from one with the same id in another state folder."""
    return f"{run.id}-{round(run.created * 1000)}"


def foremost(store: Store, bench: str) -> Run | None:
    """The run that is under way on this bench, or else the newest of all."""
    going = store.runs.all("bench = ? AND started NOT NULL AND ended IS NULL", bench, limit=1)
    return next(iter(going or store.runs.all(order="number DESC", limit=1)), None)
