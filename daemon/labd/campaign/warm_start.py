"""An experiment's `warm_start`: the results of earlier runs and of spreadsheets, in this experiment's units.

They are read once, when the run is queued, and kept with it.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from labd.config.document import Document
from labd.core.errors import InputError
from labd.core.expression import NoValue
from labd.core.goal import Goal
from labd.core.text import counted, unknown
from labd.core.units import DIFFERENCE, TEMPERATURE, Quantity, Unit, unit
from labd.experiment.experiment import Experiment
from labd.experiment.options import Options
from labd.experiment.parameters import Parameter
from labd.experiment.trial_results import results
from labd.store.rows import OtherTrial, Parameters, Trial
from labd.store.store import Store
from labd.tables import Row, Table, cells, read_results

MAX_TRIALS = 5000
MAX_BYTES = 5_000_000
SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
MAX_ERRORS = 10  # of one file's rows
FAR = 10  # times a range's width: a value that much outside it has the wrong unit

_NO_RESULT = {"pending", "queued", "running", "planned", "todo", "to do", "tbd", "not run", "failed", "abandoned"}
_RUN = re.compile(r"r?\d+|last", re.IGNORECASE)

Values = Mapping[str, Quantity | str]


def names_a_run(entry: str) -> bool:
    """Or else it names a file."""
    return bool(_RUN.fullmatch(entry))


def earlier_trials(experiment: Experiment, store: Store | None, *, simulated: bool) -> list[OtherTrial]:
    """Those that have a result; their `run` is left blank. Raises FileError with everything that is wrong."""
    document = Document(experiment.text, experiment.path)
    found: dict[str, OtherTrial] = {}
    for index, entry in enumerate(experiment.file.warm_start):
        with document.at("warm_start", index):
            if experiment.kind != "campaign":
                raise InputError("is for a campaign, which has `parameters` and a `goal`")
            if names_a_run(entry):
                trials = list(_of_run(experiment, entry, store, simulated))
            else:
                trials = _of_file(experiment, entry, simulated)
            if not trials:
                raise InputError(f"{entry} has no trial with {' and '.join(_wanted(experiment))}")
            found |= {trial.id: trial for trial in trials}
            if len(found) > MAX_TRIALS:
                raise InputError(f"that makes more than {MAX_TRIALS} earlier trials; leave some out")
        if len(found) > MAX_TRIALS:
            break
    document.raise_problems()
    return list(found.values())


def describe(experiment: Experiment, trials: list[OtherTrial]) -> str:
    """How many there are, and which lie outside today's search, as a misspelt choice would."""
    outside = {
        trial.source: f"{name} = {value}"
        for trial in trials
        for name, value in trial.parameters.items()
        if not _offers(experiment.file.parameters[name], value)
    }
    said = f"warm start from {counted(len(trials), 'earlier trial')}"
    if not outside:
        return said
    source, value = next(iter(outside.items()))
    return f"{said}; {len(outside)} outside the ranges or choices, such as {source} ({value[:80]})"


def _offers(parameter: Parameter, value: float | str) -> bool:
    return value in parameter.choices if isinstance(value, str) else parameter.low <= value <= parameter.high


def _wanted(experiment: Experiment) -> list[str]:
    """The results without which a trial cannot be ranked."""
    goal = experiment.file.goal
    assert goal
    required = goal.require.variables & experiment.units.keys() if goal.require else ()
    return list(dict.fromkeys([*(name for name, _ in goal.results), *sorted(required)]))


