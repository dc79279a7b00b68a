"""Drivers for heaters, pumps, sensors and switches. They know nothing of labd, and work alone in a script."""

from typing import Any

from labd_drivers.base import (
    Alarm,
    Channel,
    Compensated,
    Driver,
    Heater,
    Pump,
    PumpRange,
    PumpState,
    Settings,
    Stirrer,
    Switch,
    Timeout,
    Values,
    in_unit,
)
from labd_drivers.errors import BadRequest, DriverError, InstrumentError, LinkError
from labd_drivers.line import Dialect, Line, SerialSettings, ending, urgent
from labd_drivers.registry import driver_class, driver_names

__all__ = [
    "Alarm",
    "BadRequest",
    "Channel",
    "Compensated",
    "Dialect",
    "Driver",
    "DriverError",
    "Heater",
    "InstrumentError",
    "Line",
    "LinkError",
    "Pump",
    "PumpRange",
    "PumpState",
    "SerialSettings",
    "Settings",
    "Stirrer",
    "Switch",
    "Timeout",
    "Values",
    "driver_class",
    "driver_names",
    "ending",
    "in_unit",
    "instrument",
    "urgent",
]


def instrument(driver: str, port: str | Line, **settings: Any) -> Any:
    """Make a driver from its lab-file name, with settings as plain numbers. Pass a Line to share one port."""
    kind = driver_class(driver)
    model = kind.settings_model.model_validate(settings)
    return kind(Line(port, kind.serial_for(model)) if isinstance(port, str) else port, model)
