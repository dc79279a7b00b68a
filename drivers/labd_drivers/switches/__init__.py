"""Relays and valves."""
