"""Lets BayBE choose the trials of a campaign that has `agent: {decider: external}`.

    pip install "baybe[chem]" httpx
    python baybe_decider.py STATE_FOLDER [RUN]

It keeps nothing of its own, so it can be stopped and started again at any time.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import pandas as pd
import torch
from baybe import Campaign
from baybe.objectives import ParetoObjective
from baybe.parameters import CategoricalParameter, NumericalDiscreteParameter, SubstanceParameter
from baybe.recommenders import TwoPhaseMetaRecommender
from baybe.searchspace import SearchSpace
from baybe.targets import NumericalTarget

if not hasattr(torch.jit, "script"):  # PyTorch 2.16 has dropped it, and BoTorch's linear_operator 0.6.1 still uses it
    torch.jit.script = lambda function: function

LEVELS = 7  # of a range that has no `step`


def parameter(name: str, given: dict[str, Any]) -> Any:
    if choices := given.get("choices"):
        if all("smiles" in each for each in choices.values()):
            return SubstanceParameter(name, {choice: each["smiles"] for choice, each in choices.items()})
        return CategoricalParameter(name, list(choices))
    low, high, step = given["min"], given["max"], given["step"]
    spaced = np.geomspace if given["scale"] == "log" else np.linspace
    return NumericalDiscreteParameter(
        name, np.arange(low, high + step / 1e6, step) if step else spaced(low, high, LEVELS)
    )


def candidates(space: dict[str, Any], trials: list[dict[str, Any]], refused: list[Any]) -> list[dict[str, Any]]:
    """A few, the best first."""
    targets = [NumericalTarget(name, minimize=way == "minimize") for name, way in space["goals"].items()]
    campaign = Campaign(
        SearchSpace.from_product([parameter(*each) for each in space["parameters"].items()]),
        ParetoObjective(targets) if len(targets) > 1 else targets[0],
        TwoPhaseMetaRecommender(switch_after=3),
    )
    if done := [each["parameters"] | each["results"] for each in trials if each["status"] == "done"]:
        table = pd.DataFrame(done)[[*space["parameters"], *space["goals"]]]
        campaign.add_measurements(table, numerical_measurements_must_be_within_tolerance=False)
    if barred := refused + [each["parameters"] for each in trials]:
        campaign.toggle_discrete_candidates(pd.DataFrame(barred), exclude=True)
    return campaign.recommend(3).to_dict("records")


def main(state: Path, run: str) -> None:
    url, token = json.loads((state / "daemon.json").read_text())["url"], (state / "token").read_text().strip()
    headers = {"Authorization": f"Bearer {token}", "Labd-Actor": "BayBE"}
    labd = httpx.Client(base_url=f"{url}/api/v1/runs/", headers=headers, trust_env=False, timeout=60)
    run, refused = labd.get(run).raise_for_status().json()["run"], []
    while not (space := labd.get(f"{run}/space").raise_for_status().json())["ended"]:
        if space["step"] is None:
            time.sleep(1)
            continue
        for each in candidates(space, labd.get(run).json()["trials"], refused):
            reply = labd.post(f"{run}/trials", json={"step": space["step"], "parameters": each})
            print(f"step {space['step']}: {reply.text}")
            if reply.status_code != httpx.codes.BAD_REQUEST:
                break
            refused.append(each)  # it breaks a constraint, which BayBE was not told of


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] if sys.argv[2:] else "last")
