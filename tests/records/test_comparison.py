"""Values are paired as they belonged together on the bench."""

import pytest

from labd.records.comparison import TIME, Quantities, _points
from labd.store.store import Store
from tests.records.runs import LAB
from tests.support.simulated import Simulated

WARMING = """
parameters: {time: {min: 1 min, max: 20 min}}
trials: [{time: [4 min, 8 min, 6 min]}]
procedure:
  - heat: {heater: plate, to: 90 degC}
  - wait: {duration: $time}
  - measure: {channel: probe.temperature, duration: 5 s, name: reached}
cleanup:
  - heat_off: {heater: plate}
  - dose: {pump: feed, volume: 1 mL}
  - wait: {duration: 30 min}
results: {above: {is: $reached - 20 degC}}
"""


@pytest.fixture(scope="module")
def points(tmp_path_factory):
    bench = Simulated(LAB, tmp_path_factory.mktemp("state"))
    run = bench.run(WARMING)
    with Store(bench.folder) as store:
        yield lambda x, y: _points(Quantities(store, run), x, y, None)[0]


def test_a_result_meets_its_channel_as_that_was_when_it_was_measured(points):
    for found in (points("probe.temperature", "reached"), points("reached", "probe.temperature")):
        assert found.y == pytest.approx(found.x, abs=0.5)
    derived = points("probe.temperature", "above")
    assert [each + 20 for each in derived.y] == pytest.approx(derived.x, abs=0.5)


def test_a_channel_meets_a_counted_one_at_every_reading(points):
    assert len(points("feed.delivered", "probe.temperature").x) == len(points(TIME, "probe.temperature").x) > 1000


def test_a_parameter_may_be_called_time(points):
    assert points("time", "reached").x == [4, 8, 6]
