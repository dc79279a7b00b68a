"""Keys, tokens and alert URLs reach no log, no record, no prompt and no error."""

import json
import logging

import pytest
import structlog

from labd.config.lab import parse_lab
from labd.core import events
from labd.core.errors import FileError
from labd.core.secrets import register, scrub, secret
from labd.service import logs
from labd.service.alerts.contacts import load_contacts
from tests.ops.rig import HEAT, LAB, TOKEN, recipe
from tests.safety.benches import GASES, gas_line
from tests.safety.benches import lab as bench_lab
from tests.support.daemon import command, daemon_thread
from tests.support.model import Fault, ModelServer, call
from tests.support.simulated import Simulated

URL = f"tgram://123456789:{TOKEN}/42"


def lines(capsys):
    return [json.loads(line) for line in capsys.readouterr().err.splitlines()]


def test_the_environment_comes_before_a_credential_and_both_are_hidden(tmp_path, monkeypatch):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert secret("PAGE_ME") is None
    (tmp_path / "PAGE_ME").write_text("\n")
    assert secret("PAGE_ME") is None
    (tmp_path / "PAGE_ME").write_text("from-the-file\n")
    assert secret("PAGE_ME") == "from-the-file"
    monkeypatch.setenv("PAGE_ME", "from-the-file-or-not")
    assert secret("PAGE_ME") == "from-the-file-or-not"
    assert scrub("from-the-file-or-not, from-the-file") == "<secret>, <secret>"


def test_passwords_in_urls_are_hidden_and_ports_and_stand_in_keys_are_not():
    register("local")
    text = "postgresql://ada:pw@db/x, socket://127.0.0.1:4001, a local model"
    assert scrub(text) == text.replace(":pw@", ":<secret>@")


@pytest.mark.parametrize(
    "section",
    [
        f"alerts: {{to: ['{URL}']}}",
        f"alerts: {{to: {URL}}}",
        f"alerts:\n  to:\n    - mailto://ada@example.org?to=a@example.org,b@example.org&pass={TOKEN}",
        f"alerts:\n  heartbeat: https://example.org/{TOKEN} # was https://example.org/old/{TOKEN}",
        f"alerts:\n  to: $PAGE_ME\n# to: [{URL}]",
    ],
)
def test_the_stored_lab_file_has_no_url_and_is_still_the_same_lab(section):
    lab = parse_lab(f"{LAB}model: {{name: m, base_url: 'http://127.0.0.1:4004/v1'}}\n{section}\n")
    text = lab.alerts.conceal(lab.document.text)
    assert TOKEN not in text + repr(lab.alerts)
    again = parse_lab(text)
    assert again.model == lab.model
    assert [each.port for each in again.instruments.values()] == [each.port for each in lab.instruments.values()]


@pytest.mark.parametrize(
    "section",
    [
        f"alerts: {URL}",
        f"alerts: [{URL}]",
        f"alerts: {{{URL}}}",
        f"alerts: {{to: $PAGE_ME, {URL}}}",
        f"alerts: {{too: {URL}}}",
        f"alerts: {{escalate: {URL}}}",
        f"alerts: {{to: [{TOKEN}]}}",
        f"alerts: {{to: {{me: {URL}}}}}",
        f"alerts: {{to: [nonsense://{TOKEN}]}}",
        f"alerts: {{heartbeat: {URL}}}",
        f"alerts: {{to: ['{URL}]}}",
    ],
)
def test_a_mistake_in_the_section_gets_its_line_and_is_not_quoted(section):
    with pytest.raises(FileError, match=r"lab.yaml:[23]: ") as caught:
        load_contacts(parse_lab(f"name: x\n{section}\n"))
    assert TOKEN not in str(caught.value)


def test_a_host_or_name_that_an_alert_url_shares_with_the_bench_is_not_hidden(monkeypatch):
    monkeypatch.setenv("PAGE_ME", f"json://labserver01/reactor22/{TOKEN}")
    text = LAB.replace("127.0.0.1", "labserver01").replace("hood-3", "reactor22") + "alerts: {to: $PAGE_ME}\n"
    load_contacts(lab := parse_lab(text))
    assert scrub(f"reactor22 on labserver01 with {TOKEN}") == "reactor22 on labserver01 with <secret>"
    register("labserver01")
    assert lab.alerts.conceal(f"{text}# {TOKEN}") == f"{text}# <secret>"


