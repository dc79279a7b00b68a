"""Reading an experiment file, and finding everything that is wrong with it before anything moves."""

import math
from collections import defaultdict
from pathlib import Path

from labd.actions.arguments import OutOfRange
from labd.actions.base import vocabulary
from labd.actions.call import link
from labd.actions.rehearsal import Rehearsal
from labd.actions.tools import usable
from labd.bench.gate import Rules, TooSmall
from labd.config.document import Document, Location, read_text
from labd.config.lab import Lab
from labd.core.errors import InputError, NotFound, Refused
from labd.core.expression import Expression
from labd.core.units import unit
from labd.experiment.checking_space import check_space, read_design
from labd.experiment.dose_range import check_range_of_dose
from labd.experiment.experiment import Experiment
from labd.experiment.file import ExperimentFile, Kind
from labd.experiment.options import Options
from labd.experiment.parameters import expand
from labd.store.rows import Parameters

MAX_TRIALS = 2000
MAX_EFFORT = 50_000  # actions, over all the trials that are rehearsed
_STEPS = ("setup", "procedure", "cleanup", "teardown", "procedures", "analysis")
_COLLECTIONS = (*_STEPS, "parameters", "results", "limits", "interlocks", "answers")


def load_experiment(path: Path, lab: Lab, options: Options | None = None) -> Experiment:
    return parse_experiment((options or Options()).added_to(read_text(path)), lab, str(path))


def parse_experiment(text: str, lab: Lab, path: str = "experiment.yaml") -> Experiment:
    """Raises FileError with everything that is wrong."""
    document = Document(text, path)
    document.refuse_if("instruments", "procedure", "this is a lab file, not an experiment; name it with --lab")
    (options := Options.of(text)).apply(document, lab)
    file = document.validate(ExperimentFile, {"lab": lab}, _COLLECTIONS)
    if wrong := link(file.procedures, (*file.setup, *file.procedure, *file.cleanup, *file.teardown)):
        for name, problem in wrong.items():
            document.complain(("procedures", name), problem)
        document.raise_problems()
    limits = {}
    for name, tighter in file.limits.items():
        with document.at("limits", name):
            if name not in lab.instruments:
                raise NotFound("instrument", name, lab.instruments)
            limits[name] = lab.instruments[name].tightened(tighter)
    experiment = Experiment(file, path, text, _kind(document), lab, Rules(lab, limits))
    experiment.station = options.station
    _check_decider(experiment, document)
    check_space(experiment, document)
    _read_trials(experiment, document)
    read_design(experiment, document, MAX_TRIALS)
    _read_tools(experiment, document)
    _check_procedures(experiment, document)
    first = [
        *(name for name, _ in (file.goal.results if file.goal else ())),
        *file.results,
    ]  # what the file is after is shown first
    experiment.units = {name: experiment.units[name] for name in first if name in experiment.units} | experiment.units
    if document.problems and lab.stations and options.station is None and not experiment.claims:
        document.complain((), f"if it is written for a station, add `--station {next(iter(lab.stations))}`")
    document.raise_problems()
    return experiment


def _check_procedures(experiment: Experiment, document: Document) -> None:
    """Rehearse each fixed trial and, where a decider chooses, the extremes of the ranges."""
    tried = [*experiment.trials]
    if experiment.kind != "recipe" or not tried:
        tried += experiment.space.corners
    reported: set[Location] = set()
    effort, doses = 0, defaultdict[tuple[Location, str, frozenset[str]], list[tuple[float, Parameters]]](list)
    for parameters in tried:
        rehearsal = _rehearse(experiment, parameters)
        experiment.claims |= rehearsal.claims
        experiment.reads |= rehearsal.read
        for place, error in rehearsal.problems:
            if place not in reported:
                reported.add(place)
                with document.at(*place):
                    raise _for_these(error, experiment, parameters)
        for dose, volume in rehearsal.doses.items():
            doses[dose].append((volume, parameters))
        effort += rehearsal.count
        if effort > MAX_EFFORT and not rehearsal.exhausted:
            document.complain(("procedure",), f"comes to more than {MAX_EFFORT} actions over all trials; split the run")
        if effort > MAX_EFFORT or rehearsal.exhausted:
            break
    for (place, pump, variables), volumes in doses.items():
        if experiment.kind == "campaign" and place not in reported:
            with document.at(*place):
                experiment.warnings += check_range_of_dose(experiment, pump, variables, volumes)


