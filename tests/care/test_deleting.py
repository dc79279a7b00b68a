"""`labd delete`."""

from dataclasses import replace

import pytest

from labd.store.erasing import erase
from labd.store.store import Store
from tests.care.records import holding, query, result
from tests.ops.rig import LAB, recipe
from tests.support.daemon import command, daemon_thread
from tests.support.simulated import Simulated


def test_nothing_of_a_deleted_run_is_left_in_any_file_and_the_other_is_whole(state):
    path, other = state / "labd.db", result("show", "r2", state=state)
    readings = "SELECT count(*) FROM readings r JOIN series s ON s.id = r.series JOIN runs USING (bench)"
    during = f"{readings} WHERE at BETWEEN round(started * 1000) AND round(ended * 1000) AND runs.id = 'r2'"
    kept = query(path, during)
    assert holding(state, "xylophonine")
    command("delete", "r1", "--state", state)
    assert holding(state, "xylophonine") == holding(state, "r1/") == []
    for (table,) in query(path, "SELECT name FROM sqlite_schema WHERE type = 'table'"):
        assert not any("r1" in row for row in query(path, f"SELECT * FROM {table}")), table
    assert result("show", "r2", state=state) == other
    assert query(path, during) == kept != [(0,)]
    assert "unknown run" in command("delete", "r1", "--state", state, code=2).stderr


def test_readings_stay_only_where_another_run_shares_them(state):
    with Store(state) as store:
        run = replace(store.run("r1"), bench="lab:x", started=100.0, ended=200.0)
        run.details.claims, run.details.instruments = ["plate"], {}
        store.runs.save(run)
        other = replace(store.run("r2"), bench="lab:x", started=150.0, ended=160.0)
        other.details.claims, other.details.instruments = ["feed"], {}
        store.runs.save(other)
        plate, room = (
            store.readings.register("lab:x", name, "degC") for name in ("plate.setpoint", "room.temperature")
        )
        store.readings.append([(each.id, 1000 * second, 20.0) for each in (plate, room) for second in range(1, 1000)])
        erase(store, run, 0)
        left = {each: [int(reading.at) for reading in store.readings.between(each, 99, 201)] for each in (plate, room)}
        assert left == {plate: [99, 201], room: [99, *range(150, 161), 201]}
        assert [int(each.at) for each in store.readings.outline(plate, 100, 200, 10).extremes] == []


def test_its_doses_still_count_against_the_hour_and_the_levels(tmp_path):
    bench = Simulated(LAB.replace("per_hour: 8 mL", "per_hour: 3 mL"), tmp_path)
    dose = recipe("dose: {pump: feed, volume: 2 mL}")
    assert bench.run(dose).status == "completed"
    command("delete", "r1", "--state", tmp_path)
    again = bench.run(dose)
    assert (again.id, again.status) == ("r2", "failed")
    assert "per_hour" in again.reason
    assert again.details.levels["flask"] == pytest.approx([52, 52])
    assert bench.truth.containers["flask"].volume == pytest.approx(52, abs=0.05)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("UPDATE runs SET status = 'held', ended = NULL", "has not ended"),
        ("UPDATE transfers SET status = 'uncertain'", "settle it"),
    ],
)
def test_a_run_that_the_bench_still_depends_on_is_not_deleted(state, change, said):
    for sql in ("UPDATE runs SET simulated = 0", change):
        query(state / "labd.db", sql)
    assert said in command("delete", "r1", "--state", state, code=2).stderr
    assert result("show", "r1", state=state)["steps"] > 0


def test_nothing_is_deleted_under_a_daemon(state):
    with daemon_thread(LAB, state):
        assert "shut it down" in command("delete", "r1", "--state", state, code=2).stderr
    assert len(result("runs", state=state)) == 2
