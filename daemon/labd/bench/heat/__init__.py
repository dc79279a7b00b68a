"""Heaters: setting them, steering them, and checking their effect."""
