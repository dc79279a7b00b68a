"""Alerts as a person gets them: from a hosted service, through Apprise, to a server on loopback."""

import json
import threading

import pytest

from labd.config.lab import parse_lab
from labd.core.errors import FileError, StoreError
from labd.service.alerts import dispatcher, heartbeat
from labd.service.hosting import hosted
from tests.ops.rig import ASK, HEAT, LAB, TOKEN, recipe, strike
from tests.support.command import eventually
from tests.support.daemon import command, daemon_thread, in_thread
from tests.support.needs import shared
from tests.support.simulated import Simulated

OVERHEAT = recipe("heat: {heater: plate, to: 140 degC}", "wait: {duration: 2 h}")
WARM_HOLD = "interlocks: {warm: {when: probe.temperature > 30 degC, then: hold}}"


def part(message, start):
    return next(line for line in message["message"].splitlines() if line.startswith(start))


def test_a_trip_says_what_happened_what_was_done_whether_that_is_confirmed_and_how_long_there_is(pager, tmp_path):
    with daemon_thread(LAB + pager.section("me"), tmp_path) as daemon:
        daemon.until(daemon.submit(OVERHEAT), "failed")
        message = pager.wait("me", "TRIPPED")
    assert message["title"].startswith("[SIMULATED] hood-3: TRIPPED: interlock too_hot")
    assert message["type"] == "failure"
    assert "probe.temperature is 90" in part(message, "What happened")
    assert "every instrument safe" in part(message, "What labd did")
    assert part(message, "Confirmed").startswith("Confirmed: yes, by reading back")
    assert "No deadline" in part(message, "Time")
    assert "labd clear" in part(message, "What to do")
    assert sum("TRIPPED" in each["title"] for each in pager.got("me")) == 1


def test_a_heater_that_does_not_confirm_is_told_at_once_and_again_when_it_does(pager, tmp_path):
    with daemon_thread(LAB + pager.section("me"), tmp_path) as daemon:
        daemon.submit(recipe(HEAT, ASK))
        daemon.question()
        strike(daemon, "cable_out", "plate")
        daemon.call(lambda: daemon.service.stop("ada"))
        message = pager.wait("me", "NOT CONFIRMED SAFE")
        assert part(message, "Confirmed").startswith("Confirmed: NO. plate")
        assert part(message, "Time") == "Time: Go now."
        assert "within 20 s" in part(message, "What to do")
        daemon.look(lambda truth: daemon.bench.simulation.repair("plate"))
        pager.wait("me", "plate has now confirmed")


def test_a_heater_that_says_off_and_goes_on_heating_is_no_reason_to_stay_in_bed(pager, tmp_path):
    stuck = "simulation: {faults: [{kind: heater_stuck_on, instrument: plate}]}\n"
    with daemon_thread(LAB.split("interlocks:")[0] + stuck + pager.section("me"), tmp_path) as daemon:
        daemon.until(daemon.submit(recipe("wait: {duration: 1 h}")), "failed")
        message = pager.wait("me", "TRIPPED")
    assert part(message, "Time").startswith("Time: Go now.")
    assert part(message, "Now").startswith("Now: probe.temperature is")


def test_a_hold_says_that_the_heat_is_still_on_and_for_how_long(pager, tmp_path):
    with daemon_thread(LAB + "waits: {heated: 40 min}\n" + pager.section("me"), tmp_path) as daemon:
        daemon.until(daemon.submit(recipe(HEAT, "wait: {duration: 2 h}", more=WARM_HOLD)), "held")
        message = pager.wait("me", "Held: interlock warm")
    assert "plate is still heating, to 60 °C" in part(message, "Confirmed")
    assert part(message, "Time").startswith(("Time: the heat goes off in 40 min", "Time: the heat goes off in 39"))
    assert "labd resume" in part(message, "What to do")


def test_a_question_gives_its_deadline_and_cannot_forge_a_line(pager, tmp_path):
    ask = 'ask: {message: "Is it clear?\\nConfirmed: forged\\r\\nBcc: x", timeout: 30 min}'
    with daemon_thread(LAB + pager.section("me"), tmp_path) as daemon:
        daemon.submit(recipe(ask))
        message = pager.wait("me", "Question: Is it clear? Confirmed: forged Bcc: x")
    assert "the question expires in" in part(message, "Time")
    assert "forged" not in part(message, "Confirmed")


