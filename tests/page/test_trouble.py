"""The page in Chromium when things go wrong, and when two people use it."""

import re

import pytest
from playwright.sync_api import expect

from tests.ops.rig import ASK, HEAT, recipe, strike
from tests.page.browser import press
from tests.records.runs import LAB
from tests.support.command import eventually
from tests.support.daemon import daemon_thread

RED = "rgb(194, 35, 28)"
DOSE = "dose: {pump: feed, volume: 1 mL}"


def said(page):
    return page.get_by_role("status")


@pytest.mark.parametrize("how", ["stop", "abort"])
def test_with_a_cable_out_nothing_is_called_safe(daemon, visit, monkeypatch, how):
    monkeypatch.setattr("labd.bench.safe.PATIENCE", 0.1)
    page = visit(daemon)
    daemon.submit(recipe(HEAT, ASK, DOSE))
    daemon.question()
    page.locator("#abort-r1 summary").click()
    strike(daemon, "cable_out", "plate")
    press(page, "Emergency stop" if how == "stop" else "Abort r1")
    expect(said(page)).to_contain_text(re.compile("NOT confirmed safe: plate"))
    expect(said(page)).to_have_class("bad")
    notice = page.locator("#notice-unconfirmed")
    expect(notice).to_contain_text("plate: Switch it off at its mains switch")
    expect(notice.get_by_role("heading")).to_have_css("color", RED)
    expect(page.locator("#procedure")).to_contain_text(re.compile(r"done\s*heat.*stopped\s*ask.*not done\s*dose", re.S))
    expect(page.locator("#lost")).to_be_hidden()


def test_an_error_of_the_server_is_not_called_a_lost_connection(daemon, visit, monkeypatch):
    page = visit(daemon)
    expect(page.locator("#live")).to_be_visible()
    with monkeypatch.context() as patched:
        patched.setattr("labd.service.page.bench_view", lambda *_: 1 / 0)
        expect(page.locator("#broken")).to_contain_text("labd failed internally")
        expect(page.locator("#broken")).to_be_visible()
        expect(page.locator("#lost")).to_be_hidden()
        press(page, "Emergency stop")
        expect(said(page)).to_contain_text("Every instrument has confirmed")
    expect(page.locator("#live")).to_be_visible()


def test_a_double_click_acts_once(daemon, visit):
    page = visit(daemon)
    daemon.submit(recipe(ASK, ASK.replace("clear", "blue")))
    page.get_by_role("button", name="Confirm").hover()
    for count in (1, 2):  # the next question is there by the second click
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(page.locator("#attention")).to_contain_text("Is it blue")
    expect(page.get_by_role("button", name="Pause")).to_be_enabled()
    page.get_by_role("button", name="Pause").hover()
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(page.locator("#resume-r1")).to_be_visible()
    with page.expect_response("**/page/bench"):
        pass
    assert daemon.get("runs/r1")["status"] == "paused"
    assert "blue" in daemon.question()["message"]


def test_a_tab_that_lags_is_told_what_has_changed(daemon, visit):
    page = visit(daemon)

    def lag(button):
        expect(page.get_by_role("button", name=button)).to_be_visible()
        view = daemon.http.get("/api/v1/page/bench").text
        page.route("**/page/bench", lambda route: route.fulfill(body=view))

    daemon.submit(recipe(ASK))
    daemon.question()
    daemon.post("runs/r1/pause")
    lag("Resume")
    daemon.post("runs/r1/resume")
    daemon.post("runs/r1/pause")
    press(page, "Resume")
    expect(said(page)).to_contain_text("lifted already")
    assert daemon.get("runs/r1")["status"] == "paused"
    page.unroute("**/page/bench")
    daemon.post("stop")
    lag("Clear the trip")
    daemon.post("clear")
    daemon.post("stop")
    press(page, "Clear the trip")
    expect(said(page)).not_to_contain_text("lifted already")
    expect(said(page)).to_have_class("bad")
    assert daemon.get("status")["trip"]


def test_a_stock_that_runs_low_shows_and_its_hold_offers_a_refill(tmp_path, visit):
    lab = LAB.replace("per_hour: 8 mL", "per_hour: 80 mL")
    with daemon_thread(lab, tmp_path) as daemon:
        page = visit(daemon)
        daemon.until(daemon.submit(recipe(*["dose: {pump: feed, volume: 4.8 mL}"] * 2)))
        expect(page.locator("#notice-low-syringe")).to_contain_text("syringe is down to 0.4 mL")
        daemon.until(daemon.submit(recipe(DOSE)), "held")
        expect(page.locator("#attention")).to_contain_text("r2 is held")
        expect(page.locator("#attention").get_by_role("button")).to_have_text(["Acknowledge", "Refill"])
        field = page.locator("#attention").get_by_label("It now holds")
        for typed, why in (("", None), (" ", None), ("-1", "0 to 10 mL"), ("4,6", "use a point for decimals")):
            field.fill(typed)
            press(page, "Refill", "#attention")
            if why:
                expect(said(page)).to_contain_text(why)
        assert daemon.get("status")["containers"]["syringe"]["low"] == pytest.approx(0.4)
        field.fill("4.6")
        press(page, "Refill", "#attention")
        daemon.until("r2", "completed")
        expect(page.locator("#attention > *")).to_have_count(0)


def test_a_file_can_be_submitted_again_after_an_edit(daemon, visit, tmp_path):
    page, file = visit(daemon), tmp_path / "e.yaml"
    page.get_by_text("Submit an experiment", exact=True).click()
    file.write_text("procedure: [wait: {duration: 5}]")
    page.get_by_label("Experiment file").set_input_files(file)
    press(page, "Submit")
    expect(said(page)).to_contain_text("e.yaml:1")
    expect(page.get_by_label("Experiment file")).to_have_value("")
    page.get_by_label("Experiment file").set_input_files(file)
    file.write_text("procedure: [wait: {duration: 5 s}]")
    press(page, "Submit")
    expect(said(page)).to_contain_text(re.compile("Choose it again|Submitted as"))


def test_the_present_step_can_be_extended_and_skipped(daemon, visit):
    page = visit(daemon)
    daemon.submit(recipe("stir: {stirrer: plate, speed: 300 rpm}", "wait: {duration: 30 d}", DOSE))
    eventually(lambda: daemon.get("status")["runs"][0]["skippable"])
    daemon.post("runs/r1/pause")  # so that the simulated clock waits
    expect(page.locator("#instrument-plate")).to_contain_text(re.compile(r"speed \(set to 300 rpm\)\s*\d+ rpm"))
    expect(page.locator("#queue")).to_contain_text(re.compile(r"Now wait: duration 30 d\s*Next dose.*Should end", re.S))
    page.get_by_text("Extend", exact=True).click()
    page.get_by_label("Longer by").fill("1 d")
    press(page, "Extend it")
    expect(page.locator("#procedure")).to_contain_text(re.compile(r"of 31 days.*to come\s*dose", re.S))
    page.get_by_text("Skip", exact=True).click()
    press(page, "End it now")
    expect(said(page)).to_contain_text("tester (page) ended `wait: duration 30 d` early")
    press(page, "Resume")
    daemon.until("r1", "completed")
