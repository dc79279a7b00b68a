"""The mistakes that people make on their first day, and what they find the next morning."""

import json
from pathlib import Path

import pytest

from labd.bench.naming import bench_name
from labd.config.lab import load_lab
from labd.service.control.contact import CONTACT
from labd.store.store import Store
from tests.support.command import labd
from tests.support.daemon import command


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """The examples, and on record one run of two trials."""
    folder = tmp_path_factory.mktemp("mistakes")
    command("init", folder)
    (folder / "pair.yaml").write_text("name: ΔT\ntrials: [{}, {}]\nprocedure: [wait: {duration: 1 s}]\n", "utf-8")
    command("run", folder / "pair.yaml", "--simulate", "--lab", folder / "lab.yaml", "--state", folder / "state")
    return folder


@pytest.fixture(autouse=True)
def inside(bench, monkeypatch):
    monkeypatch.chdir(bench)
    monkeypatch.setenv("LABD_STATE", "state")


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("run recipe", "did you mean recipe.yaml?"),
        ("submit recpie.yaml", "did you mean recipe.yaml?"),
        ("check titration", f"is a folder; name a file, such as {Path('titration/experiment.yaml')}"),
        ("check titration/experiment.yaml", f"add `--lab {Path('titration/lab.yaml')}`"),
        ("check lab.yaml", "this is a lab file"),
        ("check --lab recipe.yaml", "this is an experiment file"),
        ("--lab lab.yaml check", "--lab comes after the command"),
        ("run recipe.yaml --simulate --state recipe.yaml", "it is a file"),
        ("report --out night.pdf", "--out night.html"),
        ("backup unmounted/", "no such folder"),
        ("delete ΔT", "by its id"),
        ("pause", "labd serve"),
    ],
)
def test_a_mistake_gets_its_remedy_in_words_and_as_json(typed, said):
    before = set(Path().iterdir())
    done = command(*typed.split(), "--json", code=2)
    assert said in done.stderr
    assert json.loads(done.stdout)["error"]["message"] == done.stderr.strip()
    assert set(Path().iterdir()) == before


def test_the_morning_starts_from_status_and_needs_no_id():
    assert "The last was r1 (ΔT), completed" in command("status").stdout
    shown = command("show", "ΔT").stdout
    assert "2 of 2 trials done" in shown
    assert "best" not in shown  # it has no goal
    assert "r1-export" in command("export").stdout


@pytest.mark.parametrize("killed", [True, False])
def test_a_run_that_no_labd_carries_on_is_not_shown_as_going(tmp_path, killed):
    with Store(Path("state")) as store, Store(tmp_path) as other:
        run = store.run("r1")
        run.simulated, run.status, run.ended = False, "acting", None
        run.bench = bench_name(load_lab(Path("lab.yaml")))
        other.runs.save(run)
    if killed:
        (tmp_path / CONTACT).write_text(json.dumps({"url": "http://127.0.0.1:0", "pid": 0, "virtual": False}))
    assert "interrupted" in command("runs", "--state", tmp_path).stdout
    for name in ("show", "status"):
        shown = command(name, "--state", tmp_path).stdout
        assert "INTERRUPTED" in shown
        assert ("HEATERS MAY STILL BE ON" in shown) == killed


def test_a_simulation_that_is_held_promises_no_continuing(tmp_path):
    (empty := tmp_path / "empty.yaml").write_text(
        "trials: [{}, {}, {}, {}, {}]\nprocedure: [dose: {pump: feed, volume: 5 mL}, wait: {duration: 30 min}]\n"
    )
    assert "cannot be continued" in command("run", empty, "--simulate", "--state", tmp_path, code=3).stdout
    assert "cannot be continued" in command("show", "--state", tmp_path).stdout


def test_a_console_without_a_character_still_shows_the_rest():
    assert "?T" in labd("runs", LABD_STATE="state", PYTHONIOENCODING="cp1252").stdout
