"""The examples' chemistry suits their experiments. Judged on the world alone, with no driver in between."""

import struct

import pytest

from labd_simulators.world.liquid import Liquid
from tests.simulators.benches import Thermostat, example


def after(world, seconds, celsius, **volumes):
    """The amounts in a mixture of stocks that was held at one temperature."""
    mixture = Liquid()
    for stock, volume in volumes.items():
        mixture.mix(Liquid.of(world.containers[stock].setup, volume, celsius))
    world.kinetics.react(mixture, seconds)
    return mixture.amounts


def demo_yield(world, celsius, percent):
    return 100 * after(world, 915, celsius, substrate_stock=30, catalyst_stock=percent)["product"] / 6


def test_the_demo_is_a_real_search_on_a_broad_hill():
    world = example("demo").world
    yields = [
        demo_yield(world, 50 + 150 * (row + 0.5) / 50, 0.1 + 1.9 * (column + 0.5) / 25)
        for row in range(50)
        for column in range(25)
    ]
    assert 0.02 < sum(value >= 85 for value in yields) / len(yields) < 0.03
    assert sum(value >= 40 for value in yields) / len(yields) > 0.4
    for point in [(125, 1.05), (50, 0.1), (50, 2), (200, 0.1), (200, 2)]:
        assert demo_yield(world, *point) < 60


@pytest.mark.parametrize(("celsius", "low", "high"), [(156, 85, 90), (200, 0, 20)])
def test_a_demo_trial_takes_about_an_hour_and_the_analyser_sees_its_yield(celsius, low, high):
    sim = example("demo")
    flask = sim.world.containers["flask"]
    sim.pour("charge", 30, 0)
    heat = Thermostat(sim, celsius, limit=290)
    heat.settle(within=2, seconds=60, timeout=1800)
    sim.pour("catalyst", 0.9, sim.world.now)
    heat.hold(915)
    request = bytes.fromhex("0001 0000 0006 01 03 0000 0002")
    ((_, reply),) = sim.ports["tcp://127.0.0.1:4004"].receive(request, sim.world.now)
    assert low < 100 * flask.amounts["product"] / 6 < high
    assert struct.unpack(">f", reply[9:])[0] == pytest.approx(100 * flask.amounts["product"] / 6, abs=2)
    heat.plate.set(on=False)
    sim.advance(70 * 60)
    assert flask.temperature < 55


def test_the_addition_answers_its_test_dose_and_has_to_pause():
    sim = example("addition")
    world, flask, feed = sim.world, sim.world.containers["flask"], sim.world.pumps["feed"]
    heat = Thermostat(sim, 45, limit=120)
    heat.settle(within=0.3, seconds=300, timeout=5400)
    seen = [flask.temperature]
    sim.on_step = lambda world: seen.append(flask.temperature)
    feed.run(0.67 / 60, 1)
    heat.hold(120)
    assert max(seen) > seen[0] + 1.2
    began = world.now
    while feed.moved < 19.999:
        if flask.temperature > 48:
            feed.halt()
        elif flask.temperature < 46 and not feed.running:
            feed.run(0.67 / 60, 20 - feed.moved)
        heat.step()
    assert 3 <= feed.starts <= 12
    assert world.now - began < 2 * 3600
    assert 42 < min(seen) < max(seen) < 50
    assert max(later - earlier for earlier, later in zip(seen, seen[60:], strict=False)) < 1.8


def test_the_hydrolysis_takes_most_of_two_days_at_a_pace_that_the_base_can_follow():
    world = example("ph-stat").world
    assert 7 < world.containers["flask"].ph < 7.4
    made = {hours: after(world, 3600 * hours, 37, flask=100, enzyme=2)["acetate"] for hours in (1, 20, 44)}
    assert 1 < made[1] < 5  # mmol, and so mL of base
    assert made[20] < 49 < made[44]


def test_a_weighed_sample_titrates_to_its_purity():
    sim = example("titration")
    beaker = sim.world.containers["beaker"]

    def titre():
        sim.pour("fill", 50, 0)
        while beaker.ph < 8.2:
            sim.pour("burette", 0.01, 0)
        volume = beaker.volume - 50
        sim.pour("tip_out", 100, 0)
        return volume

    blank = titre()
    for _ in range(2):  # asked again, as after a crash
        assert sim.operator.reply("ask", "Next sample on the balance", [], 0).yes
    volume = titre() - blank
    mass = float(sim.ports["socket://127.0.0.1:4006"].receive(b"SI\r\n", 60)[-1][1].split()[2])
    assert 0 < blank < 0.1
    assert 7 < volume < 15
    assert 100 * volume * 0.1e-3 * 204.22 / mass == pytest.approx(99.5, abs=0.3)
    assert len(sim.world.samples) == 1


def test_in_the_optimization_purity_limits_the_yield():
    world = example("optimise").world

    def result(celsius, percent):
        volumes = {"substrate_stock": 30, "catalyst_stock": 1.2 * percent, "solvent_stock": 6 - 1.2 * percent}
        amounts = after(world, 3600, celsius, **volumes)
        return 83 * amounts["product"] / amounts["standard"], 100 * amounts["byproduct"] / amounts["standard"]

    results = [result(celsius, percent) for celsius in range(50, 81, 5) for percent in (0.5, 1, 2, 3, 4, 5)]
    assert max(results)[1] > 2
    assert max(value for value, impurity in results if impurity < 2) > 80 > result(65, 2)[0]


def test_hplc_results_belong_to_their_own_vial_and_come_in_any_order():
    sim = example("optimise")
    flask, replies = sim.world.containers["flask"], []
    sim.pour("substrate", 30, 0)
    for trial in range(6):
        flask.amounts["product"] = flask.amounts["standard"] * trial / 10
        sim.pour("sampler", 1.5, 0)
        replies.append(sim.operator.reply("result", f"sample {trial}", ["product", "standard"], 0))
    replies.append(sim.operator.reply("result", "sample 2", ["product", "standard"], 0))
    ratios = [reply.values["product"] / reply.values["standard"] for reply in replies]
    assert ratios == pytest.approx([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.2], abs=0.01)
    assert [reply.delay for reply in replies] != sorted(reply.delay for reply in replies)
    assert sim.world.containers["vials"].volume == pytest.approx(9)


def test_the_flow_screen_gives_the_steady_yield_only_after_a_residence_time():
    sim = example("flow")
    Thermostat(sim, 80, limit=140).settle(within=1, seconds=180, timeout=3 * 3600)
    bath, began = sim.world.containers["bath"], sim.world.now
    sim.on_step = lambda world: setattr(bath, "temperature", 80)
    for name in "ab":
        sim.world.pumps[name].run(0.2 / 60)

    def vial(until):
        return sim.operator.reply("result", str(until), ["yield"], began + until).values["yield"]

    assert vial(280) < 2
    assert sim.operator.reply("ask", "Switch to the next vial", [], began + 900).delay < 120
    amounts = after(sim.world, 300, 80, stock_a=1, stock_b=1)
    assert 60 < vial(1050) == pytest.approx(100 * amounts["product"] / amounts["standard"], abs=1.5)
    mass = float(sim.ports["socket://127.0.0.1:4006"].receive(b"SI\r\n", began + 1050)[-1][1].split()[2])
    assert mass == pytest.approx(7 * 0.87, abs=0.01)
