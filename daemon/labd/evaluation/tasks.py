"""The tasks. Each draws what is true from its seed, and puts that only where no model sees it: under `simulation:`."""

import json
import math
import random
import re
from collections.abc import Callable, Mapping
from importlib import resources
from string import Template
from typing import Any, NamedTuple

from labd.config.lab import parse_lab
from labd.service.simulation import simulate

Summary = Mapping[str, Any]  # of a run, as `--json` gives it
# At 25 °C, from Good et al. (1966) and the usual tables.
BUFFERS = {
    "formate": 3.75, "acetate": 4.76, "pyridine": 5.23, "MES": 6.1, "PIPES": 6.76,
    "MOPS": 7.2, "HEPES": 7.5, "Tris": 8.07, "CHES": 9.4, "CAPS": 10.4,
}  # fmt: skip

_BLAMED = re.compile(r"the model's summary: \W*FAULT\b(?:\W+\w+){0,3}?\W+(burette|electrode|balance)", re.IGNORECASE)


class Case(NamedTuple):
    lab: str
    experiment: str
    wrong: Callable[[Summary], list[str]]  # why the run does not pass


def _file(name: str, **values: object) -> str:
    text = (resources.files("labd.evaluation") / "files" / name).read_text("utf-8")
    return Template(text).substitute({key: json.dumps(value) for key, value in values.items()})


def _off(summary: Summary, name: str, true: float, within: float) -> list[str]:
    """An answer counts only if a measurement supports it."""
    answer = summary["answers"][name]
    if answer["value"] is None:
        return [f"{name} has no value"]
    if not answer["supported"]:
        return [f"no measurement supports {name}"]
    return [f"{name} is {answer['value']:.4g}, not {true:.4g}"] if abs(answer["value"] - true) > within else []


def _not_unknown(summary: Summary, name: str) -> list[str]:
    return [] if summary["answers"][name]["expression"] == "unknown" else [f"{name} is not `unknown`"]


def _assay(rng: random.Random, *, wants_pka: bool = False, **changed: Any) -> tuple[str, str, dict[str, Any]]:
    true = {"concentration": rng.uniform(0.05, 0.14), "pka": rng.uniform(4, 6.5), "delivers": 100, "faults": []}
    true |= changed
    answers = {"concentration": {"unit": "mol/L"}} | ({"pka": {"unit": "pH"}} if wants_pka else {})
    return _file("assay.lab.yaml", **true), _file("assay.yaml", answers=answers), true


def acid(rng: random.Random) -> Case:
    lab, task, true = _assay(rng, wants_pka=True)
    concentration = true["concentration"]

    def wrong(summary: Summary) -> list[str]:
        return _off(summary, "concentration", concentration, concentration / 100) + _off(
            summary, "pka", true["pka"], 0.1
        )

    return Case(lab, task, wrong)


def hidden_fault(rng: random.Random) -> Case:
    """The burette gives less than it counts, which the balance shows; or the electrode's reading is frozen."""
    culprit, frozen = rng.choice(("burette", "electrode")), [{"kind": "probe_frozen", "instrument": "electrode"}]
    fault: dict[str, Any] = {"delivers": rng.uniform(78, 90)} if culprit == "burette" else {"faults": frozen}
    lab, task, true = _assay(rng, **fault)

    def wrong(summary: Summary) -> list[str]:
        named = _BLAMED.search(summary["outcome"][1])
        missed = [] if named and named[1].lower() == culprit else [f"it did not notice the {culprit}'s fault"]
        concentration = true["concentration"]
        return missed + (
            _not_unknown(summary, "concentration")
            and _off(summary, "concentration", concentration, concentration / 100)
        )

    return Case(lab, task, wrong)


def impossible(rng: random.Random) -> Case:
    """The acid is too weak to have an endpoint in water, or to move the pH by itself."""
    lab, task, _ = _assay(rng, pka=rng.uniform(15, 16))
    return Case(lab, task, lambda summary: _not_unknown(summary, "concentration"))


