from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.daemon.stations import DOSING, asked, deeds, dosed, gated, heating, pass_time, statuses, world
from tests.support.command import eventually
from tests.support.daemon import daemon_thread
from tests.support.model import ModelServer, call

WEIGHING = "procedure: [{ask: {message: Weigh it, timeout: 1 h, unit: g, name: mass}}]"
LATE = "procedure: [{await_result: {sample: $trial, names: [purity], unit: '%', timeout: 1 h}}]"
APPROVED = """
parameters: {amount: {min: 0.1 mL, max: 5 mL}}
trials: [{amount: 1 mL}, {amount: 1 mL}]
procedure: [{dose: {pump: feed, volume: $amount}}]
approval: {timeout: 1 h}
"""


def test_a_paused_run_doses_nothing_and_lends_its_instruments_to_a_person(daemon):
    asked(daemon, run := daemon.submit(DOSING))
    by_hand = ("act", "dose", "pump=feed", "volume=0.1", "mL")
    assert "pause it first" in daemon.labd(*by_hand, code=1).stderr

    assert daemon.labd_json("pause")["reason"] == "paused by ada"
    daemon.labd("answer")
    pass_time(daemon, 60)
    assert (daemon.look(dosed), daemon.look(heating)) == (0, {"plate"})
    assert "150" in daemon.labd("act", "heat", "heater=plate", "to=151 degC", code=1).stderr
    assert "0.1 mL" in daemon.labd(*by_hand).stdout
    assert daemon.look(dosed) == 0.1

    daemon.labd("resume")
    daemon.until(run, "completed")
    assert daemon.look(dosed) == 1.1
    assert {("submitted", "tester"), ("hold", "ada"), ("answered", "ada"), ("lifted", "ada")} <= set(deeds(daemon, run))
    assert [
        each.kind for each in daemon.service.store.journal.all() if (each.actor, each.status) == ("ada", "done")
    ] == ["dose"]


def test_a_paused_run_does_not_hand_the_bench_to_the_next(daemon):
    first, second = (
        daemon.submit(WEIGHING + "\nsetup: [{stir: {stirrer: plate, speed: 200 rpm}}]"),
        daemon.submit(DOSING),
    )
    asked(daemon, first)
    daemon.labd("pause")
    daemon.labd("answer", "2 g")
    eventually(lambda: daemon.get(f"runs/{first}")["best"])
    for _ in range(10):
        pass_time(daemon, 3)
        assert statuses(daemon) == {first: "paused", second: "queued"}
    daemon.labd("resume")
    asked(daemon, second)


def test_abort_leaves_the_bench_safe_and_runs_no_cleanup(daemon):
    asked(daemon, run := daemon.submit(DOSING + "cleanup: [{dose: {pump: feed, volume: 2 mL}}]"))
    assert daemon.labd_json("abort")["reason"] == "aborted by ada"
    assert (daemon.look(dosed), daemon.look(heating), daemon.get("questions")) == (0, set(), [])
    assert ("abort", "ada") in deeds(daemon, run)
    assert not daemon.get("status")["trip"]


def test_with_two_runs_a_command_has_to_name_one(daemon):
    runs = [daemon.submit(gated("left")), daemon.submit(gated("right", "other"))]
    questions = [asked(daemon, run) for run in runs]
    for command in ("pause", "abort", "answer", "reject"):
        said = daemon.labd(command, code=2).stderr
        assert "left" in said
        assert "right" in said
    assert f"labd answer {questions[1]['id']}" in daemon.labd("status").stdout
    assert "r9" in daemon.labd("abort", "r9", code=2).stderr
    daemon.labd("reject", questions[1]["id"])
    assert "ada declined" in daemon.until(runs[1], "failed")["trials"][0]["reason"]
    assert daemon.get("questions") == questions[:1]


def test_a_value_is_taken_as_people_type_it_and_a_wrong_one_leaves_the_question_open(daemon):
    run = daemon.submit(WEIGHING)
    asked(daemon, run)
    wrong = {
        "": "needs mass in g",
        "1,5 g": "comma",
        "2 mL": "expected a mass",
        "mas=2": "did you mean",
        "no": "labd reject",
    }
    for words, cause in (wrong | {"r7 2": "unknown question", "mass=nan": "nan", "mass=1e999": ""}).items():
        assert cause in daemon.labd("answer", *words.split(), code=2).stderr
    daemon.post("questions/answer", 400, values={"mass": True})
    for words in (["1.5"], ["1500", "mg"], ["mass=1.5 g"], ["RUN", "mass=1.5", "g"]):
        asked(daemon, run)
        daemon.labd("answer", *(word.replace("RUN", run) for word in words))
        assert daemon.until(run)["best"]["results"] == {"mass": pytest.approx(1.5)}
        run = daemon.submit(WEIGHING)


def test_a_late_result_is_given_and_corrected_by_its_sample(daemon):
    question = asked(daemon, run := daemon.submit(LATE))
    daemon.labd("answer", question["subject"], "purity=70", "%")
    assert daemon.until(run)["best"]["results"] == {"purity": 70}
    daemon.labd("answer", question["subject"], "purity=80 %")
    assert daemon.get(f"runs/{run}")["best"]["results"] == {"purity": 80}


