"""A run's table of results: every value that an action gave, in the order in which they came."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from labd.store.rows import Basis, Entry, Run
from labd.store.store import Store


class Result(NamedTuple):
    id: str
    name: str
    trial: int | None
    round: int | None  # of the innermost loop
    time: float
    value: float | None  # None for a word
    unit: str
    error: float | None  # the standard error
    action: str  # its id
    text: str | None
    step: int | None
    kind: str  # of the action
    basis: Basis


def results(store: Store, run: Run) -> list[Result]:
    return results_of(store, store.journal.of_run(run.id))


def results_of(store: Store, entries: Iterable[Entry], first: int = 1) -> list[Result]:
    """Ids stay the same as the run goes on, since an action's rows are added only when it has ended.

    At one and the same time, a loop's rows come after those of its parts, and before those of the next action.
    """
    rows, loops, last_part, setbacks, begun = [], set(), dict[str, int](), 0, 0.0
    for index, entry in enumerate(entries):
        for time in (entry.started, min(entry.started, entry.ended or entry.started)):
            setbacks, begun = setbacks + (time < begun - 1), time  # the PC's clock was set back
        loops |= {entry.id} if entry.kind == "repeat" else set()
        outer = [each for each in _outer(entry.id) if each[0] in loops]
        last_part |= {loop: index for loop, _ in outer}
        place = entry.trial, int(outer[0][1]) if outer else None
        for at, name, value, unit, error in _values(store, entry):
            number, word = (None, value) if isinstance(value, str) else (value, None)
            row = Result("", name, *place, at, number, unit, error, entry.id, word, entry.step, entry.kind, entry.basis)
            rows.append((setbacks, index, row))
    rows.sort(key=lambda each: (each[0], each[2].time, last_part.get(each[2].action, each[1]), -each[1]))
    return [row._replace(id=f"m{number}") for number, (_, _, row) in enumerate(rows, first)]


def _values(store: Store, entry: Entry) -> Iterator[tuple[float, str, Any, str, float | None]]:
    if entry.kind == "await_result" and (question := store.questions.get(entry.id)):
        for name, answer in question.answer.items() if question.closed is not None else ():
            yield question.closed or 0.0, name, answer, question.wants[name], None
    elif entry.ended is not None and entry.status != "refused":
        for name, (value, unit, error) in entry.own_values().items():
            if value is not None:
                yield entry.ended, name, value, unit, error


def _outer(action: str) -> Iterator[tuple[str, str]]:
    """Each shorter id, the longest first, with the part that follows it. After a loop's id, that is the round."""
    while "/" in action:
        action, _, part = action.rpartition("/")
        yield action, part
