"""`labd observe`, as users run it."""

import subprocess
import sys

import numpy as np
import pytest

from tests.support.command import labd, labd_json
from tests.support.needs import shared

HOSTILE = "</script><img src=x onerror=alert(1)>\x1b[2J"


@pytest.fixture
def log(tmp_path):
    t = np.arange(600)
    y = 59 - 34 * np.exp(-t / 80) * np.cos(t / 50) + np.random.default_rng(0).normal(0, 0.05, 600)
    lines = [f"{at},60,{value:.2f},{at % 2}" for at, value in zip(t, y, strict=True)]
    lines.insert(100, "lid opened")
    path = tmp_path / "bath.csv"
    path.write_text("\n".join([f"time (s),Set point,bath (°C),{HOSTILE}", *lines]), encoding="utf-8")
    return path


def test_json_for_a_real_heater():
    channel = labd_json("observe", shared("data/logs/tclab_step.csv"))["channels"]["T1"]
    assert (channel["count"], channel["invalid"], channel["min"], channel["max"]) == (901, 0, 22.84, 62.16)
    assert channel["mean"] == pytest.approx(54.73, abs=0.005)
    assert [(event["kind"], round(event["at"])) for event in channel["events"]] == [("settled", 491)]
    assert channel["text"].endswith("no overshoot")


def test_text_and_plot_keep_headings_as_text(log):
    page = log.with_suffix(".html")
    printed = labd("observe", log, "--plot", page).stdout
    assert "1 K below setpoint" in printed
    assert "Setpoint of 'bath (°C)': 'Set point'" in printed
    assert "Rows skipped, with no time or no reading: 1 (line 102)" in printed
    assert "\x1b" not in printed
    html = page.read_text(encoding="utf-8")
    assert ": overshoot, " in html
    assert "<img src=x" not in html
    assert "<script" not in html, "the page needs no network"


def test_options_choose_the_column_the_pace_and_the_set_point(log):
    found = labd_json("observe", log, "--column", "BATH", "--interval", "2 min", "--setpoint", "58")
    (channel,) = found["channels"].values()
    assert channel["offset"] == pytest.approx(1, abs=0.1)
    assert channel["events"][0]["at"] == pytest.approx(129 * 120, rel=0.1)
    assert found["skipped_lines"] == [102]


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--column", "oven"], "'bath (°C)'"), (["--interval", "3 kg"], "--interval"), (["--plot", "a.png"], "a.html")],
)
def test_a_bad_option_exits_with_2(log, options, message):
    assert message in labd("observe", log, *options, code=2, cwd=log.parent).stderr


def test_the_observer_imports_nothing_heavy():
    code = "import sys, labd.observe.log; print(sorted({'scipy', 'jinja2', 'openpyxl'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
