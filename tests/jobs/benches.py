"""A small lab that is put together from parts, since each instrument that is polled costs time."""

import json
from textwrap import dedent

from labd.store.store import Store
from tests.support.simulated import Simulated

PARTS = {
    "plate": "{driver: ika, port: COM1, vessel: flask, watchdog: 30 s, "
    "limits: {temperature: 150 degC, speed: 900 rpm}}",
    "probe": "{driver: modbus-sensor, port: COM2, vessel: flask, "
    "channels: {temperature: {register: 0, type: int16, scale: 0.1, unit: degC, invalid: [0x8000]}}}",
    "feed": "{driver: new-era, port: COM3, diameter: 26.59 mm, watchdog: 30 s, source: stock, into: flask, "
    "limits: {dose: 10 mL, rate: 20 mL/min}}",
    "second": "{driver: new-era, port: COM4, diameter: 26.59 mm, watchdog: 30 s, source: other, into: flask, "
    "limits: {dose: 10 mL, rate: 20 mL/min}}",
    "drain": "{driver: atlas-pump, port: COM5, source: flask, into: waste, limits: {dose: 80 mL, rate: 100 mL/min}}",
    "pipette": "{driver: manual, source: other, into: flask, limits: {dose: 5 mL}}",
    "ph": "{driver: atlas-sensor, port: COM6, vessel: flask}",
    "balance": "{driver: mettler, port: COM7, vessel: waste}",
    "valve": "{driver: modbus-switch, port: COM8}",
}


def lab(parts, *, poll="1 s", stock="30 mL", more="", **simulation):
    """A lab file with these instruments. Keywords make up its `simulation:` section."""
    instruments = "".join(f"\n  {name}: {PARTS[name]}" for name in parts.split()) or " {}"
    return f"""
poll: {poll}
containers:
  flask: {{capacity: 100 mL, volume: 50 mL}}
  stock: {{capacity: 60 mL, volume: {stock}}}
  other: {{capacity: 60 mL, volume: 30 mL}}
  waste: {{capacity: 500 mL}}
instruments:{instruments}
simulation: {json.dumps(simulation)}
{more}
"""


def procedure(*actions, more=""):
    return "procedure:\n" + "".join(f"  - {action}\n" for action in actions) + dedent(more)


def fault(kind, instrument, at="0 s", **more):
    return {"kind": kind, "instrument": instrument, "at": at, **more}


def record(bench, table):
    with Store(bench.folder) as store:
        return getattr(store, table).all()


def results(bench):
    """Of the only trial."""
    (trial,) = record(bench, "trials")
    assert trial.status == "done", trial.reason
    return trial.results


def ran(folder, lab_text, *actions, more="", watch=None, status="completed"):
    """Run these actions until they end or hold. `watch` is called with the world every second."""
    bench = Simulated(lab_text, folder)
    bench.simulation.on_step = watch
    bench.last = bench.run(procedure(*actions, more=more), until_held=True)
    assert bench.last.status == status, bench.last.reason
    return bench
