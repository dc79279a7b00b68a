import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labd_simulators import ContainerSpec, InstrumentSpec, Scenario, Simulation
from tests.simulators.benches import Wire

SNAR = [  # Hone et al., React. Chem. Eng. 2 (2017) 103
    {"equation": "A + B -> P", "k": 0.579, "at": 90, "activation": 33.3},
    {"equation": "A + B -> Q", "k": 0.0270, "at": 90, "activation": 35.3},
    {"equation": "P + B -> D", "k": 0.00865, "at": 90, "activation": 38.9},
    {"equation": "Q + B -> D", "k": 0.0163, "at": 90, "activation": 44.8},
]


def bench(contents, stock=None, volume=50, **scenario):
    """A flask that is filled from a stock by hand."""
    containers = {"flask": ContainerSpec(200, volume), "stock": ContainerSpec(1000, 1000)}
    hand = InstrumentSpec("manual", None, source="stock", into="flask")
    setups = {"flask": {"contents": contents, **scenario.pop("flask", {})}, "stock": stock or {}}
    sim = Simulation(containers, {"hand": hand}, Scenario.model_validate({"containers": setups, **scenario}))
    return sim, sim.world.containers["flask"]


def test_the_plate_overshoots_and_the_flask_follows_in_minutes_with_an_offset():
    wire = Wire("ika", "\r\n")
    plate, seen = wire.world.heaters["it"], []
    wire.sim.on_step = lambda world: seen.append((plate.plate_temperature, wire.flask.temperature))
    wire.ask("OUT_SP_4 400", "START_4", "OUT_SP_1 80", "START_1")
    wire.wait(3600)
    assert 80.5 < max(hot for hot, _ in seen) < 90
    assert plate.plate_temperature == pytest.approx(80, abs=0.1)
    assert 70 < wire.flask.temperature < 75
    assert 180 < next(second for second, (_, flask) in enumerate(seen) if flask > 54) < 420
    wire.ask("STOP_1")
    wire.wait(7200)
    assert 30 * 60 < next(second for second, (_, flask) in enumerate(seen[3600:]) if flask < 30) < 60 * 60


def test_how_often_the_world_is_looked_at_changes_nothing():
    def run(step):
        wire = Wire("new-era", scenario={"containers": {"stock": {"temperature": 60}}})
        wire.ask("", "RAT7MM", "VOL5", "RUN")
        for index in range(round(60 / step)):
            wire.sim.advance((index + 1) * step)
        return wire.flask.volume, wire.flask.temperature

    assert run(0.04) == pytest.approx(run(60), abs=1e-6)


def test_mixing_shares_heat_and_an_overflow_is_spilled():
    sim, flask = bench({"salt": 1}, {"temperature": 82})
    sim.pour("hand", 50, 0)
    assert flask.temperature == pytest.approx(22 + 60 * 209 / (418 + flask.walls))
    assert flask.concentration("salt") == 0.5
    sim.pour("hand", 150, 0)
    assert (flask.volume, flask.peak_volume, flask.spilled, flask.amounts["salt"]) == (200, 200, 50, 40)


def test_a_refill_brings_what_the_container_first_held():
    sim, flask = bench({"salt": 1})
    sim.refill("flask", 0, 1)
    assert flask.amounts["salt"] == 0
    sim.refill("flask", 80, 2)
    assert (flask.volume, flask.amounts["salt"]) == (80, 80)


@pytest.mark.parametrize(
    ("minutes", "equivalents", "molar", "celsius", "percent"),
    [(1, 2, 0.3, 90, 83.02), (0.5, 1.5, 0.5, 80, 90.13), (0.5, 1, 0.1, 30, 16.25), (2, 5, 0.5, 120, 1.14)],
)
def test_snar_yields_match_an_independent_integration(minutes, equivalents, molar, celsius, percent):
    sim, flask = bench({"A": molar, "B": molar * equivalents}, reactions=SNAR, ambient=celsius)
    sim.advance(60 * minutes)
    assert 100 * flask.concentration("P") / molar == pytest.approx(percent, abs=0.03)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.floats(-4, 9), min_size=3, max_size=3), st.floats(0, 2), st.floats(0, 30))
