"""The text that `labd status` prints."""

from collections.abc import Sequence
from typing import Any

from labd.cli.common import columns
from labd.core.text import figure, local_time, span
from labd.records.amounts import volume


def overview(status: dict[str, Any], last: dict[str, Any] | None = None) -> str:
    """What needs a person comes first. `last` is the newest run on record."""
    live = status["daemon"] is not None
    where = f"served at {status['daemon']}" if live else "NOT WATCHED: no labd is running. This is what the record has"
    head = f"{status['lab']}{' (simulated)' if status['simulated'] else ''}, {local_time(status['at'])}, {where}"
    runs = [(run["run"], run["name"], run["decider"], _run_state(run, status)) for run in status["runs"]]
    instruments = [(name, *_instrument(each)) for name, each in status["instruments"].items() if live]
    containers = [
        (name, volume(each["low"], each["high"]), f"{figure(each['capacity'])} mL")
        for name, each in status["containers"].items()
    ]
    parts = (
        [head],
        _attention(status),
        _table(("RUN", "EXPERIMENT", "DECIDER", "STATUS"), runs) or _idle(last),
        [line for run in status["runs"] if live for line in _progress(run)],
        _table(("INSTRUMENT", "STATE", "OWNER", "READINGS"), instruments),
        _table(("CONTAINER", "HOLDS", "CAPACITY"), containers),
    )
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _progress(run: dict[str, Any]) -> list[str]:
    ends = " to ".join(dict.fromkeys(local_time(each)[:16] for each in run.get("ends") or ()))
    said = {"now": run.get("step"), "next": run.get("next"), "ends": ends}
    return [f"{run['run']} {when + ':':<5} {what}" for when, what in said.items() if what]


def _idle(last: dict[str, Any] | None) -> list[str]:
    lines = ["No run is under way or queued."]
    if last and last["ended"]:
        reason = f": {last['reason']}" if last["reason"] else ""
        lines.append(f"The last was {last['run']} ({last['name']}), {last['status']}{reason}. `labd show` has more.")
    return lines


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    return columns([heads, *rows]) if rows else []


def _attention(status: dict[str, Any]) -> list[str]:
    def left(until: float) -> str:
        return span(max(until - status["at"], 0))

    lines = []
    if trip := status["trip"]:
        lines.append(f"TRIPPED at {local_time(trip['at'])}: {trip['reason']}. {trip['remedy']}")
        lines += [f"  Since then: {each}." for each in trip.get("later", {}).values()]
    if not status.get("trip_lasts", True):
        lines.append("THE TRIP IS NOT ON THE DISK: a restart of labd could continue a run.")
    lines += [f"NOT SAFE: {each['danger']}." for each in status["instruments"].values() if each.get("danger")]
    unconfirmed = [name for name, each in status["instruments"].items() if each["unconfirmed"]]
    if unconfirmed := unconfirmed + status.get("departed", []):
        lines.append(f"NOT CONFIRMED SAFE: {', '.join(unconfirmed)}. Switch off by hand.")
    if status["disk"]:
        lines.append(f"THE RECORD CANNOT BE WRITTEN: {status['disk']}")
    lines += [f"UNCERTAIN: {each['message']}. {each['remedy']}" for each in status["uncertain"]]
    lines += [f"NOT READY: {each['message']}. {each['remedy']}" for each in status.get("not_ready", ())]
    for run in (each for each in status["runs"] if each["started"]):
        holds = (hold for hold in run["holds"] if not hold.get("key", "").startswith("uncertain/"))
        lines += [f"{run['run']} waits: {hold['reason']}. {hold['remedy']}" for hold in holds]
        if run["safe_at"] and run["status"] in ("paused", "held", "waiting_approval"):
            lines.append(f"{run['run']}: the heat goes off in {left(run['safe_at'])} if it is still waiting.")
    for question in status["questions"]:
        review = next((each.get("review") for each in status["runs"] if each["run"] == question["run"]), None)
        name = question["id"] if len(status["questions"]) > 1 or not question["run"] else ""
        name = question["run"] if review else name
        values = [f'"{key}=… {unit}"' if unit else f"{key}=…" for key, unit in question["wants"].items()]
        reply = " ".join(filter(None, ["approve" if question["kind"] == "approval" else "answer", name, *values]))
        how = "its program's proposal," if question["kind"] == "proposal" else f"`labd {reply}`"
        lines.append(f"{question['run'] or 'labd'} asks: {question['message']}")
        lines += [f"  | {line}" for line in (review or "").splitlines()]
        lines.append(f"  {how} or `{f'labd reject {name}'.strip()}`, within {left(question['deadline'])}")
    if status["lease_until"]:
        lines.append(f"Instruments that were started outside a run are made safe in {left(status['lease_until'])}.")
    return lines


def _run_state(run: dict[str, Any], status: dict[str, Any]) -> str:
    if run["started"] and status["daemon"] is None:
        return "unfinished; labd takes it up when it starts"
    since = f", {span(status['at'] - run['started'])} in" if run["started"] else ""
    return f"{run['status']}{since}" + (f": {run['reason']}" if run["reason"] and not run["holds"] else "")


def _instrument(instrument: dict[str, Any]) -> tuple[str, str, str]:
    readings = ", ".join(
        f"{name} ({each['reason']})" if each["value"] is None else f"{name} {figure(each['value'])} {each['unit']}"
        for name, each in instrument["channels"].items()
    )
    setpoint = instrument["setpoint"] if instrument["target"] is None else instrument["target"]
    doing = [] if setpoint is None else [f"heating to {figure(setpoint)} degC"]
    doing += ["pumping"] if instrument["pumping"] else []
    doing += [f"{name} {each['text']}" for name, each in instrument.get("setpoints", {}).items() if each["text"]]
    state = ", ".join(doing) or "ready"
    if not instrument["up"]:
        state, readings = "NO ANSWER", instrument["error"] or ""
    return state, instrument["owner"] or "-", readings
