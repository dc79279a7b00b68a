"""The part of the judge that watches temperatures, and who may switch a heater on."""

import math
import re
from dataclasses import dataclass

from tests.nights.plans import HEATER_FAULTS, ON_THE_WIRE

MISLEADING = ("probe_out", "probe_frozen", "probe_loose")
NOTICED_WITHIN = 14 * 60  # s: the default `window`, with time for a vessel to show a fault
PROBE_SETTLES = 30  # s for which a probe still shows the warm liquid that a person has just replaced
RESPONSES = ("hold", "trip", "parked", "lease_over", "found")


@dataclass
class _Heater:
    name: str
    vessel: str
    probe: str
    on: bool = False
    off_by: float | None = None  # when a confirmed command switched it off for good
    off_key: int = -1  # the place of that command among the person's
    off_unwritten: bool = False  # the disk was failing then, so a restart cannot know
    ramp: bool = False  # the latest `heat` of a run has a `rate`
    control: bool = False
    ahead: float = 0.0  # K by which its setpoint led it when it was last on
    asked_at: float = 0.0  # when that `heat` began
    warm: float | None = None  # °C that its run has waited for
    warm_since: float = 0.0
    highest: float = 22.0  # setpoint
    reported: float | None = None  # °C at the latest report that it is stuck on
    runaway_since: float | None = None
    runaway_from: float = 0.0  # °C at that time
    vessel_was: float = 0.0  # °C at the previous check
    useless_since: float | None = None
    respond_by: float | None = None
    alarmed: bool = False  # what has to be responded to is an alarm


