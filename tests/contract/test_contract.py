"""The files in this folder must work exactly as they are written, in every release."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.command import eventually, labd_json, started
from tests.support.daemon import command
from tests.support.model import ModelServer, call
from tests.support.needs import shared

HERE = Path(__file__).parent


@pytest.mark.parametrize("name", ["lab", "recipe", "campaign", "task"])
def test_these_are_the_agreed_files(name):
    assert (HERE / f"{name}.yaml").read_text() == shared(f"contract/{name}.yaml").read_text()


def test_the_recipe_runs_against_labd_sim_in_another_process(tmp_path):
    shutil.copy(HERE / "lab.yaml", tmp_path)
    with started("sim", "--out", "served.yaml", log=tmp_path / "log", cwd=tmp_path):
        eventually((tmp_path / "served.yaml").exists)
        served = (tmp_path / "served.yaml").read_text()
        result = labd_json("run", HERE / "recipe.yaml", cwd=tmp_path, LABD_LAB="served.yaml", LABD_STATE="state")
    assert "/tty" in served
    assert "tcp://127.0.0.1:" in served
    assert (result["status"], result["decider"], result["steps"]) == ("completed", "fixed", 1)
    assert 20 < result["best"]["results"]["final_temperature"] < 30
    assert result["tokens"] == {"input": 0, "output": 0}


def run_with(model, name, folder):
    (folder / "lab.yaml").write_text((HERE / "lab.yaml").read_text().replace("http://127.0.0.1:4004/v1", model.url))
    where = ("--lab", folder / "lab.yaml", "--state", folder / "state")
    return json.loads(command("run", HERE / name, *where, "--simulate", "--json").stdout)


def test_the_campaign_is_decided_by_the_model(tmp_path):
    setpoints = [35, 40, 36, 45, 37, 38, 39, 41]
    with ModelServer([call("run_trial", setpoint=each) for each in setpoints]) as model:
        result = run_with(model, "campaign.yaml", tmp_path)
    assert (result["status"], result["decider"], result["steps"]) == ("completed", "model", 8)
    assert result["best"]["parameters"] == {"setpoint": 45}
    assert result["tokens"] == model.tokens


def test_the_task_is_carried_out_by_the_model(tmp_path):
    script = [
        call("heat", heater="plate", to="50 degC"),
        call("wait", duration="10 min"),
        call("dose", pump="feed", volume="50 mL"),
        call("dose", pump="feed", volume="1 mL"),
        call("measure", channel="probe.temperature", duration="30 s"),
        call("finish", summary="It recovered."),
    ]
    with ModelServer(script) as model:
        result = run_with(model, "task.yaml", tmp_path)
    assert (result["status"], result["decider"]) == ("completed", "model")
    assert "limit of 5 mL" in model.decisions[3].text
    assert "feed moved 1 mL" in model.decisions[4].text
