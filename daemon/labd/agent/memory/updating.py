"""The updater: the notebook before a step, and what happened, give a new notebook."""

from collections.abc import Mapping, Sequence
from typing import Any

from labd.agent import stall_detection
from labd.agent.memory.digest import digest
from labd.agent.memory.learnings import learn
from labd.agent.memory.results import from_both_ends
from labd.agent.memory.rules import apply_rules, unexpected
from labd.agent.state import WENT_WRONG, Call, Decision, Learning, Notebook, Outcome, PlanItem, Recent, Sight
from labd.campaign.campaign import Campaign
from labd.core.events import Note
from labd.core.text import clip, spelt
from labd.experiment.execution import Execution

RECENT = 8  # steps
DECLINED = 20
NOTES = 4000  # characters of operators' notes


def update(
    before: Notebook, decision: Decision, outcomes: Sequence[Outcome], sight: Sight, campaign: Campaign
) -> Notebook:
    notebook, calls = before.copy(), decision["calls"]
    results = list(zip(calls, outcomes, strict=True))
    notebook["step"] = step = before["step"] + 1
    notebook["bench"] = sight["bench"]
    notebook["trials"] = digest(campaign)
    latest = Recent(
        step=step,
        at=sight["at"],
        key=stall_detection.fingerprint(calls),
        lines=[line(*each) for each in results],
        facts=[fact for outcome in outcomes if "period" in outcome for fact in outcome["facts"]],
        found=[fact for outcome in outcomes if "period" not in outcome for fact in outcome["facts"]],
        trials=[index for index, outcome in enumerate(outcomes) if "trial" in outcome],
    )
    notebook["recent"] = [*map(_aged, before["recent"][1 - RECENT :]), latest]

    wrong = [(call, outcome) for call, outcome in results if outcome["status"] in WENT_WRONG]
    notebook["status"] = wrong[0][1]["status"] if wrong else "done"
    if wrong:
        notebook["last_error"] = f"step {step}: {line(*wrong[0])}"
        notebook["replan"] = bool(before["plan"])
    notebook["learnings"] = apply_rules(notebook, results, sight["faults"], campaign)
    for call, outcome in results:
        _take_in(notebook, call, outcome)
    notebook["surprise"] = _surprise(before, results, sight, campaign) or before["surprise"]

    notebook["hypothesis"] = decision["why"] if decision["decider"] == "model" else ""
    if decision["decider"] == "model":
        notebook["stalled"] = stall_detection.stalled(before, calls, outcomes, sight)
    if not notebook["stalled"]:
        notebook["levels"] = sight["levels"]
    return notebook


def line(call: Call, outcome: Outcome) -> str:
    """A call with what came of it. A trial's own line has its parameters."""
    once = f" (sent {call['copies']} times with one id, and done once)" if "copies" in call else ""
    if "trial" in outcome:
        return outcome["text"] + once
    status = "" if outcome["status"] == "done" else f"{outcome['status']}: "
    return f"{clip(spelt(call), 200)} -> {status}{outcome['text']}{once}"


def with_advice(notebook: Notebook, given: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """A `focus` or a `prior` stands until the model gives another. An empty one withdraws it."""
    advice = notebook.get("advice", {}) | {key: given[key] for key in ("focus", "prior") if key in given}
    return {key: each for key, each in advice.items() if each}


def operator_notes(execution: Execution) -> list[str]:
    notes = execution.store.events.of_kind(execution.run.id, Note)
    return list(dict.fromkeys(clip(each.message, NOTES) for each in notes))


def kept_notes(notes: Sequence[str]) -> list[str]:
    """All of them if they fit. Otherwise the newest and the oldest in turn: standing orders tend to come first."""
    kept = from_both_ends([len(each) for each in notes], NOTES)
    shown, left_out = [notes[index] for index in kept], len(notes) - len(kept)
    return [*shown, f"({left_out} more notes are left out; `recall` finds them)"] if left_out else shown


def _aged(recent: Recent) -> Recent:
    """Only the latest step is kept in full. The prompt's heading says so."""
    return recent | {"facts": recent["facts"][:2], "found": []}


def _take_in(notebook: Notebook, call: Call, outcome: Outcome) -> None:
    if "period" in outcome:
        notebook["last_call"] = call
    if outcome["status"] == "declined" and call["name"] == "run_trial":
        notebook["declined"] = [*notebook["declined"][1 - DECLINED :], call["arguments"]]
    elif outcome["status"] == "done" and call["name"] == "note":
        note = Learning(text=call["arguments"]["text"], confidence=0.6, evidence=[notebook["step"]], source="note")
        notebook["learnings"] = learn(notebook["learnings"], note, notebook["objective"])
    elif outcome["status"] == "done" and call["name"] == "suggest":
        notebook["advice"] = with_advice(notebook, call["arguments"])
    if outcome["status"] == "done":
        notebook["plan"] = _ticked(notebook["plan"], call["name"])


def _ticked(plan: list[PlanItem], tool: str) -> list[PlanItem]:
    """The first open item for this tool is done. But one more call for the item just done does not jump ahead."""
    remaining = [item for item in plan if not item["done"]]
    item = next((each for each in remaining if each["tool"] == tool), None)
    last = [each["tool"] for each in plan if each["done"]][-1:]
    if item is None or (item is not remaining[0] and last == [tool]):
        return plan
    return [PlanItem(text=each["text"], tool=tool, done=True) if each is item else each for each in plan]


def _surprise(before: Notebook, results: Sequence[tuple[Call, Outcome]], sight: Sight, campaign: Campaign) -> str:
    for call, outcome in results:
        if outcome["status"] == "failed":
            return line(call, outcome)
        if "trial" in outcome and unexpected(campaign, campaign.trial(outcome["trial"])):
            return f"{outcome['text']}, far from an earlier trial with almost the same conditions"
    known = {learning.get("subject") for learning in before["learnings"]}
    return next((fault for fault in sight["surprising"] if fault not in known), "")
