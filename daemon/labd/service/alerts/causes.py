"""Whether the cause of an alert still stands, judged from the bench's status."""

from labd.bench.session import Hold
from labd.core import events
from labd.service.status import BenchStatus


def stands(event: events.Event, status: BenchStatus) -> bool:
    """Whether the event's cause persists. Always true for an event that only informs, such as a run's end."""
    match event:
        case events.NotReady():
            return any(each.id == event.id for each in status.not_ready)
        case events.Trip() | events.Found():
            return status.trip is not None
        case events.Hold():
            return hold_of(event, status) is not None
        case events.Asked():
            return any(each.id == event.question.id for each in status.questions)
        case events.Uncertain():
            return any(each.pump == event.pump for each in status.uncertain)
        case events.Unconfirmed():
            return status.instruments[event.instrument].unconfirmed
        case events.LinkLost():  # an idle instrument is often just switched off
            return not status.instruments[event.instrument].up and any(run.started for run in status.runs)
        case events.DiskFailing():
            return status.disk is not None
    return True


def hold_of(event: events.Hold, status: BenchStatus) -> Hold | None:
    holds = (hold for run in status.runs if run.run == event.run for hold in run.holds)
    return next((hold for hold in holds if hold.key == event.key), None)


def going_safe(status: BenchStatus) -> bool:
    """Whether an instrument has yet to reach the safe state, or to stop for a hold."""
    held = {run.run: any(hold.cold for hold in run.holds) for run in status.runs if run.holds}
    return any(
        each.unconfirmed or (each.owner in held and (each.pumping or (held[each.owner] and each.setpoint is not None)))
        for each in status.instruments.values()
    )
