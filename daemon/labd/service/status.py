"""The bench at a glance, for the command line, the page, MCP and the metrics."""

import math
from collections.abc import Iterable
from dataclasses import replace

from pydantic import BaseModel

from labd.bench.bench import Bench
from labd.bench.liquid.dosing import SETTLE
from labd.bench.liquid.stock import Bounds
from labd.bench.needs import NEED
from labd.bench.session import Hold
from labd.bench.trips import Trip
from labd.bench.wanted import Output
from labd.config.instrument import InstrumentConfig
from labd.config.setpoints import KEEP
from labd.core.question import Question
from labd.core.status import Status
from labd.runs.changes import changeable
from labd.runs.later import for_review
from labd.store.rows import Run


class ChannelStatus(BaseModel):
    value: float | None  # None if the reading is bad or stale; then `reason` says why
    reason: str
    unit: str
    age: float  # s


class SetpointStatus(BaseModel):
    value: float | None  # as labd has set it; None while labd has not, or has put the safe value in its place
    text: str  # that value with its unit, or the name of its position
    unit: str
    safe: str  # the same of its safe value, or `keep`


class InstrumentStatus(BaseModel):
    driver: str
    roles: list[str]
    up: bool
    identity: str | None
    error: str | None
    owner: str | None
    unconfirmed: bool  # labd is trying to stop it, and it has not confirmed the safe state
    danger: str | None  # it is seen to go on heating, whatever it confirms
    setpoint: float | None  # °C, while labd is heating with it
    target: float | None  # °C, of the channel that it steers
    pumping: bool
    setpoints: dict[str, SetpointStatus]  # all but a heater's
    channels: dict[str, ChannelStatus]


class ContainerStatus(BaseModel):
    """It holds between `low` and `high` mL."""

    low: float
    high: float
    capacity: float
    warning: str | None = None  # a stock that has run low, or a waste that is nearly full


class NotReady(BaseModel):
    """No run uses these vessels until a person says that they are ready."""

    id: str
    names: list[str]
    message: str
    remedy: str
    since: float


class UncertainDose(BaseModel):
    id: str
    pump: str
    message: str
    remedy: str


class RunStatus(BaseModel):
    run: str
    name: str
    kind: str
    decider: str
    status: Status
    reason: str
    started: float | None
    holds: list[Hold]
    safe_at: float | None  # when the heat goes off if it is still waiting by then
    step: str | None = None  # the action under way, as in the file
    next: str | None = None
    skippable: str | None = None  # the wait, ramp or loop that `skip` and `extend` would change
    skippable_id: str | None = None
    station: str | None = None
    review: str | None = None  # the file and the forecast of a submission that waits for approval
    ends: list[float] | None = None  # the earliest and the latest, by its forecast


class BenchStatus(BaseModel):
    """Times are UTC, in seconds, by the bench's clock."""

    lab: str
    simulated: bool
    at: float
    trip: Trip | None
    trip_lasts: bool  # False if a restart might not find the trip
    departed: list[str]  # instruments that have left the lab file, and have not confirmed the safe state
    not_ready: list[NotReady]
    disk: str | None  # why the record cannot be written
    lease_until: float | None
    instruments: dict[str, InstrumentStatus]
    containers: dict[str, ContainerStatus]
    uncertain: list[UncertainDose]
    questions: list[Question]
    runs: list[RunStatus]


def bench_status(bench: Bench, runs: Iterable[Run], *, simulated: bool) -> BenchStatus:
    """Call on the bench's loop."""
    lab, levels = bench.lab, bench.inventory.levels()
    leases = [each for each in bench.sessions.values() if not each.run and each.claims]
    lease_began = next((each.waiting_since for each in leases if each.waiting_since), None)
    return BenchStatus(
        lab=lab.name,
        simulated=simulated,
        at=bench.now(),
        trip=bench.trip,
        trip_lasts=bench.tripping.lasts,
        departed=bench.tripping.departed,
        not_ready=[
            NotReady(id=each.id, names=each.names, message=each.message, remedy=each.remedy, since=each.since)
            for each in bench.needs.open
        ],
        disk=bench.recorder.failure,
        lease_until=lease_began + lab.waits.lease if lease_began else None,
        instruments={name: _instrument(bench, name) for name in lab.instruments},
        containers={name: _container(bench, name, levels[name]) for name in lab.containers},
        uncertain=[
            UncertainDose(id=each.id, pump=each.pump, message=bench.dosing.describe(each), remedy=SETTLE)
            for each in bench.inventory.uncertain()
        ],
        questions=[replace(each) for each in bench.questions.open.values()],
        runs=[_run(bench, run) for run in runs],
    )


