"""One seeded night in virtual time, judged by the world's true state. The same seed gives the same night."""

import hashlib
import math
import random
import shutil
from collections import Counter, deque
from dataclasses import dataclass

from labd.bench.runtime.virtual import Pace
from labd.core.quantity import convert
from labd_simulators.scenario import Fault
from tests.safety.judging import COUNT, assert_inventory_brackets_truth, settle_truthfully
from tests.safety.night_plans import TASK, random_lab, random_recipe, reckless
from tests.support.model import ModelServer
from tests.support.mortal import Mortal, never

LONGEST = 48 * 3600  # s; a night that is not over by then hangs
OFF_WITHIN = 10  # s after a trip
LIVES = 7


@dataclass
class Account:
    digest: str  # of every byte sent, the night's length and the volume dosed
    hours: float
    counts: Counter  # of events by kind, and of kills


def night(seed, folder, *, faulty=True, tell=None):
    """Raises AssertionError if a promise is broken. A night that is not `faulty` has no faults, kills or model."""
    shutil.rmtree(folder, ignore_errors=True)
    rng = random.Random(f"{seed} {faulty}")
    if faulty and rng.random() < 0.5:
        with ModelServer(reckless(seed)) as model:
            section = {"name": "reckless", "base_url": model.url}
            return _Night(random_lab(rng, drain=False, faulty=True, model=section), folder, seed, tell).live_out(
                TASK, rng
            )
    lab, (experiment, asked) = random_lab(rng, drain=True, faulty=faulty), random_recipe(rng)
    return _Night(lab, folder, seed, tell).live_out(experiment, rng if faulty else None, asked)


