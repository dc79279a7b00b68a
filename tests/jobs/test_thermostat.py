"""`control` on vessels and heaters that differ a hundredfold, with the default tuning and no driver in between."""

import pytest

from labd.bench.heat.thermostat import Thermostat
from labd.config.lab import parse_lab
from labd.service.simulation import simulate
from labd_simulators.world.liquid import Liquid


@pytest.mark.parametrize(
    ("driver", "capacity", "volume", "target", "minutes", "overshoot"),
    [
        ("ika", 20, 10, 80, 18, 1),
        ("ika", 100, 15, 150, 18, 1),
        ("ika", 200, 100, 37, 18, 1),
        ("ika", 2000, 1400, 60, 45, 3),
        ("julabo", 200, 100, 60, 18, 1),
        ("julabo", 200, 50, 8, 18, 1),
        ("eurotherm", 200, 100, 70, 18, 1),
    ],
)
def test_it_arrives_without_overshoot_and_takes_a_cold_dose(driver, capacity, volume, target, minutes, overshoot):
    lab = parse_lab(f"""
        containers: {{flask: {{capacity: {capacity} mL, volume: {volume} mL}}}}
        instruments:
          heater: {{driver: {driver}, port: COM1, vessel: flask, limits: {{temperature: 250 degC}}}}
    """)
    config, world = lab.instruments["heater"], simulate(lab).world
    thermostat, flask, noise = Thermostat(config, config.limits), world.containers["flask"], world.random("test")
    flask.mixing, world.stirrers = 1.0, {}

    def beyond(minutes):
        for _ in range(12 * minutes):
            reading = round(noise.gauss(flask.temperature, 0.04), 1)
            world.heaters["heater"].set(on=True, setpoint=thermostat.setpoint(target, reading, 5))
            world.advance(world.now + 5)
            yield (flask.temperature - target) * (1 if target > 22 else -1)

    assert max(beyond(minutes)) < overshoot
    assert max(map(abs, beyond(5))) < overshoot
    flask.add(Liquid.of(flask.setup, volume / 8, 22))
    after = list(beyond(20))
    assert max(after) < 2.5
    assert abs(after[-1]) < 1


def test_without_a_reading_it_gives_no_boost_and_it_never_passes_the_limit():
    lab = parse_lab("instruments: {plate: {driver: ika, port: COM1, limits: {temperature: 70 degC}}}")
    thermostat = Thermostat(lab.instruments["plate"], lab.instruments["plate"].limits)
    assert {thermostat.setpoint(60, 22, 5) for _ in range(100)} == {70}
    assert thermostat.setpoint(60, None, 5) == 60
