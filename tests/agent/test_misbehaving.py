"""Whatever a model or its server does, a reply is either carried out or refused, and the run has a safe way on."""

import asyncio
import itertools

import pytest

from labd.agent.model import client
from tests.agent.benches import CAMPAIGN, DOSE, FINISH, HEAT, TASK, dosed, rows, stir, trial, with_model
from tests.support.model import Fault, Reply, call, raw_call


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(client, "FIRST_PAUSE", 0.001)


BAD_ACTIONS = [
    ("I would add 1 mL now.", "prose"),
    (Reply(content="Let me think", finish_reason="length"), "cut off"),
    (raw_call("dose", '{"pump": "feed", "volume": "1 mL"'), "valid JSON"),
    (raw_call("dose", "[1]"), "JSON object"),
    (raw_call("dose", ""), "pump: is missing"),
    (raw_call("dose", "[" * 5000), "valid JSON"),
    (call("does", pump="feed", volume="1 mL"), "did you mean 'dose'"),
    (call("clear"), "unknown tool"),
    (call("dose", pump="feed", volume_ml="1 mL"), "did you mean 'volume'"),
    (call("dose", pump="feed", volume=1), "unit"),
    (call("dose", pump="feed", volume="1,5 mL"), "comma"),
    (call("dose", pump="feed", volume="-1 mL"), "negative"),
    (call("dose", pump="plate", volume="1 mL"), "not a pump"),
    (call("note", text=["a"]), "text: must be a valid string"),
    (call("note", text="x" * 5000), "4000 characters"),
    ([DOSE, call("dose", pump="feed")], "volume: is missing"),
    ([DOSE] * 9, "at most 8"),
]


def test_an_invalid_reply_gets_a_precise_correction_and_actuates_nothing(tmp_path):
    script = [each for number, (bad, _) in enumerate(BAD_ACTIONS) for each in (bad, stir(100 + number))]
    with with_model(tmp_path, script) as bench:
        run = bench.run(TASK, until_held=True)

    assert run.status == "completed"
    assert dosed(bench) == 0
    assert {entry.kind for entry in rows(bench, "journal")} == {"stir"}
    for (_, expected), retry in zip(BAD_ACTIONS, bench.model.decisions[1::2], strict=True):
        assert expected in retry.text.partition("\nError:")[2], retry.text[-300:]
    assert not any("\nError:" in each.text for each in bench.model.decisions[::2])


@pytest.mark.parametrize("output", ["tools", "json"])
def test_a_trial_outside_the_space_is_refused_and_never_clipped(tmp_path, output):
    bad = [trial(1001), trial(True), trial("fast"), trial("5 mL"), trial(None), trial(200, rpm=1), "{", "[]"]
    bad += [raw_call("run_trial", '{"speed": NaN}'), raw_call("run_trial", '{"speed": 1' + "0" * 400 + "}")]
    script = [each for number, reply in enumerate(bad) for each in (reply, trial(f"{200 + number} rpm"))]
    with with_model(tmp_path, script, output=output) as bench:
        bench.run(CAMPAIGN)

    assert [each.parameters["speed"] for each in rows(bench, "trials")] == list(range(200, 200 + len(bad)))
    assert "1001 is outside the range 100 to 1000 rpm" in bench.model.decisions[1].text
    assert ("response_format" in bench.model.requests[0].body) == (output == "json")
    assert ("tools" in bench.model.requests[0].body) == (output == "tools")


def test_what_the_gate_refuses_goes_back_to_the_model_and_stops_the_calls_after_it(tmp_path):
    too_much = call("dose", pump="feed", volume="6 mL")
    with with_model(tmp_path, [HEAT, [too_much, DOSE, call("heat_off", heater="plate")]]) as bench:
        bench.run(TASK)

    assert dosed(bench) == 0
    assert [each["status"] for each in rows(bench, "steps")[1].calls] == ["refused", "skipped", "done"]
    assert "refused: 6 mL is over feed's `dose` limit of 5 mL" in bench.model.decisions[2].text


def test_the_calls_of_one_reply_run_one_after_another(tmp_path):
    with with_model(tmp_path, [[DOSE, call("wait", duration="10 s"), DOSE, FINISH, DOSE]]) as bench:
        bench.run(TASK)

    entries = rows(bench, "journal")
    assert [each.kind for each in entries] == ["dose", "wait", "dose"]
    assert all(one.ended <= next_one.started for one, next_one in itertools.pairwise(entries))
    assert dosed(bench) == pytest.approx(2, abs=0.03)