def _container(bench: Bench, name: str, level: Bounds) -> ContainerStatus:
    config = bench.lab.containers[name]
    low = bench.inventory.running_low(name, level) if level != Bounds(config.volume, config.volume) else None
    return ContainerStatus(**level._asdict(), capacity=config.capacity, warning=low.message if low else None)


def _instrument(bench: Bench, name: str) -> InstrumentStatus:
    config, instrument = bench.lab.instruments[name], bench.instruments.get(name)
    owner, heating = bench.sessions.owner(name), bench.heaters.heating.get(name)
    channels = {}
    for channel, info in bench.lab.channels.items():
        if channel.startswith(f"{name}."):
            at, value, reason = bench.channels.reading(channel)
            age = 0.0 if info.counted else bench.now() - at
            channels[channel.split(".")[1]] = ChannelStatus(value=value, reason=reason, unit=info.unit.text, age=age)
    return InstrumentStatus(
        driver=config.driver,
        roles=sorted(config.roles),
        up=instrument is None or (instrument.identity is not None and instrument.down_since is None),
        identity=instrument.identity if instrument else None,
        error=str(instrument.error) if instrument and instrument.error else None,
        owner=owner.owner if owner else None,
        unconfirmed=name in bench.safe.pending,
        danger=bench.tripping.dangers([name]).get(name),
        setpoint=heating.setpoint if heating and not math.isnan(heating.setpoint) else None,
        target=heating.output.to if heating and heating.output.control else None,
        pumping=bench.dosing.delivery(name) is not None,
        setpoints=_setpoints(config, owner.outputs.get(name) if owner and owner.set_up else None),
        channels=channels,
    )


def _setpoints(config: InstrumentConfig, output: Output | None) -> dict[str, SetpointStatus]:
    found = {}
    for key, setpoint in config.setpoints.items():
        if not config.heats_with(key):
            value, safe = output.values.get(key) if output else None, config.safe_values.get(key)
            text, safe_text = (
                "" if value is None else setpoint.show(value),
                KEEP if safe is None else setpoint.show(safe),
            )
            found[key] = SetpointStatus(value=value, text=text, unit=setpoint.unit, safe=safe_text)
    return found


def _run(bench: Bench, run: Run) -> RunStatus:
    session = bench.sessions.get(run.id)
    heated = any(heating.session is session for heating in bench.heaters.heating.values())
    waiting_since = session.waiting_since if session and heated else None
    needs = bench.needs.blocking(run.details.claims) if run.status == Status.HELD and not run.started else []
    holds = [Hold(NEED, each.message, each.remedy, each.since, id=each.id) for each in needs]
    doing = [(key, each) for key, each in session.doing.items() if key.startswith(f"{run.id}/")] if session else []
    doing = [each for each in doing if "/background/" not in each[0]]
    began = run.started + session.delay if session and run.started and run.details.forecast else None
    skippable = next(reversed(changeable(session)), None)
    return RunStatus(
        skippable=skippable.describe() if skippable else None,
        skippable_id=skippable.act.entry.id if skippable else None,
        review=for_review(run),
        station=run.details.station,
        step=doing[-1][1].describe() if doing else None,
        next=next((each.next for _, each in reversed(doing) if each.next), None),
        ends=[max(began + each, bench.now()) for each in run.details.forecast or ()] if began else None,
        run=run.id,
        name=run.name,
        kind=run.kind,
        decider=run.decider,
        status=run.status,
        reason=run.reason,
        started=run.started,
        holds=list(session.holds.values()) if session else holds,
        safe_at=waiting_since + bench.lab.waits.heated if waiting_since else None,
    )
