"""Modbus requests on a line, and the register maps that give them meaning."""
