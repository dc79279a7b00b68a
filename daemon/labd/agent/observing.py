"""From the raw readings of a step's actions to a few lines of text."""

import asyncio
import itertools
import math
from collections.abc import Sequence

import numpy as np

from labd.agent.state import Outcome, Sight
from labd.core.observation import Observation
from labd.core.text import clip, figure
from labd.experiment.execution import Execution, Present
from labd.observe import Mark, observe
from labd.observe.phrasing import Scale
from labd.observe.wording import response_text
from labd.store.readings import Series
from labd.store.rows import Entry

MOST_READINGS = 20_000  # of one channel; a longer stretch is thinned evenly
FEWEST_POLLS = 5  # a shorter action has no course worth telling
LINES = 4  # for one call
BEFORE_A_DOSE = 60.0  # s that show the level from which a dose moved a channel
_FAULTS = {
    "dropout": "gives bad readings at times",
    "stuck": "gets stuck at times",
    "oscillation": "oscillates",
    "overshoot": "overshoots before it settles",
}


class Observer:
    def __init__(self, execution: Execution) -> None:
        self._execution, self._lab, self._readings = execution, execution.lab, execution.store.readings

    def _watched(self) -> list[str]:
        """An amendment can add to them."""
        experiment = self._execution.experiment
        relevant = self._lab.instruments if experiment.kind == "task" else experiment.needs
        return [name for name, info in self._lab.channels.items() if info.measured and name.split(".")[0] in relevant]

    def channel(
        self, name: str, start: float, end: float, setpoint: float | None = None, marks: Sequence[Mark] = ()
    ) -> Observation:
        """It reads the store and computes, so it belongs off the event loop."""
        unit, pushes = self._lab.channels[name].unit.text, self._pushes(start, end)
        return observe(*self.readings(name, start, end), unit=unit, setpoint=setpoint, marks=marks, pushes=pushes)

    def readings(self, name: str, start: float, end: float) -> tuple[np.ndarray, np.ndarray]:
        """Times, and values that are NaN for a bad reading."""
        stride = 1 if self._lab.channels[name].counted else math.ceil((end - start) / self._lab.poll / MOST_READINGS)
        found = itertools.islice(self._readings.between(self._series(name), start, end), 0, None, stride or 1)
        rows = np.array([each[:2] for each in found], dtype=float).reshape(-1, 2)  # None becomes NaN
        return rows[:, 0], rows[:, 1]

    def value_at(self, name: str, time: float) -> float:
        reading = self._readings.at(self._series(name), time)
        return math.nan if reading is None or reading.value is None else reading.value

    def _pushes(self, start: float, end: float) -> list[Mark]:
        """What the run did again and again in this time, so that its effect is not taken for the bench's own."""
        store, run = self._execution.store, self._execution.run
        marks = [Mark(at, "doses") for at in store.transfers.doses(run, start, end)]
        marks += [Mark(at, "changes of a setpoint") for at in store.journal.commands(run.id, start, end)]
        return sorted(marks)

    def counted(self, name: str, start: float, end: float) -> str:
        """A volume is on the record only when it changes, so it stays as it was last noted, however long ago."""
        ends = (self.value_at(name, time) for time in (start, end))
        return ", then ".join("unknown" if math.isnan(each) else f"{figure(each)} mL" for each in ends)

    def _series(self, name: str) -> Series:
        return self._readings.register(self._execution.run.bench, name, self._lab.channels[name].unit.text)

    async def step(self, outcomes: Sequence[Outcome]) -> tuple[list[Outcome], Sight]:
        """The outcomes with the observer's lines, and the bench as it is now."""
        present = await self._execution.present()
        if any(map(self.has_a_course, outcomes)):
            return await asyncio.to_thread(self._step, outcomes, present)
        return self._step(outcomes, present)

    def has_a_course(self, outcome: Outcome) -> bool:
        start, end = outcome.get("period") or (0.0, 0.0)
        return end - start >= FEWEST_POLLS * self._lab.poll

    def _step(self, outcomes: Sequence[Outcome], present: Present) -> tuple[list[Outcome], Sight]:
        observed, faults, noise = [], dict[str, str](), dict[str, float]()
        for number, outcome in enumerate(outcomes, 1):
            seen = self._during(outcome, present)
            told = [name for name in seen if seen[name].invalid or not self._is_a_means(name)]
            told.sort(key=lambda name: (not seen[name].invalid, not _moved(seen[name])))
            told = [name for name in told if seen[name].text not in outcome["text"]]
            during = f"during call {number}, " if outcomes[1:] else ""
            lines = [f"{during}{name}: {seen[name].text}" for name in told[:LINES]]
            lines += [f"{during}not described: {', '.join(told[LINES:])}; see `look_up`"] if told[LINES:] else []
            observed.append(Outcome(**{**outcome, "facts": outcome["facts"] + lines}))
            for name, each in seen.items():
                kinds = ("dropout", "stuck") if self._is_a_means(name) else _FAULTS
                ripple = 3 * (each.noise or 0.0)
                news = (one for one in each.events if one.kind in kinds and (one.amplitude or math.inf) > ripple)
                faults |= {f"{name} {_FAULTS[event.kind]}": event.kind for event in news}
                noise[name] = each.noise or 0.0
        levels, watched = {}, self._watched()
        for name, info in self._lab.channels.items():
            if (value := present.readings[name].value) is not None and (info.counted or name in watched):
                levels[name] = [value, 1e-9 if info.counted else max(5 * noise.get(name, 0.0), abs(value) / 100)]
        first, bench = list(faults)[:4], self.facts(present)
        surprising = [fault for fault in first if faults[fault] != "overshoot"]
        return observed, Sight(at=present.at, bench=bench, levels=levels, faults=first, surprising=surprising)

    def _is_a_means(self, channel: str) -> bool:
        """A hotplate's own temperature is meant to swing, so that its vessel's does not. Only its faults are news."""
        return self._lab.instruments[channel.split(".")[0]].sensor not in (None, channel)

    def _during(self, outcome: Outcome, present: Present) -> dict[str, Observation]:
        if not self.has_a_course(outcome):
            return {}
        start, end = outcome["period"]
        if "trial" in outcome:
            return self._of_trial(outcome["trial"], start, end)
        journal, run = self._execution.store.journal, self._execution.run.id
        changed_since = journal.commands(run, end, present.at)  # then the present setpoints are not this action's
        steered = {} if changed_since else {output["control"]: output["to"] for output in present.outputs.values()}
        seen = {name: self.channel(name, start, end, steered.get(name)) for name in self._watched()}
        dose = next(
            (each for each in journal.last_begun(run, start, 2) if (each.kind, each.status) == ("dose", "done")), None
        )
        if dose and len(self._pushes(dose.started, end)) == 1:  # or else it may not be what moved a channel
            for name in (name for name, each in seen.items() if each.end is not None):
                seen[name].text += self._since(dose, name, end)
        return seen

    def _of_trial(self, trial: int, start: float, end: float) -> dict[str, Observation]:
        """A pH that was kept by a pH-stat is judged by its band, since it never settles and drifts off afterwards."""
        seen = {name: self.channel(name, start, end) for name in self._watched()}
        entries, _ = self._execution.store.journal.with_summary(self._execution.run.id, trial, 50)
        stages = [each for each in entries if each.kind == "ph_stat" and each.arguments["channel"] in seen]
        for stage in sorted(stages, key=lambda each: (each.ended or end) - each.started)[-1:]:
            own = seen[stage.arguments["channel"]]
            if not (own.invalid or any(event.kind == "stuck" for event in own.events)):
                own.text = "in its longest ph_stat, " + ", ".join(map(" ".join, stage.basis.summary.items()))
        return seen

    def _since(self, dose: Entry, name: str, end: float) -> str:
        """The level before a dose shows its dip and the recovery. That is told apart from the action's own time."""
        mark = Mark(dose.started, f"the dose of step {dose.step}")
        whole = self.channel(name, dose.started - BEFORE_A_DOSE, end, None, [mark])
        scale = Scale(self._lab.channels[name].unit.text, whole.noise or 0.0)
        return f"; {response_text(whole, scale)}" if whole.responses else f"; no clear change after {mark.label}"

    def facts(self, present: Present) -> dict[str, str]:
        """A line for each instrument and container. A bad reading is shown as one."""
        lab, found = self._lab, {}
        for name, instrument in lab.instruments.items():
            output, parts, unreadable = present.outputs.get(name, {}), [], False
            if "heater" in instrument.roles:
                steers = f"steers {output['control']} to" if output.get("control") else "set to"
                parts.append("heat off" if output.get("to") is None else f"{steers} {figure(output['to'])} degC")
            for key, value in output.get("values", {}).items():
                shown = instrument.setpoints[key].show(value) if key in instrument.setpoints else figure(value)
                own = f"{key} set to {shown}" if key in instrument.declared else None
                parts.append(own or (f"stirs at {shown}" if key == "speed" else shown))
            for channel, info in lab.channels.items():
                if channel.startswith(f"{name}.") and (info.observed or info.counted):
                    _, value, reason = present.readings[channel]
                    unreadable |= value is None
                    shown = f"unreadable ({reason})" if value is None else f"{figure(value)} {info.unit.text}"
                    parts.append(f"{channel} {shown}")
            # Between two trials every instrument is as the cleanup left it, which is no news unless it has a fault.
            if parts and (self._execution.experiment.kind == "task" or unreadable):
                found[name] = clip(", ".join(parts), 600)
        for name, container in lab.containers.items():
            if (volume := present.readings[f"{name}.volume"].value) is not None:
                found[name] = f"{figure(volume)} of {container.capacity:g} mL"
        return found


def _moved(seen: Observation) -> bool:
    change = abs((seen.end or 0.0) - (seen.start or 0.0))
    return bool(seen.events or seen.responses) or change > 4 * (seen.noise or 0.0)
