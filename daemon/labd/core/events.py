"""Every kind of event. A new one is a class here: the log, the terminal, the page, reports and alerts follow from it.

A kind's name and its fields are stored and served, so they never change. Its `message` is for people alone.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from logging import DEBUG, ERROR, INFO, WARNING
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, dataclass_transform

from labd.core.errors import InputError
from labd.core.question import Question

MAX_REMARK = 2000  # characters
PAUSE = "pause"  # the key of the hold that a person asked for
UNCERTAIN = "uncertain/"  # begins the key of a hold for an uncertain dose
KINDS: dict[str, type["Event"]] = {}  # in the order of this file, which is also the order of urgency among alerts


class Alert(NamedTuple):
    heading: str  # in front of the message, in the title
    response: str  # what labd did about it
    about: str = ""  # the fields that tell a new cause from a repeat, with spaces between them
    needs_person: bool = False  # it is passed on to the next contact until someone acknowledges it
    lasting: bool = False  # reloaded from the record after a restart; other alerts are detected again


class Kind(NamedTuple):
    name: str
    level: int = INFO
    incident: bool = False  # listed among the incidents by `labd show`, the page and the report
    settles: type["Event"] | None = None  # the kind of alert that this event resolves
    counted_as: str = ""  # the word under which a run's outcome counts these
    stored: bool = True  # False if the record has the same facts in another table
    throttled: bool = True  # the log may leave out repeats
    of_the_bench: bool = True  # without a run, it concerns every run under way; or else only an action from outside


@dataclass_transform(kw_only_default=True)
@dataclass
class Event:
    """`at` is UTC in seconds. The recorder fills it in."""

    spec: ClassVar[Kind] = Kind("unknown")
    alert: ClassVar[Alert | None] = None
    message: str
    _: KW_ONLY
    run: str | None = None
    actor: str = "labd"
    at: float = 0.0

    def __init_subclass__(cls, kind: str, **spec: Any) -> None:
        cls.spec, KINDS[kind] = Kind(kind, **spec), dataclass(cls, kw_only=True, eq=False)

    @property
    def kind(self) -> str:
        return self.spec.name

    @property
    def data(self) -> dict[str, Any]:
        """The fields of its own kind, as JSON."""
        own = ((name, value) for name, value in vars(self).items() if name not in Event.__dataclass_fields__)
        return {name: asdict(value) if isinstance(value, Question) else value for name, value in own}

    @property
    def needs_person(self) -> bool:
        return bool(self.alert and self.alert.needs_person)

    @property
    def advice(self) -> str:
        """What a person should do about it, for the kinds that have a `remedy`."""
        return str(getattr(self, "remedy", ""))

    def topic(self) -> str | None:
        """What the repeats of this alert have in common. None if it is not an alert."""
        return self.topic_as(type(self))

    def topic_as(self, kind: type["Event"]) -> str | None:
        about = (str(attrgetter(name)(self)) for name in kind.alert.about.split()) if kind.alert else ()
        return f"{kind.spec.name}/{'/'.join(about)}" if kind.alert else None


class Unconfirmed(Event, kind="unconfirmed", level=ERROR, incident=True):
    alert = Alert("NOT CONFIRMED SAFE", "It keeps trying to stop the instrument.", "instrument", True)
    instrument: str
    remedy: str


class Found(Event, kind="found", level=ERROR, incident=True, counted_as="later finding", throttled=False):
    alert = Alert("AFTER THE TRIP", "It sent the stop commands again, and goes on watching.", "id", True)
    id: str  # the trip's, which changes with each finding
    cause: str
    remedy: str
    stuck: str  # the heater, if it goes on heating though it is off


class Trip(Event, kind="trip", level=ERROR, incident=True, counted_as="trip", throttled=False):
    alert = Alert(
        "TRIPPED",
        "It sent the commands that make every instrument safe. Nothing starts until a person clears it.",
        "",
        True,
        True,
    )
    cause: str
    remedy: str
    unconfirmed: list[str]
    stuck: str = ""  # the heater, if it goes on heating though it is off


class DiskFailing(Event, kind="disk_failing", level=ERROR, incident=True, counted_as="disk failure"):
    alert = Alert("DISK FAILING", "It starts nothing new. Interlocks, stopping and alerts still work.", "", True)
    remedy: str


class Uncertain(Event, kind="uncertain", level=ERROR, incident=True):
    alert = Alert("Uncertain dose", "It locked the pump and holds its run. No dose is repeated.", "pump", True, True)
    pump: str
    remedy: str


class Hold(Event, kind="hold", level=WARNING, incident=True, counted_as="hold", of_the_bench=False):
    alert = Alert("Held", "It stopped doses and froze ramps and timers.", "run key", lasting=True)
    key: str
    remedy: str
    by_person: bool

    @property
    def needs_person(self) -> bool:
        return self.by_person

    def topic(self) -> str | None:
        """Whoever paused knows already, and an uncertain dose has its own alert."""
        return None if self.key == PAUSE or self.key.startswith(UNCERTAIN) else super().topic()


class Asked(Event, kind="question"):
    alert = Alert("Question", "It waits for the reply, and treats no reply as a no.", "question.id", lasting=True)
    question: Question
    remedy: str

    @property
    def needs_person(self) -> bool:
        return self.question.kind not in ("result", "proposal")  # a late result is expected to take its time

    def topic(self) -> str | None:
        """A proposal is asked of a program, before every trial."""
        return None if self.question.kind == "proposal" else super().topic()


class RunEnded(Event, kind="run_ended", throttled=False):
    alert = Alert("", "It sent the run's instruments to their safe state.", "run")
    status: str
    reason: str
    unconfirmed: list[str]
    sound: bool = True  # the bench was seen to be safe, and nothing casts doubt on the results


class NotReady(Event, kind="not_ready", level=WARNING, incident=True):
    alert = Alert("Needs a person", "It starts no run there until someone says that it is ready.", "id")
    id: str
    remedy: str

    def topic(self) -> str | None:
        """The alert for a run's end says so already."""
        return None if self.run else super().topic()


