"""What the record is made of. Times are UTC, in seconds, and volumes are in mL."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from labd.core.goal import Goal
from labd.core.status import Decider, Ending, Status
from labd.core.text import with_error

Parameters = dict[str, float | int | str]
UNDER_WAY = ("running", "pending")  # the statuses of a trial that has no outcome yet
FOR_EVER = 1e12  # a time later than any


@dataclass(frozen=True)
class Membership:
    """A run's part in a shared campaign."""

    campaign: str
    bench: str  # the lab's name
    study: str  # identifies the campaign in the shared database
    member: str  # identifies this run there


@dataclass(frozen=True)
class Answer:
    """Something that a task was to find out. It has no value if the model gave `unknown`, or nothing."""

    unit: str
    value: float | None = None
    error: float | None = None  # the standard error
    supported: bool = False  # the value depends on a measured result
    expression: str | None = None
    rests_on: list[str] = field(default_factory=list)  # the ids of the results behind it, at any remove

    @property
    def invented(self) -> bool:
        return self.value is not None and not self.supported

    def __str__(self) -> str:
        if self.value is None:
            return "unknown" if self.expression else "not given"
        return with_error(self.value, self.unit, self.error) + (
            " (NOT SUPPORTED by any measurement)" if self.invented else ""
        )


@dataclass(frozen=True)
class Design:
    kind: str
    first: int  # the number of its first trial
    count: int
    left_out: int  # points that broke a constraint
    factors: dict[str, dict[str, Any]]  # each with `low`, `high` and `log`, or with `choices`


@dataclass
class Details:
    """Stored as one JSON object, so a new field needs only a default and no migration."""

    units: dict[str, str]  # of parameters and results
    goal: Goal | None
    claims: list[str]  # the instruments and containers that it uses
    versions: dict[str, str]
    shared: Membership | None = None
    instruments: dict[str, str | None] = field(default_factory=dict)  # their identities at its start
    calibrations: list[dict[str, Any]] = field(default_factory=list)  # at its start
    ending: Ending | None = None  # set only while the bench is being made safe
    unconfirmed: list[str] = field(default_factory=list)  # instruments that did not confirm the safe state at its end
    unobserved: bool = False  # it was ended on the record alone, with no instrument asked
    dangers: list[str] = field(default_factory=list)  # what was seen then of heaters that go on heating
    temperatures: dict[str, float | None] = field(default_factory=dict)  # °C of its heated vessels then, by channel
    not_ready: list[str] = field(default_factory=list)  # the vessels that it left for a person
    levels: dict[str, list[float]] = field(default_factory=dict)  # the least and the most in each container then
    station: str | None = None
    not_before: float | None = None  # UTC; unset once its turn has come
    after: str | None = None  # a run; likewise
    unapproved: str | None = None  # the forecast of an assistant's submission, until a person has approved it
    forecast: list[float] | None = None  # the least and the most that it takes, in s
    design: Design | None = None
    answers: dict[str, dict[str, Any]] | None = None  # of a task, each with the fields of `Answer`
    model_failure: str | None = None  # why the model, which was asked to, decided no step at all
    model_refused: bool | None = None  # and that its server turned the requests down
    pruned: float | None = None  # readings from before this time have been thinned or deleted

    @property
    def uses(self) -> set[str]:
        """What it claims, and the instruments that it only reads."""
        return {*self.claims, *self.instruments}

    @property
    def troubled(self) -> bool:
        """Whether a command that waited for it fails, even if it was completed."""
        return bool(self.unconfirmed or self.dangers or self.model_refused)

    def stored(self) -> dict[str, Any]:
        """Optional fields are left out when unset: an earlier release takes the key `shared` for a shared run."""
        return {name: value for name, value in vars(self).items() if value is not None or name == "goal"}


@dataclass
class Run:
    bench: str
    simulated: bool
    name: str
    kind: Literal["recipe", "campaign", "task"]
    decider: Decider
    seed: int
    actor: str
    created: float
    file: str
    experiment: str
    lab: str
    details: Details
    id: str = ""
    number: int | None = None
    status: Status = Status.QUEUED
    reason: str = ""
    started: float | None = None
    ended: float | None = None


