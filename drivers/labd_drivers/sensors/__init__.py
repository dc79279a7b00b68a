"""Instruments that only measure."""
