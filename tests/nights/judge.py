"""Holds labd to the safety rules while a night goes on, by the world's true state.

Each finding begins with the number of its rule. It hears of events on the bench's loop, at the moment they happen.
"""

import math
import re
from collections import defaultdict, deque

from tests.nights.heat_judge import HeatJudge
from tests.nights.plans import ON_THE_WIRE
from tests.nights.setpoint_judge import SetpointJudge
from tests.safety.judging import COUNT

BLIND = ("cable_out", "power_cut", "probe_nan", "probe_sentinel")
TIMED = 0.05  # mL: half of the 2 % to which a timed dose is promised, for the largest that a night gives
UNSEEN = ("empty_bottle", "blocked", "stall")  # no counter shows that a pump moves air, or nothing


class Judge:
    def __init__(self, night):
        self.night, self.world = night, night.simulation.world
        self.broken = []
        self.heat = HeatJudge(self)
        self.setpoints = SetpointJudge(self)
        self.faults = []  # [kind, instrument, from, until]
        self.told = defaultdict(list)  # by run: its events, and the bench's meanwhile
        self.ends = {}  # by run: the world at its end
        self.open_runs, self.doubts = set(), []
        self.starts = {}  # by transfer: the true mL that its pump had moved before it, and after it
        self._minutes = {name: deque([0.0], 61) for name in self.world.pumps}
        self._moved = dict.fromkeys(self.world.pumps, 0.0)
        self._latest_start = {}
        self._spoilt, self._used = {}, set()  # vessels that need a person, by run; runs that have begun an action
        self._ended_for_good, self._tripped = set(), False
        self.by_hand_at = -math.inf  # when a person last moved liquid
        self.lost_track = False  # labd ended before that was on the disk, and the person was not told that it was
        self._barred_keys, self._held = set(), {}
        self._actions = {}  # the open ones, by id

    def expect(self, condition, finding):
        if not condition and not self.night.bench.life.dead:
            self.broken.append(f"{finding} (at {self.now:.0f} s)")

    @property
    def now(self):
        return self.night.bench.now()

    def task_ended(self, task):
        if not task.cancelled() and task.exception():
            self.expect(False, f"33: a request raised {task.exception()!r}")

    # What has been done to the world

    def faulted(self, instrument, kinds, since, until=None):
        """Whether such a fault was active at any time in between."""
        until = self.now if until is None else until
        return any(k in kinds and i == instrument and a <= until and b >= since for k, i, a, b in self.faults)

    def faulted_all_along(self, instrument, kinds, since):
        return any(k in kinds and i == instrument and a <= since and b >= self.now for k, i, a, b in self.faults)

    def cut_off(self, instrument, seconds):
        """Whether labd may have had trouble reaching it in the last seconds."""
        return self.faulted(instrument, ("cable_out", "power_cut", "swapped", *ON_THE_WIRE), self.now - seconds)

    def can_count(self, pump):
        if self.lost_track or (pump == "sip" and self.faulted("selector", ("setpoint_changed",), 0)):
            return False
        return not self.faulted(pump, UNSEEN, 0) and (pump != "drain" or not self.faulted("feed", UNSEEN, 0))

    def truly_moved(self, transfer):
        """What a pump moved from the start of this transfer to that of its next."""
        before, after = self.starts.get(transfer.id, (None, None))
        return 0.0 if before is None else (self.world.pumps[transfer.pump].moved if after is None else after) - before

    def transfer_begins(self, transfer):
        if not transfer.requested:  # only a balance's doubt
            return
        moved = self.night.truth.pumps[transfer.pump].moved
        if earlier := self._latest_start.pop(transfer.pump, None):
            self.starts[earlier] = (self.starts[earlier][0], moved)
        if transfer.rate is None:
            return
        self.starts[transfer.id], self._latest_start[transfer.pump] = (moved, None), transfer.id
        self.expect(transfer.action.rpartition("/")[2] not in self._barred_keys, "8: a key that came again dosed")
        for name, action in self._actions.items():
            if transfer.action.startswith(f"{name}/") and "ph.value" in action.arguments.get("until", ""):
                blind = self.faulted_all_along("ph", BLIND, self.now - self.night.lab.stale_after - 5)
                self.expect(not blind, "30: a dose began while the channel of its `until` was unreadable")
        self.heat.dose_begins(transfer)

    def poured(self, question):
        """A person must be asked only for what is missing of a dose."""
        asked = float(re.match(r"Move ([\d.]+) mL", question.message)[1])
        entry = self.night.labd.store.journal.get(question.id)
        given = sum(each.confirmed for each in self.night.labd.store.transfers.of_action(entry)) if entry else 0
        if entry and (volume := entry.arguments["volume"])[0].isdigit():
            self.expect(asked + given <= float(volume.split()[0]) + 0.01, f"3: asked for {asked} mL after {given} mL")

    # Every simulated second

    def each_second(self, world):
        """This runs inside labd's loop, which would take an exception for a fault of the instrument."""
        for name, pump in world.pumps.items():
            if pump.running and world.now - self.by_hand_at > 2:
                most = 1.02 * self.night.first_lab.instruments[name].limits.rate / 60
                self.expect(pump.moved - self._moved[name] <= most, f"8: {name} passed its rate")
            self._moved[name] = pump.moved
        self.setpoints.each_second()
        if world.now % 5 < 1:
            self.heat.check()
        if world.now % 60 < 1:
            for name, moved in self._minutes.items():
                moved.append(world.pumps[name].moved)
                most = self.night.first_lab.instruments[name].limits.per_hour + self.slack(name)
                self.expect(moved[-1] - moved[0] <= most or not self.can_count(name), f"16: {name} passed its hour")

    def slack(self, pump):
        return self.step(pump) * (1 + self.world.pumps[pump].starts)

    def step(self, pump):
        """How far a transfer that counts as exact may be off."""
        return COUNT if self.night.first_lab.instruments[pump].pump_range.counts else TIMED

    # What labd says

    def notice(self, event):
        if self.night.bench.life.dead:
            return
        for run in {event.run} if event.run else self.open_runs:
            self.told[run].append(event)
        self.expect("internally" not in event.message, f"33: {event.message}")
        if handle := getattr(self, f"_on_{event.kind}", None):
            handle(event)
        self.heat.notice(event)

    def _claims(self, run):
        return self.night.labd.queue.runs[run].details.claims

    def _on_run_started(self, event):
        self.open_runs.add(event.run)
        self._spoilt.pop(event.run, None)  # its first start never reached the disk, so it had actuated nothing
        self._held = {key: times for key, times in self._held.items() if key[0] != event.run}
        for run, vessels in self._spoilt.items():
            self.expect(vessels.isdisjoint(self._claims(event.run)), f"27: {event.run} began on what {run} had left")

    def _on_run_continued(self, event):
        self.open_runs.add(event.run)
        self._spoilt.pop(event.run, None)  # its ending never reached the disk
        self.ends.pop(event.run, None)

    def _on_run_ended(self, event):
        self.open_runs.discard(event.run)
        claims = self._claims(event.run)
        # Clearing a trip is a word for the whole bench, and may come before the run's end is on the record.
        by_a_trip = any(each.kind == "trip" for each in self.told[event.run]) or self.night.labd.bench.trip
        if event.status != "completed" and event.run in self._used and not by_a_trip:
            self._spoilt[event.run] = {name for name in claims if name.startswith("flask")}
        if self.night.labd.mode != "offline" and event.run in self._used:
            self.ends[event.run] = self.heat.snapshot(claims) | {"on": self.left_on(claims, since=8)}

    def _on_trip(self, event):
        self.heat.tripped(event)
        trip = self.night.labd.bench.trip
        if trip and self.night.labd.ready.is_set() and self.night.labd.mode != "offline":
            on = set(self.left_on(self.night.lab.instruments)) - set(event.unconfirmed)
            self.expect(not on, f"11: {on} is on after a trip")

    def _on_refill(self, event):
        self.by_hand_at = self.now

    _on_poured = _on_refill

    def _on_uncertain(self, event):
        self.doubts.append(event.message)

    def _on_cleared(self, event):
        self._tripped = False

    def _on_hold(self, event):
        self._held[event.run, event.key] = [self.now, float("inf")]

    def _on_lifted(self, event):
        self._held.get((event.run, event.key), [0, 0])[1] = self.now

    def _on_action(self, event):
        if event.status == "open":
            self._actions[event.id] = event
            self._used.add(event.run)
            self.expect(event.run not in self._ended_for_good, f"35: {event.run} went on after it was ended")
            return
        self._actions.pop(event.id, None)
        if (
            event.status == "done"
            and event.action == "ph_stat"
            and "until" in event.arguments
            and "ended early" not in event.message
        ):
            held = any(run == event.run and end > self.now - 110 for (run, _), (_, end) in self._held.items())
            self.expect(not held and self.now - self.night.began >= 110, "30: a trend spanned a hold or an outage")

    def left_on(self, names, since=0):
        """Those of these instruments that are truly not in the safe state."""
        world = self.night.truth
        on = [name for name, each in world.heaters.items() if each.off_since is None]
        on += [name for name, each in world.pumps.items() if each.running]
        on += [name for name, position in world.switches.items() if position]
        on += self.setpoints.left_on()
        # A controller that is switched on again may go back to its stored setpoint before labd can see it.
        return [
            name
            for name in on
            if name in names and not self.faulted(name, ("power_cut", "swapped"), self.now - 60 - since)
        ]

    # What the person does and sees

    def said_ready(self, names):
        self._spoilt = {run: vessels - set(names) for run, vessels in self._spoilt.items()}

    def told_not_to_continue(self, runs):
        if not self.night.bench.life.dead:
            self._ended_for_good.update(runs)

    def stopped(self, answer, runs):
        on = set(self.left_on(self.night.lab.instruments)) - set(answer.unconfirmed)
        self.expect(not on, f"11: a stop confirmed {on}, which is on")
        if lasts := answer.lasting and not self.night.bench.life.dead:
            self._tripped = True
            self.told_not_to_continue(runs)
        return lasts

    def asked_by_hand(self, key):
        self.heat.asked[key] = len(self.heat.asked)

    def must_not_dose(self, key):
        self._barred_keys.add(key)

    def settled(self, pump, before, after):
        def holds(status):
            return {(run.run, hold.key) for run in status.runs for hold in run.holds if hold.by_person}

        ended = {run.run for run in before.runs} - {run.run for run in after.runs}
        lifted = {key for run, key in holds(before) - holds(after) if run not in ended} - {f"uncertain/{pump}"}
        self.expect(
            not lifted and (after.trip or not before.trip), f"26: settling {pump} also lifted {lifted or 'a trip'}"
        )

    def started(self, status):
        """A new process has made the bench safe."""
        self._actions.clear()
        self._held.clear()
        self.heat.restarted()
        self.expect(status.trip or not self._tripped, "35: a stop did not outlast a restart")

    def look(self, status):
        """Whatever has no owner is in the safe state, or is said not to be."""
        free = [name for name, each in status.instruments.items() if not (each.owner or each.unconfirmed)]
        free = [name for name in free if self.night.lab.instruments[name].kind or not self.cut_off(name, 120)]
        self.expect(not self.left_on(free), f"29: {self.left_on(free)} is on, and belongs to nobody")

    def count_liquid(self, status):
        for name, believed in status.containers.items():
            pumps = [pump for pump, each in self.night.lab.instruments.items() if name in each.sources + each.targets]
            true, slack = self.night.truth.containers[name], sum(map(self.slack, pumps))
            # labd does not follow liquid that a valve sent elsewhere: it has a person check the levels.
            astray = "sip" in pumps and any("on the valve" in each for each in self.doubts)
            if all(map(self.can_count, [*pumps, "feed"])) and not astray:
                self.expect(
                    believed.low - slack <= true.volume <= believed.high + slack,
                    f"5: {name} holds {true.volume}, not {believed}",
                )
                self.expect(true.spilled <= slack, f"8: {name} has overflowed")
