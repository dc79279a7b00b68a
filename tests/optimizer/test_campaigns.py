"""Constraints, steps, several goals, designs and outside deciders, as a user meets them."""

import csv
import itertools
import json
import math
import re
from pathlib import Path

import pytest

from labd.core.errors import FileError
from labd.records.export import export
from labd.records.report import report
from labd.records.summary import summarise
from labd.store.store import Store
from tests.agent.benches import with_model
from tests.support.command import eventually
from tests.support.daemon import command, daemon_thread
from tests.support.lab import small_lab
from tests.support.model import call
from tests.support.simulated import Simulated

CONTRACT = Path(__file__).parents[1] / "contract"
LAB = "name: empty"
WAIT = "procedure: [{wait: {duration: 1 s}}]\n"
SPACE = (
    WAIT
    + """\
parameters:
  heat: {min: 30 degC, max: 90 degC, step: 5 K}
  load: {min: 0.1 %, max: 10 %, scale: log}
  solvent: {choices: {acetone: {boils: 56 degC}, water: {boils: 100 degC}}}
constraints: [$heat < $solvent.boils - 5 K, $load * ($heat - 20 degC) / (1 K) < 200 %]
results:
  made: {is: ($heat - 20 degC) / (1 K) + $load / (1 %)}
  cost: {is: $load / (1 %) + ($heat - 20 degC) / (20 K)}
"""
)
SLOPE = WAIT + "parameters: {a: {min: 0, max: 10}, b: {min: 0, max: 10}}\nresults: {y: {is: $a + 2 * $b}}\n"


def allowed(heat, load, solvent):
    return heat % 5 == 0 and heat < {"acetone": 51, "water": 95}[solvent] and load * (heat - 20) < 200


def summary(bench, run):
    with Store(bench.folder) as store:
        return json.loads(json.dumps(summarise(store, store.runs.get(run.id))))


def ran(folder, text, lab=LAB, seed=0):
    bench = Simulated(lab, folder, seed)
    return summary(bench, bench.run(text))


def points(found):
    return [each["parameters"] for each in found["trials"]]


def beaten(trials, more, less):
    scores = {each["trial"]: (each["results"][more], -each["results"][less]) for each in trials}
    return {
        n for n, (a, b) in scores.items() if any(c >= a and d >= b and (c, d) != (a, b) for c, d in scores.values())
    }


def slowly_polled():
    """The contract's lab, which at its own poll takes several times as long to simulate."""
    return "poll: 5 s\n" + re.sub(r"(?m)^poll:.*", "", (CONTRACT / "lab.yaml").read_text("utf-8"))


def test_the_contracts_trade_off_keeps_its_constraint_and_gives_the_front(tmp_path):
    found = ran(tmp_path, CONTRACT / "front.yaml", slowly_polled())
    boils = {"acetone": 56, "ethanol": 78, "toluene": 111}
    assert [each["status"] for each in found["trials"]] == ["done"] * 12
    assert all(each["setpoint"] % 5 == 0 and each["setpoint"] < boils[each["solvent"]] - 5 for each in points(found))
    assert set(found["front"]) == set(range(1, 13)) - beaten(found["trials"], "reached", "cost")
    assert {points(found)[number - 1]["solvent"] for number in found["front"]} == set(boils)
    assert command("show", "--state", tmp_path).stdout.count(" front ") == len(found["front"])


def test_the_contracts_design_is_run_in_an_order_that_the_seed_draws(tmp_path):
    found = ran(tmp_path, CONTRACT / "design.yaml", slowly_polled())
    order = [tuple(each.values()) for each in points(found)]
    assert sorted(order) == sorted([*itertools.product((40, 60, 80), (4, 8, 12)), (60, 8), (60, 8)])
    assert found["effects"]["reached"]["terms"]["setpoint:time"]["p"] < 0.01
    experiment = Simulated(CONTRACT / "lab.yaml", tmp_path).experiment(CONTRACT / "design.yaml")
    assert experiment.in_order(0) == points(found) != experiment.in_order(1)
    with Store(tmp_path) as store:
        assert b"setpoint:time" in report(store, store.run("r1"))


@pytest.mark.parametrize(
    "how",
    ["goal: {maximize: made}\nbudget: {steps: 12}", "design: {kind: latin_hypercube}", "design: {kind: factorial}"],
)
def test_no_trial_breaks_a_constraint(tmp_path, how):
    found = points(ran(tmp_path, SPACE + how))
    assert len(found) >= 5
    assert all(allowed(**each) for each in found)


