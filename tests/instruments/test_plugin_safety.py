"""A plug-in's actions get the same protection as labd's own, however they are written."""

import pytest

from tests.instruments.test_plugins import install
from tests.support.command import labd, labd_json
from tests.support.daemon import daemon_process
from tests.support.lab import small_lab
from tests.support.model import ModelServer, call

PACKAGE = {
    "pyproject.toml": '[project]\nname = "shapes"\nversion = "1"\nentry-points."labd.actions" = {shapes = "shapes"}',
    "shapes.py": '''
from pydantic import BaseModel

from labd.plugin import Action, PumpName, action


class Composite(Action):
    async def perform(self, context):
        await context.perform_all(self.parts(), "parts")
        return "done"

    def rehearse(self, rehearsal):
        rehearsal.run(self.parts(), "parts")

    def parts(self):
        return [action("dose", pump=self.chosen(), volume="1 mL")]


class Consult(Composite):
    """Ask a colleague."""
    kind = "consult"

    def parts(self):
        return [action("ask", message="Go on?", timeout="20 min")]


class Renamed(Composite):
    """Dose."""
    kind = "renamed"
    offered = {"doser": ""}
    doser: PumpName

    def chosen(self):
        return self.doser


class Optional(Renamed):
    """Dose."""
    kind = "optional"
    doser: PumpName | None = None


class Listed(Composite):
    """Dose."""
    kind = "listed"
    offered = {"dosers": ""}
    dosers: list[PumpName]

    def chosen(self):
        return self.dosers[0]


class Portion(BaseModel):
    doser: PumpName


class Nested(Composite):
    """Dose."""
    kind = "nested"
    offered = {"portion": ""}
    portion: Portion

    def chosen(self):
        return self.portion.doser


class Untyped(Composite):
    """Dose."""
    kind = "untyped"
    offered = {"pump": ""}
    pump: str

    def chosen(self):
        return self.pump
''',
}
SHAPES = {
    "renamed": {"doser": "feed"},
    "optional": {"doser": "feed"},
    "listed": {"dosers": ["feed"]},
    "nested": {"portion": {"doser": "feed"}},
    "untyped": {"pump": "feed"},
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A daemon with the package, and a model that makes the call which a task's objective names."""

    def script(request):
        kind = next(kind for kind in SHAPES if f"use {kind}" in request.text)
        return call(kind, **SHAPES[kind]) if request.purpose == "decide" else None

    folder = tmp_path_factory.mktemp("shapes")
    with ModelServer(script) as model:
        install(folder, PACKAGE | {"lab.yaml": small_lab() + model.section()})
        with daemon_process(folder / "lab.yaml", folder / "state", "--simulate", PYTHONPATH=folder) as daemon:
            yield daemon


def in_the_syringe(daemon):
    return daemon.get("status")["containers"]["syringe"]["high"]


@pytest.mark.parametrize("kind", SHAPES)
def test_a_dose_needs_a_key_whatever_its_field_is_called(served, kind):
    before = in_the_syringe(served)
    assert "needs a `key`" in served.post(f"actions/{kind}", 400, **SHAPES[kind])["error"]["message"]
    for _ in range(2):
        served.post(f"actions/{kind}", key=kind, **SHAPES[kind])
    assert in_the_syringe(served) == pytest.approx(before - 1, abs=0.01)


@pytest.mark.parametrize("kind", SHAPES)
def test_a_dose_needs_approval_whatever_its_field_is_called(served, kind):
    before = in_the_syringe(served)
    run = served.submit(f"{{name: it, objective: use {kind}, tools: [{kind}], approval: {{}}, budget: {{steps: 1}}}}")
    served.until(run, "waiting_approval")
    assert f"{kind}(" in served.question()["message"]
    served.post(f"runs/{run}/abort")
    assert in_the_syringe(served) == before


CHOOSING = """
parameters: {which: {choices: [feed, plate]}}
trials: [which: feed]
procedure: [nested: {portion: {doser: $which}}]
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("$which", "$wich", "wich"), ("[which: feed]", "[which: plate]", "plate")],
    ids=["unknown", "no pump"],
)
def test_a_wrong_choice_inside_a_nested_field_is_named(tmp_path, old, new, message):
    there = install(tmp_path, PACKAGE | {"lab.yaml": small_lab(), "it.yaml": CHOOSING.replace(old, new)})
    said = labd("check", "it.yaml", code=2, **there).stderr
    assert message in said
    assert "it.yaml:4" in said
    assert "Traceback" not in said


def test_a_parameter_may_choose_the_pump_inside_a_nested_field(tmp_path):
    there = install(tmp_path, PACKAGE | {"lab.yaml": small_lab(), "it.yaml": CHOOSING})
    assert labd_json("check", "it.yaml", **there)["forecast"]["used"]["feed"]["least"] == 1
    assert labd_json("run", "it.yaml", "--simulate", **there)["status"] == "completed"


def test_the_heat_goes_off_while_a_plug_in_waits_for_a_person(tmp_path):
    lab = small_lab("{poll: 5 s, waits: {heated: 5 min}, simulation: {operator: [{after: 30 min}]}}")
    recipe = "{name: it, procedure: [heat: {heater: plate, to: 40 degC}, consult: {}]}"
    there = install(tmp_path, PACKAGE | {"lab.yaml": lab, "it.yaml": recipe})
    assert "no answer in 20 min" in labd_json("run", "it.yaml", "--simulate", code=1, **there)["reason"]
    assert "after waiting for 5" in labd("show", **there).stdout
