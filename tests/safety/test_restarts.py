"""What a run finds, and does, when labd starts again; and what happens when the disk fails."""

import asyncio
import json

import pytest

from labd.core.errors import Refused, StoreError
from tests.safety.benches import recipe

STIR, HEAT = "stir: {stirrer: plate, speed: 300 rpm}", "heat: {heater: plate, to: 50 degC}"
DOSE = "dose: {pump: feed, volume: 1 mL}"
HELD_WARM = recipe(STIR, HEAT, "wait: {duration: 5 min}", DOSE)


def killed(make, downtime, experiment=HELD_WARM, more=""):
    bench = make(more)
    assert bench.run(experiment, dies=bench.after(100)) is None
    bench.bench.skip(downtime)
    return bench


def test_heat_and_stirring_are_restored_before_the_run_goes_on(make):
    bench, seen = killed(make, 120), []
    assert bench.truth.heaters["plate"].off_since is not None
    at = {240: lambda _: seen.append((bench.truth.heaters["plate"].off_since, bench.truth.heaters["plate"].setpoint))}
    run = bench.run(HELD_WARM, at=at)
    assert (run.id, run.status, seen) == ("r1", "completed", [(None, 50)])
    assert bench.truth.stirrers["plate"].speed == 300
    assert bench.rows("trials")[0].disturbed


def test_downtime_is_not_time_at_temperature(make):
    bench = killed(make, 400)
    bench.run(HELD_WARM)
    # The wait's progress is written at most a minute apart on a simulated bench, and errs towards waiting longer.
    assert 700 <= bench.rows("transfers")[0].started - bench.bench.epoch < 775


def test_downtime_counts_towards_a_time_out(make):
    experiment = recipe(HEAT, "wait: {until: probe.temperature > 99 degC, timeout: 5 min}")
    bench = killed(make, 400, experiment)
    assert "timed out" in bench.run(experiment).reason
    assert bench.times("run_ended")[0] < 510


def test_after_a_long_outage_the_run_holds_cold(make):
    bench = killed(make, 700)
    run = bench.run(HELD_WARM)
    assert run.status == "held"
    assert "resume_within" in run.reason
    assert bench.truth.heaters["plate"].off_since < 125
    bench.offline(lambda service: service.clear("tester"))
    assert bench.run(HELD_WARM).status == "completed"
    assert bench.truth.pumps["feed"].moved == pytest.approx(1)


def test_a_held_run_is_stored_as_the_previous_release_reads_it(make):
    bench = killed(make, 700)
    bench.run(HELD_WARM)

    async def stored(service):
        [(details,)] = service.store.database.execute("SELECT details FROM runs")
        return json.loads(details), service.store.recall(service.bench.name)["session/r1"]["holds"]

    details, holds = bench.offline(stored)
    assert holds["outage"].keys() == {"reason", "remedy", "since", "by_person", "cold"}
    assert details["goal"] is None
    assert not details.keys() & {"shared", "ending", "pruned"}


def test_a_clock_that_was_set_back_is_an_outage_of_unknown_length(make):
    bench = killed(make, 5)
    bench.bench.epoch -= 3600
    assert "clock was set back" in bench.run(HELD_WARM).reason


def test_interlocks_are_checked_before_heat_is_restored(make):
    guard = "interlocks: {cold: {when: probe.temperature < 44 degC, then: trip}}"
    experiment = recipe(HEAT, "wait: {duration: 1 h}", more=guard)
    bench = killed(make, 500, experiment, "simulation: {containers: {flask: {temperature: 48 degC}}}")
    assert "interlock cold" in bench.run(experiment).reason
    assert bench.truth.heaters["plate"].off_since < 125


def test_an_edited_file_does_not_continue_the_old_run(make):
    bench = killed(make, 5)
    edited = HELD_WARM.replace("5 min", "10 s")
    with pytest.raises(Refused, match=r"flask may not be ready: run r1 was aborted.*edited"):
        bench.run(edited)
    bench.offline(lambda service: service.clear("tester"))
    assert bench.run(edited).id == "r2"


def test_a_questions_deadline_survives_a_restart(make):
    experiment = recipe("ask: {message: 'Ready?', timeout: 5 min}", DOSE)
    bench = killed(make, 100, experiment)
    assert bench.run(experiment).status == "failed"
    assert 300 <= bench.times("run_ended")[0] < 310
    assert bench.truth.pumps["feed"].starts == 0


def fill_disk(labd):
    def full():
        raise StoreError("database or disk is full")

    labd.store.database.transaction = full


def test_with_a_full_disk_nothing_new_starts(make):
    bench = make()
    run = bench.run(recipe(HEAT, "wait: {duration: 30 s}", DOSE), at={20: fill_disk})
    assert run.status == "failed"
    assert "cannot be written" in run.reason
    assert bench.truth.pumps["feed"].starts == 0
    assert bench.truth.heaters["plate"].off_since is not None
    assert bench.said("disk_failing")


def test_a_pump_does_not_start_if_its_intent_cannot_be_written(make):
    bench = make()

    def fill_while_it_is_prepared(labd):
        labd.lines["COM2"].trace = lambda way, data: b"CLDINF" in data and fill_disk(labd)

    assert (
        "cannot be written"
        in bench.run(recipe("wait: {duration: 5 s}", DOSE), at={2: fill_while_it_is_prepared}).reason
    )
    assert bench.truth.pumps["feed"].starts == 0


def test_with_a_full_disk_a_stop_still_works_and_is_told(make):
    bench = make()
    experiment = recipe(HEAT, "dose: {pump: feed, volume: 10 mL, rate: 1 mL/min}")
    bench.run(experiment, at={20: fill_disk, 30: lambda labd: labd.tripping.stop("tester")})
    assert bench.truth.heaters["plate"].off_since < 30.2
    assert bench.truth.pumps["feed"].moved < 0.51
    assert bench.said("trip")


def test_with_a_hung_disk_a_stop_does_not_wait(make):
    bench = make()

    def hang(labd):
        asyncio.get_running_loop().run_in_executor = lambda *_: asyncio.get_running_loop().create_future()

    bench.run(HELD_WARM, at={20: hang, 30: lambda labd: labd.tripping.stop("tester")})
    assert bench.truth.heaters["plate"].off_since < 30.2
