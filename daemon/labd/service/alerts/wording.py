"""An alert says what happened, what labd did, whether that is confirmed, and how long the person has.

It is worded from the bench as it is at the time of sending, so one that is escalated or sent late is still true.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from labd.config.lab import Lab
from labd.core.secrets import scrub
from labd.core.text import figure, span
from labd.records.outcome import amount
from labd.service.alerts.causes import hold_of, stands
from labd.service.alerts.contacts import Message, Severity
from labd.service.status import BenchStatus, InstrumentStatus
from labd.store.rows import Event

MOST_PARTS = 6  # in one message
LONGEST = 600  # characters of any one text from a file, a model or an instrument

# The kind of event -> its heading and what labd did. A message is led by the one that comes first here.
_WORDS = {
    "unconfirmed": ("NOT CONFIRMED SAFE", "It told it to go safe, keeps trying, and no longer feeds its watchdog."),
    "trip": ("TRIPPED", "It put every instrument into its safe state. Nothing starts until the trip is cleared."),
    "disk_failing": ("DISK FAILING", "It starts nothing new. Interlocks, stopping and alerts still work."),
    "uncertain": ("Uncertain dose", "It locked the pump and holds its run. The dose is not repeated."),
    "hold": ("Held", "It stopped doses and froze ramps and timers."),
    "question": ("Question", "It waits for the reply, and takes silence for no."),
    "run_ended": ("Run ended", "It put the run's instruments into their safe state."),
    "parked": ("Made safe", "It put the run's instruments into their safe state."),
    "lease_over": ("Lease over", "It put those instruments into their safe state."),
    "link_lost": ("Link lost", "It keeps trying. An interlock that cannot see fires after the lab's `grace`."),
    "low_stock": ("Low stock", "It goes on, and holds a run before a trial that the stock does not cover."),
    "result_refused": ("Result refused", "It did not take the value, and goes on waiting for one."),
    "calibration_void": ("Calibration void", "It goes on, with that instrument uncorrected."),
    "disk_low": ("Disk nearly full", "It goes on, and deletes nothing. Once the disk is full nothing new starts."),
    "fallback": ("Model failed", "It goes on without the model where it can."),
    "run_continued": ("Run continued", "After a restart it took the run up where it had stopped."),
    "confirmed": ("Now safe", "It kept trying until the instrument answered."),
}
_GO = "Go now."


@dataclass(frozen=True)
class Part:
    event: Event
    times: int = 1  # that it has happened since this contact was last told
    outcome: Sequence[str] = ()  # of a run that has ended


def compose(parts: Sequence[Part], status: BenchStatus, lab: Lab, *, passed_on: bool, goes_on: bool) -> Message:
    """One message for all that is due. `passed_on` and `goes_on` tell of the contacts before and after this one."""
    parts = sorted(parts, key=lambda part: list(_WORDS).index(part.event.kind))
    events = [part.event for part in parts]
    blocks = [_block(part, status, lab) for part in parts[:MOST_PARTS]]
    if len(parts) > MOST_PARTS:
        blocks.append(f"And {len(parts) - MOST_PARTS} more; see `labd status`.")
    if passed_on:
        blocks.append("You get this because the contact before you has not acknowledged it, or cannot be reached.")
    if goes_on:
        blocks.append(f"Run `labd ack` within {span(lab.alerts.escalate)}, or this goes to the next contact.")
    title = f"{'[SIMULATED] ' if status.simulated else ''}{lab.name}: {_title(events[0])}"
    body = "\n\n".join((["This is a simulated bench. Nothing real has happened."] if status.simulated else []) + blocks)
    return Message(_line(title)[:150], scrub(body), _severity(events))


def rehearsal(lab: Lab, contact: int, actor: str) -> Message:
    role = (
        f"You are told of what needs a person and is still unacknowledged after {span(contact * lab.alerts.escalate)}."
        if contact
        else "You are told first of trips, holds, questions, low stock and the end of each run."
    )
    return Message(_line(f"{lab.name}: Test alert"), f"{_line(actor)} is testing; nothing is wrong. {role}", "info")


def _title(event: Event) -> str:
    return event.message if event.kind == "run_ended" else f"{_WORDS[event.kind][0]}: {event.message}"


def _severity(events: list[Event]) -> Severity:
    endings = [event.data["status"] for event in events if event.kind == "run_ended"]
    if events[0].kind in ("unconfirmed", "trip", "disk_failing") or "failed" in endings:
        return "failure"
    return "success" if events[0].kind == "run_ended" and set(endings) == {"completed"} else "warning"


def _block(part: Part, status: BenchStatus, lab: Lab) -> str:
    event = part.event
    when = f"{datetime.fromtimestamp(event.at, UTC).astimezone():%H:%M %Z}"
    where = f", run {event.run}" if event.run and not part.outcome else ""
    again = f", the last of {part.times} times" if part.times > 1 else ""
    happened = "\n".join(map(_line, part.outcome)) or _line(event.message)
    instruments = _concerned(event, status)
    doubtful = [name for name, each in instruments.items() if each.unconfirmed]
    lines = [
        f"What happened ({when}{where}{again}): {happened}",
        f"What labd did: {_did(event, status)}",
        f"Confirmed: {_confirmation(instruments, doubtful)}",
        f"Time: {_GO if doubtful else _time_left(event, status, lab)}",
    ]
    if event.kind in ("trip", "unconfirmed", "hold") and (temperatures := _temperatures(status, lab)):
        lines.append(f"Now: {temperatures}.")
    if (remedy := event.data.get("remedy")) and stands(event, status):
        lines.append(f"What to do: {_line(remedy)}")
    return "\n".join(lines)


def _did(event: Event, status: BenchStatus) -> str:
    hold = hold_of(event, status) if event.kind == "hold" else None
    return _WORDS["parked" if hold and hold.cold else event.kind][1]


def _concerned(event: Event, status: BenchStatus) -> dict[str, InstrumentStatus]:
    """A run's own instruments, and any that are nobody's: an ended run's are among those."""
    whole_bench = event.kind == "trip" or event.run is None
    return {name: each for name, each in status.instruments.items() if whole_bench or each.owner in (None, event.run)}


