"""Branches, loops, sub-procedures and profiles, judged by what the simulated bench was given."""

import math
import re
from pathlib import Path

import pytest

from labd.core.errors import FileError, InputError
from labd.experiment.forecast import forecast
from labd.records.summary import summarise
from labd.store.results import results
from labd.store.store import Store
from tests.safety.benches import act, fault, gas_line, lab, recipe
from tests.support.mortal import Mortal

CONTRACT = Path(__file__).parents[1] / "contract"
SIP = "{dose: {pump: feed, volume: 1 mL}}"


@pytest.fixture
def make(tmp_path):
    return lambda *more, **options: Mortal(lab(*more, **options), tmp_path)


def fed(bench):
    return bench.truth.pumps["feed"].moved


def table(bench, run, name):
    with Store(bench.folder, durable=False) as store:
        return [each for each in results(store, run) if each.name == name]


def summary(bench, run):
    with Store(bench.folder, durable=False) as store:
        return summarise(store, run)


def found(bench, *actions, more=""):
    run = bench.run(recipe(*actions, more=more))
    assert run.status == "completed", run.reason
    return bench.rows("trials")[-1].results


def test_the_cycles_of_the_contract(tmp_path):
    bench = Mortal(CONTRACT / "lab.yaml", tmp_path)
    run = bench.run(CONTRACT / "cycles.yaml")
    given = summary(bench, run)["best"]["results"]
    assert [(each.round, round(each.value, 2)) for each in table(bench, run, "given")] == [(1, 0.2), (2, 0.6), (3, 0.6)]
    assert (given["average"], given["rounds"], given["got_hot"]) == (pytest.approx(1.4 / 3, abs=0.01), 3, 0)
    assert given["fed"] == pytest.approx((math.e**2 - 1) / 6, rel=0.01)
    assert fed(bench) == pytest.approx(0.6 + given["fed"], abs=0.01)
    assert bench.truth.heaters["plate"].peak_setpoint < 70


def test_after_a_kill_a_branch_is_the_same_though_its_condition_has_turned(make):
    bench = make()
    branch = recipe(
        f"if: {{when: feed.delivered < 0.5 mL, do: [{SIP}, {{wait: {{duration: 1 min}}}}, {SIP}], "
        f"else: [{SIP}, {SIP}, {SIP}]}}"
    )
    assert bench.run(branch, dies=bench.after(40)) is None
    assert (bench.run(branch).status, fed(bench)) == ("completed", pytest.approx(2, abs=0.01))


def test_a_branch_on_an_unreadable_channel_takes_neither_way_until_it_is_back(make):
    bench = make(faults=[fault("cable_out", "probe", 5, 100)])
    found(bench, "wait: {duration: 20 s}", f"if: {{when: probe.temperature > 90 degC, else: [{SIP}]}}")
    assert bench.rows("transfers")[0].started - bench.bench.epoch > 105
    assert "cannot" in bench.said("hold")[0]


def test_a_choice_decides_a_branch_and_a_misspelt_one_is_an_error(make):
    bench, more = make(), "parameters: {base: {choices: [amine, none]}}\ntrials: [{base: [amine, none, amine]}]"
    with pytest.raises(FileError, match="amine"):
        bench.experiment(recipe(f"if: {{when: $base == amin, do: [{SIP}]}}", more=more))
    found(bench, f"if: {{when: not $base != amine, do: [{SIP}]}}", more=more)
    assert fed(bench) == pytest.approx(2, abs=0.01)


def test_a_branch_that_is_not_taken_may_be_out_of_bounds_but_not_misspelt(make):
    bench, guarded = make(), "if: {when: 1 > 2, do: [{dose: {pump: feed, volume: %s}}]}"
    assert forecast(bench.experiment(recipe(guarded % "500 mL"))).used == {}
    with pytest.raises(FileError, match="volum"):
        bench.experiment(recipe(guarded % "$volum"))


def test_the_forecast_of_a_branch_that_a_reading_decides_spans_both_ways(make):
    branch = f"if: {{when: probe.temperature > 30 degC, do: [{SIP}, {SIP}], else: [{{wait: {{duration: 1 h}}}}]}}"
    expected = forecast(make().experiment(recipe(branch)))
    assert (vars(expected.used["feed"]), vars(expected.duration)) == (
        {"least": 0, "most": 2},
        {"least": 12, "most": 3600},
    )


