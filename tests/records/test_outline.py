import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labd.store.store import Store

START = 1_800_000_000


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Store(tmp_path_factory.mktemp("outline"), durable=False) as store:
        yield store


def fill(store, points, batch=50):
    series = store.readings.register("bench", f"probe.t{len(store.readings.series('bench'))}", "degC")
    rows = [(series.id, (START + second) * 1000, value) for second, value in points]
    for first in range(0, len(rows), batch):
        store.readings.append(rows[first : first + batch])
    return series


def outlined(store, series, start, end, columns=100):
    extremes = store.readings.outline(series, START + start, START + end, columns).extremes
    return {each.at - START: each.reason or each.value for each in extremes}


def day():
    noise = random.Random(1)
    odd = {20_001: 90.0, 20_002: -40.0, 51_234: "sensor break", 86_390: 77.0}
    return [(second, odd.get(second, 20 + noise.random())) for second in range(86_400)], odd


def test_a_day_is_thinned_without_losing_a_spike_or_a_bad_reading(store):
    points, odd = day()
    seen = outlined(store, fill(store, points, 1000), 0, 86_400)
    assert len(seen) < 220
    assert odd.items() <= seen.items() <= dict(points).items()


def test_the_outline_outlasts_the_raw_readings(store):
    points, odd = day()
    series = fill(store, points, 1000)
    store.database.execute("DELETE FROM readings WHERE series = ?", (series.id,))
    assert outlined(store, series, 19_000, 21_000)[20_001] == odd[20_001]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 700), st.integers(1, 30))
def test_any_window_keeps_its_extremes_in_whatever_order_they_were_written(store, seed, batch, columns):
    """With gaps, readings written twice, and a clock that is set back."""
    chance, points, second = random.Random(seed), [], 2000
    for _ in range(1500):
        second += chance.choices((1, 0, 300, -400), (1000, 10, 2, 2))[0]
        points.append((second, "timeout" if chance.random() < 0.002 else chance.gauss(0, 1)))
    start, end = sorted(chance.sample(range(1500, 4500), 2))
    truth = {second: value for second, value in points if start <= second <= end}
    seen = outlined(store, fill(store, points, batch), start, end, columns)
    assert seen.items() <= truth.items()
    for pick in (min, max):
        assert pick((v for v in seen.values() if v != "timeout"), default=None) == pick(
            (v for v in truth.values() if v != "timeout"), default=None
        )
    assert ("timeout" in seen.values()) == ("timeout" in truth.values())


def test_a_write_that_was_rolled_back_is_outlined_when_it_is_made_again(store):
    series = fill(store, [(second, 1.0) for second in range(100)])
    rows = [(series.id, (START + second) * 1000, 9.0 if second == 150 else 1.0) for second in range(100, 600)]

    def fail():
        with store.database.transaction():
            store.readings.append(rows)
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    store.readings.append(rows)
    assert outlined(store, series, 0, 600, 2)[150] == 9.0


@pytest.mark.parametrize("poll", [1, 60])
def test_a_reading_takes_at_most_32_bytes_at_any_poll(tmp_path, poll):
    with Store(tmp_path, durable=False) as store:
        ids = [store.readings.register("bench", f"probe.t{n}", "degC").id for n in range(10)]

        def size():
            return store.database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][
                0
            ]

        empty = size()
        for first in range(0, 4000, 20):
            ticks = range(first, first + 20)
            store.readings.append([(each, (START + n * poll) * 1000, 20 + n / 7) for n in ticks for each in ids])
        assert (size() - empty) / 40_000 <= 32
