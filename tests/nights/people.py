"""What a person can do in a night. Each method that is named after a command does what that command does."""

import asyncio
import json
import sys
from contextlib import suppress

from labd.calibration.steps import Step
from labd.core.errors import InputError, LabdError
from labd.core.question import words_for
from labd.experiment.options import Options
from labd.service import changing, page, proposing
from labd.service.status import bench_status
from tests.nights.machine import calling_as
from tests.nights.plans import TASK, random_experiment, setting_the_gas, sipping
from tests.safety.judging import COUNT
from tests.support.daemon import command

# How often each is drawn, in a night with faults.
COMMANDS = {
    "act": 10, "pause": 4, "resume": 4, "abort": 3, "stop": 2, "submit": 3, "clear": 2, "refill": 1, "calibrate": 1,
    "approve": 1, "reject": 1, "answer": 1, "tell": 1, "ack": 1, "status": 1,
    "skip": 1.5, "extend": 1, "amend": 1, "note": 0.3,
    "runs": 0.1, "show": 0.1, "report": 0.1, "export": 0.1, "recipe": 0.1, "sign": 0.1, "backup": 0.1,
}  # fmt: skip
STARTS = ("serve", "run")  # each of labd's lives is one of these
# No night draws these, and why not.
NEVER = {
    "demo eval init sim unit graph observe ports test-alert schema": "they touch no bench and no record",
    "check": "only `--try` commands the bench, as `act set` and the end of a life do",
    "page mcp": "they only carry the calls above",
    "restore prune delete encrypt": "they change the record that the judge reads; tests/care kills them instead",
}
READERS = ("runs", "show", "report", "export", "recipe", "sign", "backup")
ME, ASSISTANT = "tester", "an assistant"
WRONG = [
    ("wait", {"until": "abs(slope(probe.temp over 5 s)) < 1 K/min", "timeout": "1 min"}),
    ("wait", {"duration": "20 s", "interlocks": {"typo": {"when": "prob.temperature > 1 degC", "then": "trip"}}}),
    ("heat", {"heater": "plate", "to": "50 degC", "rate": "5e-324 K/min"}),
    ("heat", {"heater": "plate", "to": "50 mL"}),
    ("dose", {"pump": "drain", "volume": "0.3 mL"}),
]


