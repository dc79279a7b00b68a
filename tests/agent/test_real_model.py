"""The demo campaign against a real model server. docs/agent.md says how to start one."""

import os

import pytest

from labd.store.store import Store
from tests.support.simulated import EXAMPLES, Simulated

URL = os.environ.get("LABD_TEST_MODEL_URL")


@pytest.mark.skipif(not URL, reason="LABD_TEST_MODEL_URL names no model server")
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("output", ["tools", "json"])
def test_a_weak_model_chooses_most_trials_and_every_reply_is_carried_out_or_refused(tmp_path, output):
    model = f"model: {{name: local, base_url: '{URL}', output: {output}, max_tokens: 120, timeout: 10 min}}"
    experiment = (EXAMPLES / "demo/experiment.yaml").read_text().replace(", target: 85 %", "")
    bench = Simulated((EXAMPLES / "demo/lab.yaml").read_text() + model, tmp_path)

    run = bench.run(experiment.replace("steps: 20", "steps: 10"), until_held=True)

    with Store(tmp_path) as store:
        trials, steps, asked = store.trials.all(), store.steps.all(), store.exchanges.all()
    chosen = [tuple(trial.parameters.values()) for trial in trials if trial.decider == "model"]
    refused = [each for each in asked if each.error]
    print(*bench.said("step"), *(f"step {each.step}: {each.error} {each.reply}" for each in refused), sep="\n")
    print(f"{output}: {run.status} ({run.reason}); the model chose {len(chosen)} of {len(trials)} trials,")
    print(f"{len(set(chosen))} different; {len(refused)} of {len(asked)} replies were refused")
    accepted = [each.step for each in asked if each.purpose == "decide" and not each.error]
    assert accepted == [step.number for step in steps if step.decider == "model"]
    assert all(50 <= temperature <= 200 and 0.1 <= catalyst <= 2 for temperature, catalyst in chosen)
    assert len(chosen) >= 8
