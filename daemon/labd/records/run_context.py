"""When and where a run took place, from the record alone: an old run reads the same without its drivers."""

from functools import lru_cache
from typing import Any

from labd.store.rows import FOR_EVER, Run
from labd.store.store import Store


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


def lab_name(run: Run) -> str:
    return str(file_data(run.lab).get("name") or "lab")


def stamp(run: Run) -> str:
    """Tells this run from one with the same id in another state folder."""
    return f"{run.id}-{round(run.created * 1000)}"


def foremost(store: Store, bench: str) -> Run | None:
    """The run that is under way on this bench, or else the newest of all."""
    going = [run for run in store.runs.unfinished(bench) if run.started]
    return next(iter(going or store.runs.newest(1)), None)
