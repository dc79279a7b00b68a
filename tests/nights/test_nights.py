"""A sample of the seeded nights. `benchmarks/safety.py` runs a thousand."""

import pytest
from tests.safety.nights import night


@pytest.mark.parametrize("seed", range(12))
def test_a_night_of_faults_breaks_no_promise(tmp_path, seed):
    assert night(seed, tmp_path).counts["run_started"] == 1


@pytest.mark.parametrize("seed", range(4))
def test_a_night_without_faults_has_no_trip_or_hold(tmp_path, seed):
    counts = night(seed, tmp_path, faulty=False).counts
    assert (counts["trip"], counts["hold"], counts["run_ended"]) == (0, 0, 1)


@pytest.mark.parametrize("seed", [12, 13])
def test_a_night_replays_exactly(tmp_path, seed):
    assert night(seed, tmp_path).digest == night(seed, tmp_path).digest
