"""Hotplates, circulators and temperature controllers."""
