"""A task's results and the model's notes, as lines of a prompt. They come from the record, so none can be lost."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from labd.core.text import clip, figure, quoted, span, tokens, with_error
from labd.experiment.execution import Execution
from labd.store.results import Result

SUMMARY = 75  # tokens that the line of one series takes, about


class Line(NamedTuple):
    text: str
    cost: int  # tokens

    @classmethod
    def of(cls, text: str) -> "Line":
        return cls(text, tokens(text) + 2)


def from_both_ends(costs: Sequence[int], room: int) -> list[int]:
    """The indices of those that fit, and of one at least, taking the last and the first in turn."""
    kept: list[int] = []
    for turn in range(len(costs)):
        index = turn // 2 if turn % 2 else len(costs) - 1 - turn // 2
        if (room := room - costs[index]) < 0 and kept:
            break
        kept.append(index)
    return sorted(kept)


def value_text(row: Result) -> str:
    return quoted(row.text) if row.value is None else with_error(row.value, row.unit, row.error)


def result_line(rows: Sequence[Result], origin: float) -> str:
    """The rows of one action, with their time and their conditions."""
    first = rows[0]
    values = ", ".join(f"{row.id} {row.name} = {value_text(row)}" for row in rows)
    how = f", from {clip(first.basis.how, 200)}" if first.basis.how else ""
    conditions = {} if first.kind == "compute" else first.basis.conditions
    at = ", ".join(f"{name} {value}" for name, value in conditions.items() if name != first.name)
    when = f"step {first.step}" if first.step else "setup" if first.step == 0 else "by hand"
    when += f", round {first.round}" if first.round else ""
    return f"{values}{how}; at {span(first.time - origin)}, {when}{f'; {at}' if at else ''}"


def alike(rows: Sequence[Result]) -> bool:
    """All that `compute` gives has one name, and so has each parameter of a fit."""
    return len({(row.unit, row.basis.how) for row in rows}) == 1


def series_line(name: str, rows: Sequence[Result], origin: float) -> str:
    """Of results that have no room for a line each."""
    first, last = rows[0], rows[-1]
    if first is last:
        return f"{first.id} {name} = {value_text(first)}"
    text = f"{name}, {len(rows)} values, {first.id} at {span(first.time - origin)} to {last.id} at "
    text += span(last.time - origin)
    if not alike(rows):
        return f"{text}, which are of different things"
    text += f": first {value_text(first)}, last {value_text(last)}"
    if numbers := [(row.value, row.id) for row in rows if row.value is not None]:
        (least, low), (most, high) = min(numbers), max(numbers)
        mean = statistics.fmean(value for value, _ in numbers)
        text += f", min {figure(least)} ({low}), mean {figure(mean)}, max {figure(most)} ({high})"
    return text


class Kept:
    """Reads only what is new since it was last asked."""

    def __init__(self, execution: Execution) -> None:
        self._execution, self._table = execution, execution.task_results
        self._origin = execution.run.started or 0.0
        self._notes: dict[str, Line] = {}
        self._noted_to = self._read = 0  # the step, and the row
        self._series: defaultdict[str, list[tuple[list[Result], Line]]] = defaultdict(list)  # by first name
        self._summaries: dict[str, tuple[int, list[Line]]] = {}

    def catch_up(self, step: int) -> None:
        for number, text in self._execution.store.steps.notes(self._execution.run.id, self._noted_to):
            self._notes.setdefault(text, Line.of(f"step {number}: {quoted(' '.join(text.split()))}"))
        self._noted_to, new = step, defaultdict(list)
        for row in self._table.rows[self._read :]:
            if row.basis.how or row.text is not None or self._table.is_measured(row):
                new[row.action].append(row)
        for rows in new.values():
            self._series[rows[0].name].append((rows, Line.of(result_line(rows, self._origin))))
        self._read = len(self._table.rows)

    def notes(self, room: int) -> tuple[list[Line], int]:
        """Those that fit, taking the newest and the oldest in turn, and the number of the others."""
        lines = list(self._notes.values())
        kept = from_both_ends([each.cost for each in lines], room)
        return [lines[index] for index in kept], len(lines) - len(kept)

    def results(self, room: int) -> tuple[list[Line], list[Line]]:
        """The newest of each name that fit, in order, and a summary of the others. So a rare result stays."""
        depth, spent = 0, 0
        while deeper := [each[-1 - depth][1].cost for each in self._series.values() if len(each) > depth]:
            summaries = SUMMARY * sum(len(each[0][0]) for each in self._series.values() if len(each) > depth + 1)
            if spent + sum(deeper) + summaries > room and depth:
                break
            depth, spent = depth + 1, spent + sum(deeper)
        shown = sorted((one for each in self._series.values() for one in each[-depth:]), key=_number)
        earlier = (self._summary(name, len(each) - depth) for name, each in self._series.items() if len(each) > depth)
        return [line for _, line in shown], [line for lines in earlier for line in lines]

    def _summary(self, first_name: str, count: int) -> list[Line]:
        if self._summaries.get(first_name, (0,))[0] != count:
            by_name = defaultdict(list)
            for row in (row for rows, _ in self._series[first_name][:count] for row in rows):
                by_name[row.name].append(row)
            lines = [Line.of(series_line(name, rows, self._origin)) for name, rows in by_name.items()]
            self._summaries[first_name] = count, lines
        return self._summaries[first_name][1]


def _number(one: tuple[list[Result], Line]) -> int:
    return int(one[0][0].id[1:])