class Alarm(Event, kind="alarm", level=WARNING, incident=True, counted_as="alarm"):
    alert = Alert("Instrument alarm", "It holds whatever relies on an instrument that has shut down.", "instrument")
    instrument: str
    alarm: str

    def topic(self) -> str | None:
        """The other kinds matter only through the hold or the uncertain dose that they cause."""
        return None if self.alarm in ("reset", "stall", "timeout") else super().topic()


class Parked(Event, kind="parked", level=WARNING, incident=True, of_the_bench=False):
    alert = Alert("Made safe", "It put the run's instruments into their safe state.", "run")


class LeaseOver(Event, kind="lease_over"):
    alert = Alert("Lease over", "It put those instruments into their safe state.")


class LinkLost(Event, kind="link_lost", level=WARNING, incident=True, counted_as="lost link"):
    alert = Alert("Link lost", "It keeps trying. An interlock with no readings fires after `grace`.", "instrument")
    instrument: str


class LowStock(Event, kind="low_stock", level=WARNING, incident=True):
    alert = Alert("Low stock", "It goes on, and holds a run before a trial that the stock does not cover.", "container")
    container: str
    remedy: str


class ResultRefused(Event, kind="result_refused", level=WARNING, incident=True):
    alert = Alert("Result refused", "It did not take the value, and goes on waiting for one.", "file")
    file: str
    remedy: str


class CalibrationVoid(Event, kind="calibration_void", level=WARNING, incident=True):
    alert = Alert("Calibration void", "It goes on, with that instrument uncorrected.", "instrument")
    instrument: str
    remedy: str


class DiskLow(Event, kind="disk_low", level=WARNING, incident=True):
    alert = Alert("Disk nearly full", "It goes on, and deletes nothing. Once the disk is full nothing new starts.")
    free: int  # bytes
    left: float | None  # s until it is full
    remedy: str


class Fallback(Event, kind="fallback", level=WARNING, incident=True, counted_as="fallback"):
    alert = Alert("Model failed", "It goes on without the model where it can.", "run")
    step: int
    why: str = ""
    refused: bool = False  # the server turned the request down, so asking again will not help


class RunContinued(Event, kind="run_continued", incident=True, throttled=False):
    alert = Alert("Run continued", "After a restart it continued the run where it had stopped.", "run")