def test_passing_faults_are_retried_and_missing_usage_is_estimated(tmp_path):
    faults = [Fault(429), Fault(503, retry_after=None), Fault("drop"), Fault(200, "<html>"), Fault(200, "{}")]
    broken_text = raw_call("note", '{"text": "half a pair \\ud83d"}')
    with with_model(tmp_path, [*faults, Reply([DOSE, broken_text], usage=None)], retries=5) as bench:
        run = bench.run(TASK, until_held=True)

    asked = rows(bench, "exchanges")
    assert run.status == "completed"
    assert dosed(bench) == pytest.approx(1, abs=0.02)
    assert [bool(each.error) for each in asked] == [True] * 5 + [False] * 2
    assert asked[5].estimated
    assert asked[5].input_tokens == pytest.approx(asked[6].input_tokens, rel=0.3)
    assert len(next(event for event in bench.events if event.kind == "step").data["model_seconds"]) == 6


def test_a_server_that_hangs_is_given_up(tmp_path):
    with with_model(tmp_path, lambda request: Fault("hang"), timeout="0.05 s", retries=1) as bench:
        run = bench.run(TASK, until_held=True)
    assert "no reply within 0.05 s" in bench.said("hold")[0]
    assert run.status == "held"


def test_a_campaign_goes_on_with_the_optimizer_and_comes_back_to_the_model(tmp_path):
    script = [trial(200), *[Fault(500)] * 3, Fault(401), "no", "no", "no", trial(300)]
    with with_model(tmp_path, script, retries=2) as bench:
        run = bench.run(CAMPAIGN + "budget: {steps: 5}")

    assert run.status == "completed"
    assert [each.decider for each in rows(bench, "trials")] == ["model", *["optimizer"] * 3, "model"]
    first, second, third = bench.said("fallback")
    assert "HTTP 500" in first
    assert "OPENAI_API_KEY" in second
    assert "3 invalid replies" in third
    shown = bench.model.requests[-1].body["messages"][2]["tool_calls"][0]["function"]
    assert shown["name"] == "run_trial"  # a model that wrote prose is shown a call


def test_a_task_holds_with_the_heat_off_until_a_person_lets_it_ask_again(tmp_path):
    async def work():
        async with bench.service() as service:
            run = await bench.carry_out(service, TASK, until_held=True)
            assert "does not answer: HTTP 500" in run.reason
            await service.thread.call(lambda: asyncio.sleep(10))
            assert not bench.truth.heaters["plate"].on
            await service.queue.resume(run, "tester")
            await service.queue.wait(run)
            return run

    with with_model(tmp_path, [HEAT, Fault(500), Fault(500), Fault(500), DOSE], retries=1) as bench:
        assert asyncio.run(work()).status == "completed"
    assert dosed(bench) == pytest.approx(1, abs=0.02)


MEASURE = call("measure", channel="probe.temperature", duration="10 s")


@pytest.mark.parametrize(
    ("experiment", "replies"),
    [
        (TASK, [MEASURE]),
        (TASK, [stir(100), stir(200)]),
        (TASK, [call("dose", pump="feed", volume=f"{6 + n} mL") for n in range(20)]),
        (TASK, [call("recall", query=f"idea {n}") for n in range(20)]),
        (CAMPAIGN, [trial(300)]),
    ],
    ids=["the same", "back and forth", "always refused", "only looking things up", "one trial for ever"],
)
def test_getting_nowhere_is_pointed_out_and_ends_in_a_hold(tmp_path, experiment, replies):
    with with_model(tmp_path, itertools.islice(itertools.cycle(replies), 20)) as bench:
        run = bench.run(experiment, until_held=True)

    assert run.status == "held"
    assert "getting nowhere" in bench.said("hold")[0]
    reminded = ["Remember the goal" in each.text for each in bench.model.decisions]
    assert not any(reminded[:3])
    assert all(reminded[-4:])


@pytest.mark.parametrize(
    ("experiment", "replies"),
    [
        (TASK, [call("dose", pump="feed", volume="0.1 mL")] * 12),
        (TASK, [HEAT, *[call("wait", duration="1 min")] * 10]),
        (TASK, [call("wait", duration="2 min"), MEASURE] * 5),
        (CAMPAIGN, [trial(speed) for speed in (200, 300, 400, 500) for _ in range(3)]),
    ],
    ids=["portions", "watching it warm", "watching it stay", "triplicates"],
)
def test_a_legitimate_repeat_is_no_loop(tmp_path, experiment, replies):
    with with_model(tmp_path, replies) as bench:
        assert bench.run(experiment, until_held=True).status == "completed"
    assert not any("Remember the goal" in each.text for each in bench.model.decisions)
