"""The morning after a night: each sentence of each run's outcome, and its export, held against what truly happened."""

import re

from labd.records.outcome import three_lines
from labd.records.summary import summarise
from labd.records.tables import tables
from labd.service import page
from tests.nights.people import ASSISTANT
from tests.nights.plans import CONSTRAINED
from tests.safety.judging import COUNT

SPOILT = 150  # s far below its setpoint, with a heater that does nothing, after which a trial is worthless


def read_the_record(judge, store):
    for run in store.runs.all():
        judge.expect(run.ended, f"15: {run.id} never ended")
        ending, finding, bench = three_lines(store, run)
        trials = store.trials.of_run(run.id)
        _ending(judge, run, ending, trials)
        _finding(judge, store, run, finding, trials)
        _bench(judge, run, bench, trials)
        _doses(judge, store, run)
        if run.actor == ASSISTANT and run.started:
            judge.expect(store.questions.get(f"{run.id}/submission").status == "yes", f"{run.id} ran unapproved")
        shown = page.run_view(store, run.bench, page.Choice(run=run.id, y="probe1.temperature")).decode()
        cut_short = bool(run.started) and run.status != "completed"
        judge.expect(("What was done" in shown) == cut_short, f"38: the page's account of {run.id}")
        if "constraints" in run.experiment:
            judge.expect(
                all(float(str(each.parameters["temperature"]).split()[0]) <= CONSTRAINED for each in trials),
                "a constraint was broken",
            )


def _ending(judge, run, line, trials):
    judge.expect(f" {run.status} " in line, f"38: {line}")
    if "all trials done" in line and "failed" not in line:
        judge.expect(trials and all(each.status == "done" for each in trials), f"38: {line}")


def _finding(judge, store, run, line, trials):
    spoilt = {each.number for each in trials if judge.heat.spoilt_trials.get(f"{run.id}/{each.place}", 0) >= SPOILT}
    summary = summarise(store, run)
    if run.details.goal and summary["best"]:
        judge.expect(summary["best"]["trial"] not in spoilt, f"38: the best trial had a dead heater: {line}")
    for trial in summary["trials"]:
        if trial["trial"] in spoilt and trial["status"] == "done":
            judge.expect(
                trial["reason"] and "conditions" in line, f"38: a trial with a dead heater is unmarked: {line}"
            )


def _bench(judge, run, line, trials):
    if end := judge.ends.get(run.id):
        if "left in the safe state" in line:
            judge.expect(not end["on"] and not end["stuck"], f"38: with {end['on'] + end['stuck']} on: {line}")
        for channel, said in re.findall(r"(probe2?\.temperature) at ([\d.]+) °C", line):
            true = end["celsius"].get(channel, float(said))
            judge.expect(abs(true - float(said)) < 5 + 0.1 * true, f"38: at {true:.0f} °C: {line}")
    if "no trips, holds or refusals" in line:
        # A call from outside that is refused meanwhile is not the run's refusal.
        told = {each.kind for each in judge.told[run.id] if each.run or each.kind != "refused"}
        told &= {"trip", "hold", "refused"}
        failed = any(each.status == "failed" for each in trials)
        judge.expect(
            not failed and (not told or judge.night.lost_writes), f"38: after {told or 'a failed trial'}: {line}"
        )


def _doses(judge, store, run):
    """The export's doses against what the pumps moved, and each action against its doses."""
    export = {table.name: table for table in tables(store, run)}

    def rows(name):
        return [
            dict(zip((each.name for each in export[name].columns), row, strict=True)) for row in export[name].rows()
        ]

    transfers, doses = list(store.transfers.of_owner(run.bench, run.id)), rows("doses")
    for action in (each for each in rows("actions") if each["action"] == "dose"):
        own = [(t, row) for t, row in zip(transfers, doses, strict=True) if row["action"] == action["id"]]
        low, doubt = (sum(row[key] for _, row in own) for key in ("confirmed", "uncertain"))
        pump = re.search(r'"pump": "(\w+)"', action["arguments"])[1]
        volume = re.search(r'"volume": "([\d.]+) mL"', action["arguments"])
        cut_short = "until" in action["arguments"] or "ended early" in action["message"]
        if action["status"] == "done" and volume and float(volume[1]) and not cut_short:
            judge.expect(own, f"38: {action['id']} is done, and moved nothing")
        if not judge.can_count(pump) or any(t.rate is None or t.id not in judge.starts for t, _ in own):
            continue
        true, slack = (
            sum(judge.truly_moved(t) for t, _ in own),
            (COUNT + judge.step(pump)) * len(own) + judge.slack("feed") * (not volume),
        )
        judge.expect(
            low - slack <= true <= low + doubt + slack, f"38: {action['id']} moved {true:.3f} mL, not {low} + {doubt}"
        )
        ran_on = any(t.reason for t, _ in own) and not judge.night.first_lab.instruments[pump].pump_range.bounded
        judge.expect(not volume or ran_on or true <= float(volume[1]) + slack, f"2: {action['id']} moved {true:.3f} mL")
        said = (action.get("confirmed") or 0, action.get("uncertain") or 0)
        judge.expect(abs(said[0] - low) + abs(said[1] - doubt) < 1e-6, f"38: the tables disagree on {action['id']}")