def _of_run(experiment: Experiment, name: str, store: Store | None, simulated: bool) -> Iterator[OtherTrial]:
    if store is None:
        raise InputError(f"there is no run {name}: the state folder has no runs yet")
    run = store.run(name)
    if run.simulated and not simulated:
        raise InputError(f"{run.id} was simulated, so it can warm only a run with --simulate")
    units, carried_on = run.details.units, Options.of(experiment.text).carry_on
    trials: list[tuple[str, str, Trial | OtherTrial]] = []  # each with its id and its source
    for other in store.other_trials.of_run(run.id):  # what that run itself began from, or heard of
        source = f"{other.source} on {other.bench}" if other.shared else other.source
        trials.append((source if other.shared else other.id, source, other))
    for key, source, trial in [*trials, *((each.sample, each.sample, each) for each in store.trials.of_run(run.id))]:
        if missing := experiment.file.parameters.keys() - trial.parameters.keys():
            raise InputError(f"{run.id} does not say what {min(missing)} was; put its trials in a CSV file that does")
        if trial.status == "done" and not trial.unmet:
            raw = {**trial.parameters, **trial.results}.items()
            values = {name: each if isinstance(each, str) else Quantity(each, unit(units[name])) for name, each in raw}
            try:
                yield from _trial(experiment, key, source, values)
            except InputError as error:
                raise InputError(f"trial {source}: {error}") from None
        elif trial.status == "failed" and carried_on and experiment.all_units.items() >= units.items():
            yield OtherTrial("", key, False, "", source, trial.parameters, "failed", {}, None)


def _of_file(experiment: Experiment, entry: str, simulated: bool) -> list[OtherTrial]:
    path = Path(experiment.path).parent / entry
    # An error quotes the file to whoever submitted the run, and the daemon can read more than they can, such as keys.
    if "\0" in str(path) or not os.path.realpath(path).lower().endswith(SUFFIXES):
        raise InputError(f"{entry!r} is neither a run nor a {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]} file")
    tables = read_results(path, [*experiment.file.parameters, *experiment.units], MAX_BYTES, MAX_TRIALS)
    if others := list(dict.fromkeys(repr(each.sheet) for each in tables if each.sheet != tables[0].sheet)):
        said = f"warm_start: of {entry} only the sheet {tables[0].sheet!r} is used, and not {', '.join(others)}"
        experiment.warnings += [] if said in experiment.warnings else [said]
    own = (each for each in tables if each.sheet == tables[0].sheet)
    return [trial for table in own for trial in _of_table(experiment, entry, table, simulated)]


def _of_table(experiment: Experiment, entry: str, table: Table, simulated: bool) -> list[OtherTrial]:
    marked, unmet, columns = table.find("simulated"), table.find("unmet"), _columns(experiment, table)
    trials: list[OtherTrial] = []
    errors, whole = [], table.path.resolve()
    for row in table:
        if all(_has_no_result(row.text(column)) for name, column in columns.items() if name in experiment.units):
            continue  # a trial that failed or is still to be done, or a remark
        if not row.index and not any(
            cells.is_value(row.text(column)) or _is_choice(experiment, row.text(column)) for column in table.columns
        ):
            continue  # a second row of the header, such as one of types
        if unmet and unmet not in columns.values() and row.text(unmet):
            continue  # labd's own export says that this trial did not get its conditions
        try:
            if marked and not simulated and row.text(marked).casefold() in ("true", "yes", "1"):
                raise row.error("this trial was simulated, so it can warm only a run with --simulate")
            values = _values(experiment, row, columns)
            try:
                trials += _trial(experiment, f"{whole}:{row.line}", f"{entry}:{row.line}", values)
            except InputError as error:
                raise row.error(str(error)) from None
        except InputError as error:
            errors.append(str(error))
    if errors:
        more = [f"and {len(errors) - MAX_ERRORS} more rows"] if len(errors) > MAX_ERRORS else []
        raise InputError("\n  ".join(errors[:MAX_ERRORS] + more))
    return trials


def _has_no_result(text: str) -> bool:
    return cells.is_missing(text) or cells.fold(text) in _NO_RESULT


def _is_choice(experiment: Experiment, text: str) -> bool:
    return any(cells.fold(text) in map(cells.fold, each.choices) for each in experiment.file.parameters.values())


def _columns(experiment: Experiment, table: Table) -> dict[str, str]:
    """The column of each parameter, and of each result that the file gives."""
    parameters, derived = experiment.file.parameters, experiment.variables().derived
    columns = table.find_each([*parameters, *experiment.units])
    place = f"{table.path}:{table.header_line or 1}"
    for name in (*parameters, *_wanted(experiment)):
        if name not in columns and not (name in derived and _stems(derived[name].variables) <= {*columns, *derived}):
            spare = [column for column in table.columns if column not in columns.values()]
            raise InputError(f"{place}: one column must be headed {name}: {unknown('column', name, spare[:20])}")
    for name, column in columns.items():
        if name in experiment.units and experiment.units[name].text == "%" and not cells.name_and_unit(column)[1]:
            given = [value for value in table.numbers(column) if value == value]
            if given and max(given) <= 1 and not any("%" in text for text in table.text(column)):
                raise InputError(f"{place}: {column!r} may hold fractions; give percentages, headed '{name} (%)'")
    return columns


