"""Rules 26, 27 and 33: what needs a person stays, a person's word touches one thing, and so does a wrong request."""

import pytest

from labd.core.errors import InputError, Refused
from labd_simulators import Fault
from tests.safety.benches import PUMPS, act, lab, recipe
from tests.safety.sweep import composite
from tests.support.command import eventually
from tests.support.daemon import daemon_thread
from tests.support.mortal import Mortal

TWO = {
    "containers": {"other": {"capacity": "100 mL"}, "bottle": {"capacity": "60 mL", "volume": "60 mL"}},
    "instruments": {
        "second": PUMPS["new-era"] | {"port": "COM9", "source": "bottle", "into": "other", "limits": {"dose": "9 mL"}}
    },
}
ASK = "ask: {message: Ready, timeout: 1 h}"


def dose(pump="feed"):
    return f"dose: {{pump: {pump}, volume: 1 mL, rate: 2 mL/min}}"


@pytest.fixture
def daemon(tmp_path):
    with daemon_thread(lab(TWO), tmp_path / "state") as running:
        yield running


def moved(daemon, pump="feed"):
    return round(daemon.look(lambda truth: truth.pumps[pump].moved), 2)


@pytest.mark.parametrize("ending", ["abort", "reject"])
@pytest.mark.parametrize("ready", [("clear",), ("clear", "flask"), ("resume", "r2")])
def test_no_run_follows_one_that_ended_part_way_until_its_vessel_is_ready(daemon, ending, ready):
    runs = [daemon.submit(recipe(dose(), ASK)), daemon.submit(recipe(dose()))]
    daemon.question()
    daemon.labd(ending, runs[0])
    assert "flask may not be ready" in daemon.until(runs[1], "held")["reason"]
    assert daemon.until(daemon.submit(recipe(dose("second"))))["status"] == "completed"
    assert moved(daemon) == 1
    assert "NOT READY: flask" in daemon.labd("status").stdout
    daemon.labd(*ready)
    assert (daemon.until(runs[1])["status"], moved(daemon)) == ("completed", 2)


@pytest.mark.parametrize(
    "first", [recipe(dose(), more="cleanup: [{wait: {until: probe.temperature > 90 degC, timeout: 5 s}}]"), None]
)
def test_a_need_outlasts_labd(make, first):
    bench = make("waits: {longest: 1 h}")
    if first is None:  # a long outage, whose hold nobody lifts
        first = recipe(dose(), "wait: {duration: 1 h}")
        bench.run(first, dies=bench.after(100))
        bench.bench.skip(900)
    assert bench.run(first, until_held=False).status == "failed"
    with pytest.raises(Refused, match="labd clear flask"):
        bench.run(recipe(dose()))
    with pytest.raises(Refused, match="may not be ready"):
        bench.live(lambda service: act(service, "dose", "a", by_person=False, pump="feed", volume="1 mL"))
    assert bench.truth.pumps["feed"].starts == 1


def test_a_run_that_did_nothing_leaves_nothing_to_clear(daemon):
    run = daemon.submit(recipe(dose(), more="approval: {timeout: 1 h}"))
    daemon.question()
    daemon.labd("abort", run)
    assert daemon.get("status")["not_ready"] == []


def test_settling_one_dose_touches_no_other_run(tmp_path):
    with daemon_thread(lab(TWO), tmp_path / "state") as daemon:
        simulation, faults = daemon.bench.simulation, {"feed": "power_cut", "second": "stall"}

        def spoil(world):
            for pump in [pump for pump in faults if world.pumps[pump].moved > 0.3]:
                simulation.inject(Fault(kind=faults.pop(pump), instrument=pump, duration=20))

        simulation.on_step = spoil
        slow = "dose: {{pump: {}, volume: 5 mL, rate: 2 mL/min}}"
        runs = [daemon.submit(recipe(slow.format(pump))) for pump in ("feed", "second")]
        for run in runs:
            daemon.until(run, "held")
        assert "name one" in daemon.labd("clear", code=2).stderr
        doubt = next(each for each in daemon.get("status")["uncertain"] if each["pump"] == "feed")
        daemon.post("clear", id=doubt["id"])
        assert daemon.get(f"runs/{runs[1]}")["status"] == "held"
        assert daemon.post("clear", 409, id=doubt["id"])["error"]["code"] == "refused"


