from labd_simulators import BATH, Simulator


class Bath(Simulator):
    def build(self):
        self.heater = self.rig.heater(BATH)
        self.probe = self.rig.probe("temperature", "degC", lambda: self.heater.plate_temperature)

    def answer(self, request):
        if request == b"ID?":
            return b"ACME B1 %d\r" % self.swaps
        if request.startswith(b"S "):
            self.heater.set(on=float(request[2:]) > 0, setpoint=float(request[2:]))
        return b"%.1f\r" % (self.probe.read() if request == b"T?" else self.heater.setpoint)
