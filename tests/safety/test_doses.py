"""A dose is delivered at most once."""

import re

import pytest

from labd.config.lab import parse_lab
from labd_drivers.base import Alarm
from tests.safety.benches import PUMPS, act, at_once, fault, lab, recipe, sleep

FIVE_ML = recipe("dose: {pump: feed, volume: 5 mL, rate: 5 mL/min}")
START = {"new-era": "RUN", "new-era-basic": "RUN", "atlas-pump": "D,1", "harvard": "irun"}
every_pump = pytest.mark.parametrize("pump", PUMPS)


def moved(bench):
    return bench.truth.pumps["feed"].moved


def having_moved(bench, volume):
    return lambda count, moment: bench.simulation.world.pumps["feed"].moved >= volume


def clear(bench, **how):
    return bench.offline(lambda service: service.clear("tester", **how))


@every_pump
def test_the_intent_is_on_the_disk_before_the_pump_starts(make, pump):
    bench = make(pump=pump)
    bench.run(FIVE_ML, dies=lambda count, moment: bench.simulation.world.pumps["feed"].running)
    [transfer] = bench.rows("transfers")
    assert (transfer.status, transfer.confirmed) == ("open", 0)


@every_pump
def test_a_start_whose_reply_is_lost_is_not_sent_again(make, pump):
    bench = make(pump=pump, faults=[fault("lost_reply", "feed", at=0.9, match=START[pump], times=1)])
    run = bench.run(recipe("wait: {duration: 2 s}", "dose: {pump: feed, volume: 1 mL, rate: 10 mL/min}"))
    assert run.status == "completed"
    assert sum(what == "sent" and START[pump].encode() in data for what, _, data in bench.lives[0].moments) == 1
    assert moved(bench) == pytest.approx(1, abs=0.02)


@every_pump
def test_after_a_kill_only_the_remainder_is_delivered(make, pump):
    bench = make(pump=pump)
    assert bench.run(FIVE_ML, dies=having_moved(bench, 2)) is None
    bench.bench.skip(4)
    run = bench.run(FIVE_ML)
    assert (run.id, run.status) == ("r1", "completed")
    assert moved(bench) == pytest.approx(5, abs=0.03)
    assert bench.rows("trials")[0].disturbed


def test_the_record_says_what_the_pumps_own_count_showed_after_a_kill(make):
    bench = make()
    bench.run(FIVE_ML, dies=having_moved(bench, 2))
    bench.bench.skip(600)  # it ends the dose by itself
    bench.run(FIVE_ML)
    (said,) = bench.said("counted")
    assert float(re.search(r"([\d.]+) of 5 mL had gone into flask", said)[1]) == pytest.approx(moved(bench), abs=0.03)


@every_pump
def test_a_pump_that_lost_power_leaves_a_range_and_holds(make, pump):
    bench = make(pump=pump, faults=[fault("power_cut", "feed", at=20, duration=2)])
    run = bench.run(FIVE_ML)
    sure, maybe = map(float, re.search(r"([\d.]+) mL confirmed, up to ([\d.]+) mL uncertain", run.reason).groups())
    assert run.status == "held"
    assert sure <= moved(bench) <= sure + maybe < 2.5
    before = moved(bench)
    assert bench.run(FIVE_ML).status == "held"
    assert moved(bench) == before
    clear(bench, delivered=f"{before:.3f} mL")
    assert moved(bench) == before
    assert bench.run(FIVE_ML).status == "completed"
    assert moved(bench) == pytest.approx(5, abs=0.03)


@every_pump
def test_a_counter_that_was_reset_while_labd_was_dead_is_not_believed(make, pump):
    bench = make(pump=pump, faults=[fault("power_cut", "feed", at=25, duration=2)])
    bench.run(FIVE_ML, dies=bench.after(20))
    bench.bench.skip(20)
    before = moved(bench)
    assert "uncertain" in bench.run(FIVE_ML).reason
    assert moved(bench) == before


def test_a_volume_that_arrived_as_another_is_caught_by_the_read_back(make):
    bench = make(pump="new-era-basic")
    port = bench.simulation.ports["COM2"]
    receive = port.receive
    port.receive = lambda data, now: receive(data.replace(b"VOL2", b"VOL9"), now)
    assert "VOL is 9" in bench.run(FIVE_ML).reason
    assert bench.truth.pumps["feed"].starts == 0


def test_a_pump_that_runs_past_its_deadline_is_stopped(make):
    bench = make()
    at = {20: lambda _: bench.truth.pumps["feed"].run(1e-5)}
    assert "feed stalled" in bench.run(FIVE_ML, at=at, dies=bench.after(200)).reason


def test_a_counter_that_goes_back_is_not_believed(make):
    bench = make()
    run = bench.run(FIVE_ML, at={45: lambda _: setattr(bench.truth.pumps["feed"], "forward", 0.1)})
    assert "went back" in run.reason
    assert moved(bench) < 5.01


