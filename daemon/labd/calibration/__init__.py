"""Calibrating pumps, pH electrodes and thermometers."""
