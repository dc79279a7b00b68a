"""The page in Chromium, against a daemon on a simulated bench."""

import re
import threading

import pytest
from playwright.sync_api import expect

from labd.service.hosting import hosted
from labd.store.steps import Step
from tests.page.browser import PHONE, press
from tests.records.runs import CAMPAIGN, LAB, MARKUP
from tests.support.daemon import daemon_thread, in_thread

ASKING = """
procedure:
  - heat: {heater: plate, to: 60 degC}
  - ask: {message: Weigh it, unit: g, name: mass, timeout: 1 h}
"""
HOLDING = "interlocks: {full: {when: flask.volume > 51 mL, then: hold}}"
GREY = "grayscale(1)"


def heating(daemon):
    return daemon.look(lambda truth: truth.heaters["plate"].on)


def test_submit_approve_and_watch_a_run_full_of_markup(daemon, visit, tmp_path):
    page = visit(daemon, viewport={"width": 1280, "height": 900})
    expect(page.locator("#instrument-probe")).to_contain_text(re.compile(r"linked\s*temperature\s*2\d.* °C\s*\d s ago"))
    expect(page.locator("#identity")).to_have_text("hood <b>3</b> Simulated")
    assert "code" not in page.url
    page.get_by_text("Submit an experiment", exact=True).click()
    for text, said in (
        (CAMPAIGN.replace("400 rpm", "400"), "e.yaml:15"),
        (CAMPAIGN + "approval: {when: $shot > 0.25 mL}", "Submitted as r1"),
    ):
        page.get_by_label("Experiment file").set_input_files(
            {"name": "e.yaml", "mimeType": "", "buffer": text.encode()}
        )
        press(page, "Submit")
        expect(page.get_by_role("status")).to_contain_text(said)
    expect(page.locator("#attention")).to_contain_text("Approval needed for r1")
    assert daemon.look(lambda truth: truth.containers["syringe"].volume) == 10
    press(page, "Approve", '[id="notice-r1/1/approval"]')
    expect(page.locator("#trial-1")).to_contain_text("0.3 mL → 0.3 mL")
    expect(page.locator("#container-syringe")).to_contain_text("9.7 mL")
    press(page, "Reject", '[id="notice-r1/2/approval"]')
    daemon.until("r1")
    expect(page.locator("#outcome")).to_contain_text(f"Simulated run r1 ({MARKUP})")
    expect(page.locator("#queue")).to_have_text("Nothing is running.")
    assert daemon.look(lambda truth: truth.containers["syringe"].volume) > 9.29
    expect(page.locator("#decisions")).to_contain_text("tester (page)")

    learning = {"text": MARKUP, "confidence": 0.8, "evidence": [1, 2]}
    state = {"hypothesis": f"h {MARKUP}", "plan": [{"text": f"p {MARKUP}", "done": True}], "learnings": [learning]}
    call = {"name": MARKUP, "arguments": {MARKUP: [MARKUP, "\ud800"]}}
    daemon.service.store.steps.save(Step("r1", 9, 0, "model", [call], MARKUP, [MARKUP], 900, 40, state))
    page.get_by_role("link", name="Plot trial 1").click()
    expect(page.locator("#readings h2")).to_contain_text("Readings of trial 1")
    for text in (f"h {MARKUP}", f"p {MARKUP}", "confidence 80 % · from steps 1, 2", "900 tokens in and 40 out"):
        expect(page.locator("#agent")).to_contain_text(text)
    assert page.locator("main :is(img, script, i)").count() == 0

    plot = page.locator(".time .frame").first
    plot.hover()
    expect(page.locator("#tip")).to_contain_text(
        re.compile(r"probe.temperature\s+[23]\d\.\d+ °C\s+plate.target\s+35\.0")
    )
    before = page.locator(".time").first.get_attribute("data-x")
    plot.drag_to(plot, source_position={"x": 200, "y": 100}, target_position={"x": 400, "y": 100})
    expect(page.locator(".time").first).not_to_have_attribute("data-x", before)
    with page.expect_download() as download:
        press(page, "Report")
    assert "Calibrations and versions" in download.value.path().read_text("utf-8")
    page.set_viewport_size(PHONE["viewport"])
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_on_a_phone_the_stop_is_always_in_reach(daemon, visit):
    page = visit(daemon, **PHONE)
    daemon.submit(ASKING)
    expect(page.locator("#instrument-plate")).to_contain_text("on, to 60 °C")
    assert heating(daemon)
    for kind in ("report", "export", "sign"):  # these work beside the daemon, on the run that is under way
        assert daemon.labd_json(kind, "last", "--out", daemon.state.with_name(kind))["run"] == "r1"
    page.locator("#history").scroll_into_view_if_needed()
    assert page.evaluate("scrollY > 500 && document.documentElement.scrollWidth == 390")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(14, 18, 24)"
    box = page.get_by_role("button", name="Emergency stop").bounding_box()
    page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(page.get_by_role("status")).to_contain_text("Every instrument has confirmed")
    assert not heating(daemon)
    expect(page.locator("#attention")).to_contain_text(re.compile("The bench is tripped.*emergency stop by tester"))
    press(page, "Clear the trip")
    expect(page.locator("#attention > *")).to_have_count(0)
    assert daemon.get("status")["trip"] is None


