import math
import statistics

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labd.optimizer import Categorical, Continuous, Integer, Point, suggest
from tests.optimizer import landscapes

SQUARE = {"x": Continuous(0, 1), "y": Continuous(0, 1)}
MIXED = {"heat": Continuous(50, 200), "washes": Integer(1, 5), "base": Categorical(["KOH", "TEA", "DBU"])}


def dome(x, y):
    return 90 - 100 * ((x - 0.7) ** 2 + (y - 0.3) ** 2)


def campaign(trial, count, *, space=SQUARE, seed=0, maximize=True, earlier=()):
    """The new points. `trial` takes the parameters and gives a value, or a value and a margin."""
    points = list(earlier)
    for _ in range(count):
        parameters = suggest(space, points, maximize=maximize, seed=seed)
        outcome = trial(**parameters)
        value, margin = outcome if isinstance(outcome, tuple) else (outcome, None)
        points.append(Point(parameters, value, margin=margin))
    return points[len(earlier) :]


def scattered(count, trial=dome, low=0, high=1):
    rows = np.random.default_rng(0).uniform(low, high, (count, 2)).tolist()
    return [Point({"x": x, "y": y}, trial(x, y)) for x, y in rows]


def test_finds_a_narrow_ridge_within_twenty_trials():
    counts = [landscapes.ridge(seed).trials_to_target(seed, 20) for seed in range(500, 520)]
    assert sum(count <= 20 for count in counts) >= 18


@pytest.mark.parametrize("family", [landscapes.hill, landscapes.waste, landscapes.catalysts, landscapes.screen])
def test_needs_under_half_the_trials_of_random_search(family):
    random_median = math.log(0.5) / math.log(1 - family(0).share)
    counts = [family(seed).trials_to_target(seed, 60) for seed in range(500, 509)]
    assert statistics.median(counts) < random_median / 2


def test_closes_in_on_the_very_top():
    assert max(point.value for point in campaign(dome, 20)) > 89.9


def test_minimising_mirrors_maximising():
    up, down = campaign(dome, 8), campaign(lambda x, y: -dome(x, y), 8, maximize=False)
    assert [point.parameters for point in up] == [point.parameters for point in down]


def test_the_seed_decides_and_the_order_of_the_space_does_not():
    assert campaign(dome, 6, seed=1) == campaign(dome, 6, seed=1, space=dict(reversed(SQUARE.items())))
    assert campaign(dome, 6, seed=1) != campaign(dome, 6, seed=2)


def test_numbers_are_round_and_plain():
    for point in campaign(lambda heat, washes, base: heat * washes, 8, space=MIXED):
        assert [type(value) for value in point.parameters.values()] == [float, int, str]
        assert point.parameters["heat"] == round(point.parameters["heat"], 1)


@pytest.mark.parametrize("finished", [0, 8])
def test_benches_with_one_seed_get_well_separated_trials(finished):
    points = scattered(finished, lambda x, y: math.sin(6 * x) * math.cos(5 * y))
    for _ in range(4):
        points.append(Point(suggest(SQUARE, points, maximize=True, seed=0), None, pending=True))
    places = [tuple(point.parameters.values()) for point in points[finished:]]
    assert min(math.dist(a, b) for index, a in enumerate(places) for b in places[:index]) > 0.05


def test_a_small_space_is_used_up_before_any_repeat_and_a_failure_is_not_repeated():
    space = {"base": Categorical(["KOH", "TEA"]), "washes": Integer(1, 3)}
    points = campaign(lambda base, washes: None if (base, washes) == ("TEA", 3) else washes, 12, space=space)
    assert len({tuple(point.parameters.values()) for point in points[:6]}) == 6
    assert sum(point.value is None for point in points) == 1


@pytest.mark.parametrize("seed", range(4))
def test_keeps_out_of_a_region_where_trials_fail(seed):
    points = campaign(lambda x, y: None if x > 0.6 else dome(x, y), 30, seed=seed)
    assert sum(point.value is None for point in points) <= 12
    assert max(point.value or 0 for point in points) > dome(0.6, 0.3) - 2