def _kind(document: Document) -> Kind:
    """By the keys that were written, so that a faulty entry does not make it seem another kind."""
    keys = {key for key, value in document.data.items() if value}
    if "procedure" not in keys:
        if not document.problems and "objective" not in keys:
            document.complain((), "an experiment needs a `procedure`, or an `objective` and `tools` for a model")
        for key in keys & {"parameters", "trials", "design", "goal", "cleanup"} if not document.problems else ():
            document.complain((key,), "needs a `procedure`")
        return "task" if "objective" in keys and not keys & {"parameters", "goal"} else "recipe"
    if "tools" in keys:
        document.complain(("tools",), "are for a task, which has no `procedure`; remove one of the two")
    if "parameters" in keys and not keys & {"goal", "trials", "design"} and not document.problems:
        document.complain(
            ("parameters",), "need a `goal` to search for, fixed `trials`, a `design`, or `--set NAME=VALUE`"
        )
    return "campaign" if {"parameters", "goal"} <= keys else "recipe"


def _check_decider(experiment: Experiment, document: Document) -> None:
    if experiment.file.agent.decider == "external" and (experiment.kind != "campaign" or experiment.file.shared):
        document.complain(("agent", "decider"), "`external` is for a campaign, with a `goal` and without `shared`")
    if experiment.decider == "model" and not experiment.lab.model:
        remedy = "" if experiment.kind == "task" else ", or use `decider: optimizer`"
        place = ("objective",) if experiment.kind == "task" else ("agent", "decider")
        document.complain(place, f"this needs a model; add `model:` to the lab file{remedy}")


def _read_trials(experiment: Experiment, document: Document) -> None:
    file = experiment.file
    for name in file.parameters.keys() & {"trial", *file.results}:
        document.complain(("parameters", name), f"${name} already stands for something else; choose another name")
    for index, row in enumerate(file.trials):
        with document.at("trials", index):
            experiment.trials += map(
                experiment.space.check, expand(row, file.parameters, MAX_TRIALS - len(experiment.trials))
            )
    if experiment.kind == "recipe" and not file.trials and not file.parameters:
        experiment.trials = [{}]


def _read_tools(experiment: Experiment, document: Document) -> None:
    if experiment.kind != "task":
        if experiment.file.answers:
            document.complain(("answers",), "are for a task, which has no `procedure`; use `results` or `analysis`")
        return
    lab, listed, procedures = experiment.lab, experiment.file.tools, experiment.file.procedures
    for index, name in enumerate(listed or ()):
        with document.at("tools", index):
            if name not in (*vocabulary(), *procedures) or name == "call":
                raise NotFound("action or procedure", name, {*vocabulary(), *procedures} - {"call"})
    # A tool that this lab has no instrument for is left out, so that one task can serve several labs.
    wanted = ("heat", "heat_off", "stir", "set", "dose", "wait", "measure") if listed is None else listed
    experiment.tools = [
        name for name in dict.fromkeys((*wanted, "fit", "compute")) if name in (*usable(lab), *procedures)
    ]
    roles = {role for name in experiment.tools if name not in procedures for role in vocabulary()[name].roles()}
    named = [
        each
        for name in experiment.tools
        if name in procedures
        for top in procedures[name].do
        for each in top.commanded()
    ]
    roles |= {role for role, name in named if name.startswith("$")}
    experiment.claims = lab.with_their_parts(
        [*(name for role in roles for name in lab.having(role)), *(name for _, name in named)]
    )