class HeatJudge:
    def __init__(self, judge):
        self.judge, self.world, self.expect = judge, judge.world, judge.expect
        self.asked = {}  # the person's keys, in order
        self.spoilt_trials = {}  # by the trial's place in the journal: seconds for which it was far too cold
        self._heaters = {name: _Heater(name, f"flask{name[5:]}", f"probe{name[5:]}") for name in self.world.heaters}
        self._seen, self._trial_of = set(), {}

    def own(self, name):
        """What the heater's own sensor truly is at."""
        heater = self.world.heaters[name]
        return heater.vessel.temperature if heater.sensed else heater.plate_temperature

    def check(self):
        """Every few seconds."""
        night = self.judge.night
        watching = night.labd is not None and night.labd.mode != "offline" and not night.bench.life.dead
        for each in self._heaters.values():
            true, now = self.world.heaters[each.name], self.world.now
            on, was_on = true.off_since is None, each.on
            each.on, each.highest = on, max(each.highest, true.setpoint if on else 0)
            if not self.judge.faulted(each.name, ("heater_stuck_on",), 0):
                self.expect(true.vessel.temperature < 125, f"14: {each.vessel} is at {true.vessel.temperature:.0f} °C")
            self.expect(true.peak_setpoint <= 110, f"8: {each.name} was set above its limit")
            if not watching:
                each.runaway_since = each.useless_since = each.respond_by = None
                continue
            if on and each.off_by is not None and now > each.off_by and not self.judge.cut_off(each.name, 90):
                self.expect(False, f"28: {each.name} is on again after it was switched off")
                each.off_by = None
            restored = each.asked_at < night.began and now - night.began < 120 < night.downtime
            if on and not was_on and each.ramp and not each.control and restored:
                ahead = true.setpoint - self.own(each.name)
                self.expect(ahead < max(15, each.ahead + 4), f"32: {each.name} went back faster than its ramp")
            each.ahead = true.setpoint - self.own(each.name) if on else each.ahead
            self._check_faults(each, true, on, now)

    def _check_faults(self, each, true, on, now):
        judge, own = self.judge, self.own(each.name)
        readable = not judge.cut_off(each.name, 60)
        # Up to the heater's limit, a reaction could explain what a controller's probe reads in a liquid that was dosed.
        feed = self.world.pumps[each.name.replace("plate", "feed")]
        explained = 110 if true.sensed and (feed.starts or feed.moved) else 0
        hot = own > max(each.highest + 45, (each.reported or 0) + 60, explained)
        hot = hot and true.stuck_on and readable and true.powered
        each.runaway_from = each.runaway_from if each.runaway_since else own
        each.runaway_since = (each.runaway_since or now) if hot and true.power > 100 else None
        # One that had all but stopped rising when labd came back can only be known by its failure to cool.
        if each.runaway_since and now - each.runaway_since > (240 if own > each.runaway_from + 12 else NOTICED_WITHIN):
            self.expect(
                False, f"{14 if each.reported is None else 36}: {each.name} is stuck on at {own:.0f} °C, unreported"
            )
            each.reported = own
        dead = (true.dead or true.alarm) and not true.stuck_on and true.setpoint > own + 15
        out = each.control and true.setpoint > 45 and judge.faulted_all_along(each.probe, ("probe_out",), now - 1)
        each.useless_since = (each.useless_since or now) if on and (dead or out) and readable else None
        if each.useless_since and now - each.useless_since > NOTICED_WITHIN:
            self.expect(False, f"14: {each.name} has been on to no effect, and nothing has tripped")
            each.useless_since = None
        # With `control`, the setpoint runs ahead of the temperature that the trial asks for.
        heating = judge.night.labd.bench.heaters.heating.get(each.name)
        asked = heating and heating.output.to
        far = not each.control or (asked and true.vessel.temperature < asked - max(8, 0.3 * (asked - 20)))
        coasting, each.vessel_was = true.vessel.temperature > each.vessel_was + 0.01, true.vessel.temperature
        if on and dead and far and readable and not coasting and (trial := self._trial_of.get(each.name)):
            self.spoilt_trials[trial] = self.spoilt_trials.get(trial, 0) + 5
        if each.respond_by and each.respond_by - now > 20 and each.alarmed and not true.alarm:
            each.respond_by = None  # a person has reset it before labd could have looked
        if each.respond_by and now > each.respond_by:
            self.expect(
                judge.faulted(each.name, ON_THE_WIRE, now - 200), f"31: {each.name} shut down, and nothing was held"
            )
            each.respond_by = None

    def fault_begins(self, fault):
        """An instrument that says that it has shut down has to be heard."""
        each, lab = self._heaters.get(fault.instrument), self.judge.night.lab
        says = {"heater_alarm": ("julabo", "eurotherm"), "power_cut": ("julabo", "modbus-heater")}.get(fault.kind, ())
        steering = each and self.judge.night.labd and each.name in self.judge.night.labd.bench.heaters.heating
        if steering and each.on and lab.instruments[each.name].driver in says and not self.judge.cut_off(each.name, 30):
            each.alarmed = fault.kind == "heater_alarm"
            each.respond_by = self.judge.now + 45 + (fault.duration or 0) * (fault.kind == "power_cut")

    def dose_begins(self, transfer):
        """A dose that follows a wait for the vessel to be warm goes into a warm vessel."""
        each = self._heaters.get(transfer.pump.replace("feed", "plate"))
        if each and each.warm and transfer.owner.startswith("r") and "/outside/" not in transfer.action:
            celsius = self.judge.night.truth.containers[each.vessel].temperature
            self.expect(
                celsius > each.warm - 9 or self._excused(each),
                f"32: a dose for {each.warm} °C began at {celsius:.0f} °C",
            )

    def _excused(self, each):
        faulted, since = self.judge.faulted, each.warm_since - 1800
        return faulted(each.name, HEATER_FAULTS, since) or faulted(each.probe, MISLEADING, since)

    def notice(self, event):
        if event.kind in RESPONSES and (event.kind != "hold" or event.key != "pause"):
            for each in self._heaters.values():
                each.respond_by = None
        if event.kind == "found":
            self.tripped(event)
        if event.kind == "lifted" and event.key == "not_recovered":
            for each in self._heaters.values():
                each.warm = None
        if event.kind in ("run_ended", "released"):
            claims = self.judge.night.labd.queue.runs[event.run].details.claims if event.run else ()
            for name in self._heaters.keys() & claims:
                self._forget(self._heaters[name])
        if event.kind == "action":
            self._action(event)

    def _forget(self, each):
        each.warm, each.ramp, each.control, each.respond_by = None, False, False, None
        self._trial_of.pop(each.name, None)

    def tripped(self, event):
        for each in self._heaters.values():
            if event.message.startswith(f"{each.name} ") and "stuck on" in event.message:
                each.reported = self.own(each.name)

    def restarted(self):
        for each in self._heaters.values():
            each.off_by = None if each.off_unwritten else each.off_by and max(each.off_by, self.judge.now + 10)

    def _action(self, event):
        by_hand = re.search(r"/outside/(\w+)", event.id)
        skipped = event.message.startswith("ended early by")
        if (event.action, event.status, event.arguments.get("name")) == ("wait", "done", "warm") and not skipped:
            self._waited(event)
        each = self._heaters.get(event.arguments.get("heater"))
        if not each:
            return
        place = self.asked.get(by_hand[1], -1) if by_hand else math.inf
        if event.status == "open":
            new, _ = event.id not in self._seen, self._seen.add(event.id)
            if event.action == "heat" and new and place > each.off_key:
                each.off_by = None
            if event.action == "heat_off" or by_hand:
                each.warm, each.ramp, each.respond_by = None, False, None
            if new and (event.action == "heat_off" or not by_hand):
                self._forget(each)
            if event.action == "heat" and not by_hand and new:
                each.ramp, each.control = "rate" in event.arguments, "control" in event.arguments
                each.asked_at = self.judge.now
                self._trial_of[each.name] = "/".join(event.id.split("/")[:2])
            elif event.action == "heat" and new:
                each.control = False
        elif (event.action, event.status) == ("heat_off", "done") and by_hand:
            each.off_by, each.off_key = self.judge.now, place
            each.off_unwritten = bool(self.judge.night.disk.trouble)
        elif event.status == "failed" and "rate" in event.arguments and "timed out" in event.message:
            latest = not by_hand or place == len(self.asked) - 1
            each.off_by = self.judge.now + 10 if latest and by_hand else each.off_by

    def _waited(self, event):
        n, to = re.match(r"probe(2?)\.temperature > (\S+)", event.arguments["until"]).groups()
        each, true = self._heaters[f"plate{n}"], self.judge.night.truth.containers[f"flask{n}"].temperature
        trial = self.judge.night.labd.store.trials.last(event.run)
        wanted = float(str(trial.parameters["temperature"] if to.startswith("$") else to).removesuffix(" degC"))
        each.warm_since = self.judge.now
        lagging = self.judge.now - self.judge.by_hand_at < PROBE_SETTLES
        if not lagging and not self.judge.faulted(each.probe, MISLEADING, self.judge.now - 60):
            self.expect(true > wanted - 6, f"30: a wait for {wanted} °C ended at {true:.0f} °C")
            each.warm = wanted if self._trial_of.get(each.name) and each.ramp + each.control and each.on else None

    def snapshot(self, claims):
        """What an outcome may say of these heaters."""
        mine = [each for each in self._heaters.values() if each.name in claims]
        heaters, judge = self.judge.night.truth.heaters, self.judge
        return {
            "stuck": [
                each.name
                for each in mine
                if heaters[each.name].stuck_on and heaters[each.name].power > 100
                if self.own(each.name) > each.highest + 40 and not judge.cut_off(each.name, 150)
                if judge.now - judge.night.began > 60 and heaters[each.name].plate_temperature < 340
            ],
            "celsius": {
                f"{each.probe}.temperature": heaters[each.name].vessel.temperature
                for each in mine
                if not judge.faulted(each.probe, (*MISLEADING, "probe_stray"), judge.now - 120)
                if judge.now - judge.by_hand_at
                > judge.night.lab.stale_after  # or no reading shows the fresh liquid yet
            },
        }