def _confirmation(instruments: dict[str, InstrumentStatus], doubtful: list[str]) -> str:
    driven = {name: each for name, each in instruments.items() if each.roles}
    going = [
        f"{name} is still heating, to {figure(each.setpoint if each.target is None else each.target)} °C"
        for name, each in driven.items()
        if each.setpoint is not None
    ] + [f"{name} is pumping" for name, each in driven.items() if each.pumping]
    silent = [name for name, each in driven.items() if not each.up and name not in doubtful]
    if doubtful:
        verdict = f"NO. {', '.join(doubtful)} did not confirm the safe state, and may still be running"
    elif silent:
        verdict = f"not by {', '.join(silent)}, which does not answer now"
    else:
        verdict = "yes" if going else "yes, by reading back from the instruments"
    return "; ".join([verdict, *going]) + "."


def _temperatures(status: BenchStatus, lab: Lab) -> str:
    """Those by which the heaters are judged: an instrument can say that it is off, and go on heating."""
    said = []
    for sensor in dict.fromkeys(filter(None, (lab.instruments[name].sensor for name in lab.having("heater")))):
        instrument, key = sensor.split(".")
        reading = status.instruments[instrument].channels[key]
        said.append(f"{sensor} is {'unreadable' if reading.value is None else amount(reading.value, reading.unit)}")
    return ", ".join(said)


def _time_left(event: Event, status: BenchStatus, lab: Lab) -> str:
    if not stands(event, status):
        return "It is over by now; nothing needs doing."
    run = next((each for each in status.runs if each.run == event.run), None)
    limits = []
    if event.kind == "question":
        limits.append((event.data["question"]["deadline"], "the question expires"))
    if run and event.kind in ("question", "hold", "uncertain"):
        limits += [(min(hold.since for hold in run.holds) + lab.waits.longest, "the run fails")] if run.holds else []
        limits += [(run.safe_at, "the heat goes off")] if run.safe_at else []
    if limits:
        return "; ".join(f"{what} in {span(max(at - status.at, 0))}" for at, what in sorted(limits)) + "."
    match event.kind:
        case "trip" if event.data["cause"] == "heater":
            return f"{_GO} A heater with a stuck relay confirms that it is off, and goes on heating."
        case "trip" | "uncertain":
            return "No deadline: it stays so until someone clears it."
        case "disk_failing" | "link_lost":
            return "Soon: a run cannot go on like this."
        case "low_stock":
            return "Before a trial needs more than there is."
        case "disk_low":
            return f"About {span(left)}, at the present rate." if (left := event.data.get("left")) else "Soon."
    return "No deadline."


def _line(text: str) -> str:
    """Text from elsewhere cannot forge a line of the alert, or a header."""
    return "".join(letter for letter in " ".join(scrub(text).split()) if letter.isprintable())[:LONGEST]
