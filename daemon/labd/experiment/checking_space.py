"""What can be wrong with an experiment's constraints, its reagents' properties and its design."""

from importlib.util import find_spec

from labd.actions.variables import Variables
from labd.config.document import Document
from labd.core.errors import InputError, NotFound
from labd.core.expression import NoValue
from labd.core.text import counted
from labd.core.units import Quantity
from labd.experiment.design import design_points
from labd.experiment.experiment import Experiment
from labd.experiment.parameters import Parameter, extremes
from labd.experiment.space import ALL_UP_TO, Space, spelt
from labd.store.rows import Design

FEW_CHOICES = 8  # of which each is searched for a feasible trial; that can take a second
NO_RDKIT = "`smiles` is ignored, since RDKit is not installed: run `pip install 'labd[chem]'`"


def check_space(experiment: Experiment, document: Document) -> None:
    """Raises FileError at once, since every later check needs a space that has points."""
    file, space, before = experiment.file, experiment.space, len(document.problems)
    for name, parameter in file.parameters.items():
        _check_properties(experiment, name, parameter, document)
    for index, constraint in enumerate(file.constraints if not before else ()):
        with document.at("constraints", index):
            if constraint.channels or not constraint.variables:
                raise InputError("a constraint is a condition on parameters; use an interlock for a channel")
            for corner in extremes(file.parameters):
                (scope := Variables()).values = space.variables(corner)
                scope.missing = lambda name, scope=scope: _unknown(name, scope)  # type: ignore[misc]
                try:
                    constraint.truth(scope)
                except NoValue:
                    continue
    if file.constraints and not document.problems and not space.examples:
        sure = "no trial meets" if space.size <= ALL_UP_TO else "a search found no trial that meets"
        document.complain(("constraints",), f"{sure} all of these; loosen one, or widen a range")
    for name, parameter in file.parameters.items() if file.constraints and not document.problems else ():
        for choice in parameter.choices if 1 < len(parameter.choices) <= FEW_CHOICES else ():
            alone = parameter.model_copy(update={"choices": [choice]})
            unseen = all(each[name] != choice for each in space.examples)
            if unseen and not Space({**file.parameters, name: alone}, file.constraints).examples:
                experiment.warnings.append(f"the constraints seem to rule out every trial with {name} {choice}")
    if file.constraints or len(document.problems) > before:
        document.raise_problems()


def _unknown(name: str, scope: Variables) -> InputError:
    parameter, _, key = name.partition(".")
    if key and isinstance(choice := scope.values.get(parameter), str):
        has = ", ".join(each.partition(".")[2] for each in scope.values if each.startswith(f"{parameter}."))
        return InputError(f"the choice {choice} has no `{key}`{has and f', only {has}'}; give it one under `choices`")
    error = NotFound("parameter", name, scope.values)
    return InputError(f"{error}. A condition on results goes under `goal.require`".replace("?.", "?"))


def _check_properties(experiment: Experiment, name: str, parameter: Parameter, document: Document) -> None:
    first: dict[str, Quantity | str] = {}
    for choice in parameter.properties:
        for key, value in list(parameter.variables(name, choice).items())[1:]:
            with document.at("parameters", name, "choices", choice, key.partition(".")[2]):
                if isinstance(value, str) != isinstance(other := first.setdefault(key, value), str):
                    raise InputError("is a quantity for one choice and a word for another")
                if isinstance(value, Quantity) and isinstance(other, Quantity):
                    value.to(other.unit)
                elif key.endswith(".smiles"):
                    _check_structure(experiment, str(value))


def _check_structure(experiment: Experiment, smiles: str) -> None:
    if not find_spec("rdkit"):
        experiment.warnings += [] if NO_RDKIT in experiment.warnings else [NO_RDKIT]
        return
    from rdkit import Chem, rdBase

    with rdBase.BlockLogs():
        if Chem.MolFromSmiles(smiles) is None or " " in smiles:
            raise InputError("is not a valid SMILES string; put it in quotation marks if it has [ ] or #")


def read_design(experiment: Experiment, document: Document, most: int) -> None:
    file, space = experiment.file, experiment.space
    if file.design is None or document.problems:
        return
    with document.at("design"):
        if file.shared:
            raise InputError("cannot be `shared`, since every bench would run all of it")
        steps = file.budget.steps - len(experiment.trials) if file.budget.steps and not file.goal else None
        points = design_points(file.design, space, steps, most - len(experiment.trials))
        if not (kept := list(filter(space.allows, points))):
            raise InputError("every one of its points breaks a constraint; narrow the ranges")
        if broken := [each for each in points if not space.allows(each)]:
            said = f"{counted(len(broken), 'point')} of the design's {len(points)} would break a constraint"
            experiment.warnings.append(f"{said}, and will be left out, such as {spelt(broken[0])}")
        factors = {
            name: {"choices": each.choices} if each.choices else {"low": each.low, "high": each.at(1), "log": each.log}
            for name, each in file.parameters.items()
        }
        experiment.design = Design(file.design.kind, len(experiment.trials) + 1, len(kept), len(broken), factors)
        experiment.trials += kept
        if experiment.steps < len(experiment.trials):
            raise InputError(f"makes {len(experiment.trials)} trials, but `budget.steps` allows {experiment.steps}")
