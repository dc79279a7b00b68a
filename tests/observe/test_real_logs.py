"""Logs from real hardware. Their events are model-labelled, so times are checked loosely."""

import json
from functools import cache

import numpy as np
import pytest

from labd.core.text import tokens
from labd.observe import observe
from labd.observe.log import read_log
from labd.observe.log.setpoints import at_times_of, find_setpoints
from tests.observe import signals
from tests.support.needs import shared

INTERVALS = {"peltier_pid_steps.csv": 1.0, "peltier_p_only_no_header.csv": 0.25}
LOGS = [
    *INTERVALS,
    "tclab_step.csv",
    "tclab_sine.csv",
    "tclab_two_heaters.txt",
    "box_pid_oscillating.csv",
    "box_pid_settling.csv",
    "ph_acid_dosing.xls",
    "dye_washout.xls",
    "turbidity_pump_control.xls",
    "hobo_air_temperature.csv",
    "labview_pressure.lvm",
    "nab_machine_temperature.csv",
    "aeration_oxygen.xls",
]


@cache
def log_of(name):
    return read_log(shared(f"data/logs/{name}"), interval=INTERVALS.get(name))


@cache
def seen_in(name, column):
    log = log_of(name)
    channel = log.channel(column)
    setpoint = find_setpoints(log).get(channel.name)
    wanted = setpoint and at_times_of(channel, setpoint)
    return observe(channel.times, channel.values, unit=channel.unit, setpoint=wanted)


def times(seen, kind):
    return [event.at for event in seen.events if event.kind == kind]


def only(seen, kind):
    (event,) = [event for event in seen.events if event.kind == kind]
    return event


@pytest.mark.parametrize("name", LOGS)
def test_counts_and_statistics_agree_with_the_facts(name):
    facts = json.loads(shared("data/logs/facts.json").read_text(encoding="utf-8"))[name]
    for column, expected in facts["stats"].items():
        column = "2" if column == "temperature (col 2)" else column
        channel, seen = log_of(name).channel(column), seen_in(name, column)
        faults = {event.level for event in seen.events if event.kind == "dropout"}
        assert seen.count == facts["rows"]
        assert channel.times.max() == pytest.approx(facts["duration_s"], rel=1e-3, abs=0.06)
        # The facts include fault values, which the observer leaves out.
        given = channel.values
        assert [given.min(), given.max(), given.mean()] == pytest.approx(list(expected.values()), rel=1e-4, abs=1e-4)
        if seen.invalid < seen.count:
            valid = given[~np.isin(given, list(faults))]
            assert [seen.min, seen.max, seen.mean] == pytest.approx([valid.min(), valid.max(), valid.mean()])
            assert seen.invalid == len(given) - len(valid)


@pytest.mark.parametrize("name", LOGS)
def test_every_line_is_short_and_no_working_sensor_is_stuck(name):
    for channel in log_of(name).channels:
        seen = seen_in(name, channel.name)
        assert tokens(seen.text, at_most=True) <= 60
        assert not times(seen, "stuck"), channel.name


def test_a_heater_step_response():
    seen = seen_in("tclab_step.csv", "T1")
    assert seen.text == "rose from 22.8 to 61.9, settled after 8.2 min, no overshoot"
    assert [(event.kind, round(event.at)) for event in seen.events] == [("settled", 491)]


def test_a_forced_oscillation_on_a_warm_up():
    seen = seen_in("tclab_sine.csv", "T1")
    assert seen.settled is False
    assert [event.kind for event in seen.events] == ["oscillation"]
    assert (seen.events[0].period, seen.events[0].amplitude) == pytest.approx((300, 10.5), rel=0.06)


def test_two_heaters_in_open_loop():
    name = "tclab_two_heaters.txt"
    assert times(seen_in(name, "Heater 1"), "step") == pytest.approx([10, 200, 400], abs=2)
    assert times(seen_in(name, "Heater 2"), "step") == pytest.approx([100, 300, 501], abs=2)
    assert "peak 55.7 at 208 s, low 37.5 at 6.8 min, still rising" in seen_in(name, "Temperature 1").text
    assert find_setpoints(log_of(name)) == {}, "its setpoint columns do not describe the run"