def test_a_log_scale_is_searched_over_its_decades(tmp_path):
    text = "parameters: {x: {min: 0.0001, max: 100, scale: log}}\nresults: {y: {is: abs(ln($x / 0.003))}}\n"
    found = ran(tmp_path, WAIT + text + "goal: {minimize: y}\nbudget: {steps: 9}")
    assert 0.002 < found["best"]["parameters"]["x"] < 0.0045


def test_a_model_cannot_break_a_constraint_or_leave_the_grid_and_sees_the_front(tmp_path):
    asked = [(60, 1, "acetone"), (62, 1, "water"), (60, 1, "water"), (30, 0.1, "water")]
    script = [call("run_trial", heat=heat, load=load, solvent=solvent) for heat, load, solvent in asked]
    with with_model(tmp_path, script) as bench:
        found = summary(bench, bench.run(SPACE + "goal: {maximize: made, minimize: cost}\nbudget: {steps: 4}"))
    assert [tuple(each.values()) for each in points(found)][:2] == asked[2:]
    prompts = [each.text for each in bench.model.decisions]
    assert "$solvent.boils" in prompts[0]
    assert "breaks the constraint" in prompts[1]
    assert "the nearest is 60" in prompts[2]
    assert "front" in prompts[4]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("constraints: [$a + $b > 21]", "found no trial that meets"),
        ("constraints: [$a > 6, $a < 4]", "found no trial that meets"),
        ("constraints: [$y > 3]", "goal.require"),
        ("constraints: [$a > 5]\ntrials: [{a: 1, b: 1}]", "breaks the constraint"),
        ("design: {kind: box_behnken}", "takes 3 to 12"),
    ],
)
def test_what_cannot_be_run_is_said_when_the_file_is_checked(tmp_path, text, said):
    with pytest.raises(FileError, match=said):
        Simulated(LAB, tmp_path).experiment(f"{SLOPE}goal: {{maximize: y}}\n{text}")


def test_a_sliver_of_the_space_is_found_and_searched(tmp_path):
    found = ran(tmp_path, SLOPE + "constraints: [abs($a + $b - 7) < 0.02]\ngoal: {maximize: y}\nbudget: {steps: 7}")
    assert all(abs(each["a"] + each["b"] - 7) < 0.02 for each in points(found))
    assert found["best"]["results"]["y"] > 13


def test_no_two_trials_are_closer_than_a_bench_could_tell(tmp_path):
    found = points(ran(tmp_path, SLOPE + "goal: {maximize: y}"))
    assert {"a": 10, "b": 10} in found
    assert min(max(abs(p[k] - q[k]) for k in "ab") for p, q in itertools.combinations(found, 2)) > 0.149


def test_a_repeat_is_called_one(tmp_path):
    bench = Simulated(LAB, tmp_path / "state")
    text = (
        "parameters: {a: {min: 0, max: 1, step: 0.5}}\nresults: {y: {is: $a}}\ngoal: {maximize: y}\nbudget: {steps: 4}"
    )
    found = summary(bench, run := bench.run(WAIT + text))
    assert ["repeats" in each for each in found["trials"]] == [False, False, False, True]
    with Store(bench.folder) as store:
        export(store, run, tmp_path / "out")
    with (tmp_path / "out/trials.csv").open(encoding="utf-8-sig") as file:
        assert list(csv.DictReader(file))[3]["repeats"] == str(found["trials"][3]["repeats"])


def test_a_lucky_reading_does_not_reach_the_target(tmp_path):
    text = "parameters: {a: {min: 0, max: 1}}\nprocedure: [{ask: {message: Yield, unit: '%', name: y, timeout: 1 h}}]\n"
    with daemon_thread(LAB, tmp_path) as daemon:
        run = daemon.submit(text + "goal: {maximize: y, target: 90 %, confirm: 1}")
        for reading in (95, 60, 91, 93):
            daemon.post("questions/answer", question=daemon.question()["id"], values={"y": reading})
        found = daemon.until(run)
    assert (found["reason"], found["best"]["trial"]) == ("target reached", 3)
    assert [each.get("repeats") for each in found["trials"]] == [None, 1, None, 3]


def test_effects_are_those_of_the_true_function_and_aliases_are_named(tmp_path):
    four = "parameters: {" + ", ".join(f"{name}: {{min: -1, max: 1}}" for name in "abcd") + "}\n"
    text = WAIT + four + "results: {y: {is: 3 * $a - $c + 2 * $a * $b + 5 * $d * $d}}\n"
    found = ran(tmp_path, text + "design: {kind: fractional, center_points: 2}")
    terms = found["effects"]["y"]["terms"]
    assert len(found["trials"]) == 10
    expected = {"a": 6, "b": 0, "c": -2, "d": 0, "a:b": 4, "a:c": 0, "a:d": 0, "curvature": -5}
    assert {name: each["effect"] for name, each in terms.items()} == pytest.approx(expected)
    assert terms["a:b"]["aliases"] == ["c:d"]
    assert found["effects"]["y"]["lack_of_fit"]["p"] < 0.05


