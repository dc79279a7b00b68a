"""The files in this folder must work exactly as they are written, in every release.

tests/agent/test_contract.py runs the campaign and the task, and tests/optimizer the front and the design.
"""

import shutil
from functools import partial
from pathlib import Path

import pytest

from labd.config.lab import load_lab
from labd.service.simulation import served
from labd_simulators import serve
from tests.support.command import eventually, labd, labd_json, started
from tests.support.daemon import in_thread
from tests.support.needs import shared

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    "name", ["lab", "recipe", "campaign", "task", "gas", "gas.lab", "cycles", "answers", "front", "design"]
)
def test_these_are_the_agreed_files(name):
    assert (HERE / f"{name}.yaml").read_text() == shared(f"contract/{name}.yaml").read_text()


def test_the_recipe_runs_against_labd_sim_in_another_process(tmp_path):
    shutil.copy(HERE / "lab.yaml", tmp_path)
    with started("sim", "--out", "served.yaml", log=tmp_path / "log", cwd=tmp_path):
        eventually((tmp_path / "served.yaml").exists)
        text = (tmp_path / "served.yaml").read_text()
        result = labd_json("run", HERE / "recipe.yaml", cwd=tmp_path, LABD_LAB="served.yaml", LABD_STATE="state")
    assert "/tty" in text
    assert "tcp://127.0.0.1:" in text
    assert (result["status"], result["decider"], result["steps"]) == ("completed", "fixed", 1)
    assert 20 < result["best"]["results"]["final_temperature"] < 30
    assert result["tokens"] == {"input": 0, "output": 0}


def test_the_gas_line_runs_simulated(tmp_path):
    result = labd_json("run", HERE / "gas.yaml", "--simulate", "--lab", HERE / "gas.lab.yaml", "--state", tmp_path)
    assert result["best"]["results"]["flow"] == pytest.approx(50, abs=0.5)


def test_the_gas_line_on_real_sockets_is_tried_run_killed_and_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr("labd.service.simulation.serve", partial(serve, ptys=False))
    with in_thread(served(load_lab(HERE / "gas.lab.yaml"))) as ((simulation, ports, text), _):
        (tmp_path / "lab.yaml").write_text(text)
        (tmp_path / "long.yaml").write_text((HERE / "gas.yaml").read_text().replace("3 s", "5 min"))
        flow, port = (simulation.world.setpoints[name] for name in ("gas.flow", "selector.port"))
        assert all("://127.0.0.1:" in each for each in ports.values()), ports
        where = {"cwd": tmp_path, "LABD_STATE": "state"}
        assert "over gas.flow's `max`" in labd("check", "--try", "gas.flow=101 sccm", code=2, **where).stderr
        checked = labd_json("check", "--connect", "--try", "gas.flow=10 sccm", **where)
        assert checked["instruments"][1]["setpoints"] == {"port": "vent"}
        assert (checked["tried"][0]["afterwards"], flow.highest, flow.value) == ("made safe: 0 sccm, read back", 10, 0)
        assert labd_json("run", HERE / "gas.yaml", **where)["best"]["results"]["flow"] == pytest.approx(50, abs=0.5)
        with started("run", "long.yaml", log=tmp_path / "log", **where):
            eventually(lambda: flow.value == 50)
        assert (flow.value, port.value) == (50, 2)
        labd("stop", **where)
        assert (flow.value, port.value) == (0, 1)
