"""When and where a run took place, from the record alone: an old run reads the same without its drivers."""

from functools import lru_cache
from typing import Any

from labd.config.document import Document
from labd.store.rows import FOR_EVER, Run
from labd.store.store import Store


@lru_cache(maxsize=16)
def file_data(text: str) -> dict[str, Any]:
    """A stored file as plain data, which callers must not change."""
    return Document(text, "the stored file").data


def period(store: Store, run: Run) -> tuple[float, float] | None:
    """A run's start and end. An unfinished one ends at the newest reading, as a simulated bench has its own clock."""
    if run.started is None:
        return None
    if run.ended is not None:
        return run.started, run.ended
    newest = (store.readings.at(series, FOR_EVER) for series in store.readings.series(run.bench))
    return run.started, max([run.started, *(reading.at for reading in newest if reading)])


def lab_name(run: Run) -> str:
    return str(file_data(run.lab).get("name") or "lab")


def stamp(run: Run) -> str:
    """An id that stays unique across state folders, which each number their runs from 1."""
    return f"{run.id}-{round(run.created * 1000)}"


def foremost(store: Store, bench: str) -> Run | None:
    """The run that is under way on this bench, or else the newest of all."""
    going = [run for run in store.runs.unfinished(bench) if run.started]
    return next(iter(going or store.runs.newest(1)), None)
