"""Which trial is the best, and whether the target is reached."""

from types import SimpleNamespace

import pytest

from labd.core.goal import Goal


def trial(value, status="done", margin=None, unmet=()):
    return SimpleNamespace(status=status, results={} if value is None else {"y": value}, margin=margin, unmet=unmet)


@pytest.mark.parametrize(("maximize", "best"), [(True, 1), (False, 2)])
def test_the_best_is_the_earliest_of_equals_that_is_done_and_meets_the_requirement(maximize, best):
    eligible = [trial(5), trial(8), trial(2, margin=0), trial(8), trial(2)]
    left_out = [each for value in (0, 99) for each in (trial(value, "failed"), trial(value, margin=-1e-12))]
    left_out += [trial(value, unmet=["the heater was dead"]) for value in (0, 99)]
    assert Goal("y", maximize).best([*left_out, trial(None), *eligible]) is eligible[best]


@pytest.mark.parametrize(
    ("maximize", "target", "reached"),
    [
        (True, 5, True),
        (True, 5.01, False),
        (False, 5, True),
        (False, 4.99, False),
        (False, 0, False),
        (True, None, False),
    ],
)
def test_the_target_is_reached_at_its_value_and_only_by_an_eligible_trial(maximize, target, reached):
    trials = [trial(5), trial(99, margin=-1), trial(-99, margin=-1)]
    assert Goal("y", maximize, target).reached(trials) is reached
