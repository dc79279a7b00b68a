"""Fits a correction to measurements, and refuses one so large that it would hide a fault. No I/O."""

from collections.abc import Sequence
from statistics import linear_regression
from typing import NamedTuple

from labd.config.calibration import CalibrationConfig
from labd.core.errors import Failed
from labd.core.text import figure
from labd.core.units import Unit

Point = tuple[float, float]  # what the instrument said, and what was true

MILLIVOLTS = 59.16  # for each pH, at 25 °C
WRONG_BUFFER = 1.5  # pH; no electrode that could pass is this far out
OFF_THE_LINE = 0.05  # pH from the best line, which is about twice that from a line through the other two buffers


class Fit(NamedTuple):
    slope: float
    offset: float
    summary: str


def fit_pump(counted: float, delivered: float, rules: CalibrationConfig) -> Fit:
    factor = delivered / counted
    seen = f"{figure(delivered)} mL for {figure(counted)} mL counted"
    if abs(factor - 1) > rules.pump_error:
        raise Failed(
            f"{seen} is more than {100 * rules.pump_error:g} % out, so nothing was saved: "
            "check for air in the line, the syringe's diameter, the density and the unit"
        )
    return Fit(factor, 0.0, f"delivers {100 * factor:.1f} % of its count ({seen})")


def fit_temperature(read: float, true: float, unit: Unit, rules: CalibrationConfig) -> Fit:
    kelvin = (true - read) * unit.scale
    seen = f"read {read:.2f} at {true:g} {unit.text}"
    if abs(kelvin) > rules.temperature_offset:
        raise Failed(
            f"it {seen}, more than {rules.temperature_offset:g} K out, so nothing was saved: "
            "check the probe, its type, and that it is beside the reference"
        )
    return Fit(1.0, true - read, f"offset {kelvin:+.2f} K ({seen})")


def check_buffer(read: float, true: float) -> None:
    if abs(read - true) > WRONG_BUFFER:
        raise Failed(f"the electrode reads pH {read:.2f}, not {true:g}: check that it is in this buffer")


def fit_ph(points: Sequence[Point], rules: CalibrationConfig) -> Fit:
    """The slope and the offset are those of the electrode and its meter together."""
    slope, intercept = linear_regression([true for _, true in points], [read for read, _ in points])
    offset = slope * 7 + intercept - 7
    worst = max(abs(read - slope * true - intercept) for read, true in points)
    buffers = ", ".join(f"{true:g}" for _, true in points)
    offsets = f"{offset:+z.2f} pH ({-MILLIVOLTS * offset:+z.0f} mV)"
    summary = f"slope {100 * slope:.1f} %, offset {offsets}, buffers {buffers}"
    if worst > OFF_THE_LINE:
        fault = "the three buffers do not lie on one line"
    elif abs(slope - 1) > rules.ph_slope_error:
        fault = f"the slope is more than {100 * rules.ph_slope_error:g} % out"
    elif abs(offset) > rules.ph_offset:
        fault = f"the offset is more than {rules.ph_offset:g} pH"
    else:
        return Fit(1 / slope, -intercept / slope, summary)
    raise Failed(f"{fault} ({summary}), so this was not saved: use fresh buffers, or clean or replace the electrode")
