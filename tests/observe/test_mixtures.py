"""Whatever a signal does, its events outline it, and its line leaves nothing large unsaid."""

import re

import numpy as np
import pytest

from labd.observe import observe

COUNT = 600
T = np.arange(COUNT) * 10.0


def piece(rng, count):
    x, height = np.linspace(0, 1, count), rng.choice((-1, 1)) * rng.uniform(0.4, 1)
    shapes = [
        0 * x,
        x,
        1.0 * (x > 0.5),
        1 - np.exp(-6 * x),
        np.exp(-(((x - 0.5) / 0.12) ** 2)),
        np.sin(10 * np.pi * x) / 2,
    ]
    return height * shapes[rng.integers(len(shapes))]


def mixture(seed):
    """Two to five shapes, one after the other: the true signal, and its readings."""
    rng, true = np.random.default_rng(seed), np.zeros(COUNT)
    for part in np.array_split(np.arange(COUNT), rng.integers(2, 6)):
        true[part[0] :] = true[max(part[0] - 1, 0)]
        true[part] += piece(rng, len(part))
    return true, true + rng.normal(0, rng.choice((0.002, 0.01, 0.03)), COUNT)


def rebuilt(seen):
    """The band in which the events say that it lies. From one level that they give to the next, it does not turn."""
    knots = [(0, seen.start), (T[-1], seen.end)]
    for event in seen.events:
        knots += [(event.at, event.level)] if event.level is not None else []
        knots += [(event.at - 10, event.level - event.size)] if event.kind == "step" else []
    at, level = np.array(sorted(knots)).T
    after = np.clip(at.searchsorted(T), 1, len(at) - 1)
    room = np.zeros(COUNT)
    for swing in (each for each in seen.events if each.kind == "oscillation"):
        room[np.abs(T - swing.at - swing.duration / 2) < swing.duration / 2 + swing.period] = 2 * swing.amplitude
    return np.minimum(level[after - 1], level[after]) - room, np.maximum(level[after - 1], level[after]) + room


@pytest.mark.parametrize("seeds", [range(start, start + 50) for start in (0, 50, 100)], ids=str)
def test_no_large_miss_goes_unmentioned(seeds):
    for seed in seeds:
        true, readings = mixture(seed)
        if (extent := np.ptp(true)) == 0:
            continue
        seen = observe(T, readings)
        low, high = rebuilt(seen)
        miss = np.maximum(low - true, true - high) > extent / 3
        assert miss.sum() <= 3 or re.search("irregular|wandering", seen.text), (seed, seen.text)
        if max(true.max() - max(true[[0, -1]]), min(true[[0, -1]]) - true.min()) > extent / 3:
            said = "peak|low|dip|step|oscillat|overshoot|irregular|wandering|then (rose|fell)|and more"
            assert re.search(said, seen.text), (seed, seen.text)


@pytest.mark.parametrize("last", [2, 4, 10, 30])
@pytest.mark.parametrize("rise", [0, 5])
def test_the_latest_readings_count(last, rise):
    for seed in range(10):
        readings = 20 + rise * T / T[-1] + np.random.default_rng(seed).normal(0, 0.05, COUNT)
        readings[-last:] -= 1.5
        seen = observe(T, readings)
        assert re.search("then fell|fell from|step -|stepped|jumped to|spike -", seen.text), seen.text
        assert last > 4 or not re.search("steady|still rising", seen.text), seen.text


def test_a_late_jump_after_a_long_silence():
    readings = np.zeros(3000)
    readings[1400:1416], readings[-4:] = np.random.default_rng(0).normal(44, 12, 16).round(), (44, 52, 47, 20)
    seen = observe(np.arange(3000) * 60.0, readings)
    assert seen.settled is None
    assert re.search(r"then rose to [45]\d in the last 180 s \(now 20\)", seen.text), seen.text


def test_dips_are_named_and_put_off_the_settling():
    readings = np.full(44, 7.8) + np.random.default_rng(0).normal(0, 0.007, 44)
    readings[20:] += np.random.default_rng(1).normal(0, 0.06, 24)
    readings[[0, 1, 2, 20, 28, 31]] = 6.2, 6.25, 7.7, 7.45, 7.33, 7.2
    seen = observe(np.arange(44) * 900.0, readings)
    assert {each.at / 900 for each in seen.events if each.kind in ("dip", "spike")} >= {20, 28, 31}
    assert "45 min" not in seen.text or "3 spikes" in seen.text


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_staircase(noise):
    readings = np.repeat([*range(50, 75, 2), 50], 30) + np.random.default_rng(0).normal(0, noise, 420)
    text = observe(np.arange(420) * 60.0, readings, unit="degC").text
    assert re.search(r"climbed in 12 steps of 2 K to 74\S*, then fell back to 50", text), text


@pytest.mark.parametrize("seed", range(5))
def test_a_cycle_that_wanders(seed):
    rng = np.random.default_rng(seed)
    periods = rng.uniform(240, 500, 12)
    cycles = [
        rng.uniform(0.3, 0.8) * np.sin(np.linspace(0, 2 * np.pi, round(each / 5), endpoint=False)) for each in periods
    ]
    readings = 45 + np.concatenate(cycles)
    seen = observe(np.arange(len(readings)) * 5.0, readings + rng.normal(0, 0.01, len(readings)))
    [swing] = [each for each in seen.events if each.kind == "oscillation"]
    assert swing.period == pytest.approx(periods.mean(), rel=0.25)
    assert "oscillat" in seen.text


@pytest.mark.parametrize(
    ("readings", "said"),
    [
        ([22.0, 22.1, 21.9, 22.0] * 3 + [0.0] * 40, "from 22.0"),
        ([0.0] * 40 + [22.0, 22.1, 21.9, 22.0] * 3, "from 0.0"),
        ([0] * 24 + [30] * 4 + [35] * 2, "to 30 at 48 s, 35 at 56 s"),
        (([0] * 10 + [30] * 10) * 2, "to 30 at 20 s, 0 at 40 s"),
    ],
)
def test_a_zero_that_lasts_is_a_reading(readings, said):
    seen = observe(np.arange(len(readings)) * 2.0, readings, unit="degC")
    assert (seen.invalid, said in seen.text) == (0, True), seen.text


@pytest.mark.parametrize(
    ("knots", "said"),
    [
        ({0: 20, 100: 80, 200: 80, 299: 20}, "peak (79|80).*still falling"),
        ({0: 20, 279: 50, 299: 50}, "levelling off|settled after"),
        ({0: 20, 289: 50, 299: 48}, "now falling"),
        ({0: 20, 50: 50, 279: 50, 299: 47}, "now falling"),
        ({0: 20, 295: 40, 296: 60, 299: 60}, "then rose to|step \\+"),
    ],
)
def test_what_it_does_now_is_what_is_said(knots, said):
    readings = np.interp(np.arange(300), list(knots), list(knots.values())) + np.random.default_rng(0).normal(
        0, 0.05, 300
    )
    text = observe(np.arange(300.0), readings).text
    assert re.search(said, text), text
    assert "oscillat" not in text