@pytest.mark.parametrize("seed", range(4))
def test_one_failure_at_the_top_is_not_taken_for_a_low_value(seed):
    points = campaign(dome, 15, seed=seed, earlier=[Point({"x": 0.7, "y": 0.3}, None)])
    assert max(point.value for point in points) > 89


def test_keeps_moving_when_every_trial_fails():
    assert len({tuple(point.parameters.values()) for point in campaign(lambda x, y: None, 10)}) == 10


@pytest.mark.parametrize("seed", range(4))
def test_finds_the_best_that_meets_the_requirement(seed):
    points = campaign(lambda x, y: (dome(x, y), 0.4 - x), 20, seed=seed)
    assert max(point.value for point in points if point.margin >= 0) > dome(0.4, 0.3) - 1


@pytest.mark.parametrize("trial", [dome, lambda x, y: 0.0])
def test_seeks_out_a_requirement_that_few_conditions_meet(trial):
    points = campaign(lambda x, y: (trial(x, y), 0.07 - math.dist((x, y), (0.15, 0.8))), 15)
    assert any(point.margin >= 0 for point in points)


def test_a_warm_start_from_wider_bounds_leads_straight_to_the_top():
    [first] = campaign(dome, 1, earlier=scattered(40, low=-0.3, high=1.3))
    assert first.value > 89


def test_a_better_trial_that_is_no_longer_on_offer_does_not_stall_the_search():
    space = {**SQUARE, "base": Categorical(["KOH"])}
    earlier = [Point({**point.parameters, "base": "gone"}, point.value + 20) for point in scattered(10)]
    points = campaign(lambda x, y, base: dome(x, y), 10, space=space, earlier=earlier)
    assert {point.parameters["base"] for point in points} == {"KOH"}
    assert max(point.value for point in points) > 89


def test_a_lucky_replicate_does_not_draw_the_search():
    replicates = [Point({"x": 0.3, "y": 0.7}, dome(0.3, 0.7) + error) for error in (35, -12, -11, -12)]
    points = campaign(dome, 3, earlier=scattered(30) + replicates)
    assert max(point.value for point in points) > 85


def test_thousands_of_trials_still_lead_to_the_top():
    points = campaign(dome, 2, earlier=scattered(2000))
    assert max(point.value for point in points) > 89


awkward = st.none() | st.sampled_from([0.0, 1.0, math.nan, math.inf, -math.inf]) | st.floats(-1e30, 1e30)
conditions = st.fixed_dictionaries(
    {"heat": st.floats(-1e9, 1e9), "washes": st.integers(-3, 9), "base": st.sampled_from(["KOH", "TEA", "gone"])}
)


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.builds(Point, conditions, awkward, st.booleans(), awkward), max_size=25), st.integers())
def test_any_history_gives_a_suggestion_inside_the_space(points, seed):
    chosen = suggest(MIXED, points * 2, maximize=True, seed=seed)
    assert 50 <= chosen["heat"] <= 200
    assert chosen["washes"] in range(1, 6)
    assert chosen["base"] in MIXED["base"].choices


@pytest.mark.parametrize(("low", "high"), [(0.12345, 0.12399), (-3e-9, 1e-9), (1e6, 1e9), (1 / 3, 2 / 3), (0.25, 0.25)])
def test_reaches_a_bound_that_is_not_round_and_never_passes_it(low, high):
    tried = [point.value for point in campaign(lambda x: x, 8, space={"x": Continuous(low, high)})]
    assert low <= min(tried) <= max(tried) == high


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Continuous(2, 1), "the lower first"),
        (lambda: Continuous(0, math.inf), "finite"),
        (lambda: Integer(0.5, 3), "whole"),
        (lambda: Categorical([]), "at least one"),
        (lambda: suggest({}, [], maximize=True, seed=0), "no parameter"),
        (lambda: suggest(SQUARE, [Point({"x": 1}, 1)], maximize=True, seed=0), "no value for the parameter 'y'"),
        (lambda: suggest(SQUARE, [Point({"x": 1, "y": "hot"}, 1)], maximize=True, seed=0), "'y' needs a number"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
