"""A person with a pipette. There is no wire: `Simulation.pour` moves the liquid."""

from labd_simulators.instruments.base import Simulator


class Manual(Simulator):
    def build(self) -> None:
        self.rig.pump()