class _Night(Mortal):
    def __init__(self, lab, folder, seed, tell):
        super().__init__(lab, folder, seed)
        self.bench.epoch = 1_800_000_000
        self.broken, self.counts = [], Counter()
        self._tell = tell
        self._mishaps = []  # mL that a pump has moved when something goes wrong with it
        self._hours = {name: deque([0.0], 3601) for name in self.lab.having("pump")}
        self.simulation.on_step = self._each_second
        # No counter shows that a pump moves air, or nothing: only a balance does, and only the drain has one.
        peristaltic = self.lab.instruments["feed"].driver == "atlas-pump"
        kinds = {each["kind"] for each in self.lab.simulation["faults"]}
        self._unseen = kinds & {"empty_bottle", "blocked", *["stall"] * peristaltic}

    def notice(self, event):
        super().notice(event)
        if self._tell and self.events[-1:] == [event] and event.message:
            self._tell(
                f"process {len(self.lives)}  {event.at - self.bench.epoch:9.2f} s  {event.kind}: {event.message}"
            )

    def _each_second(self, world):
        """This runs inside labd's loop, which would take an exception for a fault of the instrument."""
        for name, moved in self._hours.items():
            limits, now = self.lab.instruments[name].limits, world.pumps[name].moved
            if now - moved[-1] > 1.02 * limits.rate / 60 or now - moved[0] > limits.per_hour + self._slack(name):
                self.broken.append(f"{name} passed a limit at {world.now} s")
            moved.append(now)
            if self._mishaps and world.pumps[name].running and self._mishaps[0] <= world.pumps[name].moved:
                self._spoil_dose(name)
        if world.now > LONGEST and not self.bench.life.dead:
            self.broken.append("the night does not end")
            self.bench.life.kill()

    def _spoil_dose(self, pump):
        """Pumps stand still for most of a night, so few of the faults that go by the clock meet a dose."""
        rng = random.Random(self._mishaps.pop(0))
        kind = rng.choice(("power_cut", "power_cut", "cable_out", "lost_reply"))
        self.simulation.inject(Fault(kind=kind, instrument=pump, duration=rng.choice((1, 6, 40))))

    def _slack(self, pump):
        return COUNT * (1 + self.simulation.world.pumps[pump].starts)

    def live_out(self, experiment, rng, asked=math.inf):
        self._mishaps = sorted(rng.uniform(0, 8) for _ in range(rng.choice((0, 0, 1, 2)))) if rng else []
        for left in range(LIVES, -1, -1):
            dies = self._death(rng) if rng and left > 2 and rng.random() < 0.5 else never
            outcome = self.live(lambda service, left=left: self._work(service, experiment, abort=left == 0), dies)
            assert not self.broken, self.broken[0]
            self._check_heat(outcome, rng.choice((1, 8, 60, 1500)) if rng else 60)
            if (runs := self.rows("runs")) and runs[0].ended:
                break
            if outcome:
                self.offline(self._look)
                if rng and rng.random() < 0.5:
                    self.simulation.repair()
        assert [bool(run.ended) for run in runs] == [True]
        assert "internally" not in runs[0].reason, runs[0].reason
        assert rng or runs[0].status == "completed", runs[0].reason
        self._mishaps = []
        self.simulation.repair()
        self.live(self._count_up(asked))
        self.counts += Counter(event.kind for event in self.events)
        return Account(self._digest(), self.bench.now() / 3600, self.counts)

    def _death(self, rng):
        """At any moment, or soon after a pump has begun to move."""
        world, seen, while_pumping = self.simulation.world, [], rng.random() < 0.6
        when = int(rng.expovariate(1 / rng.choice((5, 40) if while_pumping else (20, 300, 2000)))) + 1

        def dies(count, moment):
            if moment[0] == "written":  # how writes are grouped depends on the threads, and the sweep covers them
                return False
            if seen or not while_pumping or any(pump.running for pump in world.pumps.values()):
                seen.append(count)
            return len(seen) >= when

        return dies

    async def _work(self, service, experiment, *, abort):
        labd, pace = service.bench, service.thread.pace

        def stuck():
            """Or time would race on for as long as this thread takes to notice, and no night would replay."""
            held = {run.id for run in list(service.queue.runs.values()) if run.status == "held"}
            sessions = [each for each in labd.sessions.values() if each.run in held and each.needs_person]
            if labd.closing:  # until the shutdown has reached whatever waits in the hold
                return any(not block._task.cancelling() for each in sessions for block in each._blocks)
            return any(each.attended for each in sessions)

        service.thread.pace = lambda calling: Pace.STILL if stuck() else pace(calling)
        if service.bench.trip and not service.queue.runs:  # before the run had been accepted
            await service.clear("tester")
        run = await service.queue.continue_or_submit(self.experiment(experiment), "tester", self.seed)
        await service.queue.wait(run, until_held=True)
        if abort and not run.status.ended:
            await service.queue.abort(run, "tester")
        await service.close()
        return service

    def _check_heat(self, service, downtime):
        """Off on time, or said not to be; and with nobody feeding it, a watchdog does the rest."""
        heater, watchdog, left = self.truth.heaters["plate"], self.lab.instruments["plate"].watchdog, self.bench.now()
        if service is None:
            self.counts["kill"] += 1
            self.counts["kill while dosing"] += any(each.status == "open" for each in self.rows("transfers"))
        elif "plate" not in service.unconfirmed:
            assert heater.off_since is not None, "the heater was left on"
            if (trip := service.bench.trip) and not any("plate" in each for each in self.said("unconfirmed")):
                assert heater.off_since <= trip.at - self.bench.epoch + OFF_WITHIN
        if service:
            assert not any(pump.running for name, pump in self.truth.pumps.items() if name not in service.unconfirmed)
        self.bench.skip(downtime)
        if watchdog and downtime > watchdog + 2:
            assert (heater.off_since if heater.off_since is not None else LONGEST) <= left + watchdog + 2

    async def _look(self, service):
        if self._unseen:
            await service.clear("tester")
            for name, container in self.truth.containers.items():  # the person can see the levels
                if all(each.status != "open" for each in service.store.transfers.all()):
                    await service.refill("tester", name, f"{container.volume:.6f} mL")
        else:
            assert_inventory_brackets_truth(self, await service.status())
            await settle_truthfully(self, service)

    def _count_up(self, asked):
        async def work(service):
            truth, journal = self.truth, service.store.journal
            if not self._unseen:
                assert_inventory_brackets_truth(self, await service.status())
            assert all(container.spilled <= self._slack("feed") for container in truth.containers.values())
            limits = self.lab.instruments["plate"].limits
            assert truth.heaters["plate"].peak_setpoint <= limits.temperature
            assert all(stirrer.speed <= limits.speed for stirrer in truth.stirrers.values())
            entries = journal.all()
            begun = [each for each in entries if each.status != "refused" or "delivered so far" in each.message]
            doses = [each.arguments for each in begun if each.kind == "dose"]
            volumes = [
                convert(each["volume"], "mL") for each in doses if each["pump"] == "feed" and each["volume"] != "all"
            ]
            steered = {each.id for each in entries if each.kind != "dose" or "all" in each.arguments.values()}
            transfers = [each for each in service.store.transfers.all() if each.action in steered]
            most = min(sum(volumes), asked) + sum(each.requested for each in transfers)
            most = min(most, self.lab.instruments["feed"].limits.total)
            assert truth.pumps["feed"].moved <= most + self._slack("feed"), f"more than the {most} mL asked for"

        return work

    def _digest(self):
        wires = [[each for each in life.moments if each[0] == "sent"] for life in self.lives]
        return hashlib.sha256(repr((wires, self.bench.now(), self.truth.pumps["feed"].moved)).encode()).hexdigest()[:16]