def test_by_keyboard_alone(daemon, visit):
    page = visit(daemon, signed_in=False)

    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(60):
            if target.evaluate("element => element === document.activeElement"):
                return
            page.keyboard.press("Tab")
        pytest.fail(f"no way to {target}")

    def keys(text):
        for part in re.split("(\t)", text):
            page.keyboard.press("Tab") if part == "\t" else page.keyboard.type(part)

    def use(target, text=""):
        tab_to(target)
        keys(text + "\n")

    use(page.get_by_label("Token"), "wrong")
    expect(page.get_by_role("status")).to_contain_text("not accepted")
    use(page.get_by_label("Token"), f"{daemon.token}\tZoë")
    daemon.submit(ASKING)
    use(page.get_by_text("Note", exact=True))
    keys("\tlooks ")
    for _ in range(2):  # what is being typed outlasts a refresh
        with page.expect_response("**/page/bench"):
            pass
    keys("cloudy\t\n")
    expect(page.locator("#decisions")).to_contain_text(re.compile(r"Zoë \(page\)\s*remark .* looks cloudy"))
    use(page.locator("#container-syringe summary"))
    keys("\t99\n")
    expect(page.get_by_role("status")).to_contain_text("syringe can hold 0 to 10 mL")
    page.keyboard.press("Backspace")
    page.keyboard.press("Enter")
    expect(page.locator("#container-syringe")).to_contain_text("9 mL")
    use(page.get_by_role("button", name="Pause"))
    daemon.until("r1", "paused")
    use(page.get_by_role("button", name="Resume"))
    use(page.get_by_label("mass (g)"), "-250 mg")
    assert daemon.until("r1", "completed")["best"]["results"] == {"mass": -0.25}
    daemon.submit(ASKING)
    use(page.locator("#abort-r2 summary"))
    keys("\t\n")
    assert daemon.until("r2", "aborted")["reason"] == "aborted by Zoë (page)"
    use(page.get_by_role("button", name="Emergency stop"))
    expect(page.locator("#attention")).to_contain_text("tripped")


def test_a_daemon_that_hangs_or_goes_is_unmistakable_and_the_page_comes_back(tmp_path, visit):
    with daemon_thread(LAB, tmp_path / "state") as daemon:
        page = visit(daemon)
        lost, main = page.get_by_text("No connection to labd"), page.locator("main")
        expect(page.locator("#live")).to_be_visible()
        free = threading.Event()
        daemon.service.thread.loop.call_soon_threadsafe(free.wait, 90)
        try:
            expect(lost).to_be_visible()
        finally:
            free.set()
        expect(lost).to_be_hidden()
    expect(lost).to_be_visible()
    expect(main).to_have_css("filter", GREY)
    expect(page).to_have_title(re.compile("^NO CONNECTION"))
    press(page, "Emergency stop")
    expect(page.get_by_role("status")).to_contain_text("THE STOP WAS NOT CONFIRMED")

    bench, address = daemon.bench, daemon.url.removeprefix("http://")
    with in_thread(hosted(bench.lab, bench.folder, "daemon", address, bench.bench)):
        expect(lost).to_be_hidden()
        expect(main).not_to_have_css("filter", GREY)


def test_faults_show_with_their_cause_and_remedy(tmp_path, visit):
    faults = "[{kind: stall, instrument: feed}, {kind: cable_out, instrument: spare}]"
    lab = LAB.replace("interlocks:", "  spare: {driver: mettler, port: 'socket://127.0.0.1:4009'}\ninterlocks:")
    with daemon_thread(f"{lab}simulation: {{faults: {faults}}}", tmp_path / "state") as daemon:
        page = visit(daemon)
        daemon.submit("procedure: [dose: {pump: feed, volume: 2 mL}]")
        expect(page.locator("#attention")).to_contain_text(re.compile("Uncertain dose.*from feed: 0 mL confirmed"))
        page.get_by_label("Delivered (mL)").fill("0")
        press(page, "Settle")
        daemon.until("r1", "completed")
        daemon.submit(f"procedure: [wait: {{duration: 20 s}}, stir: {{stirrer: plate, speed: 300 rpm}}]\n{HOLDING}")
        expect(page.locator("#attention")).to_contain_text(re.compile("r2 is held.*full.*labd resume"))
        expect(page.locator("#instrument-spare")).to_contain_text("no link")
        expect(page.locator("#instrument-spare .reading.stale")).not_to_contain_text(" g")
        daemon.post("refill", container="flask", volume="50 mL")
        press(page, "Resume", "#attention")
        daemon.until("r2", "completed")
        assert daemon.look(lambda truth: truth.containers["syringe"].volume) == pytest.approx(8, abs=0.01)


def test_no_data_without_the_token(daemon):
    stranger = {"Authorization": ""}
    shell = daemon.http.get("/", headers=stranger)
    assert (shell.status_code, daemon.http.get("/").status_code) == (401, 200)
    assert "default-src 'none'" in shell.headers["Content-Security-Policy"]
    assert "unsafe" not in shell.headers["Content-Security-Policy"]
    for view in ("bench", "run", "report/r1", "sign/r1"):
        assert daemon.http.get(f"/api/v1/page/{view}", headers=stranger).status_code == 401
    assert daemon.http.get("/static/views.py", headers=stranger).status_code == 404
    daemon.get("page/run", 404, run="r9")
    daemon.get("page/run", 400, start="nan")
