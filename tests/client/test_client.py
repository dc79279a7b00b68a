"""The Python client, against a daemon on a simulated bench."""

import asyncio
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from nbclient import NotebookClient

import labd
from tests.ops.rig import ASK, HEAT, LAB, recipe
from tests.support.daemon import command, daemon_thread
from tests.support.model import ModelServer, call

TRIALS = """
parameters: {shot: {min: 100 uL, max: 900 uL}}
trials: [{shot: [200 uL, 300 uL]}]
procedure:
  - dose: {pump: feed, volume: $shot}
  - measure: {channel: probe.temperature, duration: 30 s, name: warmth}
"""


@pytest.fixture
def daemon(tmp_path):
    with daemon_thread(LAB, tmp_path / "state") as daemon:
        yield daemon


@pytest.fixture
def file(tmp_path):
    def file(text):
        (path := tmp_path / "é x.yaml").write_text(text, "utf-8")
        return path

    return file


def test_a_run_and_its_tables_inside_a_running_loop(daemon, file, monkeypatch):
    monkeypatch.setattr("labd.records.tables.PAGE", 7)

    async def in_a_notebook():
        return labd.connect(url=daemon.url, token=daemon.token, name="Zoë").submit(file(TRIALS)).wait()

    run = asyncio.run(in_a_notebook())
    trials, results, readings = run.trials(), run.results(), run.readings()
    assert (run.status, trials["shot [uL]"].tolist(), trials.attrs["units"]["warmth"]) == (
        "completed",
        [200, 300],
        "degC",
    )
    assert results.query("name == 'warmth'")["value"].tolist() == trials["warmth [degC]"].tolist()
    assert "Zoë" in run.table("events")["actor"].tolist()
    command("export", "r1", "--state", daemon.state, "--out", out := daemon.state.with_name("out"))
    assert len(readings) == len((out / "readings.csv").read_text("utf-8").splitlines()) - 1 > 100
    assert str(readings["time"].dt.tz) == "UTC"
    assert set(run.readings("probe.temperature")["unit"]) == {"degC"}
    assert [each.id for each in labd.connect(daemon.state).runs()] == ["r1"]


def test_errors_say_what_is_wrong(daemon, file, tmp_path):
    lab = labd.connect(daemon.state)
    for error, said, work in (
        (labd.NoDaemon, "labd serve", lambda: labd.connect(tmp_path / "none")),
        (labd.LabdError, "Authorization", lambda: labd.connect(url=daemon.url, token="wrong")),
        (labd.InputError, "with `token`", lambda: labd.connect(url=daemon.url)),
        (labd.InputError, r"é x.yaml:5.*unit", lambda: lab.submit(file(TRIALS.replace("$shot}", "1}")))),
        (labd.InputError, "missing.yaml", lambda: lab.submit("missing.yaml")),
        (labd.InputError, "r9", lambda: lab.run("r9")),
        (labd.Refused, "150", lambda: lab.act("heat", heater="plate", to="200 degC")),
        (labd.InputError, "no such lab file", lambda: labd.simulate(file(TRIALS), tmp_path / "none.yaml")),
    ):
        with pytest.raises(error, match=said):
            work()
    assert daemon.token not in repr(vars(labd.connect(url=daemon.url, token=daemon.token)))


def test_a_simulation_waits_for_nobody_and_leaves_the_real_trace_alone(file, tmp_path, monkeypatch):
    (tmp_path / "lab.yaml").write_text(LAB)
    monkeypatch.setenv("LABD_TRACE", str(tmp_path / "trace.log"))
    assert labd.simulate(file(recipe(ASK)), tmp_path / "lab.yaml").trials()["status"].tolist() == ["failed"]
    assert not (tmp_path / "trace.log").exists()


def test_waiting_shows_what_holds_it_up(daemon, file, capsys):
    run = labd.connect(daemon.state).submit(file(recipe(ASK)))
    daemon.question()
    with pytest.raises(TimeoutError, match="Is it clear"):
        run.wait(0, progress=True)
    assert "r1 [" in capsys.readouterr().out
    assert run.readings().columns[0] == "time"
    assert run.abort().wait().status == "aborted"


def test_a_stock_agent_passes_the_same_gate_as_an_mcp_client(daemon):
    lab, dose = labd.connect(daemon.state), call("dose", pump="feed", volume="0.5 mL")
    script = [dose, call("dose", pump="feed", volume="6 mL"), call("observe", channel="probe.temperature"), "Done."]
    with ModelServer(script) as server:
        model = ChatOpenAI(model="scripted", base_url=server.url, api_key="none")
        said = create_agent(model, lab.tools()).invoke({"messages": [("user", "Add a little.")]})["messages"]
    results = [each for each in said if each.type == "tool"]
    assert [each.status for each in results] == ["success", "error", "success"]
    assert "limit of 5 mL" in results[1].content
    daemon.submit(recipe(HEAT, ASK))
    daemon.question()
    daemon.post("runs/r1/pause")  # a person could use its instruments now
    tools = {each.name: each for each in lab.tools()}
    assert "r1 is using" in tools["dose"].invoke({"pump": "feed", "volume": "0.5 mL"})
    assert daemon.look(lambda truth: truth.pumps["feed"].moved) == pytest.approx(0.5)


def test_importing_labd_loads_nothing_else():
    script = "import sys; before = set(sys.modules); import labd; print(*set(sys.modules) - before)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "labd\n"


def test_the_notebook_runs(tmp_path, monkeypatch):
    command("init", folder := tmp_path / "bench")
    campaign = folder / "campaign.yaml"
    campaign.write_text(re.sub(r"steps: \d+", "steps: 2", campaign.read_text("utf-8")), "utf-8")
    notebook = nbformat.read(Path(__file__).parents[2] / "examples/notebook.ipynb", 4)
    with daemon_thread(folder / "lab.yaml", tmp_path / "state") as daemon:
        monkeypatch.setenv("LABD_STATE", str(daemon.state))
        NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute()
    shown = [out["data"]["text/plain"] for cell in notebook.cells for out in cell.get("outputs", ()) if "data" in out]
    assert ["completed" in shown[0], "[degC]" in shown[1], "completed" in shown[3], "degC" in shown[4]] == [True] * 4
