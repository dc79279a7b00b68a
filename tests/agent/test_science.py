"""What a model keeps, sees and answers in a task."""

import csv
import json
import re
from itertools import pairwise
from pathlib import Path

import pytest

from labd.records.export import export
from labd.records.report import report
from labd.records.summary import summarise
from labd.store.results import results
from labd.store.store import Store
from tests.agent.benches import CAMPAIGN, DOSE, HEAT, LAB, TASK, rows, stir, trial, with_model
from tests.support.model import call
from tests.support.mortal import Mortal

ANSWERS = (Path(__file__).parents[1] / "contract/answers.yaml").read_text()
MEASURE = call("measure", channel="probe.temperature", duration="10 s")
PAUSE = call("wait", duration="20 s")


def finish(room):
    return call("finish", summary="done", answers={"room": room})


def summary(bench, run):
    with Store(bench.folder) as store:
        return summarise(store, store.runs.get(run.id))


def table(bench, run):
    with Store(bench.folder) as store:
        return results(store, run)


def test_twenty_measurements_among_routine_calls_are_all_in_the_last_prompt(tmp_path):
    script = [each for number in range(20) for each in (stir(200 + number), PAUSE, MEASURE)]
    with with_model(tmp_path, [DOSE, *script]) as bench:
        run = bench.run(TASK + "budget: {steps: 70}")
    prompts, measured = bench.model.decisions, [row for row in table(bench, run) if row.name == "probe.temperature"]
    assert len(measured) == 20
    for number, row in enumerate(measured):
        line = re.search(rf"- {row.id} probe.temperature = (\S+)(?: ± (\S+))? degC; at \S+ (s|min).*", prompts[-1].text)
        assert (float(line[1]), float(line[2] or 0)) == pytest.approx((row.value, row.error or 0), abs=0.005)
        assert f"plate.speed {200 + number} rpm, feed.delivered 1 mL" in line[0]
    earlier = prompts[-4].text
    assert prompts[-1].text.startswith(earlier[: earlier.index("\nEarlier steps")])  # a prefix cache reaches this far


def test_results_beyond_the_room_become_a_series_and_a_rare_one_keeps_its_line(tmp_path):
    many = call("repeat", times=45, do=[{"measure": {"channel": "probe.temperature", "duration": "4 s"}}])
    rare = call("measure", channel="plate.temperature", duration="4 s")
    script = [rare, many, many, call("look_up", result="probe.temperature"), call("look_up", step=3, skip=40)]
    with with_model(tmp_path, script) as bench:
        bench.run("objective: Watch.\ntools: [measure, repeat]\nagent: {context: 800}")
    _, _, once, twice, series, rest = (each.text for each in bench.model.decisions)
    assert "[results m2 to m46]" in once
    assert "- m1 plate.temperature = " in twice
    earlier = re.search(r"summarised as series.*\n- probe.temperature, (\d+) values, m2 at", twice)
    assert int(earlier[1]) + len(re.findall(r"- m\d+ probe.temperature = ", twice)) == 90
    assert len(twice) < 1.1 * len(once)
    assert "of 90 points, each as time" in series
    assert "52 more lines; look up again with skip=40" in series
    assert "m91 probe.temperature" in rest.partition("Last step:")[2]


def test_notes_are_kept_whole_however_alike(tmp_path):
    notes = ["Fast stirring helps.", "Fast stirring does not help.", "Because " + "of this and that, " * 60 + "stop."]
    with with_model(tmp_path, [[call("note", text=each) for each in notes], *map(stir, range(100, 112))]) as bench:
        bench.run(TASK)
    assert all(f'step 1: "{each}"' in bench.model.decisions[-1].text for each in notes)


def test_a_curve_has_a_few_dozen_points_that_follow_it(tmp_path):
    script = [[HEAT, call("wait", duration="30 min")], call("look_up", channel="probe.temperature")]
    with with_model(tmp_path, script) as bench:
        true = []
        bench.simulation.on_step = lambda world: true.append(world.containers["flask"].temperature)
        bench.run(TASK)
    listed = re.search(r"each as time \(min\) and probe.temperature \(degC\): (.*)", bench.model.decisions[-1].text)[1]
    points = [tuple(map(float, each.split())) for each in listed.split("; ")]
    assert 12 <= len(points) <= 36
    for (before, low), (after, high) in pairwise(points):
        assert (low + high) / 2 == pytest.approx(true[round(30 * (before + after))], abs=1)


