"""Instruments that speak their wire protocols, on one physical world."""
