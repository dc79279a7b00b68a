"""The registry of events: whatever is added to it can be stored, read back and alerted."""

from dataclasses import fields

import pytest

from labd.core.events import KINDS
from labd.core.question import Question
from labd.store.store import Store

QUESTION = Question("q", "bench", "r1", "ask", "", "How much?", {"mass": "g"}, 1.0, 2.0)
BY_TYPE = {str: "text", bool: True, int: 3, float: 0.5, Question: QUESTION}
BY_NAME = {"unconfirmed": ["plate"], "causes": ["trip/"], "model_seconds": [0.5], "earlier": {"mass": 1.5}}


def example(kind):
    return kind(**{each.name: BY_TYPE.get(each.type, BY_NAME.get(each.name)) for each in fields(kind)})


def test_every_kind_comes_back_from_the_store_as_it_was(tmp_path):
    events = [example(kind) for kind in KINDS.values()]
    with Store(tmp_path, durable=False) as store:
        for event in events:
            store.events.save("bench", event)
        assert [(type(each), vars(each)) for each in store.events.all()] == [(type(e), vars(e)) for e in events]


@pytest.mark.parametrize("name", [name for name, kind in KINDS.items() if kind.alert])
def test_an_alert_is_told_from_its_repeats_by_its_fields_and_never_by_its_wording(name):
    first, reworded = example(KINDS[name]), example(KINDS[name])
    reworded.message = "other words"
    assert first.topic() == reworded.topic()
    assert first.topic().startswith(f"{name}/")


def test_an_event_that_settles_an_alert_has_the_fields_to_find_it():
    pairs = [(kind, kind.spec.settles) for kind in KINDS.values() if kind.spec.settles]
    assert pairs
    for kind, settled in pairs:
        assert example(kind).topic_as(settled) == example(settled).topic()