def test_one_channel_can_be_seen_against_another(tmp_path):
    portions = call("repeat", times=3, do=[{"dose": {"pump": "feed", "volume": "1 mL"}}, {"wait": {"duration": "9 s"}}])
    look = call("look_up", channel="flask.volume", against="feed.delivered")
    with with_model(tmp_path, [portions, look]) as bench:
        bench.run("objective: Feed.\ntools: [dose, wait, repeat]")
    assert re.search(r"feed.delivered \(mL\) and flask.volume \(mL\): .*3 53$", bench.model.decisions[-1].text, re.M)


def test_the_models_own_doses_are_no_oscillation_and_a_window_is_the_actions_own(tmp_path):
    lab = LAB + "simulation: {containers: {syringe: {temperature: 1 degC}}}"
    hold = call("heat", heater="plate", to="70 degC")
    doses = call("repeat", times=8, do=[{"dose": {"pump": "feed", "volume": "1 mL"}}, {"wait": {"duration": "8 min"}}])
    script = [[hold, call("wait", duration="80 min")], doses, DOSE, call("wait", duration="5 min")]
    with with_model(tmp_path, script, lab=lab) as bench:
        bench.run("objective: Feed.\ntools: [heat, dose, wait, repeat]")
    steps = rows(bench, "steps")
    assert "in time with 8 doses" in steps[1].observations[1]
    assert "oscillat" not in bench.model.decisions[-1].text
    own, since = steps[3].observations[1].split("; ")
    assert own.startswith("probe.temperature: rose from")  # the dip came with the dose, before this wait
    assert re.match(r"fell \S+ K after the dose of step 3", since)


def test_a_hypothesis_is_shown_only_beside_the_step_that_tested_it(tmp_path):
    with with_model(tmp_path, [trial(200, hypothesis="slow is best"), trial(600), trial(300)]) as bench:
        bench.run(CAMPAIGN)
    assert ["slow is best" in each.text for each in bench.model.decisions] == [False, True, False, False]


@pytest.mark.parametrize(
    ("answer", "supported"),
    [
        ("$m1", True),
        ("mean($probe.temperature)", True),
        ("$m4", True),  # computed from m1
        ("21.5 degC", False),
        ("21.5 degC + 0 * ($m1 - 20 degC)", False),
        ("21.5 degC + ($m4 - $m1)", False),  # it cancels out
        ("$m5", False),  # a number that went through `compute`
        ("21.5 degC + (max($probe.temperature) - max($m1, $m2))", False),
        ("21.5 degC + (mean($probe.temperature) - $m1) + 0.5 * ($m1 - $m2)", False),
        ("1.5 degC + $m3 * 1 K / (1 s)", False),  # the length of a wait
    ],
)
def test_an_answer_is_supported_only_if_it_depends_on_a_measurement(tmp_path, answer, supported):
    computed = [call("compute", **{"is": each}) for each in ("$m1 + 0 K", "21.5 degC")]
    with with_model(tmp_path, [[MEASURE, MEASURE, PAUSE], computed, finish(answer)]) as bench:
        run = bench.run(ANSWERS)
    found = summary(bench, run)
    room = found["answers"]["room"]
    assert (room["supported"], room["unit"], room["expression"]) == (supported, "degC", answer)
    assert room["value"] == pytest.approx(22 if supported else 21.5, abs=0.4)
    assert ("NOT SUPPORTED" in found["outcome"][1]) != supported
    assert ("no measurement to support room" in found["reason"]) != supported
    assert next(each for each in bench.events if each.kind == "run_ended").sound == supported


def test_units_and_errors_carry_through_and_a_measurement_counts_once(tmp_path):
    task = "objective: Rise.\ntools: [measure]\nanswers: {rise: {unit: mK}, twice: {unit: K}, slope: {unit: K/h}}"
    long = call("measure", channel="probe.temperature", duration="2 min")
    tools = [call("compute", **{"is": "$m1 - 20 degC"}), call("fit", model="line", y="probe.temperature", over="4 min")]
    given = {"rise": "$m2 - $m1", "twice": "$m3 + ($m1 - 20 degC)", "slope": "$m5.slope"}
    with with_model(tmp_path, [[long, long], tools, call("finish", summary="done", answers=given)]) as bench:
        run = bench.run(task)
    (one, two, _, slope, _), found = table(bench, run), summary(bench, run)["answers"]
    assert found["rise"]["value"] == pytest.approx(1000 * (two.value - one.value))
    assert found["rise"]["error"] == pytest.approx(1000 * (one.error**2 + two.error**2) ** 0.5, rel=1e-4)
    assert found["twice"]["error"] == pytest.approx(2 * one.error, rel=1e-4)
    assert (found["slope"]["value"], found["slope"]["error"]) == pytest.approx((60 * slope.value, 60 * slope.error))


