"""/metrics against the simulated world, and the shipped rules and dashboard against /metrics."""

import json
import re
import socket
import subprocess
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from labd.service.metrics.gauges import HELP
from tests.ops.rig import ASK, HEAT, LAB, recipe, strike
from tests.support.command import eventually
from tests.support.daemon import daemon_process, daemon_thread
from tests.support.model import ModelServer, call
from tests.support.needs import need

ROOT = Path(__file__).parents[2]
MONITORING = ROOT / "monitoring"
EVERY_UNIT = LAB.replace(
    "interlocks:",
    """      acidity: {register: 1, type: int16, unit: pH}
      mass: {register: 2, type: int16, unit: kg}
      pressure: {register: 3, type: int16, unit: mbar}
      humidity: {register: 4, type: int16, unit: "%"}
      level: {register: 5, type: int16, unit: mL}
      conductivity: {register: 6, type: int16, unit: mS/cm}
interlocks:""",
)
CAMPAIGN = """
name: tune
parameters: {speed: {min: 100 rpm, max: 500 rpm}}
procedure:
  - stir: {stirrer: plate, speed: $speed}
  - heat: {heater: plate, to: 40 degC, control: probe.temperature}
  - dose: {pump: feed, volume: 0.5 mL}
  - measure: {channel: probe.temperature, duration: 5 s, name: warmth}
  - ask: {message: Go on, timeout: 2 h}
goal: {maximize: warmth, target: 80 degC}
budget: {steps: 3}
"""


