"""Drivers by the name that a lab file gives them. Other packages add theirs to the entry-point group `labd.drivers`."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from labd_drivers.base import Driver

GROUP = "labd.drivers"
BUILT_IN = {
    "ika": "heaters.ika:Ika",
    "julabo": "heaters.julabo:Julabo",
    "eurotherm": "heaters.eurotherm:Eurotherm",
    "modbus-heater": "heaters.modbus:ModbusHeater",
    "new-era": "pumps.new_era:NewEra",
    "atlas-pump": "pumps.atlas:AtlasPump",
    "harvard": "pumps.harvard:Harvard",
    "modbus-sensor": "sensors.modbus:ModbusSensor",
    "atlas-sensor": "sensors.atlas:AtlasSensor",
    "mettler": "sensors.mettler:Mettler",
    "line-sensor": "sensors.line:LineSensor",
    "modbus-switch": "switches.modbus:ModbusSwitch",
}


def driver_names() -> list[str]:
    return sorted({*BUILT_IN, *entry_points(group=GROUP).names})


@cache
def driver_class(name: str) -> type[Driver[Any]]:
    """Import just this driver. Raises KeyError for an unknown name; a plug-in cannot replace a built-in one."""
    if name in BUILT_IN:
        point = EntryPoint(name, f"labd_drivers.{BUILT_IN[name]}", GROUP)
    else:
        point = entry_points(group=GROUP)[name]
    found = point.load()
    if not (isinstance(found, type) and issubclass(found, Driver)):
        raise TypeError(f"the driver {name} is registered as {point.value}, which is not a subclass of Driver")
    return found