def test_a_wrong_answer_is_sent_back_with_the_reason(tmp_path):
    wrong = ["$m9", "$m1 * 2 mL", "probe.temperature", "22", "$m1 +"]
    script = [MEASURE, call("finish", summary="done"), *map(finish, wrong), finish("Unknown")]
    with with_model(tmp_path, script) as bench:
        run = bench.run(ANSWERS)
    said = ["under `answers` for room", "the ids go up to m1", "refused", "`measure` probe", "refused", "too early"]
    for expected, request in zip(said, bench.model.decisions[2:], strict=True):
        assert expected in request.text.partition("Last step:")[2]
    blank = {"value": None, "unit": "degC", "error": None, "supported": False, "expression": "unknown"}
    assert summary(bench, run)["answers"] == {"room": blank | {"rests_on": []}}


def test_an_answer_is_traced_to_the_measurements_behind_it(tmp_path):
    script = [MEASURE, MEASURE, MEASURE, call("compute", **{"is": "$m1 + ($m3 - $m1) / 2"}), finish("$m4")]
    with with_model(tmp_path, script) as bench:
        run = bench.run(ANSWERS.replace("[measure, wait]", "[measure, compute]"))
    assert summary(bench, run)["answers"]["room"]["rests_on"] == ["m1", "m3", "m4"]
    with Store(bench.folder) as store:
        shown = report(store, run).decode().partition('id="answers"')[2].partition("</section>")[0]
    assert [f"<b>m{number}</b>" in shown for number in (1, 2, 3, 4)] == [True, False, True, True]


def test_every_view_marks_an_unsupported_answer(tmp_path):
    with with_model(tmp_path / "state", [MEASURE, finish("21.5 degC")]) as bench:
        run = bench.run(ANSWERS)
    with Store(bench.folder) as store:
        export(store, run, tmp_path / "out")
        page = report(store, run).decode()
    (row,) = csv.DictReader((tmp_path / "out/answers.csv").read_text("utf-8-sig").splitlines())
    assert (row["name"], row["value"], row["supported"].lower()) == ("room", "21.5", "false")
    assert (
        "NOT SUPPORTED" in json.loads((tmp_path / "out/ro-crate-metadata.json").read_text())["@graph"][1]["description"]
    )
    assert '<b class="bad">21.5 °C (NOT SUPPORTED' in page
    assert '<th scope="row">m1</th>' in page


@pytest.mark.parametrize("budget", ["steps: 3", "time: 25 s", "tokens: 12000"])
def test_when_the_budget_is_spent_the_model_has_a_last_turn_with_only_finish(tmp_path, budget):
    def script(request):
        if request.tools != ["finish"]:
            return MEASURE
        return finish("$m1" if "Error:" in request.text else "$m99")

    with with_model(tmp_path, script) as bench:
        run = bench.run(ANSWERS.replace("steps: 40", budget))
    assert (run.status, run.reason.endswith("is used up")) == ("completed", True)
    assert summary(bench, run)["answers"]["room"]["supported"]
    assert sum(bench.model.tokens.values()) <= 12000


def test_a_last_turn_that_is_wasted_leaves_the_answers_not_given(tmp_path):
    with with_model(tmp_path, lambda request: MEASURE) as bench:
        run = bench.run(ANSWERS.replace("steps: 40", "steps: 1"))
    assert "its last turn gave no answers" in run.reason
    assert "Answer: room not given" in summary(bench, run)["outcome"][1]
    assert len(rows(bench, "journal")) == 1


@pytest.mark.parametrize("seconds", [15, 35, 55])
def test_ids_notes_and_answers_outlast_a_kill(tmp_path, seconds):
    loop = call("repeat", duration="25 s", do=[{"measure": {"channel": "probe.temperature", "duration": "10 s"}}])
    steps = [
        [MEASURE, call("note", text="It is cool.")],
        [loop, call("compute", **{"is": "$m1"})],
        PAUSE,
        finish("$m6"),
    ]

    def script(request):
        return steps[int(re.search(r"Step (\d+) of", request.text)[1]) - 1]

    task = ANSWERS.replace("[measure, wait]", "[measure, wait, repeat]")
    with with_model(tmp_path, script, kind=Mortal) as bench:
        assert bench.run(task, dies=bench.after(seconds)) is None
        run = bench.run(task)
    found = table(bench, run)
    assert [row.name for row in found][4:6] == ["repeat.rounds", "compute"]
    assert summary(bench, run)["answers"]["room"]["value"] == found[0].value
    assert all(f"- {row.id} {row.name} = " in bench.model.decisions[-1].text for row in (*found[:4], found[5]))
    assert "It is cool." in bench.model.decisions[-1].text.partition("Results (")[0]


