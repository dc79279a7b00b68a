"""A kill at every write to the journal and every exchange with the pump. `benchmarks/safety.py` sweeps all moments."""

import random

import pytest

from tests.safety.sweep import CASES, moments, see_through, while_pumping

IN_FULL = ("new-era", "atlas-pump", "harvard")  # the other cases dose through the same code, and are sampled


@pytest.mark.parametrize("name", CASES)
def test_a_kill_at_any_moment_doses_once(tmp_path, name):
    deaths = moments(CASES[name], tmp_path, acting=True)
    assert len(deaths) > 30
    for death in deaths if name in IN_FULL else random.Random(0).sample(deaths, 10):
        assert see_through(CASES[name], tmp_path, death).lives[0].dead


@pytest.mark.parametrize("name", IN_FULL)
def test_a_second_kill_during_recovery_doses_once(tmp_path, name):
    case = CASES[name]
    first = while_pumping(case, tmp_path)
    for second in random.Random(0).sample(moments(case, tmp_path, first, acting=True)[:40], 8):
        assert see_through(case, tmp_path, first, second).lives[1].dead
