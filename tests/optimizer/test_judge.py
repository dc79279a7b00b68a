import numpy as np
import pytest

from labd.optimizer import Continuous, Point, judge

SQUARE = {"x": Continuous(0, 1), "y": Continuous(0, 1)}


def measured(truth, conditions, *, repeats=1, noise=2, seed=0):
    rng = np.random.default_rng(seed)
    rows = rng.random((conditions, 2)).tolist() * repeats
    return [Point({"x": x, "y": y}, truth(x, y) + rng.normal(0, noise)) for x, y in rows]


def at(x, *values, margin=None):
    return [Point({"x": x, "y": 0}, value, margin=margin) for value in values]


def test_noise_is_pooled_from_replicates():
    verdict = judge(SQUARE, at(0, 9, 10, 11) + at(1, 49, 50, 51), maximize=True, unit="%")
    assert (verdict.noise, verdict.beats_noise) == (pytest.approx(1), True)
    assert verdict.text == (
        "The best result, 50 %, is the mean of 3 measurements, ±0.58 % (judged from replicates). "
        "It is 40 % better than a typical trial, which is more than luck."
    )


@pytest.mark.parametrize(
    ("maximize", "target", "said", "repeat"),
    [
        (True, 45, "It clearly meets the 45 % target", False),
        (True, 49.5, "The true value may be below the 49.5 % target", True),
        (True, 50.5, "It misses the 50.5 % target, though noise", False),
        (True, 60, "It clearly misses", False),
        (False, 10.5, "The true value may be above the 10.5 % target", True),
        (False, 5, "It clearly misses", False),
    ],
)
def test_it_says_how_sure_the_target_is(maximize, target, said, repeat):
    text = judge(SQUARE, at(0, 9, 10, 11) + at(1, 49, 50, 51), maximize=maximize, unit="%", target=target).text
    assert (said in text, "Repeat it" in text) == (True, repeat)


def test_without_replicates_the_model_estimates_the_noise():
    verdict = judge(SQUARE, measured(lambda x, y: 60 * x * (1 - y), 40), maximize=True)
    assert verdict.noise == pytest.approx(2, rel=0.4)
    assert verdict.beats_noise is True
    assert "optimizer" in verdict.text


@pytest.mark.parametrize(("conditions", "repeats"), [(8, 1), (20, 1), (4, 3)])
def test_pure_noise_seldom_passes_for_a_result(conditions, repeats):
    runs = [measured(lambda x, y: 50, conditions, repeats=repeats, seed=seed) for seed in range(200)]
    verdicts = [judge(SQUARE, points, maximize=True).beats_noise for points in runs]
    assert verdicts.count(True) <= 15
    assert verdicts.count(False) >= 180


def test_the_direction_of_the_goal_counts():
    points = at(0, 10, 11) + at(0.3, 50, 51) + at(0.6, 50, 52) + at(1, 49, 51)
    assert judge(SQUARE, points, maximize=False).beats_noise is True
    assert judge(SQUARE, points, maximize=True).beats_noise is False


def test_a_trial_that_misses_the_requirement_is_not_the_best():
    points = at(0, 10, 11, margin=1) + at(0.3, 11, 12, margin=1) + at(0.6, 10, 12, margin=1) + at(1, 90, margin=-1)
    assert judge(SQUARE, points, maximize=True).beats_noise is False


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        ([], "No trial"),
        (at(0, None, None), "No trial"),
        (at(0, 1) + at(1, 90), "too few trials"),
        (at(0, 1, 2, 3), "no other conditions"),
        (at(0, 10, 12) + at(1, 20), "more replicates"),
    ],
)
def test_says_why_it_cannot_tell(points, cause):
    verdict = judge(SQUARE, points, maximize=True)
    assert verdict.beats_noise is None
    assert cause in verdict.text


def test_confirmed_conditions_that_are_out_of_range_now_give_way_to_the_best_within_it():
    points = at(0, 9, 10, 11) + at(1, 49, 50, 51) + at(2, 90, 91)
    assert judge(SQUARE, points, maximize=True, best_at={"x": 2, "y": 0}).text.startswith("The best result, 50,")