def test_a_design_starts_an_optimization(tmp_path):
    found = ran(tmp_path, SLOPE + "design: {kind: factorial}\ngoal: {maximize: y}\nbudget: {steps: 6}")
    assert [each["decider"] for each in found["trials"]] == ["fixed"] * 4 + ["optimizer"] * 2
    assert found["effects"]["y"]["terms"]["b"]["effect"] == pytest.approx(20)


def test_a_numeric_property_leads_to_the_best_of_many_choices(tmp_path):
    choices = {f"c{n * 17 % 40}": {"size": n * 17 % 40} for n in range(40)}
    text = f"parameters: {{x: {{choices: {json.dumps(choices)}}}}}\nresults: {{y: {{is: abs($x.size - 29)}}}}\n"
    for seed in range(3):
        found = ran(tmp_path / str(seed), WAIT + text + "goal: {minimize: y}\nbudget: {steps: 12}", seed=seed)
        assert sum(each["results"]["y"] for each in found["trials"][6:]) / 6 < 5  # by chance it would be 12


def test_without_rdkit_one_line_says_that_smiles_is_ignored(tmp_path, monkeypatch):
    for module in ("experiment.checking_space", "campaign.campaign"):
        monkeypatch.setattr(f"labd.{module}.find_spec", lambda name: None)
    bench = Simulated(CONTRACT / "lab.yaml", tmp_path)
    assert sum("`smiles` is ignored" in each for each in bench.experiment(CONTRACT / "front.yaml").warnings) == 1


def test_carrying_on_remembers_every_earlier_run(tmp_path):
    (tmp_path / "lab.yaml").write_text(LAB)
    (file := tmp_path / "x.yaml").write_text(
        SLOPE + "trials: [{a: 10, b: 10}]\ngoal: {maximize: y}\nbudget: {steps: 3}"
    )
    where = ("--simulate", "--lab", tmp_path / "lab.yaml", "--state", tmp_path / "state", "--json")
    more = [(), ("--carry-on", "r1", "--more", 2), ("--carry-on", "r2")]
    runs = [json.loads(command("run", file, *where, *each).stdout) for each in more]
    assert [len(each["trials"]) for each in runs] == [3, 2, 3]
    assert len({tuple(point.values()) for each in runs for point in points(each)}) == 8
    assert "r1-1 is still the best" in runs[2]["outcome"][1]


EXTERNAL = SPACE + "goal: {maximize: made}\nagent: {decider: external, timeout: 1 h}\n"


def awaited(daemon, run, step):
    eventually(lambda: daemon.get(f"runs/{run}/space")["step"] == step)


def test_an_outside_program_decides_within_the_same_bounds_and_across_a_restart(tmp_path):
    good = {"heat": "140 degF", "load": 1, "solvent": "water"}
    with daemon_thread(f"resume_within: 30 d\n{LAB}", tmp_path) as daemon:  # a simulated clock races at a shutdown
        run = daemon.submit(EXTERNAL.replace("timeout: 1 h", "timeout: 30 d"))
        awaited(daemon, run, 1)
        space = daemon.get(f"runs/{run}/space")
        assert (space["goals"], space["parameters"]["heat"]["step"]) == ({"made": "maximize"}, 5)
        assert "Trial awaited" in daemon.http.get("/api/v1/page/bench").text
        assert "its program's proposal" in daemon.labd("status").stdout
        for wrong in ({"solvent": "acetone"}, {"heat": 61}, {"load": 11}, {"load": [1, 2]}, {"other": 1}):
            daemon.post(f"runs/{run}/trials", 400, step=1, parameters=good | wrong)
        daemon.post(f"runs/{run}/trials", 409, step=2, parameters=good)
        for _ in range(2):
            daemon.post(f"runs/{run}/trials", step=1, parameters=good)
        daemon.post(f"runs/{run}/trials", 409, step=1, parameters=good | {"load": 2})
        awaited(daemon, run, 2)
    with daemon_thread(daemon.bench) as daemon:
        awaited(daemon, run, 2)
        daemon.post(f"runs/{run}/trials", step=2, parameters=good | {"load": 2})
        awaited(daemon, run, 3)
        daemon.labd("reject")
        found = daemon.until(run, "completed")
    assert [(each["decider"], each["results"]["made"]) for each in found["trials"]] == [
        ("external", 41),
        ("external", 42),
    ]
    assert not any(event.topic() for event in daemon.bench.events if event.kind == "question")


