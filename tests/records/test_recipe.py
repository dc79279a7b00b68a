import json

import pytest

from labd.store.store import Store
from tests.records.runs import FORMULA, LAB
from tests.support.daemon import command
from tests.support.simulated import Simulated


def recipe(state, out, *options, code=0):
    return command("recipe", "r1", "--state", state, "--out", out, *options, code=code)


def test_the_recipe_repeats_the_best_trial_with_no_decider(campaign, tmp_path):
    out = tmp_path / "best.yaml"
    best = json.loads(recipe(campaign.state, out, "--json").stdout)
    assert (best["trial"], best["parameters"]) == (2, {"warmth": 41.23456789, "shot": 700, "label": FORMULA})
    assert "# keep it mixed" in out.read_text("utf-8")
    bench = Simulated(LAB, tmp_path / "state")
    assert bench.experiment(out).rules.limits("plate").temperature == 110
    run = bench.run(out)
    assert (run.status, run.kind, run.decider) == ("completed", "recipe", "fixed")
    with Store(bench.folder) as store:
        (trial,) = store.trials.all()
    assert trial.parameters == best["parameters"]
    assert trial.results == pytest.approx(best["results"], abs=2)
    assert bench.truth.containers["syringe"].volume == pytest.approx(9.3, abs=0.01)


def test_another_trial_can_be_named_and_an_edited_recipe_is_kept(campaign, tmp_path):
    out = tmp_path / "first.yaml"
    recipe(campaign.state, out, "--trial", 1)
    recipe(campaign.state, out, "--trial", 1)
    assert campaign.bench.experiment(out).trials == [{"warmth": 35, "shot": 300, "label": "-5"}]
    out.write_text(out.read_text("utf-8") + "# mine\n", "utf-8")
    assert "exists already" in recipe(campaign.state, out, "--trial", 1, code=2).stderr
    assert "unknown trial" in recipe(campaign.state, out, "--trial", 9, code=2).stderr


def test_a_campaign_with_no_acceptable_trial_gives_no_recipe(tmp_path):
    bench = Simulated(LAB, tmp_path / "state")
    bench.run(
        "{parameters: {n: {min: 1, max: 3, integer: true}}, trials: [{n: 2}], budget: {steps: 1},"
        " procedure: [measure: {channel: probe.temperature, duration: $n * 5 s, name: t}],"
        " goal: {maximize: t, require: $t > 90 degC}}"
    )
    assert "--trial" in recipe(bench.folder, tmp_path / "r.yaml", code=2).stderr
    recipe(bench.folder, tmp_path / "r.yaml", "--trial", 1)
    assert bench.experiment(tmp_path / "r.yaml").trials == [{"n": 2}]