class Scrape:
    def __init__(self, daemon):
        self.text = httpx.get(f"{daemon.url}/metrics", trust_env=False, verify=False).text
        self.samples = [each for family in text_string_to_metric_families(self.text) for each in family.samples]
        self.names = {each.name for each in self.samples}
        self.series = {(each.name, *each.labels.items()) for each in self.samples}

    def __call__(self, name, **labels):
        found = [each.value for each in self.samples if each.name == name and labels.items() <= each.labels.items()]
        assert len(found) <= 1
        return found[0] if found else None


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A scrape in the second trial of a model's campaign, with what the world and the model's server know."""
    with (
        ModelServer([call("run_trial", speed=200), call("run_trial", speed=300)]) as model,
        daemon_thread(EVERY_UNIT + model.section(), tmp_path_factory.mktemp("state")) as daemon,
    ):
        daemon.submit(CAMPAIGN + "agent: {plan: false}\n")
        first = daemon.question()
        tokens = dict(model.tokens)
        daemon.call(lambda: daemon.service.answer("ada", None, {}))
        eventually(lambda: [each for each in daemon.get("questions") if each["id"] != first["id"]])
        scrape = Scrape(daemon)
        flask = daemon.look(lambda truth: (truth.containers["flask"].temperature, truth.containers["flask"].volume))
        return scrape, flask, tokens, daemon.service.store.trials.get("r1", 1)


def test_promtool_finds_nothing_to_object_to(busy):
    checked = subprocess.run([need("promtool"), "check", "metrics"], input=busy[0].text, text=True, capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, "")


def test_the_bench_is_given_as_it_is_in_base_units(busy):
    scrape, (temperature, volume), _, _ = busy
    assert scrape("labd_reading_celsius", channel="probe.temperature") == pytest.approx(temperature, abs=3)
    assert scrape("labd_reading_age_seconds", channel="probe.temperature") <= 1.5
    assert scrape("labd_container_volume_liters", container="flask") == pytest.approx(volume / 1000, abs=1e-5)
    assert scrape("labd_dosed_liters_total", instrument="feed") == pytest.approx(0.001)
    assert scrape("labd_reading_ph") == pytest.approx(7, abs=1)
    assert 0.1 < scrape("labd_reading_ratio") < 1
    assert scrape("labd_target_celsius", instrument="plate") == 40
    assert scrape("labd_setpoint_rpm", instrument="plate") == 300
    assert scrape("labd_exchange_duration_seconds_count", port="tcp://127.0.0.1:4003") > 10
    assert scrape("labd_open_questions", kind="ask") == scrape("labd_runs", status="acting") == 1


def test_the_agent_is_given_as_the_record_and_the_models_server_have_it(busy):
    scrape, _, tokens, trial = busy
    assert scrape("labd_run_steps", experiment="tune") == scrape("labd_steps_total", decider="model") == 1
    assert scrape("labd_run_best_result", result="warmth") == trial.results["warmth"]
    assert {each: scrape("labd_model_tokens_total", direction=each) for each in tokens} == tokens
    assert scrape("labd_run_prompt_tokens") == tokens["input"]
    assert scrape("labd_model_duration_seconds_count") == 1
    assert scrape("labd_run_state_bytes") > 100


@pytest.mark.parametrize("file", ["monitoring/dashboard.json", "monitoring/rules.yml", "docs/monitoring.md"])
def test_whatever_names_a_metric_names_a_real_one(busy, file):
    named = set(re.findall(r"\b(?:labd|process)_\w+", (ROOT / file).read_text()))
    assert len(named) > 10
    assert {name for name in named if not {name, f"{name}_count"} & busy[0].names} == set()


def test_every_metric_is_served_and_documented(busy):
    manual = (ROOT / "docs/monitoring.md").read_text()
    families = re.findall(r"^# TYPE (labd_\w+)", busy[0].text, re.MULTILINE)
    assert set(HELP) <= set(families)
    assert [name for name in families if f"`{name}`" not in manual] == []


def test_a_bad_reading_is_absent_and_refusals_and_trips_are_counted(tmp_path):
    with daemon_thread(LAB, tmp_path) as daemon:
        assert Scrape(daemon)("labd_trips_total", cause="interlock") == 0
        daemon.call(
            lambda: daemon.service.manual.act("ada", "heat", {"heater": "plate", "to": "200 degC"}, by_person=True)
        )
        strike(daemon, "probe_sentinel", "probe")
        strike(daemon, "cable_out", "feed")
        daemon.until(daemon.submit(recipe("wait: {duration: 5 min}")), "failed")
        daemon.call(lambda: daemon.service.stop("ada"))  # in which the silent pump's time to confirm passes
        scrape = Scrape(daemon)
    assert scrape("labd_reading_celsius", channel="probe.temperature") is None
    assert scrape("labd_reading_valid", channel="probe.temperature") == 0
    assert [scrape("labd_instrument_up", instrument=name) for name in ("feed", "probe")] == [0, 1]
    assert scrape("labd_instrument_errors_total", instrument="feed", error="port_error") > 0
    assert scrape("labd_refusals_total", rule="temperature") == 1
    assert scrape("labd_trips_total", cause="interlock") == scrape("labd_tripped") == 1
    assert scrape("labd_setpoint_celsius") is None


def test_series_do_not_pile_up_over_runs(tmp_path):
    counts = []
    with daemon_thread(LAB, tmp_path) as daemon:
        for number in range(6):
            daemon.until(daemon.submit(recipe(HEAT).replace("trial-run", f"run-{number}")), "completed")
            counts.append(len((scrape := Scrape(daemon)).series))
    assert len(set(counts)) == 1
    assert scrape("labd_ended_runs_total", status="completed") == 6
    assert not re.search(r'"r\d+"', scrape.text)


def test_each_alert_rule_has_a_unit_test_and_passes_it():
    tested = subprocess.run([need("promtool"), "test", "rules", MONITORING / "rules.test.yml"], capture_output=True)
    assert tested.returncode == 0, tested.stdout + tested.stderr
    rules, tests = ((MONITORING / name).read_text() for name in ("rules.yml", "rules.test.yml"))
    assert set(re.findall(r"alert: (\w+)", rules)) == set(re.findall(r"- alertname: (\w+)", tests))


def test_a_real_prometheus_scrapes_a_real_daemon_and_answers_the_dashboard(tmp_path):
    program, lab = need("prometheus"), tmp_path / "lab.yaml"
    lab.write_text(LAB)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with daemon_process(lab, tmp_path / "state", "--simulate") as daemon:
        target = daemon.url.removeprefix("http://")
        config = (MONITORING / "prometheus.yml").read_text().replace("127.0.0.1:9410", target).replace("15s", "1s")
        (tmp_path / "prometheus.yml").write_text(config.replace("rules.yml", str(MONITORING / "rules.yml")))
        options = [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/tsdb"]
        server = subprocess.Popen([program, *options, f"--web.listen-address={address}"], stderr=subprocess.DEVNULL)
        try:
            with httpx.Client(base_url=f"http://{address}/api/v1/", trust_env=False, verify=False) as client:
                check_prometheus(client, daemon, target)
        finally:
            server.kill()
            server.wait()


def check_prometheus(client, daemon, target):
    def values(query):
        try:
            reply = client.get("query", params={"query": query})
        except httpx.ConnectError:
            return []
        assert reply.status_code in (200, 503), reply.text
        return [float(each["value"][1]) for each in reply.json()["data"]["result"]] if reply.is_success else []

    daemon.submit(recipe(HEAT, ASK))
    assert eventually(lambda: values('labd_setpoint_celsius{instrument="plate"}')) == [60]
    daemon.post("stop")
    eventually(lambda: values("labd_tripped == 1"))
    assert values("labd_setpoint_celsius") == []
    eventually(lambda: values('up{job="labd"} == 1'))
    assert len(client.get("rules").json()["data"]["groups"][0]["rules"]) > 10
    for panel in json.loads((MONITORING / "dashboard.json").read_text())["panels"]:
        queries = [
            each["expr"].replace("$instance", target).replace("$__rate_interval", "1m") for each in panel["targets"]
        ]
        for query in queries:
            eventually(lambda query=query, optional=panel["type"] != "stat": values(query) or optional)
