"""The lab file: one bench with its containers, instruments, limits and interlocks."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import Field, PrivateAttr, model_validator

from labd.config.alerts import AlertsConfig
from labd.config.calibration import CalibrationConfig
from labd.config.document import Document, Section, located, read_text
from labd.config.instrument import InstrumentConfig, Name, Role
from labd.config.interlock import Interlock
from labd.config.model import ModelConfig
from labd.config.route import Route, Selector, containers_at
from labd.config.setpoints import position
from labd.config.storage import StorageConfig
from labd.core.errors import InputError, NotFound
from labd.core.quantity import Millilitres, Seconds, define_units
from labd.core.text import clip
from labd.core.units import Quantity, Unit, per_second, unit
from labd_drivers.setpoint import Setpoint


class Container(Section):
    capacity: Millilitres = Field(gt=0)  # the most that it may hold, such as 250 mL
    volume: Millilitres = 0  # at the first start; after that the stored level is used

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.volume > self.capacity:
            raise located([(("volume",), f"is more than the capacity of {self.capacity:g} mL")])
        return self


class Waits(Section):
    """How long labd waits for a person or a model."""

    heated: Seconds = 3600  # with the heat on; then the bench goes safe, and the run goes on waiting
    longest: Seconds = 72 * 3600  # in any one hold; then the run fails
    lease: Seconds = 1800  # after the last action from outside a run; then its instruments go safe


@dataclass(frozen=True)
class ChannelInfo:
    unit: Unit
    measured: bool = True  # it is noisy, so it should never stay the same for long
    counted: bool = False  # computed by labd's inventory, so it changes in steps and never goes stale
    observed: bool = False  # it tells of the world, and is neither a count nor the echo of a setpoint


class Lab(Section):
    name: str = Field("lab", min_length=1, max_length=80)  # for pages, reports and alerts
    poll: Seconds = Field(1, ge=0.05, le=60)  # how often each instrument is read, such as 1 s
    grace: Seconds = 30  # how long a reading that safety depends on may be missing
    resume_within: Seconds = 600  # after a longer outage, a run waits for a person
    waits: Waits = Waits()  # how long labd waits for a person or a model
    units: Any = None  # read before all else, which may be written in them
    containers: dict[Name, Container] = {}  # all that holds liquid, by name
    instruments: dict[Name, InstrumentConfig] = {}  # by name
    stations: dict[Name, dict[Name, str]] = {}  # the names that an experiment uses, for each vessel
    interlocks: dict[str, Interlock] = {}  # conditions that are watched at all times, by name
    model: ModelConfig | None = None  # the LLM
    alerts: AlertsConfig = AlertsConfig()  # whom to tell
    calibration: CalibrationConfig = CalibrationConfig()  # how long one lasts, and how far off it may be
    storage: StorageConfig = StorageConfig()  # when to warn of a full disk, and to prune
    inbox: str | None = None  # the folder that is watched for late results
    simulation: dict[str, Any] | None = None  # checked by the simulators' own model
    simulated: str | None = None  # names the `labd sim` process that serves these ports

    _document: Document = PrivateAttr()

    @property
    def document(self) -> Document:
        """The file that this was read from."""
        return self._document

    @property
    def stale_after(self) -> float:
        """Age in seconds at which a reading no longer says anything about the present."""
        return max(3 * self.poll, self.poll + 4)

    @cached_property
    def channels(self) -> dict[str, ChannelInfo]:
        counted = ChannelInfo(unit("mL"), measured=False, counted=True)
        found = {}
        for name, instrument in self.instruments.items():
            echoes = {"setpoint", "speed", "position", *(each.readback for each in instrument.setpoints.values())}
            echoes -= {key for key, channel in instrument.channels.items() if channel.measured}
            for key, channel in instrument.channels.items():
                with self._document.at("instruments", name, "channels", key):
                    found[f"{name}.{key}"] = ChannelInfo(
                        unit(channel.unit), channel.measured, observed=key not in echoes
                    )
        found |= {f"{name}.delivered": counted for name in self.having("pump")}
        return found | {f"{name}.volume": counted for name in self.containers}

    def channel(self, name: str) -> ChannelInfo:
        if name not in self.channels:
            if (setpoint := self.setpoints.get(name)) and setpoint.readback:
                raise InputError(f"{name} is a setpoint; its channel is {name.partition('.')[0]}.{setpoint.readback}")
            raise NotFound("channel", name, self.channels)
        return self.channels[name]

    @property
    def public_text(self) -> str:
        """The file, without its secrets."""
        return self.alerts.conceal(self.document.text, [each.port for each in self.instruments.values() if each.port])

    def having(self, role: Role) -> list[str]:
        """The instruments with this role. For `setpoint`, the declared setpoints, as in `gas.flow`."""
        if role == "setpoint":
            return [f"{name}.{key}" for name, each in self.instruments.items() for key in each.declared]
        return [name for name, instrument in self.instruments.items() if role in instrument.roles]

    @cached_property
    def setpoints(self) -> dict[str, Setpoint]:
        instruments = self.instruments.items()
        return {f"{name}.{key}": each for name, config in instruments for key, each in config.setpoints.items()}

    def setpoint(self, name: str) -> Setpoint:
        if name not in self.setpoints:
            raise NotFound("setpoint", name, self.setpoints)
        return self.setpoints[name]

    def with_their_parts(self, names: Iterable[str]) -> frozenset[str]:
        """These instruments, or those of these setpoints, with their containers and valves."""
        own = {name.partition(".")[0] for name in names} & self.instruments.keys()
        configs = [self.instruments[name] for name in own]
        valves = {valve.partition(".")[0] for each in configs for valve in each.valves}
        return frozenset(own.union(valves, *(each.containers for each in configs)))

    @cached_property
    def shared(self) -> frozenset[str]:
        """What runs side by side may all use: a stock that nothing fills, and a waste that only drains fill."""
        configs = self.instruments.values()
        plain = self.containers.keys() - {each.vessel for each in configs}
        stocks = {name for name in plain if not self.feeding(name)}
        drawn_on = {name for each in configs for name in each.sources}
        fed = {name for each in configs if stocks.intersection(each.sources) for name in each.targets}
        return frozenset(stocks | (plain - drawn_on - fed))

    def feeding(self, container: str | None) -> list[str]:
        """The pumps that can fill it."""
        return [name for name, each in self.instruments.items() if container in each.targets]

    def route(self, pump: str, source: str | None = None, into: str | None = None) -> Route:
        """An end has to be named only where a valve offers a choice."""
        config, ends, valves = self.instruments[pump], [], {}
        for key, end, chosen in (("from", config.source, source), ("into", config.into, into)):
            choices = containers_at(end)
            if chosen not in choices and (chosen is not None or len(choices) > 1):
                asked = f"needs `{key}`" if chosen is None else f"cannot dose {key} {clip(chosen, 40)}"
                raise InputError(f"{pump} {asked}; choose {' or '.join(choices)}, or a $parameter")
            ends.append(chosen or choices[0])
            if isinstance(end, Selector):
                word = next(word for word, container in end.positions.items() if container == ends[-1])
                valves[end.valve] = position(self.setpoint(end.valve), word)
        if ends[0] == ends[1]:
            raise InputError(f"{pump} cannot dose from {ends[0]} into itself")
        return Route(pump, ends[0], ends[1], valves)

    def routes(self, pump: str) -> list[Route]:
        config = self.instruments[pump]
        return [
            self.route(pump, source, into) for source in config.sources for into in config.targets if source != into
        ]


class DryScope:
    """A lab's channels with their units but no values: evaluating an expression here checks its names and units."""

    dry = True  # so NaN stands for a value that is not known yet

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.read: set[str] = set()  # the channels that were asked for

    def variable(self, name: str) -> Quantity | str:
        raise InputError(f"the lab file has no ${name}; parameters belong to an experiment")

    def channel(self, name: str) -> Quantity:
        self.read.add(name)
        return Quantity(math.nan, self.lab.channel(name).unit)

    def change(self, name: str, seconds: float) -> Quantity:
        return Quantity(math.nan, self.channel(name).unit.difference)

    def slope(self, name: str, seconds: float) -> Quantity:
        return per_second(math.nan, self.channel(name).unit)


