"""PID controllers on Modbus, each with its thermocouple in the vessel, driving a heating mantle."""

from collections.abc import Callable
from functools import partial

from labd_simulators.instruments.base import Refused
from labd_simulators.instruments.modbus import BAD_VALUE
from labd_simulators.instruments.registers import Entry, RegisterDevice, Value, constant, located
from labd_simulators.world.heat import MANTLE

COLDEST, HOTTEST = 0.0, 400.0
SCALES = {"degC": (1.0, 0.0), "degF": (1.8, 32.0), "K": (1.0, 273.15)}


class Controller(RegisterDevice):
    def build(self) -> None:
        super().build()
        self.heater = self.rig.heater(MANTLE)
        self.probe = self.rig.probe("temperature", "degC")
        self.heater.sensed = self.probe.value
        self.unit_name = self.settings.get("unit", "degC")

    def factory_reset(self) -> None:
        self.stored = COLDEST

    def shown(self, celsius: float) -> float:
        scale, zero = SCALES[self.unit_name]
        return celsius * scale + zero

    def celsius(self, shown: float) -> float:
        """Convert a written setpoint to °C, and refuse one that is out of range."""
        scale, zero = SCALES[self.unit_name]
        if not COLDEST <= (celsius := round((shown - zero) / scale, 3)) <= HOTTEST:
            raise Refused(BAD_VALUE)
        return celsius

    def setpoint(self) -> float:
        return self.shown(self.heater.setpoint)

    def percent(self) -> float:
        return 100 * self.heater.output

    def set_setpoint(self, shown: float, *, store: bool) -> None:
        self.heater.set(setpoint=self.celsius(shown))
        if store:
            self.stored = self.heater.setpoint
            self.heater.stored_writes += 1


def _one_of(value: float, *allowed: int) -> int:
    if value not in allowed:
        raise Refused(BAD_VALUE)
    return int(value)


class WatlowPm(Controller):
    """A Watlow EZ-ZONE PM with its factory settings: °F, low word first, and every write saved."""

    OFF, AUTO, MANUAL, YES, NO = 62, 10, 54, 106, 59
    quirks = ("celsius", "high_word_first")

    def build(self) -> None:
        super().build()
        self.unit_name = "degC" if self.has("celsius") else "degF"
        self.last_good = self.probe.read()
        real = partial(Value, code="f", order="ABCD" if self.has("high_word_first") else "CDAB")
        self.add(
            real(360, get=self._process_value),
            Value(362, "H", lambda: 65 if self.probe.broken else 61),
            Value(1880, "H", lambda: self.mode, self._set_mode),
            Value(1882, "H", lambda: self.mode),
            real(1904, get=self.percent),
            real(2160, get=self.setpoint, set=lambda shown: self.set_setpoint(shown, store=self.saving == self.YES)),
            real(2162, get=constant(0)),
            real(2164, get=constant(self.shown(COLDEST))),
            real(2166, get=constant(self.shown(HOTTEST))),
            real(2172, get=self.setpoint),
            Value(2488, "H", constant(1330 if self.has("high_word_first") else 1331)),
            Value(2490, "H", constant(15 if self.has("celsius") else 30)),
            Value(2494, "H", lambda: self.saving, self._set_saving),
        )

    def factory_reset(self) -> None:
        super().factory_reset()
        self.stored_mode = self.OFF

    def power_up(self) -> None:
        self.saving = self.YES  # whether "no" survives a power cut is unknown; losing it is the harder case
        self.mode = self.stored_mode
        self.heater.set(on=self.mode == self.AUTO, setpoint=self.stored)

    def _process_value(self) -> float:
        if not self.probe.broken:
            self.last_good = self.probe.read()
        return self.shown(self.last_good)

    def _set_mode(self, mode: float) -> None:
        self.mode = _one_of(mode, self.OFF, self.AUTO, self.MANUAL)
        if self.saving == self.YES:
            self.stored_mode = self.mode
        self.heater.set(on=self.mode == self.AUTO)

    def _set_saving(self, saving: float) -> None:
        self.saving = _one_of(saving, self.YES, self.NO)


