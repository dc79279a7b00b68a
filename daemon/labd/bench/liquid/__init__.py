"""Doses, and where the liquid is."""