@dataclass
class Trial:
    """`pending` means that the bench work is over and a result is awaited. A failed trial has no results."""

    run: str
    number: int
    place: str
    step: int
    decider: str
    parameters: Parameters
    started: float
    status: Literal["running", "pending", "done", "failed"] = "running"
    reason: str = ""
    results: dict[str, float] = field(default_factory=dict)
    margin: float | None = None  # by which `goal.require` holds; negative where it does not
    finished: bool = False  # its procedure ran to the end
    disturbed: bool = False  # by an outage
    cleanup: str = ""  # why the cleanup failed
    ended: float | None = None
    unmet: str = ""  # the conditions or doses that it did not get. Its results then count for nothing
    repeats: int | None = None  # the first trial that no bench could tell from this one

    @property
    def sample(self) -> str:
        """What `$trial` stands for."""
        return f"{self.run}-{self.number}"

    @property
    def sound(self) -> bool:
        """Whether its results count."""
        return self.status == "done" and not self.unmet


@dataclass
class OtherTrial:
    """A trial that a run learns from but did not carry out. It is a copy, in that run's units."""

    run: str
    id: str
    shared: bool  # part of the same campaign, with its budget and target; or else from the warm start
    bench: str  # the name of the lab that carried it out, if it is shared
    source: str  # its sample id, or a file and line
    parameters: Parameters
    status: Literal["running", "pending", "done", "failed"]
    results: dict[str, float]
    margin: float | None
    unmet: str = ""


Value = float | str | None  # of a result: a number, a word, or none where a fit has failed
Results = Mapping[str, tuple[Value, str]]


@dataclass
class Curve:
    """The points of a titration or a fit, kept for plots. `x` and `y` are what its axes show, with their units."""

    x: str
    y: str
    points: list[list[float]]  # x, y, and y's standard error or 0
    residuals: list[float] = field(default_factory=list)  # of each point
    line: list[list[float]] = field(default_factory=list)  # the fitted model
    endpoints: list[float] = field(default_factory=list)
    count: int = 0  # of all the points, if these are only a sample


@dataclass
class Basis:
    """What an action's own results rest on."""

    measured: bool | None = None  # they were observed, and not just ordered. Unknown for 0.1.0, and in a trial
    inputs: dict[str, float] = field(default_factory=dict)  # `$names` and channels, each with the result's slope by it
    points: list[dict[str, float]] = field(default_factory=list)  # the same for each listed point of a fit, relative
    conditions: dict[str, str] = field(default_factory=dict)  # setpoints, temperatures and doses at its end
    how: str = ""  # of a fit or a computation
    curve: Curve | None = None
    summary: dict[str, str] = field(default_factory=dict)  # its figures for a report, which outlast a trip or a skip


@dataclass
class Entry:
    """One action in the journal: its intent, then its outcome."""

    id: str
    bench: str
    run: str | None
    step: int | None
    trial: int | None
    kind: str
    arguments: dict[str, Any]
    actor: str
    started: float
    status: Literal["open", "done", "refused", "failed", "stopped", "replaced"] = "open"
    ended: float | None = None
    message: str = ""
    results: dict[str, tuple[Value, str]] = field(default_factory=dict)  # `$name` -> value, unit; its parts' too
    progress: dict[str, Any] = field(default_factory=dict)
    # Its own results, named or not, each with its standard error.
    given: dict[str, tuple[Value, str, float | None]] = field(default_factory=dict)
    basis: Basis = field(default_factory=Basis)

    def own_values(self) -> dict[str, tuple[Value, str, float | None]]:
        """Its rows in the table of results. 0.1.0 kept only those that had a name, and no errors."""
        if self.given:
            return self.given
        names = {self.arguments.get("name"), *(self.arguments.get("names", ()) if self.kind == "await_result" else ())}
        return {name: (*each, None) for name, each in self.results.items() if name.partition(".")[0] in names}


@dataclass
class Transfer:
    """One start of one pump. Between `confirmed` and `confirmed + uncertain` has moved."""

    id: str
    bench: str
    owner: str
    action: str
    dose: str
    pump: str
    source: str
    target: str
    before: float  # confirmed by earlier transfers of the same dose
    requested: float
    rate: float | None
    started: float
    factor: float = 1.0
    baseline: float = 0.0
    confirmed: float = 0.0
    uncertain: float = 0.0
    status: Literal["open", "done", "uncertain", "settled"] = "open"
    reason: str = ""
    ended: float | None = None
    air: float = 0.0  # of `confirmed`: pumped after the source was empty
    maybe_air: float = 0.0  # of `confirmed` too: pumped after it may have been

    @property
    def most(self) -> float:
        return self.confirmed + self.uncertain

    @property
    def liquid(self) -> float:
        """The liquid that surely moved."""
        return round(self.confirmed - self.air - self.maybe_air, 9)

    @property
    def maybe_liquid(self) -> float:
        """The most that may have moved on top of `liquid`."""
        return round(self.uncertain + self.maybe_air, 9)
