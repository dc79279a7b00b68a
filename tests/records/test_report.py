import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labd.core import events
from labd.core.status import Status
from labd.records.chart import clock_axis, number_axis
from labd.records.outcome import three_lines
from labd.records.run_view import RunView
from labd.store.rows import Entry, Transfer, Trial
from labd.store.store import Store
from tests.records.made import BROKEN, SPIKE, START, long_run
from tests.records.runs import LAB, MARKUP
from tests.support.daemon import command
from tests.support.model import ModelServer, call
from tests.support.simulated import Simulated


class Document(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self._text = set(), set(), []
        self.feed(path.read_text("utf-8"))
        self.text = " ".join("".join(self._text).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(attributes)

    def handle_data(self, data):
        if self.lasttag != "style":
            self._text.append(data)


def written(kind, state, out, run="r1"):
    assert json.loads(command(kind, run, "--state", state, "--out", out, "--json").stdout)["file"] == str(out)
    return Document(out)


@pytest.fixture(scope="module")
def report(campaign, tmp_path_factory):
    return written("report", campaign.state, tmp_path_factory.mktemp("report") / "r.html")


def test_the_outcome_comes_first_and_says_simulated(campaign, report):
    with Store(campaign.state) as store:
        ending, finding, bench = three_lines(store, store.run("r1"))
    assert re.fullmatch(r"Simulated run r1 \(.*\) completed after .*\.", ending)
    assert re.match(r"Best of 4 trials: reached 4\d\.?\d* °C at warmth 41.23 °C, shot 700 uL.*\(trial 2\)", finding)
    assert bench.startswith("Its instruments were left in the safe state")
    assert (
        report.text.index(ending)
        < report.text.index(finding)
        < report.text.index(bench)
        < report.text.index("Readings")
    )


def test_trials_decisions_consumption_and_versions(campaign, report):
    (mean,) = re.findall(r"probe.temperature 41.23 °C → ([\d.]+) °C", report.text)
    assert float(mean) == pytest.approx(41.23, abs=2)
    assert "feed 0.7 mL → 0.7 mL" in report.text
    assert re.findall(r"fixed, step (\d)", report.text) == ["1", "2", "3", "4"]
    assert re.search(r"syringe → flask\s*4 doses\s*1.4 mL", report.text)
    assert campaign.run.details.instruments["plate"] in report.text
    assert "plate.target" in report.text
    assert re.search(r"feed at [^:]*[\d:]* \S+: 0.7 mL in 1 dose", report.text)


def test_it_is_self_contained_and_text_stays_text(report):
    assert MARKUP in report.text
    assert "</svg><i>" in report.text
    assert not report.tags & {"script", "img", "i", "iframe"}
    assert {value for name, value in report.attributes if name in ("src", "href") or name.startswith("on")} == {
        "data:,"
    }


def test_a_run_that_went_wrong_tells_why(tmp_path):
    hold = "interlocks: {warm: {when: probe.temperature > 30 degC, then: hold, until: probe.temperature > 35 degC}}\n"
    bench = Simulated(LAB.replace("> 120 degC", "> 45 degC"), tmp_path / "state")
    bench.run(hold + "procedure: [heat: {heater: plate, to: 140 degC}, wait: {duration: 1 h}]")
    with Store(bench.folder) as store:
        run = store.run("r1")
        made = {
            "instrument": "feed",
            "kind": "volume",
            "at": START,
            "expires": START,
            "expired": True,
            "summary": "×1.02",
        }
        run.details.calibrations, run.details.unconfirmed = [made], ["plate"]
        store.runs.save(run)
        store.events.save(
            run.bench,
            events.Refused("9 mL is over the limit", run="r1", at=run.ended, actor="model", rule="dose", action="a"),
        )
        store.events.save(
            run.bench, events.Refill("after the run", at=run.ended + 9, actor="Ada", container="syringe", volume=1)
        )
        dose = Transfer("d#1", run.bench, "r1", "d", "d", "feed", "syringe", "flask", 0, 2, 1, run.started)
        store.transfers.save(replace(dose, confirmed=0.5, uncertain=1.5, status="uncertain"))
    text = written("report", bench.folder, tmp_path / "r.html").text
    assert re.search(r"failed after .*tripped: .* No result; 1 trial failed\. CHECK THE BENCH: plate", text)
    assert "1 uncertain dose to settle with `labd clear`; 1 trip, 1 hold, 1 refusal during the run." in text
    for fact in (
        "Held for",
        "Trip at",
        "9 mL is over the limit (model)",
        "0.5 to 2 mL",
        "volume: ×1.02",
        "expired",
        "140 °C → ⚠ not reached",
    ):
        assert fact in text
    assert "after the run" not in text


def test_a_long_plot_is_small_and_shows_a_spike_a_bad_reading_and_a_gap(tmp_path):
    with Store(tmp_path, durable=False) as store:
        run = long_run(store, seconds := 20_000)
        run.ended += 2000
        store.readings.append([(1, round(run.ended * 1000), 20.0)])
        chart = RunView(store, run).timeline()[0]
        near = RunView(store, run).timeline((START + seconds * SPIKE - 500, START + seconds * SPIKE + 500))[0]
    assert 99 < chart.y.high < 110
    assert len(chart.lines[0].path) < 15_000
    assert chart.lines[0].path.count("M") == 3
    (bad,) = chart.boxes
    assert (bad.x, "sensor break" in bad.title) == (pytest.approx(chart.x.place(START + seconds * BROKEN)), True)
    assert (
        f" {round(100 * chart.x.place(START + seconds * SPIKE))} {round(100 * (100 - chart.y.place(99)))} "
        in chart.lines[0].path
    )
    assert [mark.x for mark in near.marks if "spike" in mark.title] == [50]


@pytest.mark.parametrize(
    ("sizes", "line"),
    [
        ((2, 2, 2), "3 of 3 trials done: mean assay 100 %, RSD 2 % (n = 3)."),
        ((1, 2, 2), "3 of 3 trials done: assay 98 to 102 %, highest at size 2 g."),
    ],
)
def test_a_recipe_is_summed_up_by_the_result_that_it_declares(campaign, tmp_path, sizes, line):
    file = "{parameters: {size: {}}, results: {half: {is: $size / 2}, assay: {is: $raw / $size}}}"
    details = replace(campaign.run.details, goal=None, units={"size": "g", "raw": "g", "half": "g", "assay": "%"})
    with Store(tmp_path / "state") as store:
        store.runs.add(
            run := replace(campaign.run, id="", number=None, kind="recipe", experiment=file, details=details)
        )
        for n, (size, assay) in enumerate(zip(sizes, (98.0, 100.0, 102.0), strict=True), 1):
            results = {"raw": 1.0, "half": size / 2, "assay": assay}
            store.trials.save(Trial("r1", n, f"{n}.1", n, "fixed", {"size": size}, run.started, "done", "", results))
        assert three_lines(store, run)[1] == line
    text = written("report", tmp_path / "state", tmp_path / "r.html").text
    assert ("mean 100 %, SD 2, RSD 2 %, n = 3" if sizes[0] == 2 else "mean 101 %, SD 1.4, RSD 1.4 %, n = 2") in text


def test_a_ph_stat_is_plotted_against_its_target(tmp_path):
    with Store(tmp_path, durable=False) as store:
        run, arguments = long_run(store, 100), {"channel": "probe5.value", "to": "7.5 pH"}
        store.journal.save(Entry("a", run.bench, run.id, 1, None, "ph_stat", arguments, "fixed", START + 50))
        (chart,) = (each for each in RunView(store, run).timeline() if each.unit == "pH")
    level = round(100 * (100 - chart.y.place(7.5)))
    assert chart.y.low < 7.5
    assert (chart.lines[-1].name, chart.lines[-1].path) == ("target", f"M5000 {level} 10000 {level}")


def test_a_task_shows_the_models_reasons_notebook_and_refusals(tmp_path):
    script = [call("dose", pump="feed", volume="9 mL", hypothesis=MARKUP), call("note", text="Go gently.")]
    with ModelServer([*script, call("finish", summary="It is too much.")]) as model:
        bench = Simulated(LAB + model.section(), tmp_path / "state")
        bench.run("{objective: Dose., tools: [dose]}")
    report = written("report", bench.folder, tmp_path / "r.html")
    assert "finished by the model. 0 actions carried out; the model's summary: It is too much." in report.text
    assert re.search(rf"model, step 1 dose pump feed, volume 9 mL refused\s*Why: {re.escape(MARKUP)}", report.text)
    assert re.search(r"Go gently.\s*confidence \d+ % · from step 2", report.text)
    assert len(re.findall(r"Step \d: [1-9]\d* tokens in", report.text)) == 6  # a bar for input and one for output
    assert not report.tags & {"script", "img"}
    assert "is a task" in command("recipe", "r1", "--state", bench.folder, code=2).stderr


@pytest.mark.parametrize("kind", ["report", "export", "sign"])
@pytest.mark.parametrize("begun", [False, True])
def test_unfinished_runs_can_be_written(campaign, tmp_path, kind, begun):
    with Store(tmp_path / "state") as store:
        status, started = (Status.ACTING, START) if begun else (Status.QUEUED, None)
        store.runs.add(replace(campaign.run, id="", number=None, status=status, reason="", started=started, ended=None))
    command(kind, "last", "--state", tmp_path / "state", "--out", tmp_path / "out")
    said = tmp_path / "out" / "ro-crate-metadata.json" if kind == "export" else tmp_path / "out"
    assert ("has not ended" if kind != "sign" else "Unattended experiment") in said.read_text("utf-8")


def test_the_sign_has_limits_contacts_and_the_way_to_stop(campaign, tmp_path):
    sign = written("sign", campaign.state, tmp_path / "sign.html")
    for fact in (
        MARKUP,
        "SIMULATED",
        "at most 110 °C",
        "5 mL a dose",
        "> 120 °C",
        "Ada, +44 20 7946 0000",
        "labd stop",
    ):
        assert fact in sign.text
    assert "json://" not in sign.text
    assert not sign.tags & {"script", "img"}


def test_only_an_earlier_report_of_the_same_run_is_replaced(campaign, tmp_path):
    out = tmp_path / "r.html"
    written("sign", campaign.state, out)
    written("sign", campaign.state, out)
    assert "--force" in command("report", "r1", "--state", campaign.state, "--out", out, code=2).stderr
    assert "Unattended" in out.read_text("utf-8")
    command("report", "r1", "--state", campaign.state, "--out", out, "--force")
    assert "Consumption" in out.read_text("utf-8")
    assert "not a file" in command("sign", "--state", campaign.state, "--out", tmp_path, "--force", code=2).stderr
    assert "unknown run" in command("report", "r9", "--state", campaign.state, code=2).stderr
    assert list(tmp_path.iterdir()) == [out]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=3), st.floats(1, 1e9))
def test_axes_take_any_numbers(values, seconds):
    for axis in (number_axis(values), clock_axis(START, START + seconds)):
        assert 1 <= len(axis.ticks) <= 11
        assert all(0 <= axis.place(value) <= 100 for value in values)
