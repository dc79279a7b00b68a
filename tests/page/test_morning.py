"""The record in Chromium, with no daemon: finding a run, keeping one's place, and comparing."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from labd.core import events
from labd.store.store import Store
from tests.page.browser import PHONE, press
from tests.records.runs import LAB
from tests.support.command import eventually
from tests.support.simulated import Simulated

LINE = """
name: line
parameters:
  shot: {min: 0.1 mL, max: 1 mL}
  ligand: {choices: [tricyclohexylphosphine, triphenylphosphine, diphenylphosphinoferrocene]}
trials:
  - {shot: 0.1 mL, ligand: tricyclohexylphosphine}
  - {shot: 0.2 mL, ligand: triphenylphosphine}
  - {shot: 0.3 mL, ligand: diphenylphosphinoferrocene}
  - {shot: 0.5 mL, ligand: triphenylphosphine}
procedure:
  - dose: {pump: feed, volume: $shot}
  - compute: {is: $shot * 3 g/mL + 0.00001 g, name: mass}
"""


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    bench = Simulated(LAB, tmp_path_factory.mktemp("state"))
    first = bench.run(LINE)
    bench.run(LINE.replace("3 g/mL + 0.00001 g", "5000 mg/mL"))
    with Store(bench.folder) as store:
        for number in range(3, 31):
            store.runs.add(replace(first, id="", number=None, name=f"later {number}%"))
        store.events.save(first.bench, events.remark("r7", "ada", "went Cloudy"))
    return bench.folder


@pytest.fixture
def page(state, browser):
    command = [sys.executable, "-m", "labd", "page", "--state", state, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process, browser.new_context(**PHONE) as phone:
        try:
            text = ""
            while not text.rstrip().endswith("}"):
                text += process.stdout.readline() or pytest.fail("it has ended")
            page, wrongs = phone.new_page(), []
            page.on("pageerror", lambda what: wrongs.append(what))
            page.goto(json.loads(text)["link"])
            yield page
            assert wrongs == []
        finally:
            process.kill()


def test_every_run_can_be_found_and_back_and_reload_keep_the_place(page):
    expect(page.locator("#attention")).to_contain_text("No labd is running")
    expect(page.get_by_role("button", name="Emergency stop")).to_be_hidden()
    listed = page.locator("#runs a[href^='#run']")
    for count in (12, 12, 6):
        expect(listed).to_have_count(count)
        if count == 12:
            first = listed.first.text_content()
            page.get_by_role("link", name="Older").click()
            expect(listed.first).not_to_have_text(first)
    date = re.search(r"\d{4}-\d\d-\d\d", page.locator("#runs").text_content())[0]
    for words, found in (("cloudy", ["later 7% r7"]), ("r_", []), (f"LINE completed {date}", ["line r2", "line r1"])):
        page.get_by_label("Search the runs").fill(words)
        press(page, "Search")
        expect(listed).to_have_text(found)
    listed.last.click()
    expect(page).to_have_title(re.compile("r1 line"))
    page.get_by_role("link", name="Plot trial 4").scroll_into_view_if_needed()
    height = page.evaluate("scrollY")
    page.get_by_role("link", name="Plot trial 4").click()
    expect(page.locator("#readings h2")).to_contain_text(re.compile(r"of trial 4 to .*:\d\d \S+$"))
    for move in (page.go_back, page.reload):
        move()
        expect(page.locator("#readings h2")).not_to_contain_text("trial")
        expect(listed).to_have_count(2)
        for _ in range(100):
            if page.evaluate("scrollY") == height:
                break
            page.wait_for_timeout(100)
        assert page.evaluate("scrollY") == height > 0


@pytest.mark.parametrize("slow", ["run", "runs"])
def test_what_is_chosen_while_a_view_is_on_its_way_is_kept(page, slow):
    page.goto(page.url.partition("#")[0] + "#run=r1")
    expect(page).to_have_title(re.compile("r1 line"))
    page.locator("#compare [name=y]").select_option("mass")
    held, view = [], re.compile(rf"/page/{slow}\?.*y=mass")
    page.route(view, lambda route: held.append(route))
    press(page, "Draw")
    eventually(lambda: page.wait_for_timeout(50) or held)
    page.locator("#compare [name=fit]").select_option("line")
    with page.expect_response(view):
        held[0].continue_()
    expect(page.locator("#compared .chart")).to_be_visible()
    page.wait_for_timeout(500)
    expect(page.locator("#compare [name=fit]")).to_have_value("line", timeout=100)


def test_runs_are_overlaid_and_fitted_and_no_label_is_cut_off(page):
    expect(page.locator("#compare")).to_be_visible()
    page.goto(page.url.partition("#")[0] + "#run=r1")
    expect(page).to_have_title(re.compile("r1 line"))
    for name, value in (("y", "mass"), ("x", "shot"), ("fit", "line")):
        page.locator(f"#compare [name={name}]").select_option(value)
    page.get_by_label("Other runs").fill("r2, r99")
    press(page, "Draw")
    expect(page.locator("#compared")).to_contain_text(
        re.compile(r"Residuals.*r1 slope = 3\b.* g/mL.*4 points.*r2 slope = 5\b.* g/mL.*r99 .*r99", re.S)
    )
    expect(page.locator("#compared .chart").first.locator(".point")).to_have_count(8)
    page.locator("#compare [name=fit]").select_option("exponential")
    press(page, "Draw")
    expect(page).to_have_url(re.compile("exponential"))
    page.go_back()
    expect(page.locator("#compare [name=fit]")).to_have_value("line")
    cut_off = """() => [...document.querySelectorAll(".chart :is(text, .legend li), .key li")].filter((each) => {
        const [own, card] = [each, each.closest(".card")].map((one) => one.getBoundingClientRect());
        return own.width && (own.left < card.left - 1 || own.right > card.right + 1);
    }).map((each) => each.textContent)"""
    for media in ("screen", "print"):
        page.emulate_media(media=media)
        assert page.evaluate(cut_off) == []
        assert page.evaluate("document.documentElement.scrollWidth") == 390