def test_a_pi_loop_follows_its_set_point_column():
    seen = seen_in("peltier_pid_steps.csv", "oven_c")
    assert (times(seen, "overshoot")[-1], times(seen, "settled")[-1]) == pytest.approx((308, 322), abs=10)
    assert seen.settled
    assert "on setpoint" in seen.text


def test_a_p_loop_overshoots_and_rests_below_each_set_point():
    seen = seen_in("peltier_p_only_no_header.csv", "2")
    levels = {kind: [event.level for event in seen.events if event.kind == kind] for kind in ("overshoot", "settled")}
    assert levels["overshoot"] == pytest.approx([26.58, 27.15, 28.12], abs=0.02)
    assert levels["settled"] == pytest.approx([25.91, 26.91, 27.89], abs=0.02)
    assert "still falling" in seen.text


def test_a_badly_tuned_loop_and_a_better_one():
    bad, good = seen_in("box_pid_oscillating.csv", "int_temp_c"), seen_in("box_pid_settling.csv", "int_temp_c")
    assert only(bad, "oscillation").period == pytest.approx(249, rel=0.05)
    assert only(bad, "oscillation").amplitude == pytest.approx(0.22, rel=0.1)
    assert bad.settled is False
    assert [(event.kind, event.at) for event in good.events] == [("settled", pytest.approx(532, abs=15))]


def test_acid_dosing_has_three_clear_spikes():
    seen = seen_in("ph_acid_dosing.xls", "pH probe")
    clear = [event.at for event in seen.events if event.kind == "spike" and event.size > 0.5]
    assert clear == pytest.approx([425, 1017, 1320], abs=2)
    assert seen.text.startswith("fell from 7.79 to 3.")
    assert "3 large" in seen.text
    assert len(times(seen, "gap")) == 7
    assert len(log_of("ph_acid_dosing.xls").skipped) == 2


def test_a_dye_pulse_among_notes():
    seen = seen_in("dye_washout.xls", "red dye")
    assert only(seen, "step").at == pytest.approx(170, abs=1)
    assert "peak 32.8" in seen.text
    assert len(log_of("dye_washout.xls").skipped) == 3, "one note, '30 mg/L', begins with a number"


def test_a_rig_with_dropouts_and_a_dead_balance():
    name = "turbidity_pump_control.xls"
    temperature, balance = seen_in(name, "Temperature"), seen_in(name, "Scale")
    assert (temperature.invalid, len(times(temperature, "dropout"))) == (101, 40)
    assert temperature.mean == pytest.approx(24.81, abs=0.01)
    assert temperature.rate < 0
    assert balance.mean is None
    assert balance.text.startswith("no usable data")
    assert times(seen_in(name, "Influent Turbidity"), "settled")[-1] == pytest.approx(10_480, rel=0.1)


def test_a_field_logger_has_a_daily_cycle():
    seen = seen_in("hobo_air_temperature.csv", "H08 Temp.")
    assert only(seen, "oscillation").period == pytest.approx(86400, rel=0.01)
    assert not times(seen, "gap")


def test_a_short_labview_log():
    seen = seen_in("labview_pressure.lvm", "Volume")
    assert (only(seen, "gap").at, only(seen, "gap").duration) == pytest.approx((3.8, 4.1), abs=0.05)
    assert seen.value == pytest.approx(89.82, abs=0.01)


def test_a_clock_that_goes_back():
    seen = seen_in("nab_machine_temperature.csv", "value")
    assert only(seen, "gap").duration == -55 * 60
    assert "clock went back 55 min" in seen.text


def test_oxygen_is_still_climbing():
    seen = seen_in("aeration_oxygen.xls", "DO probe")
    assert seen.settled is False
    assert seen.rate * 60 == pytest.approx(2.2, rel=0.1)
    assert seen_in("aeration_oxygen.xls", "Accumulator pressure").settled is False


def test_change_points_in_the_well_log():
    values, annotations = signals.well_log(shared("data/logs"))
    found = times(observe(np.arange(len(values)), values), "step")
    assert signals.change_point_f1(found, annotations) >= 0.88
    assert signals.change_point_f1([], annotations) == pytest.approx(0.237, abs=0.001), "as published for no change"