class OmegaPlatinum(Controller):
    RUN, STOP = 6, 8
    quirks = ("absolute_setpoint",)

    def build(self) -> None:
        super().build()
        self.add(
            Value(528, "f", lambda: self.shown(self.probe.read())),
            Value(544, "f", self.setpoint, self._set_working),
            Value(548, "f", self.setpoint),
            Value(554, "f", self.percent),
            Value(576, "H", lambda: self.RUN if self.heater.on else self.STOP, self._set_state),
            Value(704, "H", lambda: self.waits, self._set_waits),
            Value(706, "f", constant(self.shown(COLDEST))),
            Value(708, "f", constant(self.shown(HOTTEST))),
            Value(738, "f", lambda: self.shown(self.stored), partial(self.set_setpoint, store=True)),
        )

    def factory_reset(self) -> None:
        super().factory_reset()
        self.waits = 0

    def power_up(self) -> None:
        self.heater.set(on=not self.waits, setpoint=self.stored)

    def _set_working(self, shown: float) -> None:
        if not self.has("absolute_setpoint"):
            self.set_setpoint(shown, store=False)

    def _set_state(self, state: float) -> None:
        self.heater.set(on=_one_of(state, self.RUN, self.STOP) == self.RUN)

    def _set_waits(self, waits: float) -> None:
        self.waits = _one_of(waits, 0, 1)


class MappedController(Controller):
    """Whatever the register map in the lab file describes."""

    def build(self) -> None:
        super().build()
        settings = self.settings
        for entry in filter(None, (settings["setpoint"], settings.get("fallback_setpoint"))):
            self._add_scaled(entry, self.setpoint, partial(self.set_setpoint, store=entry.get("stored", False)))
        for entry, limit in zip(settings.get("setpoint_limits") or (), (COLDEST, HOTTEST), strict=False):
            self._add_scaled(entry, constant(self.shown(limit)))
        run = {"type": "uint16", **settings["run"]}
        self.add(located(run, lambda: run["start" if self.heater.on else "stop"], partial(self._set_state, run)))
        for name, entry in settings["channels"].items():
            self._add_named(name, entry)
        self.presets: dict[int, float] = {}
        for index, entry in enumerate(settings.get("before_heat", ())):
            self.presets[index] = 0
            self.add(located(entry, partial(self.presets.__getitem__, index), partial(self.presets.__setitem__, index)))
        for key, wanted in (("unit_from", self.unit_name), ("order_from", settings["setpoint"].get("order"))):
            if entry := settings.get(key):
                code = next((code for code, meaning in entry["values"].items() if meaning == wanted), 0)
                self.add(located(entry, constant(code)))
        self.complete_map()

    def power_up(self) -> None:
        self.heater.set(on=False, setpoint=self.stored)

    def _add_named(self, name: str, entry: Entry) -> None:
        if name == "setpoint":
            self._add_scaled(entry, self.setpoint)
        elif name == "temperature":
            self.add_channel(entry, self.probe, self.shown)
        elif entry["unit"] == "%":
            self._add_scaled(entry, self.percent)
        else:
            shown = self.shown if entry["unit"] == "degC" else float
            self.add_channel(entry, self.rig.probe(name, entry["unit"]), shown)

    def _add_scaled(self, entry: Entry, get: Callable[[], float], set: Callable[[float], None] | None = None) -> None:
        scale, offset = entry.get("scale", 1.0), entry.get("offset", 0.0)
        self.add(located(entry, lambda: (get() - offset) / scale, set and (lambda raw: set(raw * scale + offset))))

    def _set_state(self, run: Entry, state: float) -> None:
        self.heater.set(on=_one_of(state, run["start"], run["stop"]) == run["start"])
