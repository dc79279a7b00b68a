"""A run's procedure as a list: what is done, what is under way and how far, and what has not begun."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from labd.actions.variables import Variables
from labd.core.errors import LabdError
from labd.core.text import clip, figure, span
from labd.records.conditions import requested, variables_of
from labd.records.run_context import file_data
from labd.store.rows import Entry, Run, Trial
from labd.store.store import Store

MOST_PARTS = 8  # of one line


@dataclass(frozen=True)
class Line:
    text: str
    status: str  # that of its action, or `under way`, `to come` or `not done`
    detail: str = ""
    share: float | None = None  # of it that is done, if that can be told
    part: bool = False  # of the line before


class Procedure:
    """Of a run with trials, it shows the last."""

    def __init__(self, store: Store, run: Run, trial: Trial | None) -> None:
        self._store, self._run, self._trial = store, run, trial
        self._variables: Variables = variables_of(run, trial)

    def lists(self) -> Iterator[tuple[str, list[Line]]]:
        run, trial, file = self._run, self._trial, file_data(self._run.experiment)
        of, place = (f" of trial {trial.number}", trial.place) if trial else ("", "")
        places = {"setup": "setup", "procedure": place, "cleanup": place and f"{place}/cleanup", "teardown": "teardown"}
        unfinished = self._store.journal.unfinished_parts(run)
        for key, where in places.items():
            lines = []
            for number, written in enumerate(file.get(key) or (), 1):
                if entry := self._store.journal.get(f"{run.id}/{where}/{number}") if where else None:
                    parts = [
                        each for each in unfinished if each.id.startswith(f"{entry.id}/") and entry.status != "done"
                    ]
                    lines += [self._line(entry), *(self._line(each, part=True) for each in parts[-MOST_PARTS:])]
                    self._variables.adopt(entry.results)
                else:
                    lines.append(Line(self._text(*next(iter(written.items()))), "not done" if run.ended else "to come"))
            if lines:
                yield key.capitalize() + (of if key in ("procedure", "cleanup") else ""), lines

    def _text(self, kind: str, arguments: dict[str, Any] | None) -> str:
        given = (f"{key} {value}" for key, value in (arguments or {}).items() if not isinstance(value, list | dict))
        text = clip(f"{kind}: {', '.join(given)}".removesuffix(": "), 200)
        with suppress(LabdError):  # a derived result that has no value yet stays as it is written
            text = self._variables.fill_in(text)
        return text

    def _line(self, entry: Entry, *, part: bool = False) -> Line:
        text = self._text(entry.kind, entry.arguments)
        if entry.status != "open":
            return Line(text, entry.status, entry.message, part=part)
        return Line(text, "under way", *self._progress(entry), part=part)

    def _progress(self, entry: Entry) -> tuple[str, float | None]:
        progress, duration = entry.progress, entry.arguments.get("duration")
        seconds = requested(duration, "s", self._variables) if isinstance(duration, str) else ""
        if not isinstance(seconds, str) and "elapsed" in progress:
            whole = seconds + progress.get("extra", 0.0)
            return f"{span(progress['elapsed'])} of {span(whole)}", progress["elapsed"] / (whole or 1)
        if entry.kind == "repeat" and progress.get("times"):
            return f"round {progress['done'] + 1} of {progress['times']}", progress["done"] / progress["times"]
        if entry.kind == "dose" and progress.get("volume"):
            moved = sum(
                each.confirmed
                for each in self._store.transfers.beginning_with(f"{entry.id}")
                if each.action == entry.id
            )
            return f"{figure(moved)} of {figure(progress['volume'])} mL", moved / progress["volume"]
        return "", None
