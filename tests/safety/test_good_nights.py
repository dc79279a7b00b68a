"""What must not trip, hold or be refused."""

import pytest

from tests.safety.benches import fault, recipe, sleep

SLOW = "poll: 5 s\n"


def undisturbed(bench, run):
    return (run.status, bench.said("trip"), bench.said("hold")) == ("completed", [], [])


def test_a_slow_feed_within_its_hourly_limit_goes_on_after_a_restart(make):
    bench = make(SLOW + "instruments: {plate: null, probe: null, feed: {limits: {per_hour: 6.5 mL}}}")
    experiment = recipe("dose: {pump: feed, volume: 8 mL, rate: 6 mL/h}")
    bench.run(experiment, dies=bench.after(400))
    assert bench.run(experiment, dies=bench.after(460)) is None
    assert bench.truth.pumps["feed"].running


def test_one_bad_reading_at_a_slow_poll_does_not_trip(make):
    bench = make(
        "poll: 60 s", heater="julabo", pump="harvard", faults=[fault("probe_sentinel", "probe", at=115, duration=10)]
    )
    assert undisturbed(bench, bench.run(recipe("heat: {heater: plate, to: 50 degC}", "wait: {duration: 5 min}")))


BIG = "containers: {flask: {capacity: 2 L, volume: 1.5 L}}\n"


@pytest.mark.parametrize(
    ("heater", "more", "to"),
    [
        ("ika", BIG + "instruments: {plate: {probe: true}}", "80 degC"),
        ("ika", BIG, "80 degC, control: probe.temperature"),
        ("ika", "instruments: {plate: {limits: {temperature: 200 degC}}}", "104 degC, control: probe.temperature"),
        ("julabo", "instruments: {plate: {limits: {min_temperature: -10 degC}}}", "2 degC, control: probe.temperature"),
    ],
    ids=["a plate's own probe", "a big vessel", "boiling", "cooling"],
)
def test_heating_that_is_sound_does_not_trip(make, heater, more, to):
    bench = make(SLOW + more, heater=heater)
    run = bench.run(recipe(f"heat: {{heater: plate, to: {to}}}", "wait: {duration: 25 min}"))
    assert undisturbed(bench, run), run.reason


@pytest.mark.parametrize("probe", [False, True])
def test_a_person_can_use_the_hotplate_while_labd_idles(make, probe):
    bench = make({"poll": "5 s", "instruments": {"plate": {"probe": probe}}})

    async def work(service):
        bench.truth.heaters["plate"].set(on=True, setpoint=80)
        await sleep(service, 900)
        return bench.truth.containers["flask"].temperature

    assert bench.live(work) > 50
    assert not bench.said("trip")


def test_an_exotherm_is_not_taken_for_a_heater_that_is_stuck_on(make):
    chemistry = """simulation:
      species: {a: {}, b: {}}
      containers: {flask: {contents: {a: 8 mol/L}}}
      reactions: [{equation: a -> b, k: 0.002 1/s, enthalpy: -200 kJ/mol}]"""
    bench = make(SLOW + chemistry)
    assert undisturbed(bench, bench.run(recipe("wait: {duration: 20 min}")))
    assert bench.truth.containers["flask"].peak_temperature > 60
