"""Rules drawn from observations. Support raises a confidence and counter-evidence halves it; the weak drop out.

Two learnings are about the same thing if one only adds a few words to the other: a single word that differs may be
the solvent. They then agree or contradict each other according to their negations and their words of direction.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from labd.agent.state import Learning
from labd.core.text import clip
from labd.store.text_search import stems, words

MOST = 12
FRESH = 3  # the newest have their place whatever their confidence, so that they get the chance of support
WEAK = 0.25
ALIKE = 0.75
EVIDENCE = 6  # steps kept for one learning
LENGTH = 500

_UP = "above better fast faster help high higher improve increase more over raise rise"
_DOWN = "below decrease drop fall hurt less low lower reduce slow slower under worse worsen"
_NOT = "cannot never no not t without"  # `t` is what remains of n't
_SIGNS = {stem: sign for text, sign in ((_UP, 1), (_DOWN, -1), (_NOT, 0)) for stem in stems(text.split())}
_BEFORE_NOT = ("can", "didn", "doesn", "don", "isn", "won")


class _Claim(NamedTuple):
    topic: frozenset[str]
    numbers: frozenset[str]
    bounds: tuple[str, ...]  # "above 150" and "below 150" speak of different things
    sign: int


@lru_cache(maxsize=256)
def _claim(text: str) -> _Claim:
    said = stems([word for word in words(text) if word not in _BEFORE_NOT])
    bounds = tuple(word for word in said if word in ("abov", "below", "over", "under"))
    against = sum(_SIGNS.get(word, 1) < 1 for word in said if word not in bounds)
    topic = frozenset(word for word in said if word not in _SIGNS)
    return _Claim(topic, frozenset(word for word in topic if word[0].isdigit()), bounds, (-1) ** against)


def _same_subject(one: Learning, other: Learning) -> bool:
    if "subject" in one and "subject" in other:
        return one["subject"] == other["subject"]
    first, second = _claim(one["text"]), _claim(other["text"])
    shorter, longer = sorted((first.topic, second.topic), key=len)
    alike = shorter <= longer and len(shorter) >= ALIKE * len(longer)
    return alike and (first.numbers, first.bounds) == (second.numbers, second.bounds)


def relevance(text: str, objective: str) -> float:
    """From 0 to 1, by the words that it shares with the objective."""
    return min(len(_claim(text).topic & _claim(objective).topic), 3) / 3


def worth(learning: Learning, objective: str) -> float:
    """From 0 to about 1."""
    return learning["confidence"] * (1 + relevance(learning["text"], objective) / 4)


def learn(learnings: Sequence[Learning], new: Learning, objective: str) -> list[Learning]:
    """The learnings with this one taken in. The model's notes are kept apart, so that neither displaces the other."""
    if apart := [each for each in learnings if (each["source"] == "note") != (new["source"] == "note")]:
        return [*apart, *learn([each for each in learnings if each not in apart], new, objective)]
    new = new | {"text": clip(new["text"], LENGTH)}
    old = next((each for each in learnings if _same_subject(each, new)), None)
    if old is None:
        return _bounded([*learnings, new], objective)
    if _claim(old["text"]).sign == _claim(new["text"]).sign:
        return [_supported(each, new["evidence"]) if each is old else each for each in learnings]
    # Of two that contradict each other, only the stronger stays, and it is the less sure for it.
    if old["confidence"] * 0.75 > new["confidence"]:
        return doubt(learnings, [old], 0.75)
    new["confidence"] = round(max(WEAK, new["confidence"] - old["confidence"] / 4), 2)
    return [*(each for each in learnings if each is not old), new]


def contradict(learnings: Sequence[Learning], texts: Sequence[str]) -> list[Learning]:
    """The learnings after those with about these words were said to be wrong."""
    claims = [Learning(text=clip(text, LENGTH), confidence=0, evidence=[], source="reflection") for text in texts]
    return doubt(learnings, [each for each in learnings if any(_same_subject(each, claim) for claim in claims)])


def doubt(learnings: Sequence[Learning], doubted: Sequence[Learning], factor: float = 0.5) -> list[Learning]:
    """The learnings after evidence against some of them."""
    kept = []
    for each in learnings:
        if each in doubted:
            each = each | {"confidence": round(each["confidence"] * factor, 2)}
        if each["confidence"] >= WEAK:
            kept.append(each)
    return kept


def _supported(learning: Learning, steps: Iterable[int]) -> Learning:
    """Evidence that it already has adds nothing."""
    evidence = sorted({*learning["evidence"], *steps})
    if len(evidence) <= len(learning["evidence"]):
        return learning
    kept = evidence if len(evidence) <= EVIDENCE else [evidence[0], *evidence[1 - EVIDENCE :]]
    confidence = round(learning["confidence"] + (0.95 - learning["confidence"]) * 0.3, 2)
    return learning | {"confidence": confidence, "evidence": kept}


def _bounded(learnings: list[Learning], objective: str) -> list[Learning]:
    """Among equals the oldest stays: a stream of new notes does not wash it out."""
    if len(learnings) <= MOST:
        return learnings
    weakest = min(reversed(learnings[:-FRESH]), key=lambda each: worth(each, objective))
    return [each for each in learnings if each is not weakest]
