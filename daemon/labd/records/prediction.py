"""The optimizer's picture of the response: its prediction along each parameter, through the best trial."""

from functools import lru_cache

from labd.campaign.campaign import points_of, space_of
from labd.config.lab import parse_lab
from labd.core.errors import InputError
from labd.core.goal import Goal
from labd.core.text import with_error
from labd.experiment.loading import parse_experiment
from labd.optimizer import Prediction, Space, response
from labd.records.amounts import symbol, titled
from labd.records.chart import Chart, choice_axis, number_axis
from labd.store.rows import OtherTrial, Run, Trial

WIDTH = 2  # standard deviations to each side
_drawn: list[tuple[object, list[Chart]]] = []  # the latest, since the page asks again every few seconds


def predictions(run: Run, known: list[Trial | OtherTrial]) -> list[Chart]:
    goal, charts = run.details.goal, list[Chart]()
    if not goal or not (space := _space(run.experiment, run.lab)):
        return []
    if same := [each for key, each in _drawn if key == (run.experiment, known)]:
        return same[0]
    for result, maximize in ((goal.result, goal.maximize), *goal.others):
        alone = Goal(result, maximize)
        if best := alone.best(known):
            found = response(space, points_of(alone, known), best.parameters, maximize=maximize)
            charts += [_chart(run, result, name, each, found) for name, each in found.items()]
    _drawn[:] = [((run.experiment, known), charts)]
    return charts


@lru_cache(maxsize=4)
def _space(experiment: str, lab: str) -> Space:
    try:
        return space_of(parse_experiment(experiment, parse_lab(lab)).file.parameters)
    except InputError:  # a plug-in that it names has been removed since
        return {}


def _chart(run: Run, result: str, name: str, own: list[Prediction], every: dict[str, list[Prediction]]) -> Chart:
    """All have the same scale, so that it shows which parameter matters."""
    units = run.details.units
    y = number_axis(
        each.mean + side * WIDTH * each.deviation for row in every.values() for each in row for side in (-1, 1)
    )
    choices = isinstance(own[0].at, str)
    places = [float(number if choices else each.at) for number, each in enumerate(own)]
    title = titled(name, units.get(name, ""))
    x = choice_axis([str(each.at) for each in own], name) if choices else number_axis(places, title, margin=0)
    chart = Chart(f"Predicted {result}", x, y, "square", symbol(units[result]))
    low, mean, high = (
        [(at, each.mean + side * WIDTH * each.deviation) for at, each in zip(places, own, strict=True)]
        for side in (-1, 0, 1)
    )
    if choices:
        chart.line(f"± {WIDTH} SD", "c0 whisker", zip(low, high, strict=True))
        for point, each in zip(mean, own, strict=True):
            chart.mark("c0 point", *point, f"{each.at}: {with_error(each.mean, chart.unit, each.deviation)}")
    else:
        chart.line("prediction", "c0", [mean])
        chart.line(f"± {WIDTH} SD", "c0 wanted", [low, high])
    return chart
