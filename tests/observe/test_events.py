"""Synthetic signals, whose events are known."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labd.core.text import tokens
from labd.observe import Mark, is_stable, observe, slope
from tests.observe import signals

T = np.arange(600.0)


def noisy(course, sd=0.05, seed=0):
    return course + np.random.default_rng(seed).normal(0, sd, len(course))


def kinds(seen):
    return [event.kind for event in seen.events]


@pytest.mark.parametrize("inject", [each for each in signals.EVENTS if each is not signals.added_spike])
def test_events_at_five_times_the_noise_are_found(inject):
    recall, precision, wrong = signals.recall_and_precision(inject, "white", 200, windows=80)
    assert min(recall, precision) >= 0.95, wrong


@pytest.mark.parametrize("inject", [signals.step, signals.settling])
def test_correlated_noise_on_a_real_change_gives_no_peaks(inject):
    _, _, wrong = signals.recall_and_precision(inject, "AR(1) 0.5", 200, windows=100, seed=3)
    assert wrong["peak"] + wrong["dip"] <= 4


def test_a_last_digit_that_flickers_in_five_readings_is_no_peak():
    assert signals.false_events("quantised, step 1", 5, windows=1000, seed=3)[0] < 0.01


@pytest.mark.parametrize("noise", signals.NOISES)
def test_plain_noise_has_hardly_any_event(noise):
    shares = [signals.false_events(noise, count, windows=200)[0] for count in (8, 30, 120)]
    assert np.mean(shares) < 0.01


@pytest.mark.parametrize("inject", [each for each in signals.EVENTS if each is not signals.dropout])
@pytest.mark.parametrize("noise", ["white", "quantised, step 1"])
def test_shifting_or_rescaling_changes_no_event(inject, noise):
    rng = np.random.default_rng(1)
    t, y = np.arange(300.0), signals.LEVEL + signals.NOISES[noise](rng, 300)
    inject(rng, t, y)
    expected = observe(t, y).events
    assert expected
    for scale, shift, pace, origin in [(1e-6, 0, 1, 0), (-3.7e4, 0, 60, 0), (1, 1e5, 1, 1.7e9), (1, -200.3, 0.01, 0)]:
        found = observe(t * pace + origin, y * scale + shift).events
        assert [event.kind for event in found] == [event.kind for event in expected]
        assert [event.at / pace for event in found] == pytest.approx([event.at for event in expected], abs=0.01)


def test_a_quiet_signal_gets_a_quiet_line():
    assert observe(T, noisy(25 + 0 * T), unit="degC").text == "steady at 25.00 °C (sd 0.05)"


def test_an_event_is_linked_to_the_action_before_it():
    dip = np.where(T > 100, 1.8 * np.exp(-(T - 101) / 41), 0)
    seen = observe(T + 5000, noisy(60 - dip, 0.01), unit="degC", marks=[Mark(5100, "the dose")])
    assert "fell 1.8 K after the dose, recovered in 9" in seen.text
    assert observe(T, noisy(60 + 0 * T), marks=[Mark(100, "the dose")]).responses == []
    assert observe(T, noisy(20 + T / 20), marks=[Mark(100, "the dose")]).responses == [], "it was rising already"


def test_overshoot_and_offset_against_a_set_point():
    seen = observe(T, noisy(59 - 34 * np.exp(-T / 80) * np.cos(T / 50)), unit="degC", setpoint=60)
    assert kinds(seen) == ["overshoot", "settled"]
    assert (seen.events[0].size, seen.offset) == pytest.approx((4.8, -1), abs=0.15)
    assert seen.text.endswith("1 K below setpoint")


@pytest.mark.parametrize("count", [15, 60, 600])
@pytest.mark.parametrize(
    "course",
    [lambda x: 30 * x, lambda x: -35 * np.exp(-2 * x), lambda x: np.exp(4 * x), lambda x: 20 * np.sin(2.8 * x)],
    ids=["ramp", "unfinished", "runaway", "turned back"],
)
def test_what_still_moves_is_never_settled_and_has_no_steps(course, count):
    x = np.linspace(0, 1, count)
    seen = observe(600 * x, noisy(50 + course(x)))
    assert seen.settled is False
    assert not {"settled", "step", "spike"} & set(kinds(seen))
    assert seen.rate == pytest.approx((course(1) - course(0.95)) / 30, rel=0.35)


def test_a_ramp_that_stops_has_settled():
    seen = observe(T, noisy(25 + np.minimum(T, 450) / 20))
    assert (seen.settled, seen.rate) == (True, None)


def test_a_step_is_found_on_a_curve():
    seen = observe(T, noisy(60 - 35 * np.exp(-T / 200) + 0.5 * (T >= 250)))
    assert [(event.at, round(event.size, 1)) for event in seen.events if event.kind == "step"] == [(250, 0.5)]


@pytest.mark.parametrize("count", [5, 6, 8, 11, 12, 15, 30])
@pytest.mark.parametrize("where", [0, 2, -1])
def test_a_spike_among_few_readings_stays_out_of_the_value(count, where):
    y = noisy(np.full(count, 25.0)).round(2)
    y[where] = 85
    assert observe(np.arange(count), y).value == pytest.approx(25, abs=0.1)


@pytest.mark.parametrize("values", [[25, 25, 30, 30, 30.1], [60, 60.6, 62, 66, 78], [4, 4, 4.1, 4.2, 9, 10, 10, 10]])
def test_a_few_readings_that_moved_are_not_called_steady(values):
    seen = observe(range(len(values)), values)
    assert not seen.settled or "step" in kinds(seen)
    assert not seen.text.startswith("steady")


@pytest.mark.parametrize("fault", [np.nan, np.inf, -999, -9999, -127, 9.9e37, 65535, 0])
def test_fault_values_are_counted_and_kept_out(fault):
    y = noisy(25 + 0 * T)
    y[[50, 300, 301]] = fault
    seen = observe(T, y, unit="degC")
    assert (seen.count, seen.invalid, kinds(seen)) == (600, 3, ["dropout", "dropout"])
    assert 24.7 < seen.min < seen.max < 25.3


def test_a_true_zero_is_no_dropout():
    freezing = noisy(3 - T / 100).round(1)
    pump = np.where((T > 200) & (T < 260), 0, noisy(10 + 0 * T))
    assert observe(T, freezing, unit="degC").invalid == observe(T, pump, unit="mL/min").invalid == 0


def test_a_stuck_sensor_but_not_a_coarse_one_or_a_set_point():
    frozen = noisy(25 + 0 * T).round(3)
    frozen[400:] = frozen[400]
    seen = observe(T, frozen)
    assert (kinds(seen), seen.settled) == (["stuck"], None)
    assert "sensor stuck since 6.7 min" in seen.text
    assert "stuck" not in kinds(observe(T, noisy(60 - 35 * np.exp(-T / 60)).round()))
    assert observe(T, 25.0 + 5 * (T >= 200)).text == "stepped from 25 to 30 at 200 s, then steady"


def test_gaps_and_clock_jumps_but_not_a_change_of_pace():
    y = noisy(25 + 0 * T)
    assert [(e.at, e.duration) for e in observe(T + 90 * (T > 99), y).events] == [(99, 91)]
    assert [(e.at, e.duration) for e in observe(T - 3600 * (T > 99), y).events] == [(99, -3599)]
    assert observe(np.where(T < 400, T, 400 + 10 * (T - 400)), y).events == []


def test_a_long_eventful_record_still_gets_one_short_line():
    rng, t = np.random.default_rng(0), np.arange(200_000.0)
    y = rng.normal(1234.5, 0.1, len(t)) + 3 * np.sin(t / 500) + 9 * (t // 30_000) + t / 1e4
    y[rng.integers(len(t), size=3000)] += 40
    y[rng.integers(len(t), size=3000)] = -9999
    y[90_000:91_000] = y[89_999]
    seen = observe(t + 999 * (t > 5000), y, unit="µmol/(m²·s) of light", setpoint=1300, marks=[Mark(3e4, "x" * 500)])
    assert {"step", "spike", "dropout", "stuck", "gap"} <= set(kinds(seen))
    assert tokens(seen.text, at_most=True) <= 60


VALUES = st.one_of(st.floats(), st.sampled_from([0.0, 1.0, 1.1, -999.0]), st.floats(-10, 10))


@settings(max_examples=250, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(VALUES, VALUES), max_size=50), st.booleans(), st.none() | VALUES)
@pytest.mark.filterwarnings("error")
def test_any_readings_give_a_short_line_and_valid_json(rows, ordered, setpoint):
    t, y = np.array(rows).reshape(-1, 2).T
    t = np.arange(len(y)) if ordered else t
    seen = observe(t, y, unit="degC", setpoint=setpoint, marks=[Mark(3, "the dose")])
    assert 0 < tokens(seen.text, at_most=True) <= 60
    json.dumps(seen.model_dump(), allow_nan=False)
    assert is_stable(t, y, 1) in (True, False)
    assert slope(t, y) is None or np.isfinite(slope(t, y))


def test_slope_ignores_a_spike_and_missing_readings():
    y = noisy(T[:60] / 10)
    y[[20, 58]] = np.nan, 500
    assert slope(T[:60], y) == pytest.approx(0.1, rel=0.03)
    assert slope([1], [2]) is slope([1, 1], [2, 3]) is None


@pytest.mark.parametrize(
    ("change", "stable"),
    [
        (lambda t: 0 * t, True),
        (lambda t: 9.0 * (t == 30), True),
        (lambda t: 9.0 * (t == 59), False),
        (lambda t: t / 90, False),
        (lambda t: np.sin(t / 3), False),
        (lambda t: 2.0 * (t > 54), False),
        (lambda t: np.where(t == 59, np.nan, 0), False),
        (lambda t: np.where(t < 40, np.nan, 0), False),
    ],
    ids=["quiet", "a spike", "a last jump", "drift in the band", "swing", "late step", "lost", "mostly lost"],
)
def test_stable_means_inside_the_band_and_going_nowhere(change, stable):
    assert is_stable(T[:60], noisy(50 + change(T[:60])), within=0.5) is stable


def test_an_error_code_is_not_stable():
    assert not is_stable(T[:20], np.full(20, -999.0), within=0.5)


def test_a_swing_that_ends_is_told_but_a_staircase_is_no_swing():
    assert "oscillated ±" in observe(T, noisy(60 + (T < 245) * np.sin(T / 6))).text
    assert kinds(observe(T, noisy(20 + T // 80))) == ["step"] * 7
