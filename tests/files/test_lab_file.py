"""The lab file: what is wrong in one is said at once, with its line and its remedy."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labd.config.lab import load_lab, parse_lab
from labd.core.errors import FileError
from tests.support.simulated import EXAMPLES

GOOD = (EXAMPLES / "lab.yaml").read_text("utf-8")


def problems(text):
    with pytest.raises(FileError) as raised:
        parse_lab(text)
    return raised.value.problems


def line_of(words, text):
    return next(number for number, line in enumerate(text.splitlines(), 1) if words in line)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("poll: 2 s", "pol: 2 s", "unknown key 'pol'; did you mean 'poll'"),
        ("poll: 2 s", "poll: 2", "missing unit"),
        ("driver: ika", "driver: ikka", "did you mean 'ika'"),
        ("diameter: 19.05 mm", "diameter: 19,05 mm", "comma"),
        ("dose: 5 mL", "dose: 1,5 mL", "comma"),
        ("watchdog: 30 s", "watchdg: 30 s", "did you mean 'watchdog'"),
        ("vessel: flask", "vessel: flsk", "did you mean 'flask'"),
        ("sensor: probe.temperature", "sensor: probe.temp", "did you mean 'probe.temperature'"),
        ("limits: {temperature: 120 degC}", "limits: {}", "every heater needs it"),
        ("temperature: 120 degC", "temperature: 120 degC, dose: 1 mL", "does not apply"),
        ("volume: 80 mL", "volume: 800 mL", "more than the capacity"),
        ("> 90 degC", "> 90", "missing unit"),
        ("then: trip", "then: stop", "'hold', 'fail' or 'trip'"),
        ("then: trip", "then: trip, until: 1 > 2", "only a hold"),
        ("into: flask", "into: syringe # ", "same container"),
        ("port: /dev/ttyUSB1", "port: /dev/ttyACM0 # ", "has this port too"),
        ("    address: 1", "\taddress: 1", "not tabs"),
        ("poll: 2 s", "name: twice", "appears twice"),
    ],
)
def test_a_mistake_is_named_with_its_line(old, new, words):
    text = GOOD.replace(old, new, 1)
    found = problems(text)
    assert any(words in each.message and each.line == line_of(new, text) for each in found), found


def test_all_mistakes_are_said_at_once_and_none_twice():
    text = GOOD.replace("poll: 2 s", "pol: 2 s").replace("19.05 mm", "19.05").replace("> 90 degC", "> 90 mL")
    assert [each.line for each in problems(text)] == [line_of(words, text) for words in ("pol:", "19.05", "90 mL")]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace(": ", ":\xa0").encode(),
        lambda text: ("---\n\n" + text.replace("\n", "  \n\n")).encode(),
        lambda text: text.replace(" mL", "ml").replace("degC}", "°C}").replace("driver: ika", "driver: IKA").encode(),
    ],
)
def test_a_file_as_people_save_it_means_the_same(tmp_path, save):
    (tmp_path / "lab.yaml").write_bytes(save(GOOD))
    assert load_lab(tmp_path / "lab.yaml").model_dump() == parse_lab(GOOD).model_dump()


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "lab.yaml").write_bytes(GOOD.replace("120 degC", "120 °C").encode("cp1252"))
    with pytest.raises(FileError, match=f":{line_of('120 degC', GOOD)}: .*save the file as UTF-8"):
        load_lab(tmp_path / "lab.yaml")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 25))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (BOMB, "each use of an alias"),
        ("a: &a [*a]", "nested more than"),
        ("a: " + "[" * 5000, "nested more than"),
        ("# " + "x" * 300_000, "larger than 256 KiB"),
        ("name: !!python/object/apply:os.getcwd []", "name"),
        ("", "expected keys"),
    ],
    ids=["aliases", "cycle", "nesting", "size", "tag", "empty"],
)
def test_what_is_past_a_limit_is_refused(text, words):
    assert words in problems(text)[0].message


VALUES = [
    "",
    "[]",
    "{}",
    "[1]",
    "{a: 1}",
    "-1",
    "1e999",
    ".nan",
    "null",
    "true",
    "x",
    "'a.b'",
    "-1 mL",
    "1e308 h",
    "2026-01-01",
]


@settings(max_examples=80)
@given(st.sampled_from(list(re.finditer(r"(?<=\w: )[^,{}#\n]+", GOOD))), st.sampled_from(VALUES))
def test_any_value_anywhere_loads_or_is_a_problem_with_a_line(place, value):
    try:
        assert parse_lab(GOOD[: place.start()] + value + " " + GOOD[place.end() :]).instruments
    except FileError as error:
        assert all(1 <= each.line <= GOOD.count("\n") for each in error.problems)  # noqa: PT017


def test_a_file_is_read_by_the_version_of_yaml_that_it_names():
    probe = "instruments: {probe: {driver: modbus-sensor, port: a, map: r4dcb08, address: 010}}"
    texts = probe, f"%YAML 1.1\n---\n{probe}"
    assert [parse_lab(text).instruments["probe"].settings.address for text in texts * 2] == [10, 8] * 2
