"""A kill at every write to the journal and every exchange with the pump. `benchmarks/safety.py` sweeps all moments."""

import random

import pytest

from tests.safety.sweep import CASES, moments, see_through, while_pumping

PUMPS = ("new-era", "atlas-pump", "harvard")  # the other cases dose through the same code
SAMPLED = {"new-era": 1000, "atlas-pump": 30, "harvard": 30}  # moments; `benchmarks/safety.py` takes them all


@pytest.mark.timeout(600)  # one case has hundreds of kills
@pytest.mark.parametrize("name", CASES)
def test_a_kill_at_any_moment_doses_once(tmp_path, name):
    deaths = moments(CASES[name], tmp_path, acting=True)
    assert len(deaths) > 30
    for death in random.Random(0).sample(deaths, min(SAMPLED.get(name, 10), len(deaths))):
        assert see_through(CASES[name], tmp_path, death).lives[0].dead


@pytest.mark.parametrize("name", PUMPS)
def test_a_second_kill_during_recovery_doses_once(tmp_path, name):
    case = CASES[name]
    first = while_pumping(case, tmp_path)
    for second in random.Random(0).sample(moments(case, tmp_path, first, acting=True)[:40], 8):
        assert see_through(case, tmp_path, first, second).lives[1].dead
