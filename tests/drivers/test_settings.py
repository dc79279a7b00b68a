import subprocess
import sys

import pytest
from pydantic import ValidationError

from labd_drivers import driver_class, instrument

POINT = {"register": 0, "unit": "degC"}


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("ika", {"watchdog": 5}, "20"),
        ("new-era", {}, "diameter"),
        ("modbus-sensor", {}, "channels"),
        ("modbus-sensor", {"map": "watlow-pm"}, "there are hamilton-arc-ph"),
        ("modbus-sensor", {"map": ["x"]}, "no map"),
        ("modbus-sensor", {"map": "r4dcb08", "channels": {"flask": "t9"}}, "it has t1"),
        ("modbus-sensor", {"channels": {"t": POINT}, "base": 1}, "outside"),
        ("modbus-sensor", {"channels": {"t": POINT | {"scale": 0}}}, "hide"),
        ("mqtt", {"channels": {"t": {"topic": "t", "scale": 0}}}, "hide"),
        ("modbus-sensor", {"channels": {"t": POINT | {"block": [2, 5]}}}, "among them"),
        ("modbus-sensor", {"channels": {"t": POINT | {"faults": [{"register": 1, "type": "float32"}]}}}, "whole"),
        ("modbus-sensor", {"channels": {"a b": POINT}}, "name"),
        ("modbus-heater", {"map": "watlow-pm", "channels": {"temperature": "temperature"}}, "`setpoint`"),
        ("modbus-heater", {"map": "watlow-pm", "function": 6}, "function 6"),
        ("line-sensor", {"pattern": "(", "channels": {"t": {"unit": "K"}}}, "not a regular expression"),
        ("line-sensor", {"pattern": "(?P<x>.)", "channels": {"t": {"unit": "K"}}}, "no group for the channel t"),
    ],
)
def test_bad_settings_are_explained(name, settings, message):
    with pytest.raises(ValidationError, match=message):
        instrument(name, "unused", **settings)


def test_a_map_s_own_words_may_be_typed_in_any_case():
    point = {"register": 1, "type": "Float32", "unit": "pH"}
    typed = instrument("modbus-sensor", "unused", order="cdab", table="Input", channels={"ph": point})
    assert (typed.settings.channels["ph"].order, typed.settings.channels["ph"].type) == ("CDAB", "float32")
    assert instrument("modbus-sensor", "unused", map="XY-MD02").settings.map == "xy-md02"
    assert instrument("atlas-sensor", "unused", kind="pH").settings.kind == "ph"


def test_a_map_brings_its_line_settings():
    assert str(instrument("modbus-sensor", "unused", map="hamilton-arc-ph").line.serial) == "19200 8N2"
    assert str(instrument("ika", "unused").line.serial) == "9600 7E1"


def test_a_shipped_map_needs_no_quantities_from_the_host():
    model = driver_class("modbus-heater").settings_model
    settings = model.model_validate({"map": "omega-platinum", "timeout": "2 s"}, context={"quantity": {"2 s": 2}.get})
    assert (settings.timeout, settings.write_interval) == (2, 0.5)


def test_only_what_is_used_is_imported():
    code = "import sys, labd_drivers; labd_drivers.driver_class('ika'); print(*{'pymodbus', 'labd'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
