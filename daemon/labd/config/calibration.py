"""The lab file's `calibration:` section."""

from labd.config.document import Section


class CalibrationConfig(Section):
    """PLACEHOLDER"""
