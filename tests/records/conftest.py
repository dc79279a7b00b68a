from types import SimpleNamespace

import pytest

from tests.records.runs import CAMPAIGN, LAB
from tests.support.simulated import Simulated

BREAK = "simulation:\n  faults: [{kind: probe_sentinel, instrument: probe, at: 60 s, duration: 12 s}]\n"
ALERTS = "alerts:\n  contacts: ['Ada, +44 20 7946 0000']\n  to: ['json://user:hunter2secret@127.0.0.1:1/hook']\n"


@pytest.fixture(scope="session")
def campaign(tmp_path_factory):
    """A finished run, r1, from a file with Windows line ends. Tests only read it."""
    bench = Simulated(LAB + BREAK + ALERTS, tmp_path_factory.mktemp("campaign"))
    text = CAMPAIGN.replace("\n", "\r\n")
    run = bench.run(text)
    assert run.status == "completed", run.reason
    return SimpleNamespace(state=bench.folder, run=run, bench=bench, text=text)
