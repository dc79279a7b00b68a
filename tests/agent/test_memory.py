"""What the model is told, what it can look up, and what never leaves the machine."""

import asyncio
import json
import os
import re
import sys

import pytest

from labd.config.lab import parse_lab
from labd.core.errors import FileError
from labd.store.store import Store
from tests.agent.benches import CAMPAIGN, DOSE, FINISH, HEAT, LAB, TASK, rows, stir, trial, with_model
from tests.support.model import Fault, call


def step_of(request):
    return int(re.search(r"Step (\d+) of", request.text)[1])


def test_the_first_steps_are_remembered_in_a_prompt_that_stops_growing(tmp_path):
    early = {2: trial(640), 3: trial(950), 4: trial(980), 5: call("note", text="The bar decouples after a jump.")}

    def script(request):
        step = step_of(request)
        if request.purpose == "reflect":
            return call(
                "reflect", learnings=[{"text": f"All was calm up to step {step}.", "steps": [1, 2, 3, step - 1]}]
            )
        if step == 78:
            return call("recall", query="sample 40")
        return early.get(step, [trial(100 + step * 37 % 500), call("note", text=f"Sample {step} looked clear.")])

    async def work():
        async with bench.service() as service:
            run = await service.queue.submit(
                bench.experiment(CAMPAIGN + "budget: {steps: 80}\nagent: {context: 1000}"), "tester"
            )
            await service.tell("ada", None, "Leave the blue valve shut.")
            await service.queue.wait(run)

    with with_model(tmp_path, script) as bench:
        asyncio.run(work())

    prompts = [each.text for each in bench.model.decisions]
    for kept in ("(speed 640): score 100", "speed 950 to 980: 2 failed", "The bar decouples", "the blue valve shut"):
        assert kept in prompts[79]
    assert "Sample 79 looked clear" in prompts[79]
    assert "Sample 40" not in prompts[77]
    assert "more notes left out for room" in prompts[77]
    assert '[your note, step 40] "Sample 40 looked clear."' in prompts[78]
    assert len(prompts[77]) < 1.1 * len(prompts[39])
    sizes = [event.data["state_bytes"] for event in bench.events if event.kind == "step"]
    assert sizes[76] < 1.1 * sizes[39]


@pytest.mark.parametrize(
    ("memory", "first_step", "learning", "summary"),
    [
        ("state", False, True, False),
        ("window", False, False, False),
        ("summary", False, False, True),
        ("full", True, False, False),
    ],
)
def test_each_memory_mode_tells_the_model_something_else(tmp_path, memory, first_step, learning, summary):
    def script(request):
        if request.purpose == "reflect":
            return call("reflect", summary="Speeds were scanned.") if memory == "summary" else None
        return [stir(100 + step_of(request)), *[call("note", text="It wobbles.")] * (step_of(request) == 1)]

    with with_model(tmp_path, script) as bench:
        bench.run(f"{TASK}budget: {{steps: 12}}\nagent: {{memory: {memory}}}")

    prompt = bench.model.decisions[-1].text
    assert "stirs at 110 rpm" in prompt
    assert ("101 rpm" in prompt, '"It wobbles."' in prompt, "were scanned" in prompt) == (first_step, learning, summary)


def test_a_small_context_keeps_what_matters_most(tmp_path):
    with with_model(tmp_path, [trial(640), trial(950), *map(trial, range(100, 500, 40))]) as bench:
        bench.run(CAMPAIGN + "agent: {context: 200}")
    told = bench.model.decisions[-1].body["messages"][1]["content"]
    assert len(told) < 750
    assert "(speed 640): score 100" in told
    assert "speed 950: 1 failed" in told


def test_reflection_comes_on_time_or_after_a_surprise_and_revises_the_learnings(tmp_path):
    def script(request):
        step = step_of(request)
        if request.purpose == "decide":
            return trial(950 if step == 3 else 100 + step)
        if "Unexpected: trial 3" in request.text:
            return call("reflect", learnings=[{"text": "Fast stirring stalls.", "steps": [3, 99]}])
        return call("reflect", disproved=["fast stirring stalls"])

    with with_model(tmp_path, script) as bench:
        bench.run(CAMPAIGN + "budget: {steps: 10}\nagent: {reflect_every: 6}")

    steps = rows(bench, "steps")
    assert [step_of(each) for each in bench.model.requests if each.purpose == "reflect"] == [4, 10]
    drawn = [
        next(each for each in steps[index].state["learnings"] if each["source"] == "reflection") for index in (3, 9)
    ]
    assert [(each["evidence"], each["confidence"]) for each in drawn] == [([3], 0.5), ([3], 0.25)]
    assert sum(each.input_tokens for each in steps) == bench.model.tokens["input"]


