"""What the updater learns by itself, with no model."""

from collections.abc import Iterator, Sequence

import numpy as np

from labd.agent.memory.learnings import doubt, learn
from labd.agent.state import Call, Learning, Notebook, Outcome
from labd.campaign.campaign import Campaign
from labd.core.text import clip, spelt
from labd.store.rows import Trial

FEWEST_TRIALS, MOST_TRIALS = 5, 60  # from which a trend is drawn
NARROWEST = 0.08  # of a range; an order among trials that lie closer together is mostly noise
CLEAR, UNCLEAR = 0.75, 0.4  # rank correlations that show a trend, and that speak against one


def apply_rules(
    notebook: Notebook, results: Sequence[tuple[Call, Outcome]], faults: Sequence[str], campaign: Campaign
) -> list[Learning]:
    """The learnings after the notebook's latest step."""
    learnings = notebook["learnings"]
    findings = [*_from_calls(results, campaign.experiment.tools), *((fault, fault) for fault in faults)]
    if any("trial" in outcome for _, outcome in results):
        findings += _trends(campaign)
    for subject, text in findings:
        if text:
            new = Learning(text=text, confidence=0.5, evidence=[notebook["step"]], source="rule", subject=subject)
            learnings = learn(learnings, new, notebook["objective"])
        else:
            learnings = doubt(learnings, [each for each in learnings if each.get("subject") == subject])
    return learnings


def _from_calls(results: Sequence[tuple[Call, Outcome]], actions: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Like every rule, it gives subjects, each with a learning's text or with none as evidence against it."""
    for call, outcome in results:
        subject = clip(spelt(call), 120)
        if call["name"] in actions and outcome["status"] in ("refused", "failed"):
            yield subject, f"{subject} {outcome['status']}: {outcome['text']}"
        elif outcome["status"] == "done":
            yield subject, ""


def _trends(campaign: Campaign) -> Iterator[tuple[str, str]]:
    trials = [trial for trial in campaign.trials[-MOST_TRIALS:] if campaign.value(trial) is not None]
    if not campaign.goal or len(trials) < FEWEST_TRIALS:
        return
    results = _ranks([campaign.value(trial) for trial in trials])
    for name, parameter in campaign.experiment.file.parameters.items():
        settings = [] if parameter.choices else [parameter.fraction(trial.parameters[name]) for trial in trials]
        if settings and max(settings) - min(settings) >= NARROWEST:
            correlation = float(_ranks(settings) @ results)
            if abs(correlation) >= CLEAR:
                yield f"trend/{name}", f"{campaign.goal.result} {'rises' if correlation > 0 else 'falls'} with {name}"
            elif abs(correlation) < UNCLEAR:
                yield f"trend/{name}", ""


def _ranks(values: Sequence[object]) -> np.ndarray:
    """Centred and of length one, so that the product of two is their correlation."""
    _, places, counts = np.unique(np.array(values, dtype=float), return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[places]
    ranks -= ranks.mean()
    return np.asarray(ranks / (np.linalg.norm(ranks) or 1))


def unexpected(campaign: Campaign, trial: Trial) -> bool:
    """Whether a trial's result is far from that of an earlier one with almost the same conditions."""
    value, parameters = campaign.value(trial), campaign.experiment.file.parameters
    before = (each for each in campaign.trials[-MOST_TRIALS:] if each.number < trial.number)
    earlier = [(each, result) for each in before if (result := campaign.value(each)) is not None]
    if value is None or len(earlier) < FEWEST_TRIALS:
        return False
    extent = max(result for _, result in earlier) - min(result for _, result in earlier)

    def close(other: Trial) -> bool:
        return all(
            other.parameters[name] == trial.parameters[name]
            if each.choices
            else abs(each.fraction(other.parameters[name]) - each.fraction(trial.parameters[name])) <= 1 / 20 + 1e-9
            for name, each in parameters.items()
        )

    near = [result for each, result in earlier if close(each)]
    return len(near) < len(earlier) and any(abs(result - value) > extent / 2 for result in near)