def test_matter_is_conserved_however_fast_the_reactions(powers, molar, poured):
    equations = ["A + B -> P", "P + 2 B -> D", "P -> A + B"]
    reactions = [{"equation": text, "k": 10**power} for text, power in zip(equations, powers, strict=True)]
    sim, flask = bench({"A": 1}, {"contents": {"B": molar}}, reactions=reactions)
    sim.pour("hand", poured, 0)
    sim.advance(3)
    a, b, p, d = (flask.amounts.get(name, 0) for name in "ABPD")
    assert min(a, b, p, d) >= 0
    assert (a + p + d, b + p + 3 * d) == pytest.approx((50, molar * poured), abs=1e-6)


def test_the_heat_of_reaction_warms_the_flask():
    sim, flask = bench({"A": 1}, reactions=[{"equation": "A -> P", "k": 1000, "enthalpy": -60}])
    sim.advance(1)
    assert flask.temperature == pytest.approx(22 + 3000 / (209 + flask.walls))


def test_an_enzyme_follows_the_integrated_michaelis_menten_law():
    reaction = {"equation": "S + E -> P + E", "k": 10, "km": {"S": 0.02}}
    sim, flask = bench({"S": 0.1, "E": 1e-5}, reactions=[reaction])
    sim.advance((0.09 + 0.02 * math.log(10)) / 1e-4)
    assert flask.concentration("S") == pytest.approx(0.01, rel=0.01)


@pytest.mark.parametrize(("volume", "ph"), [(0, 2.88), (25, 4.76), (49, 6.45), (50, 8.73), (51, 11.0), (75, 12.3)])
def test_the_titration_curve_of_acetic_acid(volume, ph):
    sim, flask = bench({"acetic": 0.1}, {"contents": {"NaOH": 0.1}}, species={"acetic": {"pka": [4.76]}})
    sim.pour("hand", volume, 0)
    assert flask.ph == pytest.approx(ph, abs=0.01)


@pytest.mark.parametrize(
    ("contents", "ph"), [({}, 7), ({"HCl": 1}, 0), ({"NaOH": 1}, 14), ({"phosphate": 0.1, "NaOH": 0.15}, 7.2)]
)
def test_ph_of_water_strong_solutions_and_a_buffer(contents, ph):
    assert bench(contents, species={"phosphate": {"pka": [2.15, 7.2, 12.35]}})[1].ph == pytest.approx(ph, abs=0.01)


def test_a_coil_gives_solvent_for_one_residence_time_and_then_plug_flow():
    containers = {name: ContainerSpec(10, 0 if name == "out" else 10) for name in ("a", "b", "out")}
    pumps = {name: InstrumentSpec("manual", None, source=name, into="out") for name in "ab"}
    scenario = Scenario(
        containers={"a": {"contents": {"A": 2}}, "b": {"contents": {"B": 2}}, "out": {"coil": {"volume": 2}}},
        reactions=[{"equation": "A + B -> P", "k": 0.01}],
        operator=[{"vial": "out", "values": {"A": {"species": "A"}, "P": {"species": "P"}}}],
    )
    sim = Simulation(containers, pumps, scenario)
    for pump in sim.world.pumps.values():
        pump.run(0.5 / 60)
    vials = [sim.operator.reply("result", str(now), ["A", "P"], now).values for now in (115, 125, 300)]
    assert vials[0] == {"A": 0, "P": 0}
    assert vials[2] == pytest.approx({"A": 1 / 2.2, "P": 1.2 / 2.2}, abs=0.005)
    assert sim.world.containers["out"].volume == pytest.approx(5)
