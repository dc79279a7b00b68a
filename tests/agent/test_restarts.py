"""A run that is killed or shut down goes on from its checkpoint, and repeats neither a decision nor an action."""

import asyncio
import re

import pytest

from labd.agent.nodes import Agent
from labd.config.lab import parse_lab
from labd.store.store import Store
from tests.agent.benches import CAMPAIGN, DOSE, FINISH, LAB, TASK, dosed, rows, trial, with_model
from tests.support.model import call
from tests.support.mortal import Mortal
from tests.support.simulated import Simulated

SCRIPT = [[DOSE, call("note", text="The feed works.")], [DOSE, DOSE], FINISH]


def by_step(request):
    return SCRIPT[int(re.search(r"Step (\d+) of", request.text)[1]) - 1]


def kill_once(monkeypatch, bench, node, step, *, after):
    """As that node of that step begins, or when it has done its work and LangGraph has not yet saved it."""
    original = getattr(Agent, node)

    async def mortal(agent, state):
        due = len(bench.lives) == 1 and state["notebook"]["step"] + 1 == step
        result = None if due and not after else await original(agent, state)
        if due:
            bench.lives[0].kill()
            await asyncio.Event().wait()
        return result

    monkeypatch.setattr(Agent, node, mortal)


@pytest.mark.parametrize(
    ("node", "after"), [("decide", False), ("tools", False), ("tools", True), ("observer", True), ("updater", True)]
)
def test_a_kill_at_any_node_repeats_nothing(tmp_path, monkeypatch, node, after):
    with with_model(tmp_path, by_step, kind=Mortal) as bench:
        kill_once(monkeypatch, bench, node, 2, after=after)
        assert bench.run(TASK) is None
        run = bench.run(TASK)

    steps = rows(bench, "steps")
    assert (run.id, run.status) == ("r1", "completed")
    assert dosed(bench) == pytest.approx(3, abs=0.05)
    assert len(bench.model.requests) == len(steps) == 3
    assert len(bench.said("step")) == len(set(bench.said("step")))
    assert [(each["text"], each["evidence"]) for each in steps[-1].state["learnings"]] == [("The feed works.", [1])]


def test_a_reply_that_was_lost_with_the_process_is_paid_for_and_asked_again(tmp_path, monkeypatch):
    with with_model(tmp_path, by_step, kind=Mortal) as bench:
        kill_once(monkeypatch, bench, "decide", 2, after=True)
        bench.run(TASK)
        bench.run(TASK)
    assert dosed(bench) == pytest.approx(3, abs=0.05)
    assert sum(each.input_tokens for each in rows(bench, "steps")) == bench.model.tokens["input"]


def test_a_killed_campaign_has_the_same_trials_as_one_that_was_not(tmp_path, monkeypatch):
    experiment = CAMPAIGN + "budget: {steps: 5}"
    whole, killed = Simulated(LAB, tmp_path / "whole"), Mortal(LAB, tmp_path / "killed")
    whole.run(experiment)
    kill_once(monkeypatch, killed, "tools", 3, after=True)
    killed.run(experiment)
    killed.run(experiment)

    assert [each.parameters for each in rows(killed, "trials")] == [each.parameters for each in rows(whole, "trials")]
    with Store(killed.folder) as store:
        assert store.database.execute("SELECT count(*) FROM checkpoints") == [(1,)]
        store.database.execute("DELETE FROM runs")
        assert store.database.execute("SELECT count(*) FROM checkpoints") == [(0,)]


def test_an_approval_and_a_note_outlast_a_shutdown(tmp_path):
    experiment = TASK + "approval: {timeout: 10 h}"

    async def life(work):
        async with bench.service() as service:
            run = await service.queue.continue_or_submit(bench.experiment(experiment), "tester")
            while not (run.status == "waiting_approval" and bench.said("question")):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            await work(service, run)

    async def tell(service, run):
        await service.tell("ada", None, "Keep it\nbelow 50 °C.")

    async def approve(service, run):
        await service.decide("ada", None, approve=True)
        await service.queue.wait(run)

    with with_model(tmp_path, [DOSE, FINISH]) as bench:
        bench.bench.patient = True
        asyncio.run(life(tell))
        assert dosed(bench) == 0
        asyncio.run(life(approve))

    assert dosed(bench) == pytest.approx(1, abs=0.02)
    assert (len(bench.model.requests), len(bench.said("question"))) == (2, 1)
    assert "Operator's notes:\n- Keep it below 50 °C." in bench.model.requests[1].text


@pytest.mark.parametrize(("node", "step"), [("tools", 1), ("reflect", 2)])
def test_a_campaign_goes_on_with_the_optimizer_if_the_model_is_taken_out_of_the_lab_file(
    tmp_path, monkeypatch, node, step
):
    experiment = CAMPAIGN + "budget: {steps: 2}\nagent: {reflect_every: 1}"
    with with_model(tmp_path, [[call("note", text="Begin low."), trial(200)]], kind=Mortal) as bench:
        kill_once(monkeypatch, bench, node, step, after=False)
        assert bench.run(experiment) is None
    bench.lab = parse_lab(LAB)

    assert bench.run(experiment).status == "completed"
    assert [each.decider for each in rows(bench, "trials")] == ["model", "optimizer"]