def test_each_vessel_is_cleared_by_its_own_name_and_not_with_a_later_trip(daemon):
    run = daemon.submit(recipe(dose(), dose("second"), ASK))
    daemon.question()
    daemon.labd("abort", run)
    daemon.post("stop")
    assert "Still to clear: flask and other" in daemon.labd("clear").stdout
    daemon.labd("clear", "other")
    assert [each["names"] for each in daemon.get("status")["not_ready"]] == [["flask"]]


def test_what_an_action_by_hand_leaves_for_a_person_keeps_runs_away(tmp_path):
    bench = Mortal(composite(volume=0).lab, tmp_path)
    bench.simulation.inject(Fault(kind="probe_frozen", instrument="ph"))
    stat = {"pump": "feed", "channel": "ph.value", "to": "9 pH", "step": {"min": "0.2 mL", "max": "0.4 mL"}}
    assert bench.live(lambda service: act(service, "ph_stat", "a", **stat, duration="1 h")).status == "failed"
    with pytest.raises(Refused, match="has not moved"):
        bench.run(recipe(dose()))


def test_a_late_click_does_not_clear_a_newer_stop(daemon):
    daemon.post("stop")
    seen = daemon.get("status")["trip"]["id"]
    daemon.post("stop")
    daemon.post("clear", 409, id=seen)
    daemon.post("clear", id=daemon.get("status")["trip"]["id"])
    assert daemon.get("status")["trip"] is None


def test_a_second_click_approves_nothing_and_lifts_no_later_hold(daemon):
    for _ in range(2):
        daemon.submit(recipe(dose(), more="approval: {timeout: 1 h}"))
    first = daemon.question()["id"]
    daemon.post("questions/approve", question=first)
    eventually(lambda: [each for each in daemon.get("questions") if each["id"] != first])
    daemon.post("questions/approve", 404, question=first)
    daemon.post("runs/r2/pause")
    daemon.post("runs/r2/resume", 409, hold="hold-00000000")
    assert moved(daemon) == 1


def test_a_late_answer_overwrites_no_result_and_a_correction_does(daemon):
    run = daemon.submit(recipe("await_result: {names: [purity], timeout: 1 h}"))
    asked = daemon.question()["id"]
    daemon.post("questions/answer", question=asked, values={"purity": 0.9})
    assert (
        "name its sample"
        in daemon.post("questions/answer", 409, question=asked, values={"purity": 0.1})["error"]["message"]
    )
    assert daemon.until(run)["best"]["results"] == {"purity": 0.9}
    daemon.labd("answer", "r1-1", "purity=0.8")
    assert daemon.get(f"runs/{run}")["best"]["results"] == {"purity": 0.8}


@pytest.mark.parametrize(
    "words",
    [
        ("wait", "until=abs(slope(probe.temp over 5 s)) < 1 K/min", "timeout=1 min"),
        (
            "wait",
            "duration=5 s",
            'interlocks={"a": {"when": "change(prob.temperature over 5 s) > 1 K", "then": "trip"}}',
        ),
        ("heat", "heater=plate", "to=50 degC", "rate=5e-324 K/min"),
        ("heat", "heater=plate", "to=50 degC", "rate=1e-9 K/min"),
        (
            "repeat",
            "times=2",
            'do=[{"dose": {"pump": "feed", "volume": "1 mL"}}, {"wait": {"until": "a.b > 1", "timeout": "1 s"}}]',
        ),
        ("repeat", "times=9999", 'do=[{"repeat": {"times": 9999, "do": [{"wait": {"duration": "0 s"}}]}}]'),
    ],
)
def test_a_wrong_request_is_its_callers_error(daemon, words):
    daemon.labd("act", *words, code=2)
    assert (daemon.get("status")["trip"], moved(daemon)) == (None, 0)