def _rehearse(experiment: Experiment, parameters: Parameters) -> Rehearsal:
    file, rehearsal = experiment.file, experiment.rehearsal(experiment.best_levels())
    rehearsal.run(file.setup, "setup")
    rehearsal.levels = experiment.best_levels()
    of_setup = dict(rehearsal.variables.values)
    rehearsal.variables.values |= experiment.bind(parameters, "")
    with rehearsal.at("approval", "when"):
        if file.approval and file.approval.when:
            file.approval.when.truth(rehearsal)
    experiment.rehearse_trial(rehearsal, parameters)
    rehearsal.check_interlocks(file.interlocks)
    _check_results(experiment, rehearsal)
    _check_analysis(experiment, rehearsal)
    rehearsal.variables.values, rehearsal.levels = of_setup, experiment.best_levels()
    rehearsal.run(file.teardown, "teardown")
    for each in rehearsal.shortages:
        if each.rule == "capacity" or each.container in experiment.stocks:
            start = "empty" if each.rule == "capacity" else "full"
            advice = f"{each}, even if it is {start} to begin with; use less, or a larger container"
            rehearsal.problems.append((each.place, InputError(advice)))
    return rehearsal


def _check_analysis(experiment: Experiment, rehearsal: Rehearsal) -> None:
    """Its results are the run's, and no trial's."""
    results, rehearsal.across = (
        dict(rehearsal.results),
        len(experiment.trials) if experiment.kind == "recipe" else math.inf,
    )
    with rehearsal.within(variables := rehearsal.variables.within({})):
        variables.across = {}
        for index, action in enumerate(experiment.file.analysis):
            with rehearsal.at("analysis", index):
                read = {name for _, each in action if isinstance(each, Expression) for name in each.channels}
                if action.kind not in ("fit", "compute") or read:
                    raise InputError("an analysis has only `fit` and `compute`, of the trials' `$names`")
                rehearsal.one(action, action.kind)
    rehearsal.results, rehearsal.across = results, None


def _check_results(experiment: Experiment, rehearsal: Rehearsal) -> None:
    file, units = experiment.file, experiment.units
    units |= rehearsal.results
    for name, result in file.results.items():
        with rehearsal.at("results", name):
            if result.derived and result.derived.channels:
                raise InputError("a result is derived from `$names`; `measure` the channel first")
            if result.derived and name in rehearsal.results:
                raise InputError("an action gives a result of this name too; rename one of them")
            value = rehearsal.variable(name)
            if isinstance(value, str):
                raise InputError("a result is a quantity")
            stated = [each.unit for each in (result.min, result.max) if each]
            units[name] = unit(result.unit) if result.unit is not None else stated[0] if stated else value.unit
            for each in filter(None, (value, result.min, result.max)):
                each.to(units[name])
            if result.min and result.max and result.min.to(units[name]) >= result.max.to(units[name]):
                raise InputError("`min` must be below `max`")
    if goal := file.goal:
        for name, more in goal.results:
            with rehearsal.at("goal", "maximize" if more else "minimize"):
                if name not in units.keys() | file.results.keys():
                    raise NotFound("result", name, units)
        with rehearsal.at("goal", "target"):
            if goal.target and (wanted := units.get(goal.result)):
                if wanted.text and not goal.target.unit.text:
                    raise InputError(f"missing unit: write {goal.target} {wanted.text}")
                goal.target.to(wanted)
        with rehearsal.at("goal", "require"):
            if goal.require:
                if goal.require.channels:
                    raise InputError("can depend only on `$names`; `measure` the channel first")
                goal.require.truth(rehearsal.variables)


def _for_these(error: Exception, experiment: Experiment, parameters: Parameters) -> InputError:
    """Say at which end of the ranges a limit is passed."""
    if isinstance(error, NotFound):
        return error
    bound = experiment.bind(parameters, "")
    values = ", ".join(f"{name} = {bound[name]}" for name in parameters)
    if isinstance(error, TooSmall):
        return InputError(f"{error}{f' (with {values})' if values else ''}; ask for more, or dilute the stock")
    if isinstance(error, Refused):
        remedy = "narrow the range" if experiment.kind == "campaign" else "change that trial"
        advice = f" (with {values}); {remedy}, or ask for less" if values else "; ask for less, or change the limit"
        return InputError(f"{error}{advice}")
    return InputError(f"{error} (with {values})" if values and isinstance(error, OutOfRange) else str(error))
