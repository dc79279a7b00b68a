"""The simulator for each driver. Another package adds its own through the entry point group `labd.simulators`."""

from labd_simulators.instruments.atlas_pump import AtlasPump
from labd_simulators.instruments.atlas_sensor import AtlasSensor
from labd_simulators.instruments.base import Simulator
from labd_simulators.instruments.eurotherm import Eurotherm
from labd_simulators.instruments.harvard import Harvard
from labd_simulators.instruments.ika import Ika
from labd_simulators.instruments.julabo import Julabo
from labd_simulators.instruments.manual import Manual
from labd_simulators.instruments.mettler import Mettler
from labd_simulators.instruments.modbus_sensor import ModbusSensor
from labd_simulators.instruments.new_era import NewEra
from labd_simulators.specs import named

SHIPPED: dict[str, type[Simulator]] = {
    "atlas-pump": AtlasPump,
    "atlas-sensor": AtlasSensor,
    "eurotherm": Eurotherm,
    "harvard": Harvard,
    "ika": Ika,
    "julabo": Julabo,
    "manual": Manual,
    "mettler": Mettler,
    "modbus-sensor": ModbusSensor,
    "new-era": NewEra,
}


def simulator_for(driver: str) -> type[Simulator]:
    if driver in SHIPPED:
        return SHIPPED[driver]
    from importlib.metadata import entry_points

    plugins = {point.name: point for point in entry_points(group="labd.simulators")}
    named({**SHIPPED, **plugins}, driver, "simulator")
    simulator: type[Simulator] = plugins[driver].load()
    return simulator