def test_a_bug_in_an_action_by_hand_trips_nothing(daemon, monkeypatch):
    monkeypatch.setattr("labd.actions.measure.observe", lambda *_, **__: 1 / 0)
    assert "internally" in daemon.labd("act", "measure", "channel=probe.temperature", "duration=1 s", code=1).stderr
    assert daemon.get("status")["trip"] is None


@pytest.mark.parametrize("obstacle", ["run", "trip"])
def test_a_refused_request_gets_its_first_answer_again(daemon, obstacle):
    request = {"pump": "feed", "volume": "1 mL", "key": "once"}
    if obstacle == "run":
        daemon.submit(recipe(ASK, "dose: {pump: feed, volume: 0 mL}"))
        daemon.question()
    else:
        daemon.post("stop")
    first = daemon.post("actions/dose", 409, **request)
    daemon.labd("answer" if obstacle == "run" else "clear")
    eventually(lambda: not daemon.get("status")["runs"])
    again = daemon.post("actions/dose", 409, **request)
    assert again["error"]["code"] == first["error"]["code"]
    assert first["error"]["message"].removeprefix("dose refused: ") in again["error"]["message"]
    assert moved(daemon) == 0


BY_HAND = {"instruments": {"feed": {"driver": "manual", "port": None, "diameter": None, "limits": {"rate": None}}}}


def test_a_person_is_asked_only_for_what_a_pump_has_not_given(tmp_path):
    bench, experiment = Mortal(lab(), tmp_path), recipe("dose: {pump: feed, volume: 10 mL}")
    bench.run(experiment, dies=lambda *_: bench.simulation.world.pumps["feed"].moved > 8)
    bench.lab = Mortal(lab(BY_HAND), tmp_path).lab
    assert "uncertain" in bench.run(experiment).reason
    bench.offline(lambda service: service.clear("ada", "feed", "8 mL"))
    bench.run(experiment, dies=lambda *_: bool(bench.said("question")))
    assert bench.said("question")[0].startswith("Move 2 mL")


def test_a_pump_does_not_give_what_a_person_was_asked_for(tmp_path):
    bench, experiment = Mortal(lab(), tmp_path), recipe("dose: {pump: feed, volume: 10 mL, timeout: 1 h}")
    driven, bench.lab = bench.lab, Mortal(lab(BY_HAND), tmp_path).lab
    bench.run(experiment, dies=bench.after(60))
    bench.lab = driven
    assert bench.run(experiment).status == "failed"
    assert bench.truth.pumps["feed"].starts == 0


@pytest.mark.parametrize(
    "text",
    [
        recipe("repeat: {times: 10, do: [{dose: {pump: feed, volume: 0.3 mL}}]}"),
        recipe(
            "dose: {pump: feed, volume: 2 * $x, name: got}",
            more="parameters: {x: {min: 0 mL, max: 2 mL}}\ngoal: {minimize: got.volume}",
        ),
    ],
)
def test_a_file_with_a_dose_below_the_pumps_smallest_is_refused(make, text):
    with pytest.raises(InputError, match=r"cannot deliver less than 0\.5 mL"):
        make(pump="atlas-pump").experiment(text)


def test_a_dose_that_turns_out_too_small_fails_its_trial(make):
    bench = make(pump="atlas-pump")
    measured = "measure: {channel: flask.volume, duration: 1 s, name: v}"
    run = bench.run(recipe(measured, "dose: {pump: feed, volume: $v / 200}"))
    assert (run.status, "cannot deliver less" in run.reason) == ("failed", True)
