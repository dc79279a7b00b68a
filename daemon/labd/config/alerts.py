"""The lab file's `alerts:` section."""

from labd.config.document import Section
from labd.core.quantity import Seconds


class AlertsConfig(Section):
    to: tuple[str, ...] = ()
    escalate: Seconds = 600
    heartbeat: str | None = None
