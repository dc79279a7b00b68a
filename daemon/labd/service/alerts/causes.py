"""Which events are worth an alert, and whether the cause of one still stands."""

from labd.bench.session import PAUSE, Hold
from labd.service.status import BenchStatus
from labd.store.rows import Event

# The kind of event -> the item of its data that tells one cause from another.
_SUBJECTS = {
    "trip": "",
    "unconfirmed": "instrument",
    "confirmed": "instrument",
    "link_lost": "instrument",
    "uncertain": "pump",
    "low_stock": "container",
    "disk_failing": "",
    "disk_low": "",
    "lease_over": "",
    "result_refused": "file",
    "calibration_void": "instrument",
}
_ONE_FOR_EACH_RUN = ("run_ended", "run_continued", "parked", "fallback")
OUTLAST_A_RESTART = ("trip", "hold", "uncertain", "question")  # a start finds the others anew


def cause(event: Event) -> str | None:
    """What the event's repeats have in common, or None if it is no matter for an alert."""
    kind, data = event.kind, event.data
    if kind == "hold":  # whoever paused knows, and an uncertain dose has its own alert
        wanted = data["key"] != PAUSE and not data["key"].startswith("uncertain/")
        return f"hold/{event.run}/{data['key']}" if wanted else None
    if kind == "question":
        return f"question/{data['question']['id']}"
    if kind in _ONE_FOR_EACH_RUN:
        return f"{kind}/{event.run}"
    return f"{kind}/{data.get(_SUBJECTS[kind], '')}" if kind in _SUBJECTS else None


def needs_person(event: Event) -> bool:
    """Whether it is escalated for as long as it stands. A late result is expected to take its time."""
    match event.kind:
        case "hold":
            return bool(event.data["by_person"])
        case "question":
            return bool(event.data["question"]["kind"] != "result")
    return event.kind in ("trip", "unconfirmed", "uncertain", "disk_failing")


def stands(event: Event, status: BenchStatus) -> bool:
    """True also of plain news, which nothing ends."""
    match event.kind:
        case "trip":
            return status.trip is not None
        case "hold":
            return hold_of(event, status) is not None
        case "question":
            return any(each.id == event.data["question"]["id"] for each in status.questions)
        case "uncertain":
            return any(each.pump == event.data["pump"] for each in status.uncertain)
        case "unconfirmed":
            return status.instruments[event.data["instrument"]].unconfirmed
        case "link_lost":  # an idle instrument is often just switched off
            instrument = status.instruments[event.data["instrument"]]
            return not instrument.up and any(run.started for run in status.runs)
        case "disk_failing":
            return status.disk is not None
    return True


def hold_of(event: Event, status: BenchStatus) -> Hold | None:
    holds = (hold for run in status.runs if run.run == event.run for hold in run.holds)
    return next((hold for hold in holds if hold.reason == event.message), None)


def going_safe(status: BenchStatus) -> bool:
    """Whether an instrument is still on its way to where a hold or the safe state wants it."""
    held = {run.run: any(hold.cold for hold in run.holds) for run in status.runs if run.holds}
    return any(
        each.unconfirmed or (each.owner in held and (each.pumping or (held[each.owner] and each.setpoint is not None)))
        for each in status.instruments.values()
    )
