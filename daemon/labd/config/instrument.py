"""One entry under `instruments:`. labd's keys are read here, and all others by the driver's own settings model."""

import re
from collections.abc import Hashable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    SerializeAsAny,
    ValidationError,
    model_validator,
)

from labd.config.document import Section, faults, keys_of, located
from labd.config.limits import Limits
from labd.config.route import ContainerName, End, Selector, containers_at
from labd.config.setpoints import Fault, missing_keys, safe_value, wrong_limits
from labd.core.errors import InputError
from labd.core.quantity import Celsius, Fraction, Kelvin, Seconds, convert, difference
from labd.core.text import unknown
from labd_drivers.base import Channel, Driver, Heater, Pump, PumpRange, Settings, Stirrer, Switch, all_setpoints
from labd_drivers.errors import BadRequest
from labd_drivers.line import SerialSettings
from labd_drivers.registry import BUILT_IN, BrokenPlugin, driver_class, driver_names
from labd_drivers.setpoint import Setpoint

HEAT = "temperature"  # the name of a heater's setpoint
MANUAL = "manual"  # a person with a pipette: a pump with no driver and no line
Role = Literal["heater", "stirrer", "pump", "switch", "setpoint"]
_ROLES: dict[Role, type] = {"heater": Heater, "stirrer": Stirrer, "pump": Pump, "switch": Switch}
BUILT_IN_ROLES = tuple(_ROLES)
# For each role: the keys that it requires (_NEEDS), and the `limits:` and `safe:` keys that it allows (_MAY_HAVE).
_NEEDS: dict[Role, tuple[str, ...]] = {"heater": ("limits.temperature",), "pump": ("source", "into", "limits.dose")}
_MAY_HAVE: dict[Role, tuple[str, ...]] = {
    "heater": ("limits.temperature", "limits.min_temperature", "safe.heat"),
    "stirrer": ("limits.speed", "safe.stir"),
    "pump": ("limits.dose", "limits.rate", "limits.per_hour", "limits.total"),
    "switch": ("safe.position",),
}


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w{0,39}", text, re.ASCII):
        raise InputError(
            "a name starts with a letter and has up to 40 letters, digits and _, so that a condition can use it"
        )
    return text


def _without_password(port: str) -> str:
    if re.match(r"[\w.]+://[^/]*@", port):
        raise InputError("a password here would be shown and stored; give the user under `login`")
    return port


def _word_or(unit: str, *words: str) -> BeforeValidator:
    return BeforeValidator(lambda text: text if text in words else convert(text, unit))


Name = Annotated[str, AfterValidator(_name)]


class Safe(Section):
    """What the safe state is for this instrument."""

    heat: Annotated[Literal["off"] | float, _word_or("degC", "off")] = "off"  # a temperature only if it can cool
    stir: Annotated[Literal["keep", "off"] | float, _word_or("rpm", "keep", "off")] = "keep"
    position: Literal["on", "off", "keep"] = "off"


class Checks(Section):
    """How a heater is checked for its effect. The defaults suit a flask on a hotplate."""

    room: Celsius = 20
    window: Seconds = 600  # heating must have an effect within this time
    rise: Kelvin = 1  # the smallest rise that counts as an effect
    share: Fraction = 0.25  # of the way from room temperature to setpoint; beyond that, a vessel may stop rising
    coast: Seconds = 120  # how long a heater may go on rising after it was turned down
    runaway: Kelvin = 5  # a rise of this much after `coast` means that the heater is stuck on
    frozen: Kelvin = 10  # how far the heater may move while its sensor repeats one number for a whole window


class Tuning(Section):
    """The PI loop behind `heat` with `control`. The defaults suit a flask on a hotplate."""

    gain: float = Field(3, gt=0)  # K of setpoint for each K of error
    lag: Seconds = 120  # how long the vessel goes on warming after the heater is turned down