class Confirmed(Event, kind="confirmed", incident=True):
    alert = Alert("Now safe", "It kept trying until the instrument answered.", "instrument")
    instrument: str


class Stop(Event, kind="stop", level=ERROR, incident=True):  # an emergency stop on a bench that is tripped already
    cause: str = "stop"
    remedy: str = ""
    unconfirmed: Sequence[str] = ()


class Cleared(Event, kind="cleared", settles=Trip, throttled=False): ...


class Lifted(Event, kind="lifted", incident=True, settles=Hold, of_the_bench=False):
    key: str


class Settled(Event, kind="settled", incident=True, settles=Uncertain):
    pump: str


class Refill(Event, kind="refill", settles=LowStock):
    container: str
    volume: float  # mL


class Poured(Event, kind="poured"):
    pump: str
    volume: float  # mL


class Refused(Event, kind="refused", level=WARNING, incident=True, counted_as="refusal", of_the_bench=False):
    rule: str
    action: str


class Ready(Event, kind="ready", throttled=False):
    id: str


class SwitchedOn(Event, kind="switched_on"):
    instrument: str


class LinkBack(Event, kind="link_back", incident=True):
    instrument: str


class Calibrated(Event, kind="calibrated"):
    calibration: dict[str, Any] | None


class Action(Event, kind="action", stored=False, throttled=False):
    id: str
    action: str
    status: str
    step: int | None
    arguments: dict[str, Any]


class Answered(Event, kind="answered"):
    question: Question
    earlier: dict[str, float]  # the values that it corrects


class Trial(Event, kind="trial", throttled=False):
    trial: int
    status: str


class Step(Event, kind="step", throttled=False):
    step: int
    decider: str
    input_tokens: int
    output_tokens: int
    prompt_tokens: int
    state_bytes: int
    model_seconds: list[float]


class Verdict(Event, kind="verdict"):
    noise: float | None
    beats_noise: bool | None


class StatusChanged(Event, kind="status", level=DEBUG, stored=False):
    status: str


class Alerted(Event, kind="alerted"):
    contact: int
    causes: list[str]


class AlertFailed(Event, kind="alert_failed", level=WARNING):
    contact: int


class Missed(Event, kind="missed", stored=False):  # by a client that reads the event stream too slowly
    count: int


class SharedTrial(Event, kind="shared_trial"):
    bench: str  # the name of the lab that carried it out


# These have only a message.
# fmt: off
class SharedLost(Event, kind="shared_lost", level=WARNING, incident=True): ...
class SharedBack(Event, kind="shared_back", incident=True): ...
class SharedFull(Event, kind="shared_full"): ...
class Submitted(Event, kind="submitted", throttled=False): ...
class RunStarted(Event, kind="run_started", throttled=False): ...
class Released(Event, kind="released", level=DEBUG, stored=False): ...
class Disturbed(Event, kind="disturbed", level=WARNING, incident=True, counted_as="interruption"): ...
class Unmet(Event, kind="unmet", level=WARNING, incident=True, counted_as="missed condition"): ...
class NoFit(Event, kind="no_fit", level=WARNING, incident=True, counted_as="failed fit", of_the_bench=False): ...
class Counted(Event, kind="counted", incident=True): ...
class Restored(Event, kind="restored", incident=True): ...
class DiskBack(Event, kind="disk_back", incident=True): ...
class Abort(Event, kind="abort"): ...
class Note(Event, kind="note"): ...
class Remark(Event, kind="remark", incident=True): ...
class Changed(Event, kind="changed", incident=True, counted_as="manual change"): ...
class Acknowledged(Event, kind="acknowledged"): ...
class NoDocuments(Event, kind="documents"): ...
class Pruned(Event, kind="pruned"): ...
# fmt: on

INCIDENTS = [each for each in KINDS.values() if each.spec.incident]


def remark(run: str, actor: str, text: str) -> Remark:
    if not 0 < len(text.strip()) <= MAX_REMARK:
        raise InputError(f"a note has 1 to {MAX_REMARK} characters")
    return Remark(f"{actor} noted: {text.strip()}", run=run, actor=actor)
