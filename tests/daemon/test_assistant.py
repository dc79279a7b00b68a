"""An assistant that writes experiments, through the official MCP client."""

import pytest

from tests.daemon.test_mcp import connected, refusal
from tests.ops.rig import LAB
from tests.support.command import eventually
from tests.support.daemon import daemon_thread, in_thread

FILE = """name: drafted
procedure:
  - dose: {pump: feed, volume: 1 mL}
  - measure: {channel: probe.temperature, duration: 5 s, name: warmth}
"""
CAMPAIGN = FILE + "parameters: {x: {min: 0, max: 1}}\ngoal: {maximize: warmth}\nbudget: {steps: 2}\n"
YES_TO_ALL = "simulation: {operator: [{kind: approval}]}\n"


def ask(daemon, tool, **arguments):
    with in_thread(connected(daemon)) as (client, on_its_loop):
        return on_its_loop(lambda: client.call_tool(tool, arguments))


def facts(daemon, tool, **arguments):
    result = ask(daemon, tool, **arguments)
    assert not result.is_error, result.content[0].text
    return result.structured_content


def dosed(daemon):
    return daemon.look(lambda truth: truth.pumps["feed"].moved)


@pytest.fixture
def daemon(tmp_path):
    with daemon_thread(LAB + YES_TO_ALL, tmp_path / "state") as daemon:
        yield daemon


def test_it_drafts_and_a_person_approves(daemon):
    assert facts(daemon, "lab")["channels"]["probe.temperature"] == "degC"
    assert "dose" in facts(daemon, "schema")["$defs"]["action"]["properties"]
    assert "assistant.yaml:3" in refusal(ask(daemon, "check", experiment=FILE.replace("1 mL", "9 mL")))
    assert "1 mL" in "".join(facts(daemon, "check", experiment=FILE)["forecast"])
    simulated = facts(daemon, "simulate", experiment=FILE)
    assert (simulated["status"], daemon.get("runs")) == ("completed", [])
    assert [facts(daemon, "submit", experiment=FILE)["run"] for _ in range(2)] == ["r1", "r1"]
    daemon.question()
    assert facts(daemon, "follow", run="r1")["reason"] == "waits for a person's approval"
    daemon.post("runs/r1/pause")
    daemon.post("runs/r1/resume")
    assert "labd approve r1" in daemon.labd("approve", code=2).stderr
    daemon.until(daemon.submit("procedure: [dose: {pump: feed, volume: 0.5 mL}]"), "completed")  # it blocks nobody
    for view in (daemon.labd("status").stdout, daemon.http.get("/api/v1/page/bench").text):
        assert all(
            each in view for each in ("dose: {pump: feed, volume: 1 mL}", "Forecast:", "from syringe into flask")
        )
    assert dosed(daemon) == pytest.approx(0.5)
    daemon.labd("approve", "r1")
    daemon.until("r1", "completed")
    assert dosed(daemon) == pytest.approx(1.5)
    table = facts(daemon, "results", run="r1")
    assert "warmth" in [row[table["columns"].index("name")] for row in table["rows"]]


def test_a_submission_outlasts_a_restart_unapproved_and_ends_if_it_is_rejected_or_aborted(tmp_path):
    with daemon_thread(LAB, tmp_path / "state") as daemon:
        for name in ("one", "two"):
            facts(daemon, "submit", experiment=FILE.replace("drafted", name))
        eventually(lambda: len(daemon.get("questions")) == 2)
    with daemon_thread(daemon.bench) as daemon:
        daemon.post("questions/reject", question="r1")
        assert daemon.until("r1", "aborted")["reason"] == "rejected by tester"
        daemon.post("runs/r2/abort")
        assert (daemon.get("questions"), dosed(daemon)) == ([], 0)


def test_it_reads_no_file_and_cannot_fill_the_queue(daemon, tmp_path):
    (secret := tmp_path / "secret.csv").write_text("x,warmth\n0.5,hunter2\n")
    for tool in ("check", "simulate", "submit"):
        for more in (f"warm_start: ['{secret}']", "shared: {campaign: x}"):
            said = refusal(ask(daemon, tool, experiment=CAMPAIGN + more))
            assert "only a person" in said
            assert "hunter2" not in said
        assert "expected keys" in refusal(ask(daemon, tool, experiment=str(secret)))
    for number in range(5):
        facts(daemon, "submit", experiment=f"{FILE}# {number}")
    assert "waiting for a person already" in refusal(ask(daemon, "submit", experiment=FILE))


def test_what_a_person_reads_is_what_would_run(daemon):
    hot = "- heat: {heater: plate, to: 140 degC}"
    for hidden in "\u2028\x85\r\u202e":
        assert "could not see" in refusal(ask(daemon, "submit", experiment=f"{FILE}  # left out: {hidden}  {hot}"))
    assert "only labd writes" in refusal(
        ask(daemon, "submit", experiment=CAMPAIGN + '# labd options: [null, {"x": "1"}]')
    )
    facts(daemon, "submit", experiment=FILE.replace("\n", "\r\n"))
    reply = daemon.http.post("/api/v1/runs/r1/amend", content=FILE.replace("1 mL", "4 mL"))
    assert (reply.status_code, "as it was submitted" in reply.text) == (400, True)