class InstrumentConfig(Section):
    driver: str  # the kind of instrument, which decides its other keys
    # such as /dev/ttyUSB0, COM3 or socket://host:port
    port: Annotated[str, AfterValidator(_without_password)] | None = None
    serial: SerialSettings | None = None  # where they differ from the driver's defaults
    vessel: ContainerName | None = None  # the container that it heats, stirs or measures
    sensor: str | None = None  # for a heater, the channel that shows its effect; for a pH circuit, its temperature
    source: End | None = None  # the container that a pump draws from, or a valve's choice of them
    into: End | None = None  # the container that a pump fills, or a valve's choice of them
    limits: Limits = Limits()  # nothing beyond these is ever sent
    safe: Safe = Safe()  # its state after a stop, and at the end of a run
    checks: Checks = Checks()  # how a heater is checked for its effect
    tuning: Tuning = Tuning()  # of the loop behind `heat` with `control`
    settings: SerializeAsAny[Settings] = Settings()

    _declared_safe: dict[str, float] = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _with_settings(cls, data: Any, handler: Any) -> Any:
        if not isinstance(data, dict) or "driver" not in data:
            return handler(data)
        name = str(data["driver"]).lower()
        if name not in (*BUILT_IN, MANUAL) and name not in driver_names():  # looking for plug-ins takes time
            names = [*driver_names(), MANUAL]
            raise located([(("driver",), unknown("driver", data["driver"], names))])
        own = [key for key in keys_of(cls) if key != "settings"]
        common: dict[str, Any] = {key: value for key, value in data.items() if key in own} | {"driver": name}
        model = Settings if name == MANUAL else driver_class(name).settings_model
        try:
            rest = {key: value for key, value in data.items() if key not in own}
            common["settings"] = model.model_validate(rest, context={"quantity": convert, "difference": difference})
            declared = _declared(name, common["settings"])
        except ValidationError as error:  # without its settings, nobody knows which setpoints it has
            raise located(
                faults(error, own + keys_of(model), model=model) + _other_faults(handler, common, data)
            ) from None
        if found := list(missing_keys(declared, data.get("limits"), data.get("safe"))):
            raise located(found)
        safe = {key: data["safe"][key] for key in data["safe"] if key in declared} if declared else {}
        if declared:
            common["safe"] = {key: value for key, value in data["safe"].items() if key not in declared}
        found = _missing_or_inapplicable_keys(name, data | common)
        try:
            config = handler(common)
            found += config._read_setpoints(safe)
        except ValidationError as error:
            found += faults(error)
        if found:
            raise located(found)
        return config

    def _read_setpoints(self, safe: Mapping[str, object]) -> list[Fault]:
        found = list(wrong_limits(self.setpoints, self.limits))
        for name, text in safe.items() if not found else ():
            try:
                if (value := safe_value(name, self.setpoints[name], self.limits, text)) is not None:
                    self._declared_safe[name] = value
            except (InputError, BadRequest) as error:
                found.append((("safe", name), str(error)))
        return found

    @cached_property
    def kind(self) -> type[Driver[Any]] | None:
        return None if self.driver == MANUAL else driver_class(self.driver)

    @cached_property
    def roles(self) -> frozenset[Role]:
        return _roles(self.driver) | ({"setpoint"} if self.declared else set())

    @cached_property
    def setpoints(self) -> Mapping[str, Setpoint]:
        """All of them: a heater's `temperature`, a stirrer's `speed` and a switch's `position` too."""
        return all_setpoints(self.kind, self.settings) if self.kind else {}

    @cached_property
    def declared(self) -> Mapping[str, Setpoint]:
        """The setpoints that only `set` reaches."""
        return _declared(self.driver, self.settings)

    @cached_property
    def safe_values(self) -> Mapping[str, float]:
        """By setpoint, in the order in which they are sent. One that is kept, and heat that goes off, have none."""
        roles, safe = self.roles, self.safe
        values = {"temperature": safe.heat} if "heater" in roles and safe.heat != "off" else {}
        if "stirrer" in roles and safe.stir != "keep":
            values["speed"] = 0.0 if safe.stir == "off" else safe.stir
        if "switch" in roles and safe.position != "keep":
            values["position"] = float(safe.position == "on")
        return values | self._declared_safe

    def tightened(self, limits: Limits) -> Limits:
        """Its limits in an experiment that has these."""
        return self.limits.tightened(limits, self.setpoints)

    def heats_with(self, setpoint: str) -> bool:
        return setpoint == HEAT and "heater" in self.roles

    @cached_property
    def channels(self) -> Mapping[str, Channel]:
        return self.kind.channels(self.settings) if self.kind else {}

    @cached_property
    def line_settings(self) -> SerialSettings:
        default = self.kind.serial_for(self.settings) if self.kind else SerialSettings()
        return default.model_copy(update=self.serial.model_dump(exclude_unset=True)) if self.serial else default

    @cached_property
    def pump_range(self) -> PumpRange | None:
        return self.kind.range(self.settings) if self.kind and issubclass(self.kind, Pump) else None

    @cached_property
    def watchdog(self) -> float | None:
        """Seconds of silence after which the instrument stops by itself."""
        if self.pump_range:
            return self.pump_range.watchdog
        return self.kind.watchdog(self.settings) if self.kind else None

    @cached_property
    def address(self) -> Hashable:
        """What tells it from others on its port. None if it has to have the port to itself."""
        return self.kind.address(self.settings) if self.kind else None

    @property
    def can_cool(self) -> bool:
        return bool(self.kind and issubclass(self.kind, Heater) and self.kind.can_cool)

    @property
    def sources(self) -> list[str]:
        return containers_at(self.source)

    @property
    def targets(self) -> list[str]:
        return containers_at(self.into)

    @property
    def containers(self) -> set[str]:
        return {*containers_at(self.vessel), *self.sources, *self.targets}

    @property
    def valves(self) -> list[str]:
        """The setpoints that choose a pump's containers."""
        return [end.valve for end in (self.source, self.into) if isinstance(end, Selector)]


