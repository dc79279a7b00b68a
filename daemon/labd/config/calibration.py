"""The lab file's `calibration:` section."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from labd.config.document import Section
from labd.core.quantity import Fraction, Kelvin, Seconds, convert

DAY = 86400.0
Lifetime = Annotated[Seconds, Field(le=3660 * DAY)]


class ValidFor(Section):
    """How long each kind of calibration is valid. A change does not affect calibrations already made."""

    pump: Lifetime = 30 * DAY
    ph: Lifetime = 7 * DAY
    temperature: Lifetime = 365 * DAY


class CalibrationConfig(Section):
    """How long a calibration lasts, and the largest errors that one may correct."""

    valid_for: ValidFor = ValidFor()
    pump_error: Annotated[Fraction, Field(le=0.5)] = 0.25
    ph_slope_error: Annotated[Fraction, Field(le=0.5)] = 0.1
    ph_offset: Annotated[float, BeforeValidator(lambda text: convert(text, "pH")), Field(gt=0, le=1)] = 0.5  # 30 mV
    temperature_offset: Kelvin = 5
