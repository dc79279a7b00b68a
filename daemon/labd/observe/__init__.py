"""The observer: raw readings in, a few typed facts and one line of text out. Pure and deterministic."""

from labd.observe.live import is_stable, slope
from labd.observe.observer import observe
from labd.observe.series import Mark

__all__ = ["Mark", "is_stable", "observe", "slope"]