def settings_models() -> dict[str, type[Settings]]:
    """By driver. One that cannot be loaded is left out; a lab file that names it is told why."""
    found = {MANUAL: Settings}
    for name in driver_names():
        with suppress(BrokenPlugin):
            found[name] = driver_class(name).settings_model
    return found


def _declared(driver: str, settings: Settings) -> Mapping[str, Setpoint]:
    if driver == MANUAL:
        return {}
    try:
        all_setpoints(kind := driver_class(driver), settings)
    except TypeError as error:  # a plug-in's mistake
        raise InputError(f"the driver {driver} cannot be used: {error}") from None
    return kind.setpoints(settings)


def _other_faults(handler: Any, common: dict[str, Any], data: dict[str, Any]) -> list[Fault]:
    """What else is wrong with an instrument whose settings are, leaving out all that may be about its setpoints."""
    found = _missing_or_inapplicable_keys(common["driver"], data)
    try:
        handler(common)
    except ValidationError as error:
        found += faults(error)
    built_in = _roles(common["driver"])
    return [each for each in found if built_in or each[0][:1] not in (("limits",), ("safe",))]


def _roles(driver: str) -> frozenset[Role]:
    kind = Pump if driver == MANUAL else driver_class(driver)
    return frozenset(role for role, base in _ROLES.items() if issubclass(kind, base))


def _missing_or_inapplicable_keys(driver: str, data: dict[str, Any]) -> list[Fault]:
    """Keys that this kind of instrument needs and lacks, or has and cannot use."""
    roles = _roles(driver)
    nested = {
        f"{key}.{inner}"
        for key, model in (("limits", Limits), ("safe", Safe))
        if isinstance(data.get(key), dict)
        for inner, value in data[key].items()
        if inner in model.model_fields and value is not None and not isinstance(value, dict)
    }
    given = nested | {key for key, value in data.items() if value is not None}
    found: list[Fault] = [
        (tuple(key.split(".")), f"is missing; every {role} needs it")
        for role in roles
        for key in _NEEDS.get(role, ())
        if key not in given
    ]
    allowed = {key for role in roles for key in _MAY_HAVE[role]}
    found += [(tuple(key.split(".")), f"does not apply to a {driver}; remove it") for key in nested - allowed]
    if driver != MANUAL and "port" not in given:
        found.append((("port",), "is missing; give a device such as /dev/ttyUSB0 or COM3, or socket://host:port"))
    return found
