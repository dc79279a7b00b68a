"""A sample of the seeded nights. `benchmarks/safety.py` runs thousands."""

import random

import pytest

from labd.actions.base import vocabulary
from labd.cli.app import COMMANDS
from labd.config.lab import parse_lab
from labd.experiment.loading import parse_experiment
from labd_simulators.scenario import FaultKind
from tests.nights import people, plans
from tests.nights.guards import GUARDS, ROOT
from tests.nights.night import night


@pytest.mark.parametrize("seed", range(16))
def test_a_night_of_faults_breaks_no_rule(tmp_path, seed):
    account = night(seed, tmp_path)
    assert account.broken == []
    assert account.counts["submitted"]


def test_a_quiet_night_raises_no_alarm(tmp_path):
    assert night(0, tmp_path, faulty=False).broken == []


@pytest.mark.timeout(600)
def test_a_full_night(tmp_path):
    account = night(0, tmp_path, full=True)
    assert account.broken == []
    assert account.hours >= 12
    assert account.counts["run_ended"] > 2


def test_a_night_replays_until_labd_first_starts_again(tmp_path):
    """From there on, threads can decide the order."""
    told = [], []
    for lines in told:
        night(1, tmp_path, faulty=False, tell=lines.append)
    first, second = ([line for line in lines if line.startswith("process 1 ")] for lines in told)
    assert first == second
    assert len(first) > 30


def test_every_action_can_be_drawn():
    """A new action has to join `plans.py`."""
    drawn = set()
    for seed in range(60):
        rng = random.Random(seed)
        lab = parse_lab(plans.random_lab(rng, two=False, full=False, faulty=True, model=None))
        file = parse_experiment(plans.random_experiment(rng, lab, "", full=False), lab).file
        lines = (*file.setup, *file.procedure, *file.cleanup, *file.teardown)
        drawn |= {each.kind for line in lines for each in line.walk()}
    assert drawn == {kind for kind, action in vocabulary().items() if action.__module__.startswith("labd.actions.")}


def test_every_command_can_be_drawn_or_is_left_out_for_a_reason():
    """A new command has to join `people.py`."""
    known = [name for modules in COMMANDS.values() for names in modules.values() for name in names.split()]
    assert sorted(known) == sorted([*people.COMMANDS, *people.STARTS, *" ".join(people.NEVER).split()])
    assert all(name in people.READERS or hasattr(people.Person, name) for name in people.COMMANDS)


def test_every_fault_can_be_drawn():
    assert {kind for kinds in plans.FAULTS.values() for kind in kinds} == set(FaultKind.__args__)


@pytest.mark.parametrize("name", GUARDS)
def test_each_guard_can_still_be_taken_out(name):
    """`benchmarks/guards.py` does that, in a copy."""
    for file, guard, _ in GUARDS[name]:
        assert (ROOT / file).read_text("utf-8").count(guard) == 1
