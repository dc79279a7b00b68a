"""A small lab for tests to build on: a flask with a hotplate, a syringe pump and a thermocouple."""

import io

from ruamel.yaml import YAML

_LAB = """\
containers:
  flask: {capacity: 200 mL, volume: 50 mL}
  syringe: {capacity: 10 mL, volume: 10 mL}
instruments:
  plate:
    driver: ika
    port: socket://127.0.0.1:4001
    vessel: flask
    sensor: probe.temperature
    limits: {temperature: 150 degC}
  feed:
    driver: new-era
    port: socket://127.0.0.1:4002
    diameter: 14.43 mm
    source: syringe
    into: flask
    limits: {dose: 5 mL, rate: 8 mL/min, per_hour: 8 mL}
  probe:
    driver: modbus-sensor
    port: tcp://127.0.0.1:4003
    address: 1
    channels:
      temperature: {register: 0, type: int16, scale: 0.1, unit: degC, invalid: [0x8000]}
"""


def small_lab(changes="{}"):
    """The lab file's text, with the YAML `changes` merged in."""
    yaml, text = YAML(), io.StringIO()
    yaml.width = 1000
    sections = merged(yaml.load(_LAB), yaml.load(changes)).items()
    yaml.dump(dict(sorted(sections, key=lambda section: isinstance(section[1], dict))), text)  # plain keys first
    return text.getvalue()


def merged(base, changes):
    """Mappings are merged key by key, and a null removes its key."""
    both = {
        key: merged(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in changes.items()
    }
    return {key: value for key, value in {**base, **both}.items() if value is not None}
