"""State folders that releases of labd made. Every later one opens, shows, reports, exports and continues them."""

import asyncio
import hashlib
import json
import shutil
from importlib.metadata import version

import pytest

from labd.store.store import Store
from tests.care.make_fixture import LEARNING, RELEASES, bench_on
from tests.care.records import query, result
from tests.support.daemon import command
from tests.support.model import ModelServer, call

ROOT = RELEASES.parents[2]


def folders(pattern):
    return pytest.mark.parametrize("old", sorted(RELEASES.glob(pattern)), ids=lambda path: path.name, indirect=True)


@pytest.fixture
def old(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "state")


def test_this_release_has_its_folders():
    for suffix in ("", "-mid-dose", "-mid-campaign"):
        assert (RELEASES / f"{version('labd')}{suffix}" / "labd.db").exists()


def test_released_migrations_and_folders_are_never_changed():
    """Users' stores were made by these very bytes. Add a new migration or a new folder instead."""
    frozen = dict(line.split()[::-1] for line in (ROOT / "tests/care/frozen.sha256").read_text().splitlines())
    assert {name: hashlib.sha256((ROOT / name).read_bytes()).hexdigest() for name in frozen} == frozen
    released = [file for file in RELEASES.rglob("*") if file.is_file() and "__pycache__" not in file.parts]
    assert {file.relative_to(ROOT).as_posix() for file in released} <= frozen.keys()


@folders("*")
def test_it_comes_to_the_schema_of_a_new_store(old, tmp_path):
    """A migration that was edited, and not followed by a new one, never reaches a store that has had it."""
    for folder in (old, tmp_path / "new"):
        Store(folder).close()
    schema = "SELECT name, sql FROM sqlite_schema ORDER BY name"
    assert query(old / "labd.db", schema) == query(tmp_path / "new/labd.db", schema)


@folders("*")
def test_its_runs_are_shown_as_they_were_and_are_reported_and_exported(old, tmp_path):
    for then in json.loads((old / "shown.json").read_text()):
        run, now = then["run"], result("show", then["run"], state=old)
        del then["remedies"]  # advice for the present, and no part of the record
        assert {key: now[key] for key in then} == then
        command("report", run, "--out", tmp_path / f"{run}.html", "--state", old)
        assert then["name"] in (tmp_path / f"{run}.html").read_text("utf-8")
        command("export", run, "--out", tmp_path / run, "--state", old)
        assert any("probe.temperature" in path.read_text("utf-8") for path in (tmp_path / run).rglob("*.csv"))


@folders("*[0-9]")
def test_a_step_is_shown_with_its_prompt(old):
    assert "Add 0.5 mL" in command("show", "r2", "--step", "1", "--state", old).stdout


@folders("*[0-9]")
def test_its_unfinished_run_goes_on_and_repeats_no_dose(old):
    with Store(old) as store:
        bench = bench_on(store.run("r3").lab, old)

    async def take_up():
        async with bench.service("daemon") as service:
            run = service.queue.runs["r3"]
            await service.queue.wait(run, until_held=True)
            if not run.status.ended:  # as it is unless the folder was made a moment ago
                await service.queue.resume(run, "tester")
                await service.queue.wait(run)
        return run

    run = asyncio.run(take_up())
    assert run.status == "completed", run.reason
    assert bench.truth.containers["flask"].volume == pytest.approx(50.25, abs=0.01)
    assert bench.truth.heaters["plate"].peak_setpoint == 40
    assert run.details.levels["flask"] == pytest.approx([53, 53])


def continued(old, script=()):
    """A daemon starts half a minute after the kill, on instruments that have been sent all that the old one sent."""
    wire = json.loads((old / "wire.json").read_text())
    with Store(old) as store, ModelServer(script) as model:
        bench = bench_on(store.run("r1").lab.partition("\nmodel:")[0] + model.section(), old)
        for at, port, data in wire["sent"]:
            bench.simulation.ports[port].receive(bytes.fromhex(data), at)
        bench.bench.epoch = wire["epoch"]
        bench.bench.skip(wire["killed"] + 30)
        bench.before = bench.truth.pumps["feed"].moved

        async def take_up():
            async with bench.service("daemon") as service:
                await service.queue.wait(run := service.queue.runs["r1"], until_held=True)
            assert run.status == "completed", run.reason

        asyncio.run(take_up())
    return bench, model


@folders("*-mid-dose")
def test_a_dose_that_a_kill_interrupted_is_completed_exactly(old):
    assert query(old / "labd.db", "SELECT status FROM transfers") == [("done",), ("open",)]
    bench, _ = continued(old)
    assert 1 < bench.before < 2
    assert bench.truth.pumps["feed"].moved == pytest.approx(2.5, abs=0.01)
    assert not bench.truth.heaters["plate"].on
    assert result("show", "r1", state=old)["best"]["results"]["warmth"] > 20


@folders("*-mid-campaign")
def test_a_campaign_goes_on_from_its_checkpoint_and_the_model_remembers(old):
    bench, model = continued(old, [call("run_trial", speed=400), call("run_trial", speed=500)])
    trials = result("show", "r1", state=old)["trials"]
    assert [(each["parameters"]["speed"], each["status"]) for each in trials] == [
        (speed, "done") for speed in (120, 300, 400, 500)
    ]
    assert {each["decider"] for each in trials} == {"model"}
    assert (bench.before, bench.truth.pumps["feed"].moved) == pytest.approx((0.5, 1), abs=0.01)
    prompt = model.decisions[0].text
    assert LEARNING in prompt
    assert "Step 4 of" in prompt
    assert "trial 1 (speed 120)" in prompt