def test_a_program_that_falls_silent_ends_the_campaign(tmp_path):
    bench = Simulated(LAB, tmp_path)
    run = bench.run(EXTERNAL)
    assert (run.reason, math.floor((run.ended - run.started) / 3600)) == ("no trial was proposed within 60 min", 1)


def test_a_declined_point_leaves_the_effects_to_the_rest_of_the_design(tmp_path):
    text = SLOPE.replace("$a + 2", "$a * $a + 2") + "approval: {when: $a + $b > 19, timeout: 1 min}\n"
    lab = "simulation: {operator: [{kind: approval, after: 1 h}]}"
    found = ran(
        tmp_path, text + "design: {kind: factorial, replicates: 2}\ngoal: {maximize: y}\nbudget: {steps: 11}", lab
    )
    assert (found["effects"]["y"]["trials"], found["effects"]["y"]["terms"]["a"]["effect"]) == (6, 100)


def test_each_of_three_choices_has_an_effect(tmp_path):
    text = "parameters: {s: {choices: {p: {y: 9, name: 2-propanol}, q: {y: 2}, r: {y: 1}}}}\nresults: {y: {is: $s.y}}\n"
    terms = ran(tmp_path, WAIT + text + "design: {kind: factorial, replicates: 2}")["effects"]["y"]["terms"]
    assert {name: each["effect"] for name, each in terms.items()} == {"s=p": 5, "s=q": -2, "s=r": -3}


def test_the_best_candidate_is_confirmed_first_also_by_the_run_that_carries_on(tmp_path):
    (tmp_path / "lab.yaml").write_text(LAB)
    text = SLOPE.replace("duration: 1 s", "until: $a < 9, timeout: 2 s") + "trials: [{a: [9, 1, 8], b: 3}]\n"
    (file := tmp_path / "x.yaml").write_text(text + "goal: {maximize: y, target: 5, confirm: 1}\nbudget: {steps: 3}")
    lab, state = ("--simulate", "--lab", tmp_path / "lab.yaml"), ("--state", tmp_path / "state")
    command("run", file, *lab, *state)
    found = json.loads(command("run", file, *lab, *state, "--carry-on", "r1", "--json").stdout)
    assert (found["reason"], points(found)) == ("target reached", [{"a": 8, "b": 3}] * 2)
    with Store(tmp_path / "state") as store:
        assert [each.status for each in store.other_trials.of_run("r2")] == ["failed", "done", "done"]
    command("recipe", "r2", "--out", tmp_path / "again.yaml", *state)
    assert "y 14" in command("run", tmp_path / "again.yaml", *lab, *state).stdout


def test_a_proposal_that_an_amendment_has_put_out_of_range_is_not_run(tmp_path):
    text = SLOPE + "goal: {maximize: y}\nagent: {decider: external}\napproval: {}\n"
    with daemon_thread(LAB, tmp_path) as daemon:
        awaited(daemon, run := daemon.submit(text), 1)
        daemon.post(f"runs/{run}/trials", step=1, parameters={"a": 9.3, "b": 1})
        daemon.until(run, "waiting_approval")
        assert daemon.http.post(f"/api/v1/runs/{run}/amend", content=text.replace("max: 10", "max: 4")).is_success
        daemon.labd("approve")
        awaited(daemon, run, 2)
        assert daemon.get(f"runs/{run}")["trials"] == []


def test_a_program_that_decides_is_not_counted_among_the_people(tmp_path):
    text = (
        "parameters: {v: {min: 1 mL, max: 2 mL}}\nagent: {decider: external}\ngoal: {maximize: y}\nbudget: {steps: 1}\n"
    )
    steps = "[compute: {is: flask.volume, name: y}, dose: {pump: feed, volume: $y}]"
    with daemon_thread(small_lab(), tmp_path) as daemon:
        assert 'labd_steps_total{decider="external"} 0' in daemon.http.get("/metrics").text
        awaited(daemon, run := daemon.submit(f"{text}procedure: {steps}"), 1)
        daemon.post(f"runs/{run}/trials", step=1, parameters={"v": 1})
        daemon.until(run)
    with Store(tmp_path) as store:
        assert "external" in {each.actor for each in store.events.all()}
        assert "external" not in {each.actor for each in store.events.by_people(store.run(run), -1)}