def test_a_person_picks_a_word(make):
    bench = make({"simulation": {"operator": [{"values": {"look": "CLOUDY"}}]}})
    ask = "ask: {message: How does it look, choices: [clear, cloudy], timeout: 1 h, name: look}"
    run = bench.run(recipe(ask, f"if: {{when: $look == cloudy, do: [{SIP}]}}"), until_held=False)
    assert ([each.text for each in table(bench, run, "look")], fed(bench)) == (["cloudy"], pytest.approx(1, abs=0.01))


def test_a_loop_by_the_clock_finishes_its_round_and_goes_on_after_a_kill(make):
    bench = make()
    loop = recipe(f"repeat: {{duration: 10 min, name: all, do: [{SIP}, {{wait: {{duration: 170 s}}}}]}}")
    assert bench.run(loop, dies=bench.after(400)) is None
    bench.bench.skip(300)
    assert bench.run(loop).status == "completed"
    assert (bench.rows("trials")[0].results["all.rounds"], fed(bench)) == (4, pytest.approx(4, abs=0.02))


def test_a_loop_over_lists_gives_a_series_with_its_summaries(make):
    bench = make()
    do = "[{dose: {pump: feed, volume: $size}}, {compute: {is: $size * $round + $more, name: x}}]"
    names = ("mean", "sd", "min", "max", "sum", "count", "first", "last")
    more = "results:\n" + "".join(f"  {name}_: {{is: {name}($x)}}\n" for name in names)
    given = found(
        bench, f"repeat: {{each: {{size: [1 mL, 2 mL, 1 mL], more: [0 mL, 0 mL, 1 mL]}}, do: {do}}}", more=more
    )
    assert [given[f"{name}_"] for name in names] == pytest.approx([3, 3**0.5, 1, 4, 9, 3, 1, 4])
    assert fed(bench) == pytest.approx(4, abs=0.02)


@pytest.mark.parametrize("moment", range(150, 400, 41))
def test_a_series_has_each_round_once_whenever_labd_is_killed(make, moment):
    bench = make()
    do = "[{compute: {is: 2 * $round, name: x}}, {compute: {is: $round, name: n}}, {wait: {duration: 2 s}}]"
    fit, more = "fit: {model: line, y: $x, x: $n, name: line}", "results: {all: {is: sum($x)}}"
    loop = recipe(f"repeat: {{times: 40, do: {do}}}", fit, more=more)
    assert bench.run(loop, dies=lambda count, _: count == moment) is None
    assert bench.run(loop).status == "completed"
    given = bench.rows("trials")[0].results
    assert (given["all"], given["line.slope"]) == pytest.approx((40 * 41, 2))
    assert "from 40 points" in next(each.message for each in bench.rows("journal") if each.kind == "fit")


def test_a_loop_takes_its_pump_from_a_parameter(make):
    bench = make()
    loop = "channel: probe.temperature, to: 30 degC, min: 0 mL/min, max: 1 mL/min, gain: 1 mL/min / (1 K)"
    more = "parameters: {pump: {choices: [feed]}}\ntrials: [{pump: feed}]"
    found(bench, f"control: {{{loop}, with: $pump, volume: 2 mL, timeout: 1 h}}", more=more)
    assert fed(bench) == pytest.approx(2, abs=0.02)


def test_a_long_loop_is_checked_and_forecast_without_going_through_it(make):
    loop = "repeat: {times: 100000, do: [{dose: {pump: feed, volume: %s}}, {wait: {duration: 1 s}}]}"
    bench = make({"containers": {name: {"capacity": "200 mL"} for name in ("syringe", "flask")}})
    assert forecast(bench.experiment(recipe(loop % "0.001 mL"))).used["feed"].most == pytest.approx(100)
    with pytest.raises(FileError, match="syringe holds"):
        bench.experiment(recipe(loop % "0.01 mL"))


