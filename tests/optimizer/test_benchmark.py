"""The benchmark's look-up rules and counting, on tables small enough to check by eye."""

import itertools
import json
import subprocess
import sys

import numpy as np
import pytest

from benchmarks import fronts, surfaces
from benchmarks import optimizer as benchmark
from labd.optimizer import Continuous, Integer

FACTORS = {"base": ["KOH", "TEA"], "heat": [20, 100]}


def surface(folder, rows, goal="maximize"):
    (folder / "table.csv").write_text("base,heat,result\n" + "\n".join(rows))
    entry = {"file": "table.csv", "response": "result", "goal": goal, "factors": FACTORS}
    (folder / "surfaces.json").write_text(json.dumps({"table": entry}))
    return surfaces.load(folder)["table"]


def test_scattered_data_answer_with_the_mean_of_the_nearest_conditions_with_the_same_choices(tmp_path):
    table = surface(tmp_path, ["KOH,20,1", "KOH,90,10", "KOH,90,20", "KOH,60,", "TEA,60,99"])
    assert table.space["heat"] == Continuous(20, 100)
    assert table.measure({"base": "KOH", "heat": 60}) == 15


def test_a_full_grid_offers_only_its_levels(tmp_path):
    table = surface(tmp_path, ["KOH,20,1", "KOH,25,2", "KOH,100,3", "TEA,20,4", "TEA,25,5", "TEA,100,6"])
    assert table.space["heat"] == Integer(0, 2)
    assert table.measure({"base": "TEA", "heat": 1}) == 5


@pytest.mark.parametrize(
    ("goal", "responses", "count"),
    [("maximize", [94.9, 95], 2), ("minimize", [100, 10.6, 10.5], 3), ("maximize", itertools.repeat(10), 101)],
)
def test_counts_every_trial_up_to_the_first_within_five_percent(tmp_path, goal, responses, count):
    merits = ([each if goal == "maximize" else -each] for each in responses)
    assert benchmark.trials_to_target(surface(tmp_path, ["KOH,20,10", "TEA,90,100"], goal), merits) == count


def test_a_front_is_scored_by_its_share_of_the_area_above_the_worst(tmp_path):
    (tmp_path / "t.csv").write_text("x,made,cost\n0,10,9\n1,14,8\n2,12,6\n3,11,7")
    entry = {"file": "t.csv", "responses": {"made": "maximize", "cost": "minimize"}, "factors": {"x": [0, 3]}}
    (tmp_path / "fronts.json").write_text(json.dumps({"t": entry}))
    table = surfaces.load(tmp_path, "fronts.json")["t"]
    assert fronts.share(table, iter(np.array([table.measure({"x": x}) for x in (3, 1, 2)])), 2) == 5 / 8


def test_prints_a_median_for_each_method(tmp_path):
    pytest.importorskip("optuna")
    surface(tmp_path, ["KOH,20,1", "KOH,100,3", "TEA,20,4", "TEA,100,6"])
    command = [sys.executable, benchmark.__file__, "--data", tmp_path, "--seeds", "3", "--json"]
    medians = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["table"]
    assert list(medians) == ["optimizer", "tpe", "random"]
    assert 1 <= medians["optimizer"] <= 4