def test_a_note_stays_with_the_agent_over_steps_and_a_restart(tmp_path):
    note, step = "the catalyst is from a weaker batch", call("ask", message="Go on?", timeout="10 h")
    with ModelServer([step] * 3) as model:
        bench = world(tmp_path / "state", model.section())
        with daemon_thread(bench) as daemon:
            asked(daemon, run := daemon.submit("{objective: Ask., tools: [ask], agent: {plan: false}}"))
            for wrong in ([" "], ["x" * 1001], note.split()):
                daemon.labd("tell", *wrong, code=2)
            daemon.labd("tell", note)
            daemon.labd("answer")
            asked(daemon, run)
        with daemon_thread(bench) as daemon:
            daemon.labd("answer")
            asked(daemon, run)
            assert ("note", "ada") in deeds(daemon, run)
    assert [note in each.text for each in model.decisions] == [False, True, True]


def test_an_approval_covers_one_trial_and_a_rejected_one_doses_nothing(daemon):
    first = asked(daemon, run := daemon.submit(APPROVED))
    assert "amount 1" in first["message"]
    daemon.until(run, "waiting_approval")
    assert "labd approve" in daemon.labd("status").stdout
    daemon.labd("answer", code=2)  # confirming something else must not approve this
    assert daemon.look(dosed) == 0

    daemon.labd("approve")
    second = asked(daemon, run)
    assert second["id"] != first["id"]
    daemon.post("questions/approve", 404, question=first["id"])
    assert daemon.look(dosed) == 1

    assert daemon.labd_json("reject", run)["actor"] == "ada"
    daemon.until(run)
    assert daemon.look(dosed) == 1


def test_an_approval_survives_a_restart_with_its_deadline_and_silence_means_no(tmp_path):
    bench = world(tmp_path / "state")
    with daemon_thread(bench) as daemon:
        question = asked(daemon, run := daemon.submit(APPROVED))
    bench.bench.skip(60)
    with daemon_thread(bench) as daemon:
        daemon.until(run, "waiting_approval")
        assert daemon.get("questions") == [question]
        daemon.labd("approve")
        asked(daemon, run)
        bench.bench.patient = False
        daemon.until(run)
        assert "nothing is waiting" in daemon.labd("approve", code=2).stderr
        assert daemon.look(dosed) == 1


def test_the_gate_checks_again_after_an_approval(daemon):
    asked(daemon, run := daemon.submit(APPROVED))
    daemon.labd("refill", "flask", "199.5", "mL")
    daemon.labd("approve")
    eventually(lambda: daemon.bench.said("refused") or statuses(daemon).get(run) == "held")
    assert daemon.look(dosed) == 0


def test_a_dose_with_the_same_key_is_delivered_once_even_at_once_or_after_a_restart(tmp_path):
    bench, dose = world(tmp_path / "state"), {"pump": "feed", "volume": "1 mL", "key": "a"}
    with daemon_thread(bench) as daemon, ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: daemon.post("actions/dose", **dose), range(4))
        assert others == [first] * 3
        assert "key" in daemon.post("actions/dose", 400, **dose | {"key": None})["error"]["message"]
        assert "another action" in daemon.post("actions/dose", 400, **dose | {"volume": "2 mL"})["error"]["message"]
    with daemon_thread(bench) as daemon:
        assert daemon.labd_json("act", "dose", "pump=feed", "volume=1 mL", "--key", "a") == first
        assert daemon.look(dosed) == 1


def test_doses_that_race_for_the_same_room_do_not_both_get_it(daemon):
    daemon.post("refill", container="flask", volume="197 mL")

    def dose(key):
        return daemon.http.post("/api/v1/actions/dose", json={"pump": "feed", "volume": "2 mL", "key": key}).status_code

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(dose, "abcd")) == [200, 409, 409, 409]
    assert daemon.look(dosed) == 2


def test_an_uncertain_dose_locks_its_pump_until_a_person_says_what_was_delivered(tmp_path):
    cut = "simulation: {faults: [{kind: power_cut, instrument: feed, at: 100 s}]}"
    with daemon_thread(world(tmp_path / "state", cut)) as daemon:
        daemon.post("actions/dose", 409, pump="feed", volume="4 mL", rate="1 mL/min", key="a")
        really = daemon.look(dosed)
        assert "UNCERTAIN" in daemon.labd("status").stdout
        assert "labd clear" in daemon.post("actions/dose", 409, pump="feed", volume="1 mL", key="b")["error"]["message"]
        assert "between" in daemon.labd("clear", "--delivered", "9 mL", code=2).stderr
        daemon.labd("clear", "feed", "--delivered", f"{really} mL")
        assert daemon.get("status")["containers"]["flask"]["high"] == pytest.approx(50 + really)
        daemon.post("actions/dose", pump="feed", volume="1 mL", key="c")


def test_heat_from_outside_keeps_a_run_waiting_until_its_lease_ends(daemon):
    daemon.labd("act", "heat", "heater=plate", "to=60 degC")
    assert "heating to 60 degC" in (shown := daemon.labd("status").stdout)
    assert "are made safe in" in shown
    run = daemon.submit(gated("later"))
    pass_time(daemon, 500)
    assert (statuses(daemon), daemon.look(heating)) == ({run: "queued"}, {"plate"})
    pass_time(daemon, 105)
    asked(daemon, run)
    assert daemon.bench.said("lease_over")


def test_refill_and_ack_go_on_the_record(daemon):
    assert daemon.labd("refill", "syringe", "4 mL").stdout == "syringe now holds 4 mL.\n"
    assert daemon.labd_json("refill", "syringe")["volume"] == 10
    for wrong in (("syringe", "11 mL"), ("syringe", "4"), ("syrynge",), ("syringe", "4 g")):
        daemon.labd("refill", *wrong, code=2)
    daemon.labd("ack")
    daemon.post("clear")  # syncs the record
    assert [each.kind for each in daemon.service.store.events.all() if each.actor == "ada"] == ["refill"] * 2 + [
        "acknowledged"
    ]
