"""A relay on a Modbus board. Several switches may be coils of one board."""

from labd_simulators.instruments.base import Refused
from labd_simulators.instruments.modbus import BAD_ADDRESS, ModbusSimulator


class ModbusSwitch(ModbusSimulator):
    functions = (1, 5, 15)
    quirks = ("welded",)

    def build(self) -> None:
        super().build()
        self.coil = int(self.settings.get("coil", 0))
        self.world.switches[self.rig.name] = False

    def power_up(self) -> None:
        self._move(False)

    def power_down(self) -> None:
        super().power_down()
        self._move(False)

    def serves(self, function: int, address: int) -> bool:
        return function in self.functions and address == self.coil

    def read(self, function: int, address: int, count: int) -> list[int]:
        if (address, count) != (self.coil, 1):
            raise Refused(BAD_ADDRESS)
        return [self.energised]

    def write(self, function: int, address: int, values: list[int]) -> None:
        if (address, len(values)) != (self.coil, 1):
            raise Refused(BAD_ADDRESS)
        self._move(bool(values[0]))

    def _move(self, on: bool) -> None:
        self.energised = on  # the board reports the coil, even if the contact is welded
        self.rig.switch(on or self.has("welded"))