def test_after_a_reset_alarm_even_a_plausible_counter_is_not_believed(make):
    at = {20: lambda labd: labd.instruments["feed"].driver.on_alarm(Alarm("reset", "it was reset"))}
    assert "uncertain dose" in make().run(FIVE_ML, at=at).reason


def test_an_uncertain_dose_uses_up_the_hourly_budget(make):
    bench = make("instruments: {feed: {limits: {per_hour: 6 mL}}}", faults=[fault("power_cut", "feed", at=25)])
    bench.run(FIVE_ML, dies=bench.after(20))
    bench.bench.skip(20)
    bench.run(FIVE_ML)
    clear(bench)
    bench.run(FIVE_ML)
    assert "`per_hour`" in bench.live(lambda service: act(service, "dose", "key", pump="feed", volume="2 mL")).message


def test_a_pump_gives_one_dose_at_once(make):
    bench = make()

    async def work(service):
        return await at_once(service, [act(service, "dose", key, pump="feed", volume="1 mL") for key in "ab"])

    assert sorted(entry.status for entry in bench.live(work)) == ["done", "refused"]
    assert moved(bench) == pytest.approx(1)


def test_an_uncertain_dose_counts_in_full_where_that_is_the_careful_side(make):
    bench = make(faults=[fault("power_cut", "feed", at=25, duration=2)])
    bench.run(FIVE_ML, dies=bench.after(20))
    bench.bench.skip(20)
    bench.run(FIVE_ML)
    levels = bench.offline(lambda service: service.status()).containers
    assert levels["flask"].high == pytest.approx(55)
    assert levels["syringe"].low == pytest.approx(55)
    assert levels["syringe"].high > 58
    before = moved(bench)
    clear(bench)
    assert bench.run(FIVE_ML).status == "completed"
    assert moved(bench) == before


def test_an_uncertain_dose_locks_the_pump_for_every_caller(make):
    bench = make(faults=[fault("power_cut", "feed", at=20, duration=2)])

    async def work(service):
        run = await bench.carry_out(service, FIVE_ML, until_held=True)
        await service.queue.abort(run, "tester")
        return await service.manual.act("tester", "dose", {"pump": "feed", "volume": "1 mL"}, "key", by_person=True)

    entry = bench.live(work)
    assert (entry.status, bench.truth.pumps["feed"].starts) == ("refused", 1)
    assert "labd clear" in entry.message


def test_a_volume_outside_the_uncertain_range_is_refused(make):
    bench = make(faults=[fault("power_cut", "feed", at=20, duration=2)])
    bench.run(FIVE_ML)
    with pytest.raises(ValueError, match="that dose was between"):
        clear(bench, delivered="4.9 mL")


@every_pump
@pytest.mark.parametrize(("volume", "status"), [("0 mL", "done"), ("0.00001 mL", "refused")])
def test_what_would_be_encoded_as_zero_never_starts_the_pump(make, pump, volume, status):
    bench = make(pump=pump)
    assert bench.live(lambda service: act(service, "dose", "k", pump="feed", volume=volume)).status == status
    assert bench.truth.pumps["feed"].starts == 0


def test_a_volume_that_works_out_negative_is_refused(make):
    bench = make(pump="atlas-pump")
    run = bench.run(
        recipe(
            "measure: {channel: probe.temperature, duration: 4 s, name: t}",
            "dose: {pump: feed, volume: ($t - 30 degC) * 1 mL/K}",
        )
    )
    assert (run.status, bench.truth.pumps["feed"].starts) == ("failed", 0)


def test_a_pump_that_would_dose_at_power_up_is_not_used(make):
    bench = make("simulation: {instruments: {feed: {quirks: [doses_at_power_up]}}}", pump="atlas-pump")
    assert "Dstart" in bench.run(FIVE_ML).reason
    assert moved(bench) < 0.5


@pytest.mark.parametrize("quirk", ["restarts_after_power_cut", "stored_program"])
def test_nothing_that_is_stored_in_a_pump_runs_by_itself(make, quirk):
    faults = [fault("power_cut", "feed", at=40, duration=1)]
    bench = make(f"simulation: {{instruments: {{feed: {{quirks: [{quirk}]}}}}}}", faults=faults)
    seen = []
    at = {10: lambda _: seen.append(moved(bench))}
    bench.run(recipe("wait: {duration: 20 s}", "dose: {pump: feed, volume: 5 mL, rate: 5 mL/min}"), at=at)
    bench.bench.skip(600)
    assert moved(bench) - sum(seen) < 2
    assert not bench.truth.pumps["feed"].running


