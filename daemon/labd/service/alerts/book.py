"""Deduplication and escalation of alerts. It does no I/O and reads no clock; contacts are numbered from 0."""

from dataclasses import dataclass, field

from labd.core.events import Event

QUIET = 900.0  # s after a notification, during which repeats are only counted
GIVE_UP = 86400.0  # s after which an undelivered alert that needs no person is dropped
MAX_ALERTS = 500  # beyond that the oldest is dropped, those that need no person first


@dataclass
class Alert:
    cause: str
    event: Event  # the latest
    raised: float
    latest: float
    urgent: bool  # it needs a person, and nobody has acknowledged it
    over: bool = False  # its cause has gone by itself, at least for now
    count: int = 1
    told: dict[int, tuple[float, int]] = field(default_factory=dict)  # contact -> (when notified, `count` then)

    @property
    def open(self) -> bool:
        return self.urgent and not self.over

    def untold(self, contact: int) -> int:
        return self.count - self.told.get(contact, (0.0, 0))[1]


class Book:
    def __init__(self, escalate: float) -> None:
        self.escalate = escalate
        self.alerts: dict[str, Alert] = {}
        self.unreachable: set[int] = set()  # these are still tried, but escalation does not wait for them

    def note(self, cause: str, event: Event, now: float, *, needs_person: bool) -> None:
        alert = self.alerts.get(cause)
        if alert is None:
            self.alerts[cause] = Alert(cause, event, now, now, needs_person)
        elif event.run == alert.event.run:  # a trip is put on the record of every run
            alert.event, alert.latest, alert.count, alert.over = event, now, alert.count + 1, False
        if len(self.alerts) > MAX_ALERTS:
            del self.alerts[min(self.alerts.values(), key=lambda each: each.open).cause]

    def acknowledge(self) -> None:
        for alert in self.alerts.values():
            alert.urgent = False

    def settle(self, *causes: str) -> None:
        """Forget these causes, so that one that comes again is a new alert."""
        self.alerts = {cause: each for cause, each in self.alerts.items() if cause not in causes}

    def due(self, contact: int, now: float, *, at_once: bool = False) -> list[Alert]:
        """The alerts to send to this contact now. With `at_once`, repeats do not wait for `QUIET` to pass."""
        ahead = [other for other in range(contact) if other not in self.unreachable]

        def is_due(alert: Alert) -> bool:
            if ahead and not (alert.open and now - alert.raised >= len(ahead) * self.escalate):
                return False
            if contact not in alert.told:
                return alert.open or all(alert.untold(other) for other in range(contact))
            return alert.untold(contact) > 0 and (at_once or now - alert.told[contact][0] >= QUIET)

        return [alert for alert in self.alerts.values() if is_due(alert)]

    def tidy(self, now: float) -> None:
        def finished(alert: Alert) -> bool:
            heard = [when for when, count in alert.told.values() if count == alert.count]
            return not alert.open and (now - max(heard) > QUIET if heard else now - alert.latest > GIVE_UP)

        self.settle(*(cause for cause, alert in self.alerts.items() if finished(alert)))
