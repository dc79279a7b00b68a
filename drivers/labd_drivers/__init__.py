"""Drivers for heaters, pumps, sensors and switches. They know nothing of labd, and work alone in a script."""

from typing import Any

from labd_drivers.base import Driver
from labd_drivers.errors import DriverError
from labd_drivers.line import Line, SerialSettings, urgent
from labd_drivers.registry import driver_class, driver_names

__all__ = ["Driver", "DriverError", "Line", "SerialSettings", "driver_class", "driver_names", "instrument", "urgent"]


def instrument(driver: str, port: str | Line, **settings: Any) -> Any:
    """A driver by its lab-file name, with its settings as plain numbers. Pass a Line to share one port."""
    kind = driver_class(driver)
    model = kind.settings_model.model_validate(settings)
    return kind(Line(port, kind.serial_for(model)) if isinstance(port, str) else port, model)