def test_libraries_log_through_the_same_scrubbing(capsys):
    key = register('sk-"quoted"-\\-ключ')
    logs.configure()
    logging.getLogger("httpx").info("GET http://127.0.0.1/routine")
    logging.getLogger("apprise").warning("could not send with %s", key)
    try:
        raise ValueError(key)
    except ValueError as error:
        logging.getLogger("uvicorn.error").exception("failed")
        structlog.get_logger().warning("own", nested={"list": [key]}, error=error)
    written = lines(capsys)
    assert [(line.get("logger"), line["level"]) for line in written] == [
        ("apprise", "warning"),
        ("uvicorn.error", "error"),
        (None, "warning"),
    ]
    assert all("<secret>" in str(line) and "quoted" not in str(line) for line in written)


def test_a_loose_cable_does_not_flood_the_log_or_hide_anything_else(capsys):
    logs.configure()
    for _ in range(500):
        logs.log_event(events.LinkLost("gone", instrument="plate"))
        logs.log_event(events.StatusChanged("", run="r1", status="acting"))
    logs.log_event(events.LinkLost("gone", instrument="feed"))
    written = lines(capsys)
    assert [line["instrument"] for line in written] == ["plate"] * logs.BURST + ["feed"]
    assert "throttled" in written[-2]


def test_each_action_has_one_line_with_its_run_step_and_id(capsys, tmp_path):
    logs.configure()
    bench = Simulated(LAB, tmp_path)
    bench.notice = logs.log_event
    bench.run(recipe(HEAT, "heat_off: {heater: plate}"))
    actions = [line for line in lines(capsys) if line["event"] == "action"]
    assert [(line["run"], line["step"], line["kind"]) for line in actions] == [("r1", 1, "heat"), ("r1", 1, "heat_off")]
    assert len({line["action"] for line in actions}) == 2


def test_nothing_that_a_run_leaves_behind_has_a_secret_in_it(pager, tmp_path, monkeypatch, capsys):
    key = "sk-m0delKey12345"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    logs.configure()
    pager.down.add("me")
    echo = Fault(400, json.dumps({"error": {"message": f"bad request with key {key}"}}))
    with ModelServer([call("heat_off", heater="plate"), *[echo] * 20]) as model:
        bench = Simulated(LAB + model.section() + pager.section("me", "second"), tmp_path / "state")
        bench.bench.patient = True
        with daemon_thread(bench) as daemon:
            daemon.call(lambda: daemon.service.listeners.append(logs.log_event))
            daemon.until(daemon.submit("name: t\nobjective: Cool it.\ntools: [heat_off]\n"), "held", "failed")
            pager.wait("second", "r1")
            metrics = daemon.http.get("/metrics").text
    log = capsys.readouterr().err
    command("export", "r1", "--state", bench.folder, "--out", tmp_path / "export")
    places = {
        "log": log,
        "metrics": metrics,
        "prompts": json.dumps([request.body for request in model.requests]),
        "alerts": json.dumps(pager.tried("second")),
    } | {
        str(path): path.read_text("latin-1") for path in tmp_path.rglob("*") if path.is_file() and path.name != "token"
    }
    assert "bad request with key <secret>" in log
    assert [place for place, text in places.items() if any(each in text for each in (key, TOKEN, daemon.token))] == []


@pytest.mark.parametrize("gas", GASES)
def test_the_copy_that_stop_reads_has_every_port_though_an_alert_uses_the_same_scheme(gas):
    alerts = {"alerts": {"to": ["mqtt://me:hunter2222@127.0.0.1:1883/alerts"]}}
    whole = parse_lab(bench_lab(gas_line(gas) | alerts))
    assert "hunter" not in whole.public_text
    assert parse_lab(whole.public_text).instruments["gas"].port == whole.instruments["gas"].port