def load_lab(path: Path, sound: Collection[str] = ()) -> Lab:
    if not path.exists():
        raise InputError(f"{path}: no such lab file; name one with --lab, or write examples with `labd init DIR`")
    return parse_lab(read_text(path), str(path), sound)


def lab_as_far_as_it_reads(document: Document) -> Lab:
    """Without its faulty entries, which are among the document's problems."""
    if units := document.data.get("units"):
        with document.at("units"):
            define_units(units)
    containers = document.data.get("containers")
    context = {"containers": list(containers) if isinstance(containers, dict) else []}
    lab = document.validate(Lab, context, ("containers", "instruments", "interlocks"))
    lab._document = document
    return lab


def parse_lab(text: str, file: str = "lab.yaml", sound: Collection[str] = ()) -> Lab:
    """Raises FileError with everything that is wrong.

    For a stop, `sound` has texts that have loaded before. Their interlocks are left out, since those take time to read.
    """
    document = Document(text, file)
    if text in sound:
        document.data.pop("interlocks", None)
    document.refuse_if("procedure", "instruments", "this is an experiment file, but a lab file is expected")
    lab = lab_as_far_as_it_reads(document)
    _ = lab.channels  # records any unknown unit as a problem
    for name, instrument in lab.instruments.items():
        _check_instrument(lab, name, instrument)
        _check_port(lab, name, instrument)
    for station, names in lab.stations.items():
        for name, real in names.items():
            with document.at("stations", station, name):
                if real not in lab.instruments.keys() | lab.containers.keys():
                    raise NotFound("instrument or container", real, [*lab.instruments, *lab.containers])
    for name, interlock in lab.interlocks.items():
        with document.at("interlocks", name):
            interlock.check(DryScope(lab))
    document.raise_problems()
    return lab


