"""Drivers for heaters, pumps, sensors and switches."""