class Person:
    """Sees the true world, and tells labd the truth about it."""

    def __init__(self, night, rng):
        self.night, self.judge, self.rng = night, night.judge, rng
        self.service = None
        self.under_way = set()  # actions that nobody waits for
        self._keys = 0
        self._answers = []  # keyed doses, with how they ended
        self._old_trips = []

    async def do_something(self):
        name = self.rng.choices(list(COMMANDS), list(COMMANDS.values()))[0]
        self.night.counts[f"command {name}"] += 1
        with suppress(LabdError):
            await (self._read(name) if name in READERS else getattr(self, name)())

    def _run(self, *, begun=False):
        runs = [each for each in self.service.queue.runs.values() if each.started or not begun]
        if not runs:
            raise InputError("no run")
        return self.rng.choice(runs)

    def _vessel(self):
        return self.rng.choice(self.night.vessels)

    async def submit(self, n=None):
        night, n = self.night, self._vessel() if n is None else n
        task = not n and night.lab.model and self.rng.random() < 0.5
        text = TASK if task else random_experiment(self.rng, night.lab, n, full=night.full, faulty=night.faulty)
        experiment = night.experiment(self._carrying_on(n) or text)
        if self.service.mode == "daemon" or self.service.queue.active:  # `labd run` looks for its run only as it starts
            at = self.service.bench.now() + 200 if self.rng.random() < 0.1 else None
            after = self._run().id if self.service.queue.runs and self.rng.random() < 0.15 else None
            actor, forecast = (ASSISTANT, "a forecast") if self.rng.random() < 0.1 else (ME, None)
            return await self.service.queue.submit(experiment, actor, night.seed, at, after, forecast)
        return await self.service.queue.continue_or_submit(experiment, ME, night.seed)

    def _carrying_on(self, n):
        """Now and then, `--carry-on` from a campaign in this vessel that has ended, however it did."""
        ended = (each for each in self.service.store.runs.newest(20) if each.ended and each.details.goal)
        earlier = [each for each in ended if f"flask{n}" in each.details.claims]
        if not (earlier and self.night.faulty and self.rng.random() < 0.5):
            return None
        self.night.counts["submit --carry-on"] += 1
        return Options(carry_on=earlier[0].id, more=2).added_to(earlier[0].experiment)

    async def pause(self):
        await self.service.queue.pause(self._run(), ME)

    async def resume(self, run=None):
        run = run or self._run()
        if run.status == "held" and not run.started:
            self.judge.said_ready(run.details.claims)
        await self.service.queue.resume(run, ME)

    async def abort(self, run=None):
        run = run or self._run()
        await self.service.queue.abort(run, ME)
        self.judge.told_not_to_continue([run.id])

    async def stop(self):
        before, begun = self.service.bench.trip, [each.id for each in self.service.queue.runs.values() if each.started]
        if self.judge.stopped(await self.service.stop(ME), begun) and before:
            self._old_trips.append(before.id)
            self.night.later(self.rng.choice((1, 30)), self.clear)

    async def clear(self):
        """From a screen that lags: it names a trip that has been followed by another stop."""
        if self._old_trips and self.service.bench.trip:
            with suppress(LabdError):
                await self.service.clear(ME, self._old_trips[-1])
            self.judge.expect(self.service.bench.trip, "26: a late click cleared a newer stop")

    async def refill(self, name=None, volume=None):
        name = name or self.rng.choice([each for each in self.night.lab.containers if each.startswith("syringe")])
        await self.service.refill(ME, name, f"{60 if volume is None else volume:.6f} mL")

    async def calibrate(self):
        self._keys += 1
        await self._begin(self.service.calibrate(ME, Step(target="feed", volume="1 mL", key=f"c{self._keys}")))

    async def approve(self):
        await self._reply("approval")

    async def answer(self):
        await self._reply("ask", "dose", "result", "proposal")

    async def reject(self):
        if questions := (await self.service.status()).questions:
            await self.service.decide(ME, self.rng.choice(questions).id, approve=False)

    async def _reply(self, *kinds):
        for question in [each for each in (await self.service.status()).questions if each.kind in kinds]:
            if question.kind == "approval":
                await self.service.decide(ME, question.id, approve=True)
                continue
            if question.kind == "proposal":
                await self._propose(self.service.queue.runs[question.run])
                continue
            if question.kind == "dose":
                self.judge.poured(question)
            await self.service.answer(
                ME, question.id, {name: (words_for(of) or [0.9])[0] for name, of in question.wants.items()}
            )
            if question.kind == "result":  # and again, from a second screen that still shows it as open
                with suppress(LabdError):
                    late = await self.service.answer(ME, question.id, dict.fromkeys(question.wants, 0.1))
                    self.judge.expect(0.1 not in late.answer.values(), "26: a late answer overwrote a result")

    async def _propose(self, run):
        """As a program that knows nothing of the constraints, and sends each proposal twice."""
        step = proposing.search_space(self.service, run)["step"]
        for heat in ("65 degC", "45 degC", "45 degC") if step else ():
            with suppress(LabdError):
                await proposing.propose(self.service, run, ME, step, {"temperature": heat})

    async def tell(self):
        await self.service.tell(ME, self._run().id, "mind the foam")

    async def skip(self):
        await changing.skip(self.service, self._run(begun=True), ME, self.rng.choice((None, None, "loop")))

    async def extend(self):
        await changing.extend(self.service, self._run(begun=True), ME, "2 min")

    async def amend(self):
        """One more action at the end, or one at the start, which is refused once that has begun."""
        file, wait = json.loads((run := self._run()).experiment.splitlines()[0]), {"wait": {"duration": "20 s"}}
        if "procedure" in file:
            file["procedure"].insert(self.rng.choice((0, 99)), wait)
        await changing.amend(self.service, run, ME, json.dumps(file), "amended.yaml", apply=True)

    async def note(self):
        await changing.note(self.service, self._run(), ME, "it foamed")

    async def ack(self):
        await self.service.acknowledge(ME)

    async def status(self):
        bench = self.service.bench  # in one step, or an action could begin between the status and the look
        await self.service.thread.do(lambda: self.judge.look(bench_status(bench, [], simulated=True)))
        page.bench_view(await self.service.status(), self.service.lab)

    async def _read(self, name):
        """These run beside the daemon, and may fail only with a message."""
        folder = self.night.folder
        out = folder.parent / f"{name}-{self.night.counts[f'command {name}']}"
        options = {"report": ["--out", f"{out}.html"], "sign": ["--out", f"{out}.html"], "export": ["--out", out]}
        options |= {"recipe": ["--out", f"{out}.yaml"], "backup": [out]}
        streams = sys.stdout, sys.stderr
        command(name, *options.get(name, ()), "--state", folder, code=None)
        assert streams == (sys.stdout, sys.stderr)

    async def act(self):
        rng, n = self.rng, self._vessel()
        if (runs := [each for each in self.service.queue.runs.values() if each.started]) and rng.random() < 0.6:
            await self.service.queue.pause(rng.choice(runs), ME)
        heat = {"heater": f"plate{n}", "to": f"{rng.randint(35, 70)} degC"}
        ramp = heat | {"rate": f"{rng.choice((2, 10))} K/min"}
        loop = {"times": 3, "do": [{"wait": {"duration": "40 s"}}, {"heat": heat}]}
        kind, arguments = rng.choice(
            [
                *[("heat_off", {"heater": f"plate{n}"})] * 3,
                ("heat", heat),
                ("heat", ramp),
                ("heat", ramp),
                *[("heat", ramp | {"timeout": "30 s"})] * 2,
                ("repeat", loop),
                ("switch", {"switch": "valve", "to": rng.choice(("on", "off"))}),
                *[("dose", {"pump": f"feed{n}", "volume": "1 mL"})] * 4,
                *rng.sample(WRONG, 2),
                *(self._on_the_gas_line() if "gas" in self.night.lab.instruments else ()),
            ]
        )
        if self._answers:  # a client that never heard the answer
            await self._send_again(*self._answers.pop())
        await self._begin(self._act(kind, arguments, by_person=rng.random() < 0.85))
        if (kind == "heat" and "rate" in arguments) or kind == "repeat":
            self.night.later(rng.choice((20, 50, 200)), lambda: self._off(n))

    def _on_the_gas_line(self):
        rng, turn = self.rng, {"setpoint": "selector.port", "to": self.rng.choice(("first", "second", "closed"))}
        gas = [
            setting_the_gas(rng),
            setting_the_gas(rng) | {"timeout": "20 s"},
            {"setpoint": "gas.flow", "to": "0 sccm"},
        ]
        return [*(("set", each) for each in (*gas, turn, turn)), *[("dose", sipping(rng))] * 2]

    async def _off(self, n):
        await self._begin(self._act("heat_off", {"heater": f"plate{n}"}, by_person=True))

    async def _begin(self, work):
        """Without waiting for it to end."""

        async def outside():
            calling_as("outside")
            with suppress(LabdError):
                await work

        self.under_way.add(task := asyncio.create_task(outside()))
        task.add_done_callback(self.under_way.discard)
        task.add_done_callback(self.judge.task_ended)
        await asyncio.sleep(0)

    async def _act(self, kind, arguments, *, by_person):
        self._keys += 1
        key, done = f"k{self._keys}", False
        self.judge.asked_by_hand(key)
        try:
            done = (await self.service.manual.act(ME, kind, arguments, key, by_person=by_person)).status == "done"
        except LabdError as error:
            if error.code not in ("refused", "tripped"):
                raise
        self.judge.expect(not done or (kind, arguments) not in WRONG, f"33: {json.dumps(arguments)} counted as done")
        if kind == "dose" and not self.night.disk.trouble and not self.night.bench.life.dead:
            self._answers.append((key, arguments))

    async def _send_again(self, key, arguments):
        self.judge.must_not_dose(key)
        await self._begin(self.service.manual.act(ME, "dose", arguments, key, by_person=True))

    async def reply_to_all(self):
        for step in (self.approve, self.answer):
            with suppress(LabdError):
                await step()

    async def visit(self):
        """Put right whatever can be seen to be wrong, and give the bench more work."""
        with suppress(LabdError):
            await self.reply_to_all()
            await self._settle_doses()
            status = await self.service.status()
            busy = {name for run in self.service.queue.runs.values() if run.started for name in run.details.claims}
            for n in self.night.vessels:
                if f"flask{n}" not in busy and not status.lease_until:
                    await self._fresh_flask(n)
            for run in status.runs:
                if any(hold.key == "stock" for hold in run.holds):
                    await self._make_room(self.service.queue.runs[run.run])
            if self.night.faulty:
                self.judge.said_ready([*self.night.lab.containers, *self.night.lab.instruments])
                await self.service.clear(ME, everything=True)
            for run in list(self.service.queue.runs.values()):
                if run.status == "paused":
                    await self.resume(run)
            await self.keep_busy()

    async def keep_busy(self):
        for n in self.night.vessels if self.service.mode == "daemon" else ():
            waiting = sum(f"flask{n}" in run.details.claims for run in self.service.queue.runs.values())
            for _ in range((2 if self.night.faulty else 1) - waiting):
                await self.submit(n)

    async def _fresh_flask(self, n):
        for name, volume in ((f"flask{n}", 0), (f"flask{n}", 50), (f"syringe{n}", 60), *[("waste", 0)] * (not n)):
            await self.refill(name, volume)
        for name, volume in (("water", 2000), ("amine", 2000), ("vial", 0)) if not n else ():
            if name in self.night.lab.containers and self.night.truth.containers["vial"].volume > 500:
                await self.refill(name, volume)

    async def _make_room(self, run):
        for n in self.night.vessels:
            if f"flask{n}" in run.details.claims:
                await self.refill(f"syringe{n}")
                await self.refill(f"flask{n}", 50)

    async def _settle_doses(self):
        """One at a time, by its id, with what it truly came to."""
        for doubt in self.service.bench.inventory.uncertain():
            low, high = doubt.before + doubt.confirmed, doubt.before + doubt.most
            delivered = doubt.before + self.judge.truly_moved(doubt)
            if self.judge.can_count(doubt.pump) and doubt.rate:
                within = low - 2 * COUNT <= delivered <= high + 2 * COUNT
                self.judge.expect(within, f"4: {delivered} mL is outside {doubt}")
            before = await self.service.status()
            await self.service.clear(ME, doubt.id, f"{min(max(delivered, low), high):.6f} mL")
            self.judge.settled(doubt.pump, before, await self.service.status())
