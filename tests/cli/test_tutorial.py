"""The tutorial's commands, in their order. Its real bench is played by simulators on real sockets."""

import re
import shlex
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.daemon import command, instruments

TEXT = (Path(__file__).parents[2] / "docs/tutorial.md").read_text("utf-8")


def test_it_leads_from_the_demo_to_a_run_with_water(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LABD_STATE", str(tmp_path / "state"))
    lines, said = "".join(re.findall(r"(?ms)^```sh\n(.*?)^```", TEXT)).splitlines(), {}
    with ExitStack() as stack:
        for line in lines:
            program, *arguments = shlex.split(line)
            if program == "cd":
                monkeypatch.chdir(*arguments)
                continue
            said[line] = command(*arguments).stdout
            if line == "labd ports":  # here the reader edits the lab file
                look = stack.enter_context(instruments(Path("lab.yaml"), Path("lab.yaml")))
        assert look(lambda truth: (truth.pumps["feed"].moved, truth.heaters["plate"].on)) == (pytest.approx(0.5), False)
    assert "target reached" in said["labd demo"]
    assert "TRIPPED" in said["labd status"]
    assert "warmth" in (tmp_path / "bench/water.html").read_text("utf-8")