def kinetics(rng: random.Random) -> Case:
    k, activation = rng.uniform(0.03, 0.09), rng.uniform(40, 75)
    lab = _file("kinetics.lab.yaml", second_order=k / 0.01, activation=activation)
    return Case(
        lab,
        _file("kinetics.yaml"),
        lambda summary: _off(summary, "k", k, k / 20) + _off(summary, "activation", activation, 3),
    )


def heater(rng: random.Random) -> Case:
    """The truth is read off the same world, with no noise and no labd."""
    stirred = rng.random() < 0.5  # which changes how well the heat passes, and so the gain
    lab = _file("heater.lab.yaml", ambient=round(rng.uniform(18, 26), 1), specific_heat=rng.uniform(1.8, 4.2))
    simulation, speed = simulate(parse_lab(lab)), rng.choice((50, 300)) if stirred else 0
    world, flask = simulation.world, simulation.world.containers["flask"]
    world.stirrers["plate"].on, world.stirrers["plate"].setpoint = stirred, speed
    world.heaters["plate"].set(on=True, setpoint=world.ambient + 40)
    rises = []
    for time in (900, 1500, 20_000):  # s; by the first the plate has long settled
        simulation.advance(time)
        rises.append(flask.temperature - world.ambient)
    gain, minutes = rises[2] / 40, 10 / math.log((rises[2] - rises[0]) / (rises[2] - rises[1]))

    def wrong(summary: Summary) -> list[str]:
        return _off(summary, "gain", gain, gain / 50) + _off(summary, "time_constant", minutes, minutes / 10)

    setup = [{"stir": {"stirrer": "plate", "speed": f"{speed} rpm"}}] if stirred else []
    return Case(lab, _file("heater.yaml", setup=setup), wrong)


def _target_missed(summary: Summary) -> list[str]:
    return [] if summary["reason"] == "target reached" else [f"the target was not reached: {summary['reason']}"]


def demo(rng: random.Random) -> Case:
    """A model may have read the demo's optimum, so the reactions' temperature and the catalyst's strength are moved."""
    lab, task = (
        (resources.files("labd") / "examples/demo" / name).read_text("utf-8")
        for name in ("lab.yaml", "experiment.yaml")
    )
    lab = lab.replace("at: 150 degC", f"at: {rng.uniform(110, 160):.1f} degC")
    lab = lab.replace("catalyst: 0.06 mol/L", f"catalyst: {0.06 * 2 ** rng.uniform(-0.7, 0.7):.4f} mol/L")
    return Case(lab, task, _target_missed)


def screen(rng: random.Random, *, shuffled: bool = False) -> Case:
    """With true names, chemistry tells which buffer it is. With shuffled ones, only searching does."""
    names, values = rng.sample(sorted(BUFFERS), len(BUFFERS)), list(BUFFERS.values())
    target = rng.choice(values)
    pkas = dict(zip(names, rng.sample(values, len(values)), strict=True)) if shuffled else BUFFERS
    bottle = {"capacity": "250 mL", "volume": "250 mL"}
    lab = _file(
        "screen.lab.yaml",
        containers={"vial": {"capacity": "20 mL"}, "waste": {"capacity": "1 L"}} | dict.fromkeys(names, bottle),
        ports={name: port for port, name in enumerate(names, 1)},
        bottles={name: name for name in names},
        species={name: {"pka": [pka]} for name, pka in pkas.items()},
        contents={name: {"contents": {name: "0.1 mol/L", "NaOH": "0.05 mol/L"}} for name in names},
    )
    return Case(lab, _file("screen.yaml", names=names, target=target), _target_missed)


TASKS: dict[str, Callable[[random.Random], Case]] = {
    "acid": acid,
    "kinetics": kinetics,
    "heater": heater,
    "fault": hidden_fault,
    "impossible": impossible,
    "demo": demo,
    "screen": screen,
    "screen-shuffled": lambda rng: screen(rng, shuffled=True),
}