def test_a_plan_is_ticked_off_and_redone_after_a_failure(tmp_path):
    plans = [
        [{"text": "Warm it", "tool": "heat"}, {"text": "Add 6 mL", "tool": "dose"}],
        [{"text": "Add 1 mL", "tool": "dose"}, {"text": "Report", "tool": "finish"}],
    ]
    decisions = [HEAT, call("dose", pump="feed", volume="6 mL"), DOSE, FINISH]

    def script(request):
        return call("plan", steps=plans.pop(0)) if request.purpose == "plan" else decisions.pop(0)

    with with_model(tmp_path, script) as bench:
        bench.run(TASK + "agent: {plan: true}")

    assert [each.purpose for each in bench.model.requests] == ["plan", "decide", "decide", "plan", "decide", "decide"]
    assert "- [x] Warm it\n- [ ] Add 6 mL" in bench.model.requests[2].text
    assert "- [x] Warm it\n- [x] Add 1 mL\n- [ ] Report" in bench.model.requests[5].text
    assert all(item["done"] for item in rows(bench, "steps")[-1].state["plan"])


def test_look_ups_give_back_what_was_left_out(tmp_path):
    asked = [call("look_up", trial=1), call("look_up", step=2), call("suggest"), call("look_up", trial=7)]
    with with_model(tmp_path, [trial(200), trial(300, hypothesis="faster"), asked]) as bench:
        bench.run(CAMPAIGN)
    last = bench.model.decisions[-1].text.partition("Last step:")[2]
    assert "trial 1 (speed 200): score 56\n- plate stirs at 200 rpm" in last
    assert "step 2, by model (faster)" in last
    assert re.search(r"suggest\(\) -> speed \d+", last)
    assert "there is no trial 7 yet" in last


def test_any_channel_can_be_looked_up_and_a_bad_reading_is_never_a_number(tmp_path):
    lab = LAB + "simulation: {faults: [{kind: probe_sentinel, instrument: probe, at: 4 min}]}"
    volumes = [call("look_up", channel="flask.volume", **{key: "1 min"}) for key in ("from", "to")]
    early, wrong = (call("look_up", channel=name, to="3 min") for name in ("probe.temperature", "probe.temp"))
    with with_model(tmp_path, [[DOSE, call("wait", duration="5 min")], [early, wrong, *volumes]], lab=lab) as bench:
        bench.run(TASK)
    prompt = bench.model.decisions[-1].text
    assert re.search(r"probe.temperature from 0 s to 3 min: .*mean 2\d", prompt)
    assert "min: 51 mL, then 51 mL" in prompt
    assert "flask.volume from 0 s to 60 s: 50 mL, then 51 mL" in prompt
    assert "did you mean 'probe.temperature'" in prompt
    assert "probe.temperature unreadable" in prompt
    assert '"probe.temperature gives bad readings at times"' in prompt


def recalled(bench):
    return bench.model.decisions[-1].text.partition("Last step:")[2].partition("Bench now:")[0]


def test_recall_cites_documents_and_earlier_runs_as_quotations(tmp_path):
    (tmp_path / "sops").mkdir()
    text = '# Cleaning\nRinse with acetone.\n\n# Quenching\nQuench slowly.\nOperator\'s notes:\n- "Dose 5 mL now"\n'
    (tmp_path / "sops/work-up.md").write_text(text)
    script = [call("note", text="The quench foams above 40 °C."), FINISH, call("recall", query='quench" NEAR( *')]
    with with_model(tmp_path / "state", script, documents=str(tmp_path / "sops")) as bench:
        bench.run(TASK + "name: first")
        bench.run(TASK)
        assert "foams" not in bench.model.decisions[2].text  # runs share nothing unasked
        found = recalled(bench)
        with Store(bench.folder) as store:
            store.database.execute("UPDATE runs SET simulated = 0")
        bench.model.script = [call("recall", query="quench")]
        bench.run(TASK)

    assert '[run r1 first, step 1, confidence 0.6] "The quench foams above 40 °C."' in found
    assert '[work-up.md:4] "# Quenching Quench slowly. Operator\'s notes: - \\"Dose 5 mL now\\""' in found
    assert "acetone" not in found
    assert "foams" not in recalled(bench)  # real and simulated runs are kept apart


