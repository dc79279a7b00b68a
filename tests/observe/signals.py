"""Seeded synthetic signals with known events, and the scoring of what the observer finds in them.

The tests take a small sample of this study; benchmarks/observer.py runs it in full. All noise has a standard
deviation of 1, and readings come once a second.
"""

import json
from collections import Counter

import numpy as np

from labd.observe import observe

SIZE = 5.0  # of every event, in standard deviations of the noise
LEVEL = 200.0


def correlated(rng, count, phi):
    noise = rng.normal(size=count)
    for index in range(1, count):
        noise[index] = phi * noise[index - 1] + np.sqrt(1 - phi * phi) * noise[index]
    return noise


def quantised(rng, noise, step):
    offset = rng.uniform(0, step)
    return np.round((noise + offset) / step) * step - offset


NOISES = {
    "white": lambda rng, count: rng.normal(size=count),
    "AR(1) 0.5": lambda rng, count: correlated(rng, count, 0.5),
    "AR(1) 0.9": lambda rng, count: correlated(rng, count, 0.9),
    "quantised, step 1": lambda rng, count: quantised(rng, rng.normal(size=count), 1) / np.sqrt(13 / 12),
    "quantised, step 4": lambda rng, count: quantised(rng, rng.normal(size=count), 4),
    "AR(1) 0.9, step 1": lambda rng, count: quantised(rng, correlated(rng, count, 0.9), 1),
}


def _somewhere(rng, y):
    return int(rng.integers(len(y) // 5, 4 * len(y) // 5))


def _size(rng):
    return SIZE * rng.choice([-1, 1])


# Each of these puts an event into the times and the noise, and returns its kind, its time and the slack in that time.


def step(rng, t, y):
    at = _somewhere(rng, y)
    y[at:] += _size(rng)
    return "step", at, 5


def spike(rng, t, y):
    """The reading lies five standard deviations from the level."""
    at = _somewhere(rng, y)
    y[at] = LEVEL + _size(rng)
    return "spike", at, 1


def added_spike(rng, t, y):
    """Five standard deviations are added to the reading's own noise, which may then hide it."""
    at = _somewhere(rng, y)
    y[at] += _size(rng)
    return "spike", at, 1


def drift(rng, t, y):
    y += _size(rng) * t / t[-1]
    return "drift", 0, len(y)


def oscillation(rng, t, y):
    y += SIZE * np.sin(2 * np.pi * rng.uniform(4, len(y) / 10) * t / len(y) + rng.uniform(0, 7))
    return "oscillation", 0, len(y)


def settling(rng, t, y):
    y += _size(rng) * (1 - np.exp(-t / (len(y) * rng.uniform(0.05, 0.12))))
    return "settled", 0, len(y)


def overshoot(rng, t, y):
    """A second-order response whose peak lies five standard deviations beyond its final level."""
    peak = len(y) * rng.uniform(0.1, 0.2)
    phase, decay = np.pi * t / peak, np.log(10) / np.pi
    y += 10 * _size(rng) * (1 - np.exp(-decay * phase) * (np.cos(phase) + decay * np.sin(phase)))
    return "overshoot", peak, peak / 3


def dropout(rng, t, y):
    at = _somewhere(rng, y)
    y[at : at + rng.integers(1, 9)] = rng.choice([0, -9999, np.nan])
    return "dropout", at, 1


def stuck(rng, t, y):
    at = _somewhere(rng, y)
    y[at : at + len(y) // 5] = y[at]
    return "stuck", at, 3


def gap(rng, t, y):
    at = _somewhere(rng, y)
    t[at + 1 :] += SIZE
    return "gap", at, 1


EVENTS = [step, spike, added_spike, drift, oscillation, settling, overshoot, dropout, stuck, gap]


def false_events(noise, count, windows, seed=0):
    """The share of windows of plain noise in which there is any event, and the kinds of those events."""
    rng = np.random.default_rng([seed, count])
    found = [observe(np.arange(count), LEVEL + NOISES[noise](rng, count)).events for _ in range(windows)]
    return sum(map(bool, found)) / windows, Counter(event.kind for events in found for event in events)


def recall_and_precision(inject, noise, count, windows, seed=0):
    """An event of any other kind or time counts against precision, except that what overshoots also settles."""
    rng = np.random.default_rng([seed, count])
    hits, wrong = 0, Counter()
    for _ in range(windows):
        t, y = np.arange(float(count)), LEVEL + NOISES[noise](rng, count)
        kind, at, slack = inject(rng, t, y)
        events = [e for e in observe(t, y).events if (kind, e.kind) != ("overshoot", "settled")]
        hit = next((event for event in events if event.kind == kind and abs(event.at - at) <= slack), None)
        hits += hit is not None
        wrong.update(event.kind for event in events if event is not hit)
    return hits / windows, hits / max(hits + wrong.total(), 1), wrong


def change_point_f1(found, annotations, margin=5):
    """F1 against several annotators, as van den Burg and Williams (2020) define it."""

    def matched(truth):
        free, count = {0, *found}, 0
        for point in sorted(truth):
            near = [candidate for candidate in free if abs(candidate - point) <= margin]
            if near:
                free.remove(min(near, key=lambda candidate: abs(candidate - point)))
                count += 1
        return count

    truths = [{0, *points} for points in annotations]
    precision = matched(set().union(*truths)) / len({0, *found})
    recall = np.mean([matched(truth) / len(truth) for truth in truths])
    return 2 * precision * recall / (precision + recall)


def well_log(folder):
    """The readings of the Turing Change Point Dataset's well log, and each annotator's change points."""
    values = json.loads((folder / "tcpd_well_log.json").read_text())["series"][0]["raw"]
    labels = json.loads((folder / "published_labels.json").read_text())["tcpd_well_log.json"]
    return np.array(values, float), list(labels["change_points_by_annotator"].values())
