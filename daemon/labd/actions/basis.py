"""The conditions under which a result was taken."""

from collections.abc import Mapping

from labd.bench.bench import Bench
from labd.bench.session import Session
from labd.core.text import figure
from labd.core.units import Quantity


def conditions_now(bench: Bench, session: Session, given: Mapping[str, Quantity | str]) -> dict[str, str]:
    """The values `given` to a procedure or a loop, the setpoints, the heated vessels' temperatures, and all doses."""
    lab, found = bench.lab, {name: str(value) for name, value in given.items()}
    for name, output in session.outputs.items():
        instrument = lab.instruments[name]
        if output.to is not None:
            found[f"{name} set to"] = f"{figure(output.to)} degC"
        if instrument.sensor and (celsius := bench.channels.celsius(instrument.sensor)) is not None:
            found[instrument.sensor] = f"{figure(celsius)} degC"
        for key in output.values.keys() & instrument.setpoints.keys():
            found[f"{name}.{key}"] = instrument.setpoints[key].show(output.values[key])
    for pump in lab.having("pump"):
        if (moved := bench.inventory.liquid(session.owner, pump)).high:
            found[f"{pump}.delivered"] = str(moved)
    return found
