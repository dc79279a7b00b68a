"""Fits to made-up curves whose parameters are known."""

import numpy as np
import pytest
from scipy.signal import lfilter

from labd.observe.fitting import NoFit, R, fit, mean_error
from labd.observe.models import MODELS

X = np.linspace(0, 60, 300)
TRUE = {
    "line": (0.02, 1.0),
    "exponential": (0.02, 0.3),
    "first_order": (0.06, 1.0, 0.1),
    "second_order": (0.15, 1.0, 0.0),
    "step_response": (1.0, 9.0, 7.1, 20.0),
}
TRIES = 200


def noise(rng, rho, size=0.01, count=300):
    return lfilter([size * np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=count + 200))[200:]


def curve(model):
    return MODELS[model].curve(X, np.array(TRUE[model]))


def covered(fits, name, true):
    """The share of the fits whose 95 % interval holds the truth. One that gives no number counts against it."""
    hits = 0
    for attempt in fits:
        try:
            value, error = attempt().values[name]
        except NoFit:
            continue
        hits += abs(value - true) <= 1.96 * error
    return hits / len(fits)


@pytest.mark.parametrize("rho", [0, 0.6, 0.9])
@pytest.mark.parametrize("model", TRUE)
def test_the_95_percent_interval_holds_the_truth_that_often(model, rho):
    rng = np.random.default_rng(16)
    fits = [lambda: fit(model, X, curve(model) + noise(rng, rho))] * TRIES
    assert 0.9 <= covered(fits, MODELS[model].parameters[0], TRUE[model][0]) <= 0.98


@pytest.mark.parametrize("stated", [True, False])
def test_so_does_that_of_an_activation_energy_from_four_points(stated):
    rng, kelvin = np.random.default_rng(16), np.array([303.15, 313.15, 323.15, 333.15])
    k = 1e7 * np.exp(-50 / (R * kelvin))
    fits = [lambda: fit("arrhenius", kelvin, k * (1 + 0.02 * rng.normal(size=4)), 0.02 * k if stated else None)] * 500
    assert 0.9 <= covered(fits, "activation", 50) <= 0.98


@pytest.mark.parametrize("rho", [0, 0.8])
def test_and_that_of_a_mean(rho):
    rng = np.random.default_rng(16)
    samples = [noise(rng, rho, count=100) for _ in range(500)]
    assert 0.9 <= np.mean([abs(each.mean()) <= 1.96 * mean_error(each) for each in samples]) <= 0.98


@pytest.mark.parametrize(
    ("model", "data"),
    [
        ("line", curve("first_order")),
        ("line", curve("exponential")),
        ("exponential", curve("step_response") - 19.8),
        ("first_order", curve("line")),
        ("first_order", 1 / (1 + np.exp(-(X - 30) / 4))),
        ("first_order", np.ones(len(X))),
        ("line", np.sin(X / 2)),
        ("step_response", np.sin(X / 6)),
    ],
)
def test_a_model_that_does_not_fit_gives_no_number(model, data):
    with pytest.raises(NoFit):
        fit(model, X, data + noise(np.random.default_rng(1), 0))


def test_a_stray_reading_is_left_out_and_counted():
    data = curve("first_order") + noise(np.random.default_rng(1), 0)
    data[100] = 85
    found = fit("first_order", X, data)
    assert (found.strays, found.values["k"][0]) == (1, pytest.approx(0.06, rel=0.02))


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_exact_data_in_any_unit_give_the_exact_parameters(scale):
    assert fit("exponential", X, scale * curve("exponential")).values["rate"][0] == pytest.approx(0.02)
    assert fit("line", X[:4], scale * np.array([0, 2, 4, 6.0])).values["intercept"][0] == pytest.approx(
        0, abs=scale / 1e6
    )