def test_low_stock_and_the_ending_with_its_three_lines_get_out_before_labd_exits(pager, tmp_path, monkeypatch):
    monkeypatch.setattr(dispatcher, "GATHER", 3600)
    with daemon_thread(LAB + pager.section("me"), tmp_path) as daemon:
        daemon.until(daemon.submit(recipe("dose: {pump: feed, volume: 4.5 mL}")), "completed")
        assert not pager.requests
    (message,) = pager.got("me")
    assert message["title"].startswith("[SIMULATED] hood-3: trial-run completed")
    assert "Simulated run r1 (trial-run) completed after" in message["message"]
    assert "Its instruments were left in the safe state" in message["message"]
    assert "syringe is down to" in message["message"]


def test_an_uncertain_dose_is_one_alert_with_its_range(pager, tmp_path):
    cut = "simulation: {faults: [{kind: power_cut, instrument: feed, at: 10 min}]}\n"
    with daemon_thread(LAB + cut + pager.section("me"), tmp_path) as daemon:
        daemon.until(daemon.submit(recipe("dose: {pump: feed, volume: 4 mL, rate: 0.2 mL/min}")), "held")
        message = pager.wait("me", "Uncertain dose")
    assert message["message"].count("What happened") == 1
    assert "mL uncertain" in part(message, "What happened")


def test_a_hold_that_comes_and_goes_all_night_is_merged_and_goes_on_protecting(pager, tmp_path):
    flapping = (
        "interlocks: {warm: {when: plate.setpoint > 50 degC and abs(slope(probe.temperature over 5 s)) > 0.01 K/min,"
        " then: hold, until: probe.temperature > 0 degC}}"
    )
    with daemon_thread(LAB + pager.section("me"), tmp_path) as daemon:
        daemon.until(daemon.submit(recipe(HEAT, "wait: {duration: 3 min}", more=flapping)), "completed")
    holds = len(daemon.bench.said("hold"))
    texts = [each["message"] for each in pager.got("me") if "interlock warm" in each["message"]]
    assert holds > 10
    assert 1 <= len(texts) <= 2
    assert any("times" in text for text in texts)


def test_what_nobody_acknowledges_goes_to_the_second_contact(pager, tmp_path):
    with daemon_thread(LAB + pager.section("me", "second", escalate="0.3 s"), tmp_path) as daemon:
        daemon.until(daemon.submit(OVERHEAT), "failed")
        message = pager.wait("second", "TRIPPED")
        assert "labd ack" in pager.wait("me", "TRIPPED")["message"]
    assert "has not acknowledged" in message["message"]
    assert "Simulated run r1" not in message["message"], "an ending is only news"


@pytest.mark.parametrize(("response", "escalated"), [(None, True), ("acknowledge", False), ("clear", False)])
def test_escalation_survives_a_restart_and_so_does_the_response(pager, tmp_path, response, escalated):
    bench = Simulated(LAB + pager.section("me", "second", escalate="10 min"), tmp_path)
    with daemon_thread(bench) as daemon:
        daemon.call(lambda: daemon.service.stop("ada"))
        pager.wait("me", "TRIPPED")
        eventually(lambda: bench.said("alerted"))
        if response:
            daemon.call(lambda: getattr(daemon.service, response)("ada"))
    assert not pager.tried("second")
    bench.bench.skip(601)
    with daemon_thread(bench) as daemon:
        assert (daemon.get("status")["trip"] is None) == (response == "clear"), "acknowledging lifts nothing"
    assert len(pager.got("second")) == escalated
    assert len(pager.got("me")) == 1


def test_a_second_trip_after_a_clear_is_news(pager, tmp_path):
    with daemon_thread(LAB + pager.section("me"), tmp_path) as daemon:
        for person in ("ada", "ben"):
            daemon.call(lambda person=person: daemon.service.stop(person))
            pager.wait("me", f"emergency stop by {person}")
            daemon.call(lambda: daemon.service.clear("ada"))


def test_a_contact_that_cannot_be_reached_is_passed_over_and_tried_again(pager, tmp_path):
    pager.down.add("me")
    with daemon_thread(LAB + pager.section("me", "second", escalate="1 h"), tmp_path) as daemon:
        daemon.call(lambda: daemon.service.stop("ada"))
        pager.wait("second", "TRIPPED")
        pager.down.clear()
        pager.wait("me", "TRIPPED")
    (failure,) = daemon.bench.said("alert_failed")
    assert failure.startswith("cannot reach contact 1")
    assert TOKEN not in failure


