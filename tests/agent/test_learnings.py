import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labd.agent.memory import learnings
from labd.agent.memory.updating import NOTES, kept_notes


def after(*texts):
    known = []
    for step, text in enumerate(texts, 1):
        known = learnings.learn(known, {"text": text, "confidence": 0.6, "evidence": [step], "source": "note"}, "")
    return known


def test_duplicates_merge_and_gain_confidence():
    (merged,) = after("Yield rises with the temperature.", "yield increases with temperature")
    assert merged["evidence"] == [1, 2]
    assert merged["confidence"] > 0.6
    assert learnings.learn([merged], merged, "") == [merged]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Yield rises with temperature", "Yield falls with temperature"),
        ("The pump is primed", "The pump isn't primed"),
        ("More catalyst gives higher yield", "More catalyst gives lower yield"),
    ],
)
def test_of_two_that_contradict_each_other_one_stays_and_is_less_sure(old, new):
    (newer,) = after(old, new)
    assert (newer["text"], newer["confidence"] < 0.6) == (new, True)
    (supported,) = after(old, old, old, old, new)
    assert supported["text"] == old
    assert supported["confidence"] < after(old, old, old, old)[0]["confidence"]


@pytest.mark.parametrize(
    "texts",
    [
        ("Yield falls above 150 degC", "Yield falls above 180 degC"),
        ("Yield falls above 150 degC", "Yield rises below 150 degC"),
        ("Yield rises with temperature", "Yield falls with catalyst"),
        ("Ligand A gives a clean product in warm dry toluene", "Ligand B gives a clean product in warm dry toluene"),
        ("The product is stable for hours in warm dry toluene", "The product is stable for hours in warm dry ethanol"),
        ("产率随温度升高", "催化剂会分解"),
    ],
)
def test_different_claims_stay_apart(texts):
    assert [each["text"] for each in after(*texts)] == list(texts)


def test_counter_evidence_lowers_confidence_until_a_learning_drops_out():
    once = learnings.contradict(after("The probe lags", "The pump drips"), ["the probe lags"])
    assert [each["confidence"] for each in once] == [0.3, 0.6]
    assert [each["text"] for each in learnings.contradict(once, ["the probe lags"])] == ["The pump drips"]


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("ab 12\nnot", max_size=300), max_size=40))
def test_learnings_stay_bounded(texts):
    known = after(*texts)
    assert len(known) <= learnings.MOST
    assert all(len(each["text"]) <= learnings.LENGTH and "\n" not in each["text"] for each in known)
    assert all(learnings.WEAK <= each["confidence"] < 1 and len(each["evidence"]) <= 6 for each in known)


def test_too_many_notes_keep_the_first_and_the_last_and_say_so():
    notes = [f"note {number} {'x' * 200}" for number in range(100)]
    *kept, remark = kept_notes(notes)
    assert (kept[0], kept[-1]) == (notes[0], notes[-1])
    assert sum(map(len, kept)) <= NOTES
    assert f"{100 - len(kept)} more notes" in remark
