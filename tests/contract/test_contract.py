"""The files in this folder must work exactly as they are written, in every release.

tests/agent/test_contract.py runs the campaign and the task.
"""

import shutil
from pathlib import Path

import pytest

from tests.support.command import eventually, labd_json, started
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
