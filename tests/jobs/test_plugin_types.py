"""A plug-in's action may have fields of any type that pydantic takes, and use all public names of its base classes."""

from typing import Annotated

import pytest
from pydantic import BaseModel, BeforeValidator, ConfigDict

from labd.actions import base
from labd.actions.tools import tool, usable
from labd.bench.gate import Rules
from labd.config.lab import parse_lab
from labd.experiment.loading import parse_experiment
from labd.plugin import Action, HeaterName, PumpName, Volume, action
from tests.jobs.benches import lab, procedure

LAB = parse_lab(lab("feed"))
TEXT = {"type": "string"}


class Stage(BaseModel):
    volume: Volume
    then: "Stage | None" = None


class Reagent:
    def __init__(self, name):
        self.name = name


@pytest.fixture
def plugged_in():
    known = dict(base.vocabulary())

    class Staged(Action):
        """Dose in stages."""

        model_config = ConfigDict(arbitrary_types_allowed=True)
        kind = "staged"
        offered = {"first": "", "reagent": "", "warmer": "", "bounds": ""}

        main: PumpName
        first: Stage
        reagent: Annotated[Reagent, BeforeValidator(Reagent)]
        bounds: tuple[Volume, Volume]
        warmer: HeaterName | None = None

        async def perform(self, context):
            return ""

        def rehearse(self, rehearsal):
            pass

    yield
    base._KINDS.clear()
    base._KINDS.update(known)


def test_only_a_required_instrument_decides_whether_an_action_is_offered(plugged_in):
    assert "staged" in usable(LAB)
    assert "staged" not in usable(parse_lab(lab("plate")))


def test_any_field_has_a_schema(plugged_in):
    assert tool("staged", Rules(LAB, {})).parameters["properties"] == {
        "first": {"type": "object", "required": ["volume"], "properties": {"volume": TEXT, "then": {"type": "object"}}},
        "reagent": TEXT,
        "warmer": TEXT,
        "bounds": {"type": "array", "items": TEXT},
    }


def test_an_action_names_its_instruments_and_a_rehearsal_places_its_shortages():
    dose = action("dose", pump="feed", volume="10 mL")
    assert dose.instruments() == {"pump": "feed"}
    rehearsal = parse_experiment(procedure("wait: {duration: 1 s}"), LAB).rehearsal()
    rehearsal.run([dose] * 4, "parts")
    (shortage,) = rehearsal.shortages
    assert (shortage.rule, shortage.container, shortage.place) == ("stock", "stock", ("parts", 3, "dose", "volume"))