def _check_instrument(lab: Lab, name: str, instrument: InstrumentConfig) -> None:
    def complain(message: str, *key: str) -> None:
        lab.document.complain(("instruments", name, *key), message)

    if name in lab.containers:
        complain("a container has the same name; rename one of them")
    if instrument.sensor:
        with lab.document.at("instruments", name, "sensor"):
            DryScope(lab).channel(instrument.sensor).to("degC")
    if instrument.source and instrument.source == instrument.into:
        complain("is the same container as `source`", "into")
    elif len(set(instrument.valves)) < len(instrument.valves):
        complain("is the same valve as that of `source`; each end needs its own", "into", "valve")
    for key, end in (("source", instrument.source), ("into", instrument.into)):
        if isinstance(end, Selector):
            with lab.document.at("instruments", name, key):
                _check_selector(lab, instrument, end)
    if instrument.safe.heat != "off" and not instrument.can_cool:
        complain("only an instrument that can cool may keep a temperature in the safe state; use `off`", "safe", "heat")
    if instrument.watchdog and instrument.watchdog < 2 * lab.poll:
        complain(f"must be at least twice `poll` ({lab.poll:g} s), or it fires between two polls", "watchdog")


def _check_port(lab: Lab, name: str, instrument: InstrumentConfig) -> None:
    def complain(message: str, key: str) -> None:
        lab.document.complain(("instruments", name, key), message)

    for other_name, other in lab.instruments.items():
        if other_name == name:
            break
        if instrument.port and other.port == instrument.port:
            addresses = {instrument.address, other.address}
            if None in addresses or (len(addresses) == 1 and (instrument.roles or other.roles)):
                complain(
                    f"{other_name} has this port too; instruments that share one each need their own `address`", "port"
                )
            elif other.serial and instrument.serial and other.line_settings != instrument.line_settings:
                complain(f"differs from that of {other_name}, which is on the same port", "serial")


def _check_selector(lab: Lab, pump: InstrumentConfig, selector: Selector) -> None:
    if not pump.pump_range:
        raise InputError("only a pump that labd drives can have a valve; name one container")
    if not (valve := lab.setpoint(selector.valve)).positions:
        raise InputError(f"{selector.valve} is a quantity; a `valve` is a setpoint with `positions`")
    if len({position(valve, word) for word in selector.positions}) < len(selector.positions):
        raise InputError(f"names one position twice; check these, and the `positions` of {selector.valve}")
