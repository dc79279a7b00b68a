"""The schemas, with an independent validator."""

import json
import re
from copy import deepcopy
from functools import cache

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from labd.config.document import keys_of
from labd.config.lab import Lab
from labd.experiment.file import ExperimentFile
from tests.cli.test_manual import PAGES, examples
from tests.support.daemon import command
from tests.support.needs import shared

FREE_FORM = {"trials", "with", "each", "choices", "units", "stations", "positions", "safe", "simulation", "limits"}


@cache
def validator(kind):
    schema = json.loads(command("schema", kind).stdout)
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def load(text):
    return YAML(typ="safe", pure=True).load(text)


def errors(data):
    kind = "lab" if data.keys() & (set(keys_of(Lab)) - set(keys_of(ExperimentFile))) else "experiment"
    return [(each.json_path, each.message[:200]) for each in validator(kind).iter_errors(data)]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    command("init", folder := tmp_path_factory.mktemp("init"))
    return sorted(folder.rglob("*.yaml"))


def test_each_example_points_to_a_schema_that_it_meets(written):
    for path in written:
        named = re.match(r"# yaml-language-server: \$schema=(.*)", text := path.read_text("utf-8"))[1]
        Draft202012Validator(json.loads((path.parent / named).read_text("utf-8"))).validate(load(text))


def test_the_contract_meets_it():
    files = list(shared("contract").glob("*.yaml"))
    assert files
    assert [error for path in files for error in errors(load(path.read_text("utf-8")))] == []


def test_the_manuals_examples_meet_it():
    known = {*keys_of(Lab), *keys_of(ExperimentFile)}
    found = [load(text) for page in PAGES if page.name != "plugins.md" for text in examples(page)]
    found = [each for each in found if isinstance(each, dict) and each.keys() <= known]
    assert len(found) > 20
    assert [error for each in found for error in errors(each) if "required" not in error[1]] == []


def mistyped(data, path=()):
    """Each place at which a mapping has labd's own keys."""
    for key, value in data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ():
        if key not in FREE_FORM:
            yield from mistyped(value, (*path, key))
    named = ("containers", "instruments", "interlocks", "parameters", "results", "channels", "procedures", "answers")
    if isinstance(data, dict) and data and not (path and path[-1] in (*named, "setpoints")):
        yield path


@pytest.mark.parametrize("job", ["kinetics", "optimise"])
def test_a_mistyped_key_does_not(written, job):
    for data in (load(path.read_text("utf-8")) for path in written if path.parent.name == job):
        for path in mistyped(data):
            part = wrong = deepcopy(data)
            for key in path:
                part = part[key]
            last = list(part)[-1]
            part[f"{last}x"] = part.pop(last)
            assert errors(wrong), (*path, last)


def test_every_key_at_the_top_and_every_argument_of_an_action_is_described():
    experiment, lab = validator("experiment").schema, validator("lab").schema
    definitions = experiment["$defs"]
    actions = [
        definitions[each["anyOf"][0]["$ref"].split("/")[-1]] for each in definitions["action"]["properties"].values()
    ]
    for model in (experiment, lab, lab["$defs"]["InstrumentConfig"], *actions):
        assert [key for key, each in model["properties"].items() if not each.get("description")] == [], model["title"]
