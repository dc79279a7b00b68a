"""Small benches for the simulators' tests, and the shipped examples as simulations."""

import struct
from importlib.resources import files

from labd.config.lab import parse_lab
from labd.core.quantity import convert
from labd_simulators import ContainerSpec, Fault, InstrumentSpec, Scenario, Simulation

THERMOCOUPLE = {"temperature": {"register": 0, "type": "int16", "scale": 0.1, "unit": "degC", "invalid": [0x8000]}}


class Wire:
    """One instrument called `it`, on a 200 mL flask with 50 mL in it and with a stock of 10 mL."""

    def __init__(self, driver, end="\r", *, port="line", quirks=(), scenario=None, seed=0, others=None, **settings):
        containers = {"flask": ContainerSpec(200, 50), "stock": ContainerSpec(60, 10)}
        instruments = {"it": InstrumentSpec(driver, port, settings, "flask", "stock", "flask"), **(others or {})}
        scenario = {"instruments": {"it": {"quirks": quirks}}, **(scenario or {})}
        self.sim = Simulation(containers, instruments, Scenario.model_validate(scenario), seed)
        self.world, self.port, self.end = self.sim.world, self.sim.ports[port], end
        self.flask = self.world.containers["flask"]

    def send(self, data):
        return b"".join(part for _, part in self.port.receive(data, self.world.now))

    def ask(self, *commands, gap=0.0):
        """The reply to the last one."""
        for command in commands:
            reply = self.send((command + self.end).encode())
            self.wait(gap)
        return reply.decode("latin-1")

    def hex(self, request):
        return self.send(bytes.fromhex(request)).hex(" ").upper()

    def wait(self, seconds):
        self.sim.advance(self.world.now + seconds)

    def fault(self, kind, **details):
        self.sim.inject(Fault(kind=kind, instrument="it", **details))

    def modbus(self, layout, *fields):
        """The PDU that answers this one, over TCP."""
        pdu = struct.pack(layout, *fields)
        return self.send(struct.pack(">HHHB", 7, 0, len(pdu) + 1, 1) + pdu)[7:]

    def read(self, address, layout=">h", function=3):
        return struct.unpack(layout, self.modbus(">BHH", function, address, struct.calcsize(layout) // 2)[2:])[0]

    def write(self, address, value):
        return self.modbus(">BHH", 6, address, value)


def example(name, seed=0):
    lab = parse_lab((files("labd") / "examples" / name / "lab.yaml").read_text(encoding="utf-8"))
    containers = {name: ContainerSpec(one.capacity, one.volume) for name, one in lab.containers.items()}
    instruments = {
        name: InstrumentSpec(
            one.driver, one.port, one.settings.model_dump(), one.vessel, one.source, one.into, one.sensor
        )
        for name, one in lab.instruments.items()
    }
    scenario = Scenario.model_validate(lab.simulation, context={"quantity": convert})
    return Simulation(containers, instruments, scenario, seed)


class Thermostat:
    """Steers the plate so that its vessel stays at `target`, each second, as a careful host would."""

    def __init__(self, sim, target, limit):
        self.sim, self.target, self.limit, self.integral = sim, target, limit, 0.0
        self.plate, stirrer = sim.world.heaters["plate"], sim.world.stirrers["plate"]
        stirrer.on, stirrer.setpoint = True, 400

    def step(self):
        error = self.target - self.plate.vessel.temperature
        wanted = self.target + 4 * error + self.integral
        if 0 < wanted < self.limit:
            self.integral += 4 * error / 420 if abs(error) < 0.15 * (self.target - 20) else 0
        self.plate.set(on=True, setpoint=min(max(wanted, 0), self.limit))
        self.sim.advance(self.sim.world.now + 1)

    def hold(self, seconds):
        for _ in range(round(seconds)):
            self.step()

    def settle(self, within, seconds, timeout):
        deadline, good = self.sim.world.now + timeout, 0
        while good < seconds:
            assert self.sim.world.now < deadline
            self.step()
            good = good + 1 if abs(self.plate.vessel.temperature - self.target) < within else 0