def test_suggest_gives_candidates_judges_an_idea_and_keeps_to_a_focus(tmp_path):
    narrow = call("suggest", idea={"speed": 150}, focus={"speed": [500, 700]})
    script = [narrow, [trial(each) for each in (100, 300, 500, 800)], narrow, "no", "no", "no"]
    with with_model(tmp_path, script) as bench:
        bench.run(CAMPAIGN + "budget: {steps: 5}")
    first, later = (bench.model.decisions[index].text.partition("Last step:")[2] for index in (1, 3))
    assert 500 <= float(re.search(r"- speed (\S+): no prediction yet", first)[1]) <= 700
    found = re.findall(r"- speed (\S+): predicts score (\S+) ± (\S+); (.*)", later)
    assert len(found) >= 3
    assert (found[-1][3], float(found[-1][1])) == ("your idea", pytest.approx(51, abs=5))
    stand_in = rows(bench, "trials")[-1]
    assert (stand_in.decider, 480 < stand_in.parameters["speed"] < 720) == ("optimizer", True)


def test_a_call_is_not_held_to_a_setpoint_that_a_later_one_gave(tmp_path):
    heat = [call("heat", heater="plate", to=f"{each} degC", control="probe.temperature") for each in (40, 60)]
    with with_model(tmp_path, [[heat[0], call("wait", duration="30 min"), heat[1]]]) as bench:
        bench.run(TASK)
    assert "during call 2, probe.temperature: rose" in bench.model.decisions[-1].text
    assert "below setpoint" not in bench.model.decisions[-1].text


def test_an_action_in_a_loop_uses_what_that_loop_has_just_measured(tmp_path):
    do = [{"wait": {"duration": "3 min"}}, {"measure": json.loads(MEASURE["arguments"])}]
    loop = call("repeat", times=3, do=[*do, {"compute": {"is": "$probe.temperature"}}])
    with with_model(tmp_path, [[MEASURE, HEAT, loop]]) as bench:
        run = bench.run("objective: Warm.\ntools: [measure, heat, wait, repeat]")
    values = {
        name: [row.value for row in table(bench, run) if row.name == name] for name in ("probe.temperature", "compute")
    }
    assert values["compute"] == values["probe.temperature"][1:]


@pytest.mark.parametrize(
    ("x", "y", "supported"),
    [("{n} min", "$m1 + {n}.0{n} K", False), ("{n} min", "$m{n} + {n} K", True), ("$m{n} + {n} K", "{n} mL", True)],
)
def test_a_fit_to_points_is_supported_only_if_they_have_measurements_of_their_own(tmp_path, x, y, supported):
    fit = call("fit", model="line", points=[{"x": x.format(n=n), "y": y.format(n=n)} for n in range(1, 5)])
    with with_model(
        tmp_path,
        [
            [MEASURE] * 4,
            fit,
            finish("20 degC + 1 K * $m5 / (1 K/min)" if "min" in x else "20 degC + 1 K * $m5 / (1 mL/K)"),
        ],
    ) as bench:
        run = bench.run(ANSWERS)
    assert summary(bench, run)["answers"]["room"]["supported"] == supported


def test_a_dose_whose_condition_was_not_met_is_no_measurement(tmp_path):
    dose = call("dose", pump="feed", volume="1 mL", until="probe.temperature > 90 degC")
    with with_model(tmp_path, [dose, finish("20 degC + $dose.volume * 1 K/mL")]) as bench:
        run = bench.run(ANSWERS.replace("[measure, wait]", "[dose]"))
    assert summary(bench, run)["answers"]["room"] | {"error": None} == {
        "value": pytest.approx(21, abs=0.01),
        "unit": "degC",
        "error": None,
        "supported": False,
        "expression": "20 degC + $dose.volume * 1 K/mL",
        "rests_on": ["m1"],
    }


def test_on_the_last_turn_one_bad_answer_does_not_cost_the_others(tmp_path):
    last = call("finish", summary="done", answers={"room": "$m1", "other": "$m1 * 2 mL"})
    with with_model(tmp_path, [MEASURE, last, last]) as bench:
        run = bench.run(
            ANSWERS.replace("steps: 40", "steps: 1").replace("answers:\n", "answers:\n  other: {unit: g}\n")
        )
    found = summary(bench, run)["answers"]
    assert (found["room"]["supported"], found["other"]["expression"]) == (True, None)
