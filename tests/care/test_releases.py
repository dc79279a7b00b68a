"""State folders that releases of labd made. Every later one opens, shows, reports, exports and continues them."""

import asyncio
import json
import shutil
from importlib.metadata import version

import pytest

from labd.store.store import Store
from tests.care.make_fixture import RELEASES, bench_on
from tests.care.records import query, result
from tests.support.daemon import command


@pytest.fixture(params=sorted(RELEASES.iterdir()), ids=lambda path: path.name)
def old(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "state")


def test_this_release_has_one():
    assert (RELEASES / version("labd") / "labd.db").exists(), "run `python -m tests.care.make_fixture`"


def test_it_comes_to_the_schema_of_a_new_store(old, tmp_path):
    """A migration that was edited, and not followed by a new one, never reaches a store that has had it."""
    for folder in (old, tmp_path / "new"):
        Store(folder).close()
    schema = "SELECT name, sql FROM sqlite_schema ORDER BY name"
    assert query(old / "labd.db", schema) == query(tmp_path / "new/labd.db", schema)


def test_its_runs_are_shown_as_they_were_and_are_reported_and_exported(old, tmp_path):
    for then in json.loads((old / "shown.json").read_text()):
        run, now = then["run"], result("show", then["run"], state=old)
        del then["remedies"]  # advice for the present, and no part of the record
        assert {key: now[key] for key in then} == then
        command("report", run, "--out", tmp_path / f"{run}.html", "--state", old)
        assert then["name"] in (tmp_path / f"{run}.html").read_text("utf-8")
        command("export", run, "--out", tmp_path / run, "--state", old)
        assert any("probe.temperature" in path.read_text("utf-8") for path in (tmp_path / run).rglob("*.csv"))
    assert "Add 0.5 mL" in command("show", "r2", "--step", "1", "--state", old).stdout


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
    assert run.details["levels"]["flask"] == pytest.approx([53, 53])