@pytest.mark.parametrize(
    ("action", "more", "said"),
    [
        (
            "call: {procedure: a}",
            "procedures:\n  a: {do: [{call: {procedure: b}}]}\n  b: {do: [{call: {procedure: a}}]}",
            ":5: .*calls itself",
        ),
        ("call: {procedure: b}", f"procedures: {{a: {{do: [{SIP}]}}}}", "unknown procedure"),
        ("call: {procedure: a}", f"procedures: {{a: {{parameters: [size], do: [{SIP}]}}}}", "needs a value for size"),
        (
            "call: {procedure: a, with: {v: 99 mL}}",
            "procedures:\n  a:\n    parameters: [v]\n    do:\n      - dose: {pump: feed, volume: $v}",
            ":8: .*limit",
        ),
        (f"repeat: {{until: probe.temperature > 9 degC, do: [{SIP}]}}", "", "needs a bound"),
        ("dose: {pump: feed, duration: 2 h, rate: 1 mL/h * exp($elapsed / (10 min)), every: 1 min}", "", "limit"),
        ("dose: {pump: feed, duration: 2 h, rate: 1 mL/h * exp($elapsed / (0.01 s)), every: 1 min}", "", "too large"),
        ("dose: {pump: feed, duration: 2 h, rate: 1 mL/h * $elapsed, every: 1 min}", "", "expected a flow rate"),
        ("compute: {is: ln(0)}", "", r":3: .*ln\(0\) has no value"),
        ("compute: {is: ln(2 mL)}", "", "divide by 1 mL"),
        ("wait: {until: probe.temperature > 9 degC}", "", "`timeout`, to fail .* or `duration`, to go on"),
        (
            "repeat: {times: 3, do: [{compute: {is: 1, name: x}}]}\n  - fit: {model: line, y: $x}",
            "",
            ":4: .*at least 4 points",
        ),
    ],
)
def test_a_mistake_is_named_at_its_line(make, action, more, said):
    with pytest.raises(FileError, match=said):
        make().experiment(recipe(action, more=more))


@pytest.mark.parametrize("pump", ["new-era", "atlas-pump", "harvard"])
def test_a_profile_is_followed_through_a_kill_and_never_catches_up(make, pump):
    bench = make(pump=pump)
    profile = recipe("dose: {pump: feed, duration: 1 h, rate: 4 mL/h + $elapsed * 8 mL/h / (1 h), every: 1 min}")
    assert bench.run(profile, dies=bench.after(1805)) is None
    assert fed(bench) == pytest.approx(3, abs=0.5)
    bench.bench.skip(300)
    assert bench.run(profile).status == "completed"
    assert 8 - bench.lab.instruments["feed"].pump_range.min_volume - 0.1 <= fed(bench) <= 8.1
    assert bench.bench.now() > 3900


def test_a_rate_follows_a_channel_only_with_every_and_check_says_so(make):
    bench, dose = make(), "dose: {pump: feed, volume: 10 mL, rate: 5 mL/h + feed.delivered * 1 / (1 h)%s}"
    once, following = (forecast(bench.experiment(recipe(dose % more))) for more in ("", ", every: 30 s"))
    assert (once.duration.most, "`every`" in once.warnings[0]) == (pytest.approx(7200), True)
    assert (following.duration.most, following.warnings) == (pytest.approx(3600 * math.log(3), rel=0.01), [])
    found(bench, dose % ", every: 30 s")
    assert (bench.bench.now(), fed(bench)) == (pytest.approx(3600 * math.log(3), rel=0.02), pytest.approx(10, abs=0.05))


def test_a_dose_ends_early_on_its_condition_and_gives_nothing_if_that_holds_already(make):
    bench, dose = make(), "dose: {pump: feed, volume: 10 mL, rate: 1 mL/min, until: flask.volume > 52 mL, name: %s}"
    given = found(bench, dose % "a", dose % "b", "dose: {pump: feed, volume: 1 mL, duration: 30 s}")
    assert (given["a.met"], given["a.volume"], given["b.volume"]) == (1, pytest.approx(2, abs=0.06), 0)
    assert (fed(bench), bench.rows("trials")[0].unmet) == (pytest.approx(3, abs=0.06), "")


@pytest.mark.parametrize(
    "together",
    [
        "{background: [{repeat: {times: 20, do: [{dose: {pump: feed, volume: 1 mL, rate: 1 mL/min}}]}}],"
        " do: [{wait: {duration: 19 min}}]}",
        "{background: [{dose: {pump: feed, volume: 10 mL, rate: 1 mL/min}},"
        " {dose: {pump: b, volume: 10 mL, rate: 1 mL/min}}], do: [{wait: {duration: 9 min}}]}",
    ],
)
def test_branches_that_share_a_stock_are_forecast_to_empty_it_and_hold(make, together):
    other = {"driver": "atlas-pump", "port": "COM9", "source": "syringe", "into": "flask", "limits": {"dose": "10 mL"}}
    bench = make({"containers": {"syringe": {"volume": "15 mL"}}, "instruments": {"b": other}})
    assert "syringe will run out" in "".join(forecast(bench.experiment(recipe(f"together: {together}"))).lines())
    run = bench.run(recipe(f"together: {together}"))
    assert (run.status, "syringe holds" in run.reason, fed(bench)) == ("held", True, 0)