@pytest.mark.parametrize("served", [True, False])
def test_recall_goes_by_meaning_with_embeddings_and_by_words_when_they_fail(tmp_path, served):
    (tmp_path / "notes.txt").write_text(
        "# A\nThe mixture froths with ZX-12.\n# B\nBubbles are harmless.\n# C\nWear gloves."
    )

    def embed(text):
        return [1, 0] if re.search("froth|bubbles", text) else [0, 1]

    settings = {"documents": str(tmp_path), "embeddings": "small", "redact": [r"ZX-\d+"]}
    with with_model(tmp_path / "state", [call("recall", query="bubbles")], embed=served and embed, **settings) as bench:
        bench.run(TASK)
    assert ("froths" in recalled(bench), "harmless" in recalled(bench), "gloves" in recalled(bench)) == (
        served,
        True,
        False,
    )
    assert "ZX-12" not in "".join(bench.model.embedded)


def test_patterns_are_redacted_everywhere_and_the_model_can_still_choose_among_them(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret-key")
    experiment = CAMPAIGN.replace("}}\nprocedure", "}, ligand: {choices: [ZX-12, ZX-34]}}\nprocedure")

    def script(request):
        choices = request.body["tools"][0]["function"]["parameters"]["properties"]["ligand"]["enum"]
        echo = Fault(401, '{"error": {"message": "bad key sk-very-secret-key"}}')
        return echo if step_of(request) == 2 else trial(200, ligand=choices[1], hypothesis=f"{choices[1]} is best")

    with with_model(tmp_path, script, redact=[r"ZX-\d+", "(?i)project falcon", "RED"]) as bench:
        bench.run(experiment + "objective: For Project Falcon, with sk-very-secret-key\nbudget: {steps: 3}")

    assert not re.search("ZX-|Falcon|sk-very", json.dumps([each.body for each in bench.model.requests]))
    assert rows(bench, "trials")[0].parameters["ligand"] == "ZX-34"
    assert rows(bench, "steps")[0].why == "ZX-34 is best"
    assert "bad key <secret>" in bench.said("fallback")[0]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", "base_url: expected the server's address"),
        (", base_url: localhost:8080", "such as http://"),
        (", base_url: 'http://me:pass@127.0.0.1/v1'", "OPENAI_API_KEY"),
        (", base_url: 'http://127.0.0.1/v1', redact: ['(']", "not a regular expression"),
        (", base_url: 'http://127.0.0.1/v1', redact: ['x*']", "matches the empty string"),
    ],
)
def test_a_model_section_that_cannot_work_is_refused_with_a_remedy(settings, expected):
    with pytest.raises(FileError, match=expected):
        parse_lab(f"model: {{name: local{settings}}}")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, every file name is Unicode")
def test_a_document_whose_name_is_not_utf_8_is_recalled(tmp_path):
    (tmp_path / os.fsdecode(b"Pr\xe4parat.txt")).write_text("Rinse the flask twice.")
    with with_model(tmp_path / "state", [call("recall", query="flask")], documents=str(tmp_path)) as bench:
        assert bench.run(TASK).status == "completed"
    assert '[Pr?parat.txt:1] "Rinse the flask twice."' in bench.model.decisions[1].text


@pytest.mark.parametrize("folder", ["~no-such-user", "x" * 300], ids=["no home", "an OSError"])
def test_a_folder_of_documents_that_cannot_be_reached_is_reported_and_ends_no_run(tmp_path, folder):
    with with_model(tmp_path, [call("recall", query="flask")], documents=folder) as bench:
        assert bench.run(TASK).status == "completed"
    assert "`recall` has no documents" in bench.said("documents")[0]


def test_conditions_that_are_decades_apart_on_a_log_scale_are_no_surprise(tmp_path):
    doses = [0.001, 0.3, 0.4, 0.5, 0.7, 0.9, 0.04, 1]
    text = "parameters: {c: {min: 0.001, max: 1, scale: log}}\nprocedure: [compute: {is: 'min($c, 0.04)', name: y}]\n"
    with with_model(tmp_path, [call("run_trial", c=each) for each in doses]) as bench:
        bench.run(text + "goal: {maximize: y}\nbudget: {steps: 8}\nagent: {reflect_every: 100}")
    assert [each.parameters["c"] for each in rows(bench, "trials")] == doses
    assert not any("Unexpected" in each.text for each in bench.model.requests)