@every_pump
def test_a_long_dose_stops_soon_after_labd_dies(make, pump):
    bench = make(pump=pump)
    bench.run(recipe("dose: {pump: feed, volume: 20 mL, rate: 1 mL/min}"), dies=bench.after(100))
    bench.bench.skip(1800)
    assert moved(bench) < 2.8


@pytest.mark.parametrize("pump", ["new-era", "harvard"])
def test_a_stalled_pump_is_not_tried_again_unseen(make, pump):
    bench = make(pump=pump, faults=[fault("stall", "feed", at=20)])
    assert "feed stalled" in bench.run(FIVE_ML).reason
    assert moved(bench) < 2
    clear(bench)
    assert bench.run(FIVE_ML).status == "completed"
    assert moved(bench) == pytest.approx(5, abs=0.03)


@every_pump
def test_a_cable_that_is_out_for_a_while_changes_no_volume(make, pump):
    bench = make(pump=pump, faults=[fault("cable_out", "feed", at=20, duration=25)])
    assert bench.run(FIVE_ML).status == "completed"
    assert moved(bench) == pytest.approx(5, abs=0.03)


@every_pump
@pytest.mark.parametrize("kind", ["late_reply", "split_reply", "garbled_reply", "lost_request"])
def test_a_bad_line_changes_no_volume(make, pump, kind):
    bench = make(pump=pump, faults=[fault(kind, "feed", at=2, chance=0.08)])
    assert bench.run(FIVE_ML).status == "completed"
    assert moved(bench) == pytest.approx(5, abs=0.05)


def test_two_doses_at_once_cannot_share_the_same_room(make):
    second = "{driver: atlas-pump, port: COM4, source: syringe, into: flask, limits: {dose: 20 mL}}"
    bench = make(f"{{containers: {{flask: {{capacity: 65 mL}}}}, instruments: {{other: {second}}}}}", pump="harvard")

    async def work(service):
        doses = [{"pump": pump, "volume": "10 mL", "rate": "5 mL/min"} for pump in ("feed", "other", "feed")]
        acts = [service.manual.act("tester", "dose", each, str(key), by_person=True) for key, each in enumerate(doses)]
        return await at_once(service, acts)

    assert sorted(entry.status for entry in bench.live(work)) == ["done", "refused", "refused"]
    assert bench.truth.containers["flask"].volume == pytest.approx(60, abs=0.05)


def test_the_same_key_gives_the_first_outcome_even_after_a_restart(make):
    bench = make()

    def dose(service):
        return service.manual.act("tester", "dose", {"pump": "feed", "volume": "1 mL"}, "once", by_person=False)

    assert bench.live(dose).message == bench.live(dose).message
    assert moved(bench) == pytest.approx(1)


@pytest.mark.parametrize("blocked", [False, True])
@pytest.mark.parametrize("death", [8, 15, 20])
def test_a_dose_is_verified_against_its_first_weighing_over_a_kill(make, death, blocked):
    balance = "instruments: {plate: null, probe: null, balance: {driver: mettler, port: COM4, vessel: flask}}"
    bench = make(balance, faults=[fault("blocked", "feed")] * blocked)
    experiment = recipe(
        "dose: {pump: feed, volume: 1.5 mL, verify: {channel: balance.mass, density: 1 g/mL, within: 5 %}}"
    )
    assert bench.run(experiment, dies=bench.after(death)) is None
    assert bench.run(experiment).status == ("held" if blocked else "completed")
    assert moved(bench) == pytest.approx(0 if blocked else 1.5, abs=0.01)


BY_HAND = {"driver": "manual", "port": None, "diameter": None}


def test_a_dose_whose_pump_has_become_manual_still_counts_towards_the_hour(make):
    hourly = {"limits": {"per_hour": "6 mL"}}
    bench = make({"instruments": {"feed": hourly}})
    bench.live(lambda service: act(service, "dose", "a", pump="feed", volume="4 mL"), dies=bench.after(15))
    bench.lab = parse_lab(lab({"instruments": {"feed": hourly | BY_HAND}}))
    bench.live(lambda service: service.clear("tester"))
    entry = bench.live(lambda service: act(service, "dose", "b", pump="feed", volume="3 mL"))
    assert (entry.status, "2 mL of it is left" in entry.message) == ("refused", True)


def test_nobody_is_asked_for_a_remainder_that_cannot_be_pipetted(make):
    bench, dose = make(), recipe("dose: {pump: feed, volume: 1.0004 mL, rate: 10 mL/min}", "wait: {duration: 1 min}")
    assert bench.run(dose, dies=lambda *_: bench.simulation.world.pumps["feed"].moved > 0.9) is None
    bench.bench.skip(5)
    bench.live(lambda service: sleep(service, 10))
    bench.lab = parse_lab(lab({"instruments": {"feed": BY_HAND}}))
    assert bench.run(dose).status == "completed"
    assert bench.said("question") == []