def test_a_stock_that_runs_out_in_a_loop_holds_the_run_for_a_refill(make):
    bench = make({"containers": {"syringe": {"volume": "2.5 mL"}}})
    loop = recipe(f"repeat: {{times: 9, until: feed.delivered > 3.5 mL, do: [{SIP}]}}")
    assert bench.run(loop).status == "held"
    bench.offline(lambda service: service.refill("ada", "syringe", "60 mL"))
    assert (bench.run(loop).status, fed(bench)) == ("completed", pytest.approx(4, abs=0.02))


HOLD_AT = (
    "control: {channel: probe.temperature, to: 40 degC, with: plate.temperature,"
    " min: 20 degC, max: %s, gain: 3, integral: 6 min, duration: %s}"
)


def test_a_loop_holds_a_channel_and_a_restart_does_not_bump_its_output(make):
    bench, seen = make(), []
    bench.simulation.on_step = lambda world: seen.append(world.heaters["plate"].setpoint)
    loop = recipe(HOLD_AT % ("90 degC", "2 h"))
    assert bench.run(loop, dies=bench.after(5000)) is None
    before, at = seen[-1], len(seen)
    assert bench.truth.containers["flask"].temperature == pytest.approx(40, abs=0.3)
    assert bench.run(loop).status == "completed"
    assert all(abs(each - before) < 1.5 for each in seen[at:] if each)


def test_a_loop_that_has_been_at_its_limit_has_not_wound_up(make):
    bench, seen = make(gas_line()), []
    bench.simulation.on_step = lambda world: seen.append(world.setpoints["gas.flow"].value)
    to = "min(200 sccm, max(20 sccm, 200 sccm - ($elapsed - 1 h) * 100 sccm/s))"
    found(
        bench,
        f"control: {{channel: gas.flow, to: '{to}', with: gas.flow,"
        " min: 0 sccm, max: 60 sccm, gain: 0.3, integral: 20 s, duration: 70 min}",
    )
    assert (seen[3500], max(seen), seen[3900]) == (60, 60, pytest.approx(20, abs=1))


def test_a_loop_on_a_pump_stands_still_while_it_is_blind(make):
    bench, seen = make(faults=[fault("cable_out", "probe", 100, 200)]), []
    bench.simulation.on_step = lambda world: seen.append(world.pumps["feed"].moved)
    found(
        bench,
        "control: {channel: probe.temperature, to: 30 degC, with: feed,"
        " min: 0 mL/min, max: 1 mL/min, gain: 1 mL/min / (1 K), duration: 5 min}",
    )
    assert seen[295] - seen[115] == 0
    assert 4.4 < fed(bench) < 5.05


def test_a_fit_and_an_analysis_carry_units_and_errors(make):
    bench = make()
    more = "parameters: {hot: {min: 30 degC, max: 60 degC}}\ntrials: [{hot: [30 degC, 40 degC, 50 degC, 60 degC]}]\n"
    more += "analysis:\n  - fit: {model: arrhenius, x: $hot, y: $decay.k, name: barrier}\n"
    more += "  - compute: {is: 2 * $barrier.activation, name: twice}"
    k = "1e6 / (1 min) * exp(-40 kJ/mol / (8.314462618 J/mol/K * kelvin($hot)))"
    do = f"[{{wait: {{duration: 1 min}}}}, {{compute: {{is: '1 mol/L * exp(-{k} * $round * 1 min)', name: ester}}}}]"
    run = bench.run(
        recipe(f"repeat: {{times: 8, do: {do}}}", "fit: {model: first_order, y: $ester, name: decay}", more=more)
    )
    shown = summary(bench, run)
    assert (shown["analysis"]["barrier.activation"], shown["units"]["twice"]) == (pytest.approx(40, abs=0.01), "kJ/mol")
    assert shown["analysis_errors"]["twice"] == pytest.approx(
        2 * shown["analysis_errors"]["barrier.activation"], rel=0.01
    )
    assert float(re.search(r"activation = (\S+)", shown["outcome"][1])[1]) == pytest.approx(40)


def test_a_fit_to_a_channel_and_one_that_fails_leaving_no_old_number(make):
    bench = make()
    fits = "fit: {model: line, y: plate.setpoint, over: %s, name: ramp}"
    ramp = "heat: {heater: plate, to: 60 degC, rate: 2 K/min}"
    run = bench.run(recipe(ramp, fits % "10 min", "wait: {duration: 10 min}", fits % "20 min"))
    (slope,) = table(bench, run, "ramp.slope")
    assert (slope.value, slope.unit) == (pytest.approx(2, abs=0.01), "K/min")
    assert "ramp.slope" not in bench.rows("trials")[0].results
    assert "1 failed fit" in summary(bench, run)["outcome"][2]


