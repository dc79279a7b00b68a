"""A run's procedure as a list: what is done, what is under way and how far, and what has not begun."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from labd.actions.base import one_line
from labd.core.text import figure, span
from labd.records.conditions import requested, variables_of
from labd.records.run_context import file_data
from labd.store.rows import Entry, Run, Trial
from labd.store.store import Store


@dataclass(frozen=True)
class Line:
    text: str
    status: str  # that of its action, or `under way`, `to come` or `not done`
    detail: str = ""
    share: float | None = None  # of it that is done, if that can be told
    depth: int = 0  # within loops, branches and calls


class Procedure:
    """Of a run with trials, it shows the last."""

    def __init__(self, store: Store, run: Run, trial: Trial | None) -> None:
        self._store, self._run, self._trial = store, run, trial
        self._variables, self._file = variables_of(run, trial), file_data(run.experiment)

    def lists(self) -> Iterator[tuple[str, list[Line]]]:
        of, place = (f" of trial {self._trial.number}", self._trial.place) if self._trial else ("", "none")
        own = {"procedure": place, "cleanup": f"{place}/cleanup"}
        for key in ("setup", "procedure", "cleanup", "analysis", "teardown"):
            if lines := list(self._lines(self._file.get(key), f"{self._run.id}/{own.get(key, key)}", 0)):
                yield key.capitalize() + (of if key in own else ""), lines

    def _lines(self, actions: list[dict[str, Any]] | None, place: str, depth: int) -> Iterator[Line]:
        """An action that has begun and is not done is followed by its parts."""
        for number, written in enumerate(actions or (), 1):
            if not (entry := self._store.journal.get(f"{place}/{number}")):
                status = "not done" if self._run.ended else "to come"
                yield Line(self._text(*next(iter(written.items()))), status, depth=depth)
                continue
            last = self._store.journal.last_part(entry) if entry.status != "done" else None
            branch = last.id.removeprefix(f"{entry.id}/").partition("/")[0] if last else ""
            yield self._line(entry, depth, f"in round {branch}" if branch and entry.kind == "repeat" else "")
            self._variables.adopt(entry.results)
            for name, parts in self._parts(entry, branch).items() if branch else ():
                yield from self._lines(parts, f"{entry.id}/{name}", depth + 1)

    def _parts(self, entry: Entry, branch: str) -> dict[str, list[dict[str, Any]] | None]:
        """By their place. `branch` is that of the part that was begun last."""
        given = entry.arguments
        if entry.kind == "together":
            return {key: given.get(key) for key in ("background", "do")}
        if entry.kind == "call":
            given = (self._file.get("procedures") or {}).get(given["procedure"], {})
        return {branch: given.get(branch) or given.get("do")}

    def _text(self, kind: str, arguments: dict[str, Any] | None) -> str:
        return self._variables.shown(one_line(kind, arguments or {}))

    def _line(self, entry: Entry, depth: int, round: str) -> Line:
        detail, share = self._progress(entry) if entry.status == "open" else (entry.message, None)
        status, text = "under way" if entry.status == "open" else entry.status, self._text(entry.kind, entry.arguments)
        return Line(text, status, ", ".join(filter(None, (round, detail))), share, depth)

    def _progress(self, entry: Entry) -> tuple[str, float | None]:
        progress, duration = entry.progress, entry.arguments.get("duration")
        seconds = requested(duration, "s", self._variables) if isinstance(duration, str) else ""
        if not isinstance(seconds, str) and "elapsed" in progress:
            whole = seconds + progress.get("extra", 0.0)
            return f"{span(progress['elapsed'])} of {span(whole)}", progress["elapsed"] / (whole or 1)
        if entry.kind == "repeat" and progress.get("times"):
            return f"{progress['done']} of {progress['times']} done", progress["done"] / progress["times"]
        if entry.kind == "dose" and progress.get("volume"):
            moved = sum(
                each.confirmed for each in self._store.transfers.beginning_with(entry.id) if each.action == entry.id
            )
            return f"{figure(moved)} of {figure(progress['volume'])} mL", moved / progress["volume"]
        return "", None


def planned_trials(run: Run) -> int:
    """Those that its file lists or designs."""
    rows = file_data(run.experiment).get("trials") or ()
    listed = sum(math.prod(len(each) if isinstance(each, list) else 1 for each in row.values()) for row in rows)
    return listed + (run.details.design.count if run.details.design else 0)
