"""Quantities, expressions, readings, observations, statuses and errors."""