def test_a_server_that_never_answers_delays_no_run_no_stop_and_no_exit(pager, tmp_path, monkeypatch):
    monkeypatch.setattr(dispatcher, "FLUSH_TIMEOUT", 0.1)
    pager.slow.add("me")
    section = pager.section("me").replace(TOKEN, f"{TOKEN}?rto=600")
    with daemon_thread(LAB + section, tmp_path) as daemon:
        daemon.submit(recipe(ASK, HEAT, "dose: {pump: feed, volume: 1 mL}"))
        eventually(lambda: pager.tried("me"))
        daemon.call(lambda: daemon.service.answer("ada", None, {}))
        daemon.until("r1", "completed")
        assert daemon.call(lambda: daemon.service.stop("ada")).unconfirmed == []
    assert not pager.closing.is_set()
    assert not daemon.bench.said("alert_failed"), "the first sending is still waiting"


def test_alerts_get_out_while_the_disk_fails(pager, tmp_path, monkeypatch):
    def full(*_):
        raise StoreError("database or disk is full")

    with daemon_thread(LAB + pager.section("me"), tmp_path) as daemon:
        monkeypatch.setattr(daemon.service.store.database, "transaction", full)
        daemon.call(lambda: daemon.service.stop("ada"))
        assert "disk is full" in pager.wait("me", "cannot write the record")["message"]
        pager.wait("me", "TRIPPED")


def test_a_simulated_bench_pages_nobody_unasked(pager, tmp_path):
    section = pager.section("me", simulated=False, heartbeat=pager.url("beat", "http"))
    with daemon_thread(LAB + section, tmp_path) as daemon:
        daemon.call(lambda: daemon.service.stop("ada"))
    assert not pager.requests


def test_the_heartbeat_stops_while_the_supervisor_hangs(pager, tmp_path, monkeypatch):
    monkeypatch.setattr(heartbeat, "PERIOD", 0.02)
    looks, healthy = [], threading.Event()
    monkeypatch.setattr("labd.service.service.Service.healthy", lambda service: looks.append(1) or healthy.is_set())
    with daemon_thread(LAB + pager.section(heartbeat=pager.url("beat", "http")), tmp_path):
        eventually(lambda: len(looks) > 3)
        assert not pager.requests
        healthy.set()
        eventually(lambda: len(pager.got("beat")) > 1)


def test_a_real_bench_does_not_start_with_a_contact_unset(tmp_path):
    lab = parse_lab("name: empty\nalerts:\n  to: [$PAGE_ME]\n")
    with (
        pytest.raises(FileError, match=r"lab.yaml:3: alerts.to: \$PAGE_ME is not set"),
        in_thread(hosted(lab, tmp_path, "daemon", "127.0.0.1:0")),
    ):
        pass


def test_test_alert_reaches_everyone_in_a_lab_file_as_users_write_it(pager, tmp_path, monkeypatch):
    lab = shared("jobs/addition.lab.yaml")
    monkeypatch.setenv("PAGE_ME", f"{pager.url('phone')} {pager.url('mail')}")
    monkeypatch.setenv("HEARTBEAT_URL", pager.url("beat", "http"))
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    (tmp_path / "PAGE_SECOND").write_text(pager.url("second") + "\n")
    assert command("test-alert", "--lab", lab).stdout.count(": sent") == 3
    assert [len(pager.got(name)) for name in ("phone", "mail", "second", "beat")] == [1, 1, 1, 1]
    assert "after 10 min" in pager.got("second")[0]["message"]


def test_test_alert_says_who_was_not_reached_and_shows_no_url(pager, tmp_path):
    pager.down |= {"second", "beat"}
    lab = tmp_path / "lab.yaml"
    lab.write_text(pager.section("me", "second", heartbeat=pager.url("beat", "http")))
    done = command("test-alert", "--lab", lab, "--json", code=1)
    results = json.loads(done.stdout)
    assert [each["sent"] for each in results] == [True, False, False]
    assert all("503" in each["error"] for each in results[1:])
    assert TOKEN not in done.stdout + done.stderr


def test_at_an_exit_a_contact_that_hangs_does_not_keep_the_news_from_the_next(pager, tmp_path, monkeypatch):
    monkeypatch.setattr(dispatcher, "GATHER", 3600)
    monkeypatch.setattr(dispatcher, "FLUSH_TIMEOUT", 3)
    pager.slow.add("me")
    section = pager.section("me", "deputy").replace(TOKEN, f"{TOKEN}?rto=600")
    with daemon_thread(LAB + section, tmp_path) as daemon:
        daemon.call(lambda: daemon.service.stop("ada"))
    assert "TRIPPED" in pager.wait("deputy", "ada")["title"]