def test_a_value_without_a_name_is_in_the_table_with_its_error(make):
    bench = make()
    (row,) = table(
        bench, bench.run(recipe("measure: {channel: probe.temperature, duration: 2 min}")), "probe.temperature"
    )
    assert (row.id, row.trial, row.unit, row.action) == ("m1", 1, "degC", "r1/1.1/1")
    assert 0 < row.error < 0.1


def test_a_lab_has_units_of_its_own(make):
    bench = make({"units": {"cells": None, "drop": "0.05 mL"}})
    given = found(
        bench,
        "dose: {pump: feed, volume: 20 drop}",
        "compute: {is: 1e6 cells / feed.delivered, unit: cells/mL, name: n}",
    )
    assert given["n"] == pytest.approx(1e6, rel=0.01)


def test_a_task_has_a_procedure_as_a_tool(make):
    bench = make({"model": {"name": "none", "base_url": "http://127.0.0.1:1"}})
    rinse = "procedures: {rinse: {parameters: [size], do: [{dose: {pump: feed, volume: $size, name: used}}]}}"
    task = bench.experiment(f"objective: Rinse.\ntools: [rinse, wait]\n{rinse}")
    assert (task.claims, task.tool("rinse").parameters["required"]) == ({"feed", "syringe", "flask"}, ["size"])
    assert task.parse_call("rinse", {"size": "1 mL"}).starts_something()
    for name, arguments in (("dose", {"pump": "feed", "volume": "1 mL"}), ("rinse", {"size": "1 s"})):
        with pytest.raises(InputError):
            task.parse_call(name, arguments)


def test_a_branch_is_an_action_by_hand_too(make):
    bench, do = make(), [{"dose": {"pump": "feed", "volume": "1 mL"}}]
    entry = bench.live(lambda service: act(service, "if", "key", when="probe.temperature < 30 degC", do=do))
    assert (entry.status, fed(bench)) == ("done", pytest.approx(1, abs=0.01))


def test_a_name_may_be_used_again_for_another_kind_of_quantity(make):
    twice = (f"measure: {{channel: {each}, duration: 5 s, name: a}}" for each in ("probe.temperature", "flask.volume"))
    assert found(make(), *twice)["a"] == 50


@pytest.mark.parametrize(
    ("kind", "arguments", "most"),
    [
        ("dose", {"pump": "feed", "rate": "5 mL/min", "every": "10 s"}, 0),
        ("control", {"channel": "probe.temperature", "to": "90 degC", "with": "feed", "gain": "1 mL/min/K"}, 20),
    ],
)
def test_a_pump_that_follows_a_rate_keeps_to_its_dose_limit(make, kind, arguments, most):
    bench, ends = make(), {"min": "0 mL/min", "max": "5 mL/min"} if kind == "control" else {}
    entry = bench.live(lambda service: act(service, kind, "k", by_person=False, duration="8 min", **arguments, **ends))
    assert (entry.status, most - 1 <= fed(bench) <= most + 0.01) == ("refused", True)


def test_a_long_loop_whose_rounds_differ_is_forecast_truly(make):
    bench, rare = make(), f"{{if: {{when: $round == 1200, do: [{SIP}]}}}}"
    assert forecast(bench.experiment(recipe(f"repeat: {{times: 1200, do: [{rare}]}}"))).used["feed"].most == 1
    slower = forecast(bench.experiment(recipe("repeat: {times: 30000, do: [{wait: {duration: 1 ms * $round}}]}")))
    assert (slower.duration.most, "sample" in slower.warnings[0]) == (pytest.approx(450015, rel=0.001), True)


def test_a_derived_result_has_no_series(make):
    loop = "repeat: {times: 5, do: [{compute: {is: $round, name: x}}]}"
    with pytest.raises(FileError, match="`compute` it in each round"):
        make().experiment(recipe(loop, more="results: {y: {is: $x * 2}, z: {is: mean($y)}}"))


def test_a_profile_leaves_no_tail_that_is_too_small_for_its_pump(make):
    bench = make(pump="atlas-pump")
    found(bench, "dose: {pump: feed, volume: 1.44 mL, rate: 0.5 mL/min + $elapsed * 0.2 mL/min / (1 min), every: 20 s}")
    assert (fed(bench), bench.said("unmet")) == (pytest.approx(1.44, abs=0.02), [])