def _stems(variables: Iterable[str]) -> set[str]:
    """A property, such as `solvent.price`, is known once its parameter is."""
    return {name.partition(".")[0] for name in variables}


def _values(experiment: Experiment, row: Row, columns: Mapping[str, str]) -> Values:
    """A number is in the unit after it, or else in its heading's, or else in the experiment's."""
    values: dict[str, Quantity | str] = {}
    for name, column in columns.items():
        parameter = experiment.file.parameters.get(name)
        heading = "" if cells.fold(column) == cells.fold(name) else cells.name_and_unit(column)[1].strip("-")
        if parameter and parameter.choices:
            if text := row.text(column):
                number = cells.quantity(text, row.table.decimal or ".")
                spellings = [f"{number[0]} {number[1] or heading}"] if number else []
                values[name] = _choice(parameter, text, *spellings)
            continue
        value, written = (None, "") if not parameter and _has_no_result(row.text(column)) else row.quantity(column)
        if value is not None:
            own = parameter.unit if parameter else experiment.units[name]
            try:
                values[name] = _quantity(value, written or heading, own)
            except InputError as error:
                raise row.error(f"under {column!r}: {error}") from None
    return values


def _quantity(value: float, written: str, own: Unit) -> Quantity:
    given = unit(written) if written else own
    if (given.dimensions, own.dimensions) == (DIFFERENCE, TEMPERATURE):  # in a table, K is also a temperature
        return Quantity(round(value * given.scale - 273.15, 9), unit("degC"))
    return Quantity(Quantity(value, given).to(own), own)


def _choice(parameter: Parameter, text: str, *spellings: str) -> str:
    """The choice that the text stands for, in any letter case or unit; the text itself if it is no longer offered."""
    if text in parameter.choices:
        return text
    for choice in parameter.choices:
        if cells.fold(choice) == cells.fold(text):
            return choice
    for given in map(parameter.variable, (text, *spellings)):
        for choice in parameter.choices:
            offered = parameter.variable(choice)
            if isinstance(offered, Quantity) and isinstance(given, Quantity):
                with suppress(InputError):
                    if (given.to(offered.unit) if given.unit.text else given.value) == offered.value:
                        return choice
    return text


def _trial(experiment: Experiment, key: str, source: str, values: Values) -> Iterator[OtherTrial]:
    """The trial with these values, judged by today's goal; nothing if its result is missing, which is not a zero."""
    file, variables = experiment.file, experiment.variables()
    parameters: Parameters = {name: _setting(name, each, values) for name, each in file.parameters.items()}
    variables.values |= {name: value for name, value in values.items() if name in experiment.units}
    variables.values |= experiment.bind(parameters, source)
    assert file.goal
    with suppress(NoValue):
        for name, _ in file.goal.results:
            variables.variable(name)
        margin = Goal.margin(file.goal.require, variables)
        found = results(experiment, variables, experiment.units)
        yield OtherTrial("", key, False, "", source, parameters, "done", found, margin)


def _setting(name: str, parameter: Parameter, values: Values) -> float | str:
    if name not in values:
        raise InputError(f"there is a result but no {name}; fill it in, or remove the row")
    given = values[name]
    if parameter.choices:
        return _choice(parameter, str(given))
    given = parameter.variable(given) if isinstance(given, str) else given
    if isinstance(given, str):
        raise InputError(f"{name} is {given[:40]!r}, but a number is needed")
    value = given.to(parameter.unit)
    if max(parameter.low - value, value - parameter.high) > FAR * (parameter.high - parameter.low):
        raise InputError(f"{name} = {given} is far outside {parameter.min} to {parameter.max}; check its unit")
    return value
