"""The package in `plugin/` was written against 0.1.0, as a third party would. It is frozen, and has to keep working."""

from pathlib import Path

import pytest

from tests.instruments.test_plugins import install
from tests.support.command import labd_json


def test_its_driver_simulator_and_action_still_work(tmp_path):
    files = {file.name: file.read_text("utf-8") for file in Path(__file__).with_name("plugin").glob("*.*")}
    there = install(tmp_path, files)
    forecast = labd_json("check", "temper.yaml", **there)["forecast"]
    assert forecast["used"]["feed"]["least"] == 2
    assert forecast["duration"]["most"] == pytest.approx(forecast["duration"]["least"] + 60)
    result = labd_json("run", "temper.yaml", "--simulate", **there)
    assert result["status"] == "completed", result["reason"]
    assert result["best"]["results"] == pytest.approx({"warmth": 40, "fed": 6}, abs=0.3)
